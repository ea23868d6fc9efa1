// What an engine's kernels may expect of their input. docs/your-kernel.md explains each field.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kvproof/entry_format.h"

namespace kvproof {

enum class Dtype : uint8_t {
  kInt32,
  kInt64,
  kUint8,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat8E4m3fn,
  kFloat8E4m3fnuz,
  kFloat8E5m2,
};

// As numpy and torch spell it.
const char* name_of(Dtype dtype);
int64_t size_of(Dtype dtype);

// Later versions add fields at the end.
struct Conventions {
  // The slot of a token that is not stored. Negative, or 0 to let such tokens write slot 0.
  int64_t pad_slot = -1;
  // What a cell without a page holds. Negative, or 0 to keep block 0 from being allocated.
  int32_t null_block = 0;

  Dtype index_dtype = Dtype::kInt32;  // Of tables, starts, lengths, rows and top-k lists.
  Dtype position_dtype = Dtype::kInt64;
  Dtype slot_dtype = Dtype::kInt64;
  Dtype kv_dtype = Dtype::kFloat16;
  Fp8Format fp8_format = Fp8Format::kE4m3fn;
  double fp8_limit = 0;  // What an entry is scaled into. 0 is the format's largest value.

  bool heads_first = false;  // A page is [head, token, channel], not [token, head, channel].
  bool joint_kv = false;     // A page holds its keys and then its values.
  PageLayout page_layout = PageLayout::kLinear;

  // Each case draws one of each.
  std::vector<int32_t> page_tokens = {1, 2, 4, 16, 64};
  std::vector<int32_t> entry_tokens = {2, 4};
  std::vector<int32_t> ring_tokens = {4, 8};
  std::vector<int32_t> window_tokens = {0};  // 0 is no window.
  std::vector<int32_t> kv_heads = {1, 2, 3};
  std::vector<int32_t> queries_per_kv_head = {1, 2, 4};
  std::vector<int32_t> head_sizes = {16, 32, 64};
  std::vector<int32_t> latent_sizes = {16, 64};
  std::vector<int32_t> rope_sizes = {16, 32};
  std::vector<int32_t> topk_widths = {2, 32, 128};

  // What may occur.
  bool empty_rows = true;
  bool padded_tokens = true;
  bool padded_strides = true;
  bool stale_cells = true;
  bool unowned_nans = true;
  bool unaligned_chunks = true;  // A chunk may start inside a pooled entry.
  bool indirect_rows = false;    // `table_rows` names the table row of each batch row.

  int32_t max_model_len = 1 << 18;
  int32_t max_step_tokens = 4096;
  int64_t max_slots = int64_t{1} << 31;
  int64_t max_cache_bytes = int64_t{64} << 20;

  // Each case of a contract for drafts or context parallelism draws one of each.
  std::vector<int32_t> draft_tokens = {1, 2, 5};
  std::vector<int32_t> ranks = {2, 3, 4};
  std::vector<int32_t> interleave_tokens = {1, 2, 4, 16, 64};

  std::vector<int32_t> value_head_sizes = {0};  // 0 is the size of a key's head.
  bool decode_only = false;                     // Each row has one token, padding too.
  bool packed_kv = false;        // Keys and values are views of [page, head, token, key + value].
  bool inner_strides = false;    // Of a cache's strides, only the last is sure.
  bool flat_slots = false;       // A cache is [slot, ...], not [page, token, ...].
  bool padded_keys = false;      // A write's inputs may have more tokens than `slots` has.
  bool keeps_slot_zero = false;  // Padding has slot 0, and must not write it.
  bool fp8_overflow = false;     // An input may be too large for FP8, and must saturate.
  bool fp8_e5m2 = false;         // `kv_write_fp8` stores that format, not `fp8_format`.

  // The arrays of `state_update` and `fused_write`, as in "conv: float16[3, 24], ssm: float32[8]".
  std::string pools{};         // With the shape of one state or page.
  std::string inputs{};        // With that of one token.
  std::string outputs{};       // Likewise.
  bool zeroed_states = false;  // The engine resets a state before a row at position 0 reads it.
};

}  // namespace kvproof
