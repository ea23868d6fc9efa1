// Tells where features meet: in an operation that uses one on a request that has used the other.
// That both are switched on is not enough.
#pragma once

#include <map>
#include <vector>

#include "properties/cache/evidence.h"
#include "properties/histories/features.h"

namespace kvproof::properties {

struct Meeting {
  Features now;     // Used by this operation on one request,
  Features so_far;  // and by it or earlier ones.
};

class Meetings {
 public:
  // One for each request of the operation.
  std::vector<Meeting> observe(const Evidence& evidence);

 private:
  std::map<RequestId, Features> used_;
};

}  // namespace kvproof::properties
