// The report of a search while it runs. Any thread may call it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "properties/search/shrinking.h"

namespace kvproof::search {

class Ledger {
 public:
  Ledger(const Plan& plan, const Identity& identity, std::function<bool()> is_stopping);

  // Calls `action` with the report, under the lock.
  template <class Action>
  auto with_report(const Action& action) {
    const std::lock_guard lock(mutex_);
    return action(report_);
  }

  // Throws Undecided if the jobs did not all get the same backend.
  void note_loaded(const Profile& profile, const Aims& aims);
  void count(const Verdict& verdict, bool is_stored);
  // Whether no case has yet checked anything or failed.
  bool is_idle();
  Counts totals();

  // Adds the failure to its finding, and shrinks it with the job if that is worth the time. Returns
  // the finding if this is now its shortest case.
  std::optional<Finding> record(FailingCase failing, Job& job);
  // Whether the only finding of a plain check is still long, and has turns left.
  bool wants_another_failure();

 private:
  // Those at shrinking that one finding has had.
  struct Turns {
    size_t finding = 0;  // Its index in the report.
    int32_t taken = 0;
    Seconds spent{0};  // They share the time for shrinking.
    bool is_under_way = false;
  };

  bool is_worth_a_turn(const Turns& turns) const;
  Finding finding_of(const FailingCase& failing, const Job& job) const;
  void add(const FailingCase& failing, const Job& job);
  void save(Finding& finding, const std::string& page);

  const Plan& plan_;
  const std::function<bool()> is_stopping_;

  std::mutex mutex_;  // For all below.
  Report report_;
  Counts totals_;
  std::vector<std::string> replay_flags_;
  std::map<std::string, Turns> turns_;  // By name. A plain check has one finding, with no name.
  std::set<std::string> written_;  // The files that were not there before, and so may be removed.
  bool is_idle_ = true;
};

}  // namespace kvproof::search
