#include "properties/kernel/case.h"

#include <algorithm>
#include <numeric>

namespace kvproof::contracts {

int64_t Memory::segment_at(int64_t offset) const {
  const auto next = std::ranges::upper_bound(segments, offset, {}, &Segment::offset);
  const int64_t index = next - segments.begin() - 1;
  return index >= 0 && offset - segments[index].offset < std::ssize(segments[index].before) ? index
                                                                                            : -1;
}

const uint8_t* Memory::before(int64_t offset) const {
  const Segment& segment = segments[segment_at(offset)];
  return &segment.before[offset - segment.offset];
}

const uint8_t* Memory::among(const std::vector<Bytes>& found, int64_t offset) const {
  const int64_t number = segment_at(offset);
  return &found[number][offset - segments[number].offset];
}

int64_t View::offset_of(const Shape& index) const {
  return offset + size_of(dtype) *
                      std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{});
}

int64_t View::elements() const {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

}  // namespace kvproof::contracts
