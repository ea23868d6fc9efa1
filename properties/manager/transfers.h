// Copies between the pools, the host and another engine, which run beside the steps.
//
// A transfer reads and writes when it lands, which is as late as the history says. What it gets
// wrong is rubbish in a block, and fails only if someone reads that. So a manager may let a
// transfer go astray, as long as it throws the result away.
#pragma once

#include <functional>
#include <vector>

#include "properties/manager/story.h"
#include "properties/manager/worker.h"

namespace kvproof::managers {

class Transfers {
 public:
  // Also gives a request that has ended since the last step. Null for any other.
  using Find = std::function<const Live*(int64_t request)>;

  Transfers(Connector& connector, const Declaration& declaration, Worker& worker, Story& story,
            Tally& tally);

  // Starts the new ones, and lands those that are due or awaited. `races` says whether the last
  // step is still in flight.
  void before_batch(int32_t step, const Step& pace, bool races, const Find& find);
  // Tells the manager of those that have landed.
  void after_batch();

  bool is_idle() const { return pending_.empty() && landed_.empty(); }
  bool has_failed() const { return has_failed_; }
  void check_for_leaks();

 private:
  struct Pending {
    Transfer transfer;
    int32_t first_step = 0;
    int32_t due_step = 0;
    bool fails = false;
    std::vector<Contents> remote;  // What the other engine gives, or is owed.
  };

  Pending start(Transfer transfer, const Find& find);
  Contents remote_contents(const Transfer& transfer, const Live& live, int32_t ordinal) const;
  void land(const Pending& pending, bool races);
  void spoil_last_writes(int32_t pool, int32_t block, Contents& contents) const;
  void check_sent(const Pending& pending, size_t index, const Contents& sent) const;

  Connector& connector_;
  const Declaration& declaration_;
  Worker& worker_;
  Story& story_;
  Tally& tally_;
  absl::flat_hash_map<int32_t, Contents> host_;
  const int64_t host_capacity_;
  std::vector<Pending> pending_;
  std::vector<std::pair<int64_t, bool>> landed_;  // Each id, and whether it succeeded.
  int32_t step_ = 0;
  bool has_failed_ = false;
};

}  // namespace kvproof::managers
