#include "properties/device/extents.h"

#include <algorithm>
#include <cstring>

namespace kvproof::device {
namespace {

void add_points(Extents& extents, Address first, int64_t run_bytes, std::span<const Axis> axes) {
  if (axes.empty()) {
    extents.emplace_back(first, first + run_bytes);
    return;
  }
  for (int64_t at = 0; at < axes.back().count; ++at) {
    add_points(extents, first + at * axes.back().stride_bytes, run_bytes,
               axes.first(axes.size() - 1));
  }
}

}  // namespace

void add_strided(Extents& extents, Address first, int64_t run_bytes, std::vector<Axis> axes) {
  if (std::ranges::count(axes, 0, &Axis::count) > 0) return;
  std::erase_if(axes, [](const Axis& axis) { return axis.count == 1; });
  std::ranges::sort(axes, {}, &Axis::stride_bytes);
  auto outer = axes.begin();
  for (; outer != axes.end() && outer->stride_bytes <= run_bytes; ++outer) {
    run_bytes += outer->stride_bytes * (outer->count - 1);
  }
  add_points(extents, first, run_bytes, {outer, axes.end()});
}

void tidy(Extents& extents) {
  std::ranges::sort(extents);
  size_t kept = 0;
  for (const Extent& extent : extents) {
    if (kept > 0 && extent.first <= extents[kept - 1].second) {
      extents[kept - 1].second = std::max(extents[kept - 1].second, extent.second);
    } else if (extent.first < extent.second) {
      extents[kept++] = extent;
    }
  }
  extents.resize(kept);
}

std::optional<Address> first_shared(const Extents& some, const Extents& others) {
  for (auto one = some.begin(), other = others.begin();
       one != some.end() && other != others.end();) {
    const Address first = std::max(one->first, other->first);
    if (first < std::min(one->second, other->second)) return first;
    ++(one->second < other->second ? one : other);
  }
  return {};
}

std::vector<std::byte> contents_of(const Extents& extents) {
  std::vector<std::byte> contents;
  for (const auto& [first, end] : extents) {
    contents.insert(contents.end(), bytes_at(first), bytes_at(end));
  }
  return contents;
}

std::optional<Address> first_changed(const Extents& extents, std::span<const std::byte> contents) {
  for (const auto& [first, end] : extents) {
    const std::span<const std::byte> now(bytes_at(first), end - first);
    if (std::memcmp(now.data(), contents.data(), now.size()) != 0) {
      return first + (std::ranges::mismatch(now, contents).in1 - now.begin());
    }
    contents = contents.subspan(now.size());
  }
  return {};
}

}  // namespace kvproof::device
