// The prefixes that a manager has declared it will find again.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "properties/manager/live.h"

namespace kvproof::managers {

class Promises {
 public:
  explicit Promises(const Declaration& declaration) : declaration_(declaration) {}

  // Once the row is committed, and its request knows whether it is finished.
  void note(const Row& row, const std::vector<int32_t>& checkpoints);
  void forget_all() { due_steps_.clear(); }
  // In its last step, were nothing ever evicted.
  int32_t hit_tokens(const Live& live) const;

 private:
  void promise(const Live& live, int32_t after, int32_t up_to, int32_t late_steps = 0);
  int32_t longest(const Live& live, int32_t limit) const;

  const Declaration& declaration_;
  absl::flat_hash_map<uint64_t, int32_t> due_steps_;  // By prefix and scope.
};

}  // namespace kvproof::managers
