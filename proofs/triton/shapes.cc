#include "proofs/triton/shapes.h"

#include <algorithm>

#include "proofs/triton/views.h"

namespace kvproof::proofs::triton {
namespace {

bool is_only_reduced(const ttir::Kernel& kernel, ttir::ValueId value) {
  return std::ranges::all_of(kernel.ops, [&](const ttir::Op& op) {
    const bool is_whole_reduction = op.code == ttir::Code::kReduce && op.operands.size() == 1 &&
                                    kernel.type(value).shape.size() == 1;
    return is_whole_reduction || std::ranges::count(op.operands, value) == 0;
  });
}

}  // namespace

std::optional<Index> source_index(const ttir::Kernel& kernel, ttir::ValueId result, Index index) {
  const ttir::Value& value = kernel.values[result];
  const ttir::Op& op = kernel.ops[value.op];
  if (op.operands.size() != 1) return {};
  const std::vector<int64_t>& from = kernel.type(op.operands[0]).shape;
  Index source(from.size());
  switch (op.code) {
    case ttir::Code::kSplat:
    case ttir::Code::kUnsplat:
      return source;
    case ttir::Code::kExpandDims:
      index.erase(index.begin() + op.number("axis"));
      return index;
    case ttir::Code::kBroadcast:
      for (size_t axis = 0; axis < from.size(); ++axis) {
        if (from[axis] > 1) source[axis] = index[axis];
      }
      return source;
    case ttir::Code::kTranspose: {
      const std::vector<int64_t> order = op.numbers("order");
      for (size_t axis = 0; axis < from.size(); ++axis) source[order[axis]] = index[axis];
      return source;
    }
    case ttir::Code::kSplit:
      index.emplace_back(value.place);
      return index;
    case ttir::Code::kReshape: {
      if (op.has("allow_reorder") && !is_only_reduced(kernel, result)) return {};
      Symbolic place;
      for (size_t axis = 0; axis < index.size(); ++axis) {
        place = place * value.type.shape[axis] + index[axis];
      }
      return index_of_element(from, place);
    }
    default:
      return {};
  }
}

}  // namespace kvproof::proofs::triton
