#include "ttir/launch.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace kvproof::ttir {

int64_t View::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

int64_t View::span_bytes() const {
  if (elements() == 0) return 0;
  int64_t last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return (last + 1) * element.bytes();
}

bool Footprint::holds(int64_t offset_bytes, int64_t size_bytes) const {
  if (offset_bytes < 0) return false;
  for (const auto& [stride_bytes, count] : levels) {
    if (offset_bytes >= stride_bytes * count) return false;
    offset_bytes %= stride_bytes;
  }
  return offset_bytes <= run_bytes - size_bytes;
}

Footprint footprint_of(const View& view) {
  if (view.elements() == 0) return {};
  std::vector<Footprint::Level> narrowest_first;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 1 || view.strides[axis] == 0) continue;
    narrowest_first.push_back({view.strides[axis] * view.element.bytes(), view.shape[axis]});
  }
  std::ranges::sort(narrowest_first, {}, &Footprint::Level::stride_bytes);

  Footprint footprint{.run_bytes = view.element.bytes()};
  std::vector<Footprint::Level>& levels = footprint.levels;
  int64_t span_bytes = footprint.run_bytes;
  for (const auto& [stride_bytes, count] : narrowest_first) {
    const bool leaves_no_gap = stride_bytes <= span_bytes;
    const bool overlaps = stride_bytes < span_bytes;
    span_bytes += stride_bytes * (count - 1);
    if (levels.empty() && leaves_no_gap) {
      footprint.run_bytes = span_bytes;
    } else if (!levels.empty() && stride_bytes % levels.back().stride_bytes == 0 &&
               stride_bytes <= levels.back().stride_bytes * levels.back().count) {
      levels.back().count += stride_bytes / levels.back().stride_bytes * (count - 1);
    } else if (overlaps) {
      footprint = {.run_bytes = span_bytes, .is_exact = false};
    } else {
      levels.push_back({stride_bytes, count});
    }
  }
  std::ranges::reverse(levels);
  return footprint;
}

ViewId view_holding(const Launch& launch, uint64_t address) {
  ViewId largest = kNone;
  for (ViewId id = 0; id < std::ssize(launch.views); ++id) {
    const View& view = launch.views[id];
    const uint64_t offset_bytes = address - launch.address_of(id);
    const bool holds = std::cmp_less(offset_bytes, view.span_bytes()) &&
                       footprint_of(view).holds(static_cast<int64_t>(offset_bytes), 1);
    if (holds && (largest == kNone || view.span_bytes() > launch.views[largest].span_bytes())) {
      largest = id;
    }
  }
  return largest;
}

std::string shape_words(const View& view) {
  std::string words = absl::StrCat(view.dtype, "[", absl::StrJoin(view.shape, ", "), "]");
  int64_t packed = 1;
  for (auto axis = std::ssize(view.shape) - 1; axis >= 0; packed *= view.shape[axis--]) {
    if (view.shape[axis] > 1 && view.strides[axis] != packed) {
      return absl::StrCat(words, " with strides [", absl::StrJoin(view.strides, ", "), "]");
    }
  }
  return words;
}

}  // namespace kvproof::ttir
