// What stands on a tape for a copy, a fill, and a look at a result.
#pragma once

#include <cstdint>

#include "properties/cache/check_kernels.h"

namespace kvproof::properties {

inline constexpr int64_t kByteItemBytes = 1024;

template <class Byte>
KVPROOF_HOST_DEVICE kernels::Slice<Byte> bytes_of_item(Span<Byte> bytes, int64_t item) {
  const int64_t begin = item * kByteItemBytes;
  const int64_t left = bytes.size - begin;
  return bytes.slice(begin, left < kByteItemBytes ? left : kByteItemBytes);
}

// On a tape, a `given` without an address stands for the bytes behind the kernel.
struct MoveBytes {
  Span<uint8_t> to;
  Span<const uint8_t> given;

  int64_t items() const { return kernels::ceil_div(to.size, kByteItemBytes); }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    copy_bytes(warp, bytes_of_item(to, item), bytes_of_item(given, item));
  }
};

struct FillBytes {
  Span<uint8_t> to;  // Aligned as a word.
  uint8_t byte = 0;

  int64_t items() const { return kernels::ceil_div(to.size, kByteItemBytes); }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    const kernels::Slice<uint8_t> piece = bytes_of_item(to, item);
    const auto words = warp.write(kernels::as<uint32_t>(piece));
    const auto bytes = warp.write(piece);
    const int32_t count = kernels::narrow(piece.count);
    warp.for_each(count / 4, [&](int32_t at) { words[at] = byte * 0x01010101U; });
    warp.for_each(count % 4, [&](int32_t at) { bytes[count - 1 - at] = byte; });
  }
};

// Reports where two arrays of words differ.
struct ExpectBytes {
  Span<const uint8_t> found;
  Span<const uint8_t> given;
  ErrorWord wrong;

  int64_t items() const { return kernels::ceil_div(found.size, kByteItemBytes); }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    report_differences(warp, bytes_of_item(found, item), bytes_of_item(given, item), wrong, item);
  }
};

}  // namespace kvproof::properties
