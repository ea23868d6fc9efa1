// A user's cache manager as the target of a campaign.
#pragma once

#include <memory>
#include <string>

#include "properties/manager/verdict.h"
#include "properties/search/target.h"

namespace kvproof::campaigns {

// Keeps a manager in another process. Its calls are as those of a Target.
class ManagerHost {
 public:
  struct Answer {
    managers::Verdict verdict;  // After a crash or a hang, `stop` is negative.
    std::string trouble;        // What kind of exception, crash or hang it was, in one line.
  };

  virtual ~ManagerHost() = default;

  virtual managers::Declaration load() = 0;
  virtual Answer run(const std::string& history, Seconds timeout) = 0;
  virtual void interrupt() = 0;
};

// `subject` is as `--subject` takes it.
std::unique_ptr<Target> manager_target(const std::string& subject, uint64_t seed,
                                       std::unique_ptr<ManagerHost> host);

}  // namespace kvproof::campaigns
