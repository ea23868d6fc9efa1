// Managers that are sound, but change what they answer. They reach the checks that a real bug
// would reach only after breaking an earlier one.
#pragma once

#include <functional>

#include "properties/cache/implementation.h"

namespace kvproof::properties {

// What a manager answers to one operation.
struct Answer {
  Config config;
  Operation operation;
  Result result;
  Commands commands;
  CacheView view;

  void each_request(const std::function<void(RequestView&)>& change);
  void each_use(const std::function<void(BlockUse&)>& change);
};

Implementation lying(const std::function<void(Answer&)>& lie);

}  // namespace kvproof::properties
