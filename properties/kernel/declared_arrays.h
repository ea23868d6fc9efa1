// The arrays that the conventions declare for a contract without an oracle.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kvproof/config.h"
#include "properties/kernel/case.h"

namespace kvproof::contracts {

struct DeclaredArray {
  std::string name;
  Dtype dtype = Dtype::kFloat32;
  Shape shape;                       // Of one state, page or token.
  std::optional<size_t> token_axis;  // Of a page. Its size stands as 1 in the shape.
};

struct DeclaredArrays {
  std::vector<DeclaredArray> pools;
  std::vector<DeclaredArray> inputs;
  std::vector<DeclaredArray> outputs;
};

// For a group of that kind. Throws std::invalid_argument.
DeclaredArrays declared_arrays(GroupKind kind, const Conventions& conventions);

}  // namespace kvproof::contracts
