// The checker's own kernels, which keep the data on the device. They know no cache address.
#pragma once

#include <cstdint>

#include "kernels/copy.h"
#include "kernels/numerics.h"
#include "kernels/views.h"
#include "properties/cache/stamps.h"
#include "properties/histories/entry_data.h"

namespace kvproof::properties {

using kernels::ErrorWord;
using kernels::Span;

// Dense rows, one for each digest.
struct StampedRows {
  static constexpr int32_t kItemBytes = 16384;

  Span<const Digest> digests;
  int32_t group = 0;
  int32_t part = 0;
  int32_t row_bytes = 0;
  Span<uint8_t> bytes;

  int64_t items() const { return digests.size * kernels::ceil_div(row_bytes, kItemBytes); }

  // Calls `body(row, slice, expected)` for the item's piece of a row. The slice is of words if the
  // row has whole words, and else of bytes. `expected(at)` belongs in its element `at`.
  template <class Warp, class Body>
  KVPROOF_DEVICE void piece(Warp& warp, int64_t item, Body body) const {
    const int32_t pieces = kernels::ceil_div(row_bytes, kItemBytes);
    const int64_t row = pieces == 1 ? item : item / pieces;
    const int32_t first = kernels::narrow(item - row * pieces) * kItemBytes;
    const int64_t count = row_bytes - first < kItemBytes ? row_bytes - first : kItemBytes;
    const kernels::Slice<uint8_t> slice = bytes.slice(row * row_bytes + first, count);
    const Stamp stamp(load(warp, digests, row), group, part);
    const auto word = [stamp, first](int32_t at) { return stamp[first / 4 + at]; };
    if (row_bytes % 4 == 0) return body(row, kernels::as<uint32_t>(slice), word);
    body(row, slice, [&](int32_t at) { return static_cast<uint8_t>(word(at / 4) >> at % 4 * 8); });
  }
};

struct WriteStamps {
  StampedRows rows;

  int64_t items() const { return rows.items(); }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    rows.piece(warp, item, [&](int64_t /*row*/, auto slice, auto expected) {
      const auto out = warp.write(slice);
      warp.for_each(kernels::narrow(slice.count), [&](int32_t at) { out[at] = expected(at); });
    });
  }
};

// Reports (row, part) where a byte is wrong.
struct CheckStamps {
  StampedRows rows;
  ErrorWord wrong;

  int64_t items() const { return rows.items(); }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    rows.piece(warp, item, [&](int64_t row, auto slice, auto expected) {
      const auto in = warp.read(slice);
      uint32_t difference = 0;
      warp.for_each(kernels::narrow(slice.count),
                    [&](int32_t at) { difference |= in[at] ^ expected(at); });
      if (difference != 0) wrong.report(warp, row, rows.part);
    });
  }
};

KVPROOF_HOST_DEVICE inline bool accepts(const ExpectedEntry& entry, int32_t channel, float stored) {
  const float value = kernels::to_float(entry.values[channel]);
  return fabsf(stored - value) <= entry_tolerance(value, entry.largest);
}

// Reports (entry, 0) where a dequantized value is out of tolerance.
struct CheckEntries {
  Span<const ExpectedEntry> expected;
  Span<const uint8_t> codes;      // [entries, 128]
  Span<const float> scales;       // [entries]
  Span<const float> code_values;  // [256], from the model.
  ErrorWord wrong;

  int64_t items() const { return expected.size; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t entry) const {
    const ExpectedEntry& reference = warp.read(expected.slice(entry, 1))[0];
    const auto code = warp.read(codes.slice(entry * kEntryChannels, kEntryChannels));
    const auto value = warp.read(code_values.slice(0, 256));
    const float scale = load(warp, scales, entry);
    int32_t misses = 0;
    warp.for_each(kEntryChannels, [&](int32_t channel) {
      misses += accepts(reference, channel, value[code[channel]] * scale) ? 0 : 1;
    });
    if (misses > 0) wrong.report(warp, entry, 0);
  }
};

// Takes the slots of some tokens, so that the host need not wait to see them.
struct PickSlots {
  Span<const int32_t> tokens;
  Span<const Slot> slots;
  Span<Slot> picked;

  int64_t items() const { return tokens.size; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    const Slot slot = load(warp, slots, load(warp, tokens, item));
    warp.for_each(1, [&](int32_t /*lane*/) { store(warp, picked, item, slot); });
  }
};

// Keeps a GPU's stream busy, so that the host and the other streams get ahead of it.
struct Stall {
  int64_t cycles = 0;

  int64_t items() const { return 1; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& /*warp*/, int64_t /*item*/) const {
#if defined(KVPROOF_GPU_SOURCE)
    for (const int64_t start = clock64(); clock64() - start < cycles;) {
    }
#endif
  }
};

struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};

// Brings the shadow up to date where writes were expected.
struct AdoptWrites {
  Span<const Extent> extents;
  Span<const uint8_t> memory;
  Span<uint8_t> shadow;

  int64_t items() const { return extents.size; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    const Extent extent = load(warp, extents, item);
    const int64_t bytes = extent.end - extent.begin;
    copy_bytes(warp, shadow.slice(extent.begin, bytes), memory.slice(extent.begin, bytes));
  }
};

// Reports (row, byte) of the first word that differs.
template <class Warp>
KVPROOF_DEVICE void report_differences(Warp& warp, kernels::Slice<const uint8_t> one,
                                       kernels::Slice<const uint8_t> other, ErrorWord word,
                                       int64_t row) {
  const auto first = warp.read(kernels::as<const uint32_t>(one));
  const auto second = warp.read(kernels::as<const uint32_t>(other));
  warp.template stream<8>(
      kernels::narrow(one.count / 4), [&](int32_t at) { return first[at] ^ second[at]; },
      [&](int32_t at, uint32_t difference) {
        if (difference != 0) word.report(warp, row, int64_t{at} * 4);
      });
}

// Reports (item, byte within it) of the first word that differs from the shadow.
struct FindChange {
  static constexpr int64_t kItemBytes = 2048;

  Span<const uint8_t> memory;
  Span<const uint8_t> shadow;
  ErrorWord changed;

  int64_t items() const { return kernels::ceil_div(memory.size, kItemBytes); }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    const int64_t begin = item * kItemBytes;
    const int64_t bytes = memory.size - begin < kItemBytes ? memory.size - begin : kItemBytes;
    report_differences(warp, memory.slice(begin, bytes), shadow.slice(begin, bytes), changed, item);
  }
};

}  // namespace kvproof::properties
