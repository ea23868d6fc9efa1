// Tells from a wrong output of attention which tokens the kernel read or missed.
#pragma once

#include <vector>

#include "properties/kernel/stage.h"

namespace kvproof::contracts {

// All by value, since a case outlives its stage.
struct AttentionFacts {
  Scene scene;
  Config config;
  int32_t rank = 0;
  std::vector<StepToken> tokens;
  std::vector<std::vector<int32_t>> seen;  // By token: the positions that it attends to.
  View query;
  View keys;
  View values;
  SlotAxes axes;
  Slot spare_slot;
  int64_t queries_per_kv_head = 1;
  int64_t value_size = 0;
  double scale = 1;
  double tolerance = 0;
};

// Up to here, the slots of a row hold data that tells them apart.
int32_t told_end(const Scene& scene, const Row& row);

Case::Blame attention_blame(AttentionFacts facts);

}  // namespace kvproof::contracts
