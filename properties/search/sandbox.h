// Runs a function in another process, and starts that again after it crashes, hangs or throws.
//
// A process with threads or a GPU context cannot fork safely. So a keeper is forked at once, while
// there are neither, and it forks every worker.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "properties/search/target.h"

namespace kvproof::campaigns {

struct Reply {
  enum class Kind : char { kAnswer, kException, kCrash, kHang };

  Kind kind = Kind::kAnswer;
  std::string text;  // The answer, the exception's message, or how the process ended.
};

class Sandbox {
 public:
  using Function = std::function<std::string(const std::string& request)>;

  // What the function keeps between calls lasts as long as its worker. No process outlives the
  // thread that calls this. Both throw std::system_error.
  explicit Sandbox(const Function& function);
  Reply call(const std::string& request, Seconds timeout);

  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  // From any thread. `call` throws from then on.
  void interrupt();

 private:
  class Process;
  std::unique_ptr<Process> keeper_;
};

}  // namespace kvproof::campaigns
