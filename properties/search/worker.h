// A process in which a subject runs, so that its crash or hang is a failure like any other.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "properties/search/verdict.h"

namespace kvproof::search {

// The process gives each request to `answer` of job.h.
class Worker {
 public:
  // The answer, or else a crash or a hang. That lacks its rule, and the next call gets a new
  // process.
  using Reply = std::variant<std::string, Failure>;

  virtual ~Worker() = default;

  // It is a hang if no operation begins for `timeout`.
  virtual Reply call(const std::string& request, Seconds timeout) = 0;
  // Makes the next call get a new process. Returns what the old one logged, if that tells anything.
  virtual std::string restart() = 0;

  // These two are for any thread.
  virtual int64_t operation_under_way() const = 0;
  // Makes the call that is under way return or throw soon, and every later one.
  virtual void interrupt() = 0;
};

}  // namespace kvproof::search
