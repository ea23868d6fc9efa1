// With a memcpy, the measure of what memory can do.
#pragma once

#include "kernels/copy.h"

namespace kvproof::bench {

struct PlainCopy {
  static constexpr int64_t kItemBytes = 2048;

  kernels::Span<const uint8_t> from;
  kernels::Span<uint8_t> to;

  int64_t items() const { return to.size / kItemBytes; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    kernels::copy_words<kernels::Quad>(warp, to.slice(item * kItemBytes, kItemBytes),
                                       from.slice(item * kItemBytes, kItemBytes));
  }
};

}  // namespace kvproof::bench
