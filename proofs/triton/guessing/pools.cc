#include "proofs/triton/guessing/pools.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

namespace kvproof::proofs::triton::guessing {
namespace {

// An underscore at either end of a word stands for the word's start or end.
bool is_called(const ttir::View& view, std::initializer_list<const char*> words) {
  const std::string name = absl::StrCat("_", absl::AsciiStrToLower(view.name), "_");
  return std::ranges::any_of(words,
                             [&](const char* word) { return absl::StrContains(name, word); });
}

// Whether an index picks rows of which no other cell chooses a part, as one does of a table's.
bool is_taken_whole(const Flow& flow, const Bound& bound) {
  const auto has_cell = [&](const Subscript& inner) {
    return flow.atoms.has_cell(sum_of(inner.index));
  };
  const auto is_by_length = [&](const Sum& guard) {
    return without(guard, kNone).size() > 1 && flow.atoms.has_cell(guard);
  };
  return bound.use == Use::kIndex && std::ranges::all_of(flow.accesses, [&](const Access& access) {
           return access.view != bound.target ||
                  (access.subscripts.size() > 1 && !has_cell(access.subscripts.back()) &&
                   std::ranges::none_of(access.guards, is_by_length));
         });
}

// Whether a cell already picks the row in which an axis lies.
bool is_below_index(const Flow& flow, ViewId id, size_t axis, const ttir::View& view) {
  return std::ranges::any_of(flow.accesses, [&](const Access& access) {
    return access.view == id && std::ranges::any_of(access.subscripts, [&](const Subscript& outer) {
             return view.strides[outer.along.axes.back()] > view.strides[axis] &&
                    flow.atoms.has_cell(sum_of(outer.index));
           });
  });
}

}  // namespace

Indexed what_is_indexed(const ttir::Launch& launch, const Flow& flow, ViewId index_id,
                        const Bound& bound) {
  if (bound.room.along.view == kNone) return Indexed::kOther;
  const ttir::View& index = launch.views[index_id];
  const ttir::View& target = launch.views[bound.target];
  const size_t axis = bound.room.along.axes.front();
  const bool is_outer = is_outermost(target, axis);
  const bool is_written = flow.written.contains(bound.target);

  if (!is_written && is_called(target, {"_cos", "_sin_", "sincos", "freq", "rotary"})) {
    return is_outer ? Indexed::kPositions : Indexed::kOther;
  }
  const bool is_named_pool = is_called(target, {"cache", "pool", "_buf", "state", "_kv_"});
  const bool names_slots =
      is_called(index, {"slot", "_loc", "block", "page", "table", "_to_", "state"});
  const bool is_wide_integer =
      target.element.format == ttir::Format::kInteger && target.element.bits > 16;
  const bool is_flag =
      target.element.bits == 1 || (target.shape.size() == 1 && target.element.bits == 8 &&
                                   flow.steering.contains(bound.target));
  const bool holds_rows =
      (target.shape.size() > 2 || is_named_pool || is_taken_whole(flow, bound)) &&
      !flow.steering.contains(bound.target) &&
      !is_called(target, {"table", "_to_", "indices", "_loc", "_ids_", "_len"});
  if (is_flag || (is_wide_integer && !holds_rows)) {
    const bool is_ragged = bound.use != Use::kIndex && flow.steering.contains(bound.target);
    if (!is_outer || bound.room.shared > 1) return Indexed::kPositions;
    return is_ragged && target.shape.size() == 1 ? Indexed::kLists : Indexed::kRows;
  }
  // Rows that follow a cell are a pool's only if the names say so, as tokens follow offsets too.
  const bool is_offset = is_called(index, {"indptr", "_cu_", "_pos_", "position", "_len", "query"});
  const bool starts_page =
      bound.start == index_id && !is_offset && is_outer &&
      (is_called(target, {"cache", "pool"}) ||
       (is_named_pool && names_slots && !is_called(index, {"start", "offset"})));
  if (bound.use != Use::kIndex && !starts_page) return is_outer ? Indexed::kRows : Indexed::kOther;
  if (!is_outer && is_below_index(flow, bound.target, axis, target)) return Indexed::kOther;
  if (is_called(target, {"logit", "weight", "embed", "bias", "prob"}) && !is_named_pool) {
    return Indexed::kOther;
  }
  if (!names_slots && is_called(index, {"_pos_", "position"})) {
    return is_outer ? Indexed::kPositions : Indexed::kOther;
  }
  if (!names_slots && !is_named_pool) {
    if (is_called(index, {"expert", "lora"})) return Indexed::kOther;
    if (is_called(index, {"_req", "_seq", "batch", "token_id", "token_to", "logit", "start",
                          "_num_", "_len", "idx_mapping"})) {
      return is_outer ? Indexed::kRows : Indexed::kOther;
    }
  }
  // The last axis, below others, holds a vocabulary more often than a pool.
  const bool is_column = !is_outer && target.strides[axis] == 1 && !is_named_pool && !names_slots;
  return is_column ? Indexed::kOther : Indexed::kPool;
}

}  // namespace kvproof::proofs::triton::guessing
