// Between the sweeps of a large tree, watches for a request that has a block which should be the
// tree's alone. Such a request can spoil the block and leave no other trace. What the lookout
// remembers may be out of date, so it only calls for a sweep.
#pragma once

#include <map>

#include "properties/cache/evidence.h"

namespace kvproof::properties {

class Lookout {
 public:
  // The evidence has passed its checks. Returns whether a sweep should follow at once.
  bool suspects(const Evidence& evidence);

 private:
  struct Twin {
    model::Key key;
    BlockId id;  // The model's.
  };

  void learn_tree(const Evidence& evidence);

  std::map<model::Block, Twin> published_;  // By the subject's id.
};

}  // namespace kvproof::properties
