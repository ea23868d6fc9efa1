#include "properties/kernel/case_builder.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "base/mix.h"
#include "base/words.h"
#include "properties/kernel/elements.h"

namespace kvproof::contracts {
namespace {

using properties::mix;

// Also keeps each array as aligned as an allocation of its own.
constexpr int64_t kZoneStepBytes = 256;
constexpr int64_t kMostWatchedWholeBytes = 128 << 10;

// Of the machine, or of the container if that has less.
int64_t memory_bytes() {
  const int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  int64_t limit = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(limit, machine) : machine;
}

void require_memory(int64_t watched_bytes, const ArraySpec& spec) {
  // Before and after, in a few calls, and the subject's own.
  constexpr int64_t kCopies = 12;
  static const int64_t there_is = memory_bytes();
  if (watched_bytes <= there_is / kCopies) return;
  throw std::invalid_argument(absl::StrCat(
      "conventions: a case with ", spec.name, " of ", name_of(spec.dtype), "[",
      absl::StrJoin(spec.shape, ", "), "] needs about ",
      properties::with_commas(watched_bytes * kCopies >> 20), " MiB of memory, but there are ",
      properties::with_commas(there_is >> 20), "; choose smaller sizes, or lower max_cache_bytes"));
}

Shape strides_of(const ArraySpec& spec) {
  std::vector<size_t> order(spec.shape.size());
  std::iota(order.begin(), order.end(), size_t{0});
  if (spec.swapped_axis > 0) std::swap(order[spec.swapped_axis], order[spec.swapped_axis + 1]);
  Shape strides(order.size(), 1);
  for (size_t at = order.size() - 1; at > 0; --at) {
    strides[order[at - 1]] =
        strides[order[at]] * spec.shape[order[at]] + (at > 1 ? spec.inner_gap_elements : 0);
  }
  strides[0] += spec.gap_elements;
  return strides;
}

// Each used row with its neighbours, and both ends, where a negative index lands.
std::vector<Extent> watched_extents(const ArraySpec& spec, const View& view, int64_t bytes) {
  if (!spec.used || bytes <= kMostWatchedWholeBytes) return {{0, bytes}};
  std::vector<int64_t> rows = *spec.used;
  rows.insert(rows.end(), {0, spec.shape[0] - 1});
  std::ranges::sort(rows);
  std::vector<Extent> extents;
  for (const int64_t row : rows) {
    const int64_t begin = row <= 1 ? 0 : view.offset_of({row - 1});
    const int64_t end = row + 2 >= spec.shape[0] ? bytes : view.offset_of({row + 2});
    if (extents.empty() || extents.back().offset + extents.back().bytes < begin) {
      extents.push_back({begin});
    }
    extents.back().bytes = end - extents.back().offset;
  }
  return extents;
}

// The encodings that a memory is filled from. No mix of them is a NaN, in any dtype.
Bytes palette_of(const ArraySpec& spec) {
  const int64_t size = size_of(spec.dtype);
  Bytes palette(256 * size);
  for (int64_t at = 0; at < 256; ++at) {
    if (size == 1 && !spec.poison) {
      palette[at] = at % (spec.dtype == Dtype::kFloat8E5m2 ? 124 : 127);
    } else {
      store(spec.dtype, &palette[at * size], spec.poison.value_or(sample_value(at)));
    }
  }
  return palette;
}

template <size_t kSize>
void fill(Bytes& bytes, const Bytes& palette, uint64_t seed) {
  uint64_t bits = 0;
  for (size_t at = 0; at < bytes.size() / kSize; ++at) {
    bits = at % 8 == 0 ? mix(seed, at) : bits >> 8U;
    std::memcpy(&bytes[at * kSize], &palette[bits % 256 * kSize], kSize);
  }
}

Bytes filled(int64_t count, const Bytes& palette, uint64_t seed) {
  Bytes bytes(count);
  const size_t size = palette.size() / 256;
  (size == 1 ? fill<1> : size == 2 ? fill<2> : size == 4 ? fill<4> : fill<8>)(bytes, palette, seed);
  return bytes;
}

}  // namespace

std::span<uint8_t> Tensor::bytes(Bytes Segment::* side, const Shape& index,
                                 int64_t elements) const {
  const int64_t offset = view().offset_of(index);
  const int64_t count = elements * size_of(view().dtype);
  const int64_t found = memory().segment_at(offset);
  if (found < 0 || memory().segment_at(offset + count - 1) != found) {
    throw std::logic_error("a case uses an unwatched part of " + view().name);
  }
  Segment& segment = memory().segments[found];
  return std::span(segment.*side).subspan(offset - segment.offset, count);
}

std::span<uint8_t> Tensor::before(const Shape& index, int64_t elements) const {
  return bytes(&Segment::before, index, elements);
}

std::span<uint8_t> Tensor::after(const Shape& index, int64_t elements) const {
  return bytes(&Segment::after, index, elements);
}

double Tensor::get(const Shape& index) const { return load(view().dtype, before(index, 1).data()); }

void Tensor::set(const Shape& index, double value) const {
  store(view().dtype, before(index, 1).data(), value);
  expect(index, value);
}

void Tensor::expect(const Shape& index, double value) const {
  store(view().dtype, after(index, 1).data(), value);
}

void Tensor::allow(const Shape& index, double least, double most) const {
  memory().leeways.push_back({view().offset_of(index), view().dtype, least, most});
}

void Tensor::allow_anything(const Shape& index, int64_t elements) const {
  memory().free.push_back({view().offset_of(index), elements * size_of(view().dtype)});
}

void Tensor::allow_any_order(const Shape& index, int64_t elements) const {
  if (elements < 2) return;
  memory().unordered.push_back({view().offset_of(index), elements * size_of(view().dtype)});
}

void Tensor::explain(std::function<std::string(const Shape& index)> meaning) const {
  case_->meanings[view().name] = std::move(meaning);
}

Tensor CaseBuilder::add(const ArraySpec& spec) {
  View view{spec.name, spec.role, spec.dtype, spec.shape, strides_of(spec)};
  const int64_t size = size_of(spec.dtype);
  const int64_t elements =
      std::max<int64_t>(spec.shape[0] * view.strides[0] - spec.gap_elements, 0);
  // Each zone is longer than one row, so a kernel that is off by a whole row still lands in it.
  if (poisoned_zones_) view.offset = (view.strides[0] * size / kZoneStepBytes + 2) * kZoneStepBytes;
  view.memory = case_.memories.size();
  view.is_pool = spec.used.has_value();

  Memory& memory = case_.memories.emplace_back(Memory{elements * size + 2 * view.offset});
  const Bytes palette = palette_of(spec);
  const std::vector<Extent> watched = watched_extents(spec, view, memory.bytes);
  for (const Extent& extent : watched) watched_bytes_ += extent.bytes;
  require_memory(watched_bytes_, spec);
  for (const auto [offset, count] : watched) {
    const Bytes bytes = filled(count, palette, mix(mix(seed_, view.memory), offset));
    memory.segments.push_back({offset, bytes, bytes});
  }
  case_.views.push_back(std::move(view));
  return {case_, case_.views.size() - 1};
}

Tensor CaseBuilder::add_list(const std::string& name, Dtype dtype,
                             const std::vector<int64_t>& values, double poison) {
  const Tensor list = add({name, Role::kInput, dtype, {std::ssize(values)}, 0, poison});
  for (int64_t at = 0; at < std::ssize(values); ++at) {
    list.set({at}, static_cast<double>(values[at]));
  }
  return list;
}

Tensor CaseBuilder::add_channels(const std::string& name, const Tensor& whole, int64_t first,
                                 int64_t count, bool transposes) {
  View view = whole.view();
  view.name = name;
  view.offset += first * size_of(view.dtype);
  view.shape.back() = count;
  if (transposes) {
    std::swap(view.shape[1], view.shape[2]);
    std::swap(view.strides[1], view.strides[2]);
  }
  case_.views.push_back(std::move(view));
  return {case_, case_.views.size() - 1};
}

Tensor CaseBuilder::add_slice(const std::string& name, const Tensor& whole, int64_t index) {
  View view = whole.view();
  view.name = name;
  view.offset = view.offset_of({0, index});
  view.shape.erase(view.shape.begin() + 1);
  view.strides.erase(view.strides.begin() + 1);
  case_.views.push_back(std::move(view));
  return {case_, case_.views.size() - 1};
}

}  // namespace kvproof::contracts
