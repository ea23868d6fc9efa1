// Writing and gathering what is stored whole: GQA keys and values, MLA latents, compressed entries
// and states.
#pragma once

#include <cstdint>

#include "kernels/copy.h"
#include "kernels/numerics.h"
#include "kernels/views.h"

namespace kvproof::kernels {

using KvPart = KvPartOf<int32_t>;

using KvLayout = Both<KvPart>;

// Calls `move(in_cache, in_dense)` for each contiguous run of one token's bytes.
template <class Byte, class Move>
KVPROOF_DEVICE void for_each_run(const TensorView& cache, const KvLayout& layout, Spot spot,
                                 const Both<Span<Byte>>& dense, int64_t token, Move move) {
  KVPROOF_UNROLL
  for (int32_t which = 0; which < 2; ++which) {
    const KvPart& part = layout[which];
    const HeadRunOf<int32_t> run = head_run(part);
    for (int32_t head = 0; head < part.heads && run.bytes > 0; head += run.heads) {
      move(cache.slice(spot.page, head_byte(part, spot.row, head), run.bytes),
           dense[which].slice(dense_head_byte(part, token, head), run.bytes));
    }
  }
}

struct WriteKv {
  TensorView cache;
  KvLayout layout;
  Span<const Slot> slots;            // [tokens]; distinct, or negative to skip.
  Both<Span<const uint8_t>> inputs;  // [tokens or more, heads, head_bytes]
  ErrorWord errors;

  int64_t items() const { return slots.size; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t token) const {
    const Spot spot = cache.find(warp, load(warp, slots, token), errors, token);
    if (!spot.exists()) return;
    for_each_run(cache, layout, spot, inputs, token,
                 [&](Slice<uint8_t> to, Slice<const uint8_t> from) { copy_bytes(warp, to, from); });
  }
};

// As WriteKv, but stores each input divided by its head's scale, as one FP8 byte.
struct WriteKvFp8 {
  TensorView cache;
  KvLayout layout;
  Span<const Slot> slots;
  Both<Span<const Bf16>> inputs;   // [tokens or more, heads, head_bytes]
  Both<Span<const float>> scales;  // [1] or [heads]
  Fp8Format format = Fp8Format::kE4m3fn;
  ErrorWord errors;

  int64_t items() const { return slots.size; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t token) const {
    const Spot spot = cache.find(warp, load(warp, slots, token), errors, token);
    if (!spot.exists()) return;
    for (int32_t which = 0; which < 2; ++which) {
      const KvPart& part = layout[which];
      const int32_t count = part.head_bytes;
      for (int32_t head = 0; head < part.heads && count > 0; ++head) {
        const float scale = load(warp, scales[which], scales[which].size == 1 ? 0 : head);
        const auto from = warp.read(inputs[which].slice(dense_head_byte(part, token, head), count));
        const auto to = warp.write(cache.slice(spot.page, head_byte(part, spot.row, head), count));
        warp.for_each(count,
                      [&](int32_t at) { to[at] = to_fp8(to_float(from[at]) / scale, format); });
      }
    }
  }
};

// Copies the tokens of each row into dense arrays. The outputs of padding stay as they are.
// In a compressed group, the rows count entries.
struct GatherKv {
  TensorView cache;
  KvLayout layout;
  TableView table;
  BatchView rows;
  int32_t tokens = 0;
  Both<Span<uint8_t>> outputs;  // [tokens, heads, head_bytes]
  ErrorWord errors;

  int64_t items() const { return tokens; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    const Member<Position> token = rows.find(warp, narrow(item));
    if (token.is_padding()) return;
    const int32_t entry_tokens = table.layout.entry_tokens;
    const Spot spot = table.find(
        warp, token.table_row,
        entry_tokens == 1 ? token.index : first_token(Entry{token.index.value}, entry_tokens));
    if (!spot.exists()) return errors.report(warp, token.row, token.index.value);
    for_each_run(cache, layout, spot, outputs, item,
                 [&](Slice<uint8_t> from, Slice<uint8_t> to) { copy_bytes(warp, to, from); });
  }
};

}  // namespace kvproof::kernels
