// Moving bytes, a warp at a time.
#pragma once

#include <cstdint>

#include "kernels/views.h"

namespace kvproof::kernels {

struct alignas(16) Quad {
  uint32_t x, y, z, w;
};

// The same bytes, where they are aligned only as words.
struct LooseQuad {
  uint32_t x, y, z, w;
};

template <class Word, class Warp, class To, class From>
KVPROOF_DEVICE void copy_words(Warp& warp, Slice<To> to, Slice<From> from) {
  const auto source = warp.read(as<const Word>(from));
  const auto destination = warp.write(as<Word>(to));
  warp.template stream<4>(
      narrow(as<Word>(to).count), [&](int32_t word) { return source[word]; },
      [&](int32_t word, Word value) { destination[word] = value; });
}

template <class Warp, class To, class From>
KVPROOF_DEVICE void copy_bytes(Warp& warp, Slice<To> to, Slice<From> from) {
  if (are_multiples_of<Quad>(to.address(), from.address(), to.bytes())) {
    copy_words<Quad>(warp, to, from);
  } else if (are_multiples_of<uint32_t>(to.address(), from.address(), to.bytes())) {
    copy_words<uint32_t>(warp, to, from);
  } else {  // Only packed heads have such sizes.
    copy_words<uint8_t>(warp, to, from);
  }
}

struct BlockPair {
  BlockId source;  // kNoBlock zeroes the destination.
  BlockId destination;
};

// Copies the first `bytes` of each block. Destinations are distinct, and none is a source.
struct CopyBlocks {
  static constexpr int32_t kItemBytes = 4096;

  // Each view has one page per block. The two may be the same tensor, and either may be in pinned
  // host memory.
  TensorView from;
  TensorView to;
  Span<const BlockPair> copies;
  int32_t bytes = 0;
  ErrorWord errors;

  int64_t items() const { return grid_size(copies.size, widen(ceil_div(bytes, kItemBytes))); }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    const GridSpotOf<int64_t> work = grid_spot(item, widen(ceil_div(bytes, kItemBytes)));
    const BlockPair copy = load(warp, copies, work.row);
    const bool zeroes = copy.source.value == kNoBlock.value;
    const PageIndex source = expanded_page(copy.source, 1, 0);
    const PageIndex destination = expanded_page(copy.destination, 1, 0);
    if (!to.layout.pages.contains(destination.value) ||
        !(zeroes || from.layout.pages.contains(source.value))) {
      errors.report(warp, 0, work.row);
      return;
    }
    const auto [begin, count] = piece_of(narrow(work.column), kItemBytes, bytes);
    const Slice<uint8_t> piece = to.slice(destination, begin, count);
    if (zeroes) {
      const auto words = warp.write(as<uint32_t>(piece));
      warp.for_each(narrow(as<uint32_t>(piece).count), [&](int32_t word) { words[word] = 0; });
    } else {
      copy_bytes(warp, piece, from.slice(source, begin, count));
    }
  }
};

}  // namespace kvproof::kernels
