// The kernels of the pooled indexer.
#include <array>
#include <bit>
#include <cstring>

#include "model/entries.h"
#include "properties/cache/check_kernels.h"
#include "properties/cache/per_kernel/differential.h"
#include "properties/cache/per_kernel/scene.h"

namespace kvproof::properties {
namespace {

using kernels::Buffer;
using kernels::Device;

// A batch whose every token, and every token before it, has a key and a gate.
struct RawBatch {
  RawBatch(const KernelInput& input, Device& device)
      : seed(input.data_seed),
        rows(input.batch),
        tokens(tokens_of(rows)),
        device_rows(device),
        device_keys(device),
        device_gates(device) {
    std::vector<Bf16> keys;
    std::vector<Bf16> gates;
    for (const BatchToken& token : tokens) {
      const RawToken one = raw(token.table_row, token.position.value);
      keys.insert(keys.end(), std::begin(one.key), std::end(one.key));
      gates.insert(gates.end(), std::begin(one.gate), std::end(one.gate));
    }
    view = device_rows.assign(rows);
    inputs = {device_keys.assign(keys), device_gates.assign(gates)};
  }

  RawToken raw(int32_t table_row, int32_t position) const {
    return raw_token(mix(mix(seed, table_row), position), 0, table_row + 1);
  }

  void expect_in_ring(Scene& ring, int32_t table_row, Position position) const {
    const BlockId block = ring.block_of(table_row, position);
    if (block == kNoBlock) return;
    using RawBytes = std::array<uint8_t, sizeof(RawToken)>;
    ring.expect_bytes(block, position, std::bit_cast<RawBytes>(raw(table_row, position.value)));
  }

  std::vector<Slot> slots_in(const Scene& scene) const {
    std::vector<Slot> slots(tokens.size());
    std::ranges::transform(tokens, slots.begin(), [&](const BatchToken& token) {
      return scene.slot_of(token.table_row, token.position);
    });
    return slots;
  }

  uint64_t seed;
  std::vector<BatchRow> rows;
  std::vector<BatchToken> tokens;
  kernels::RowsBuffer<Position> device_rows;
  Buffer<Bf16> device_keys;
  Buffer<Bf16> device_gates;
  kernels::BatchView view;
  kernels::RawTokens inputs;
};

// As if each token were written in turn. Returns the slots, of which some are outside the pool.
std::vector<Slot> expect_ring(const RawBatch& batch, Scene& ring, ExpectedReport& report) {
  std::vector<Slot> slots = batch.slots_in(ring);
  for (int32_t index = 0; index < std::ssize(slots); ++index) {
    const BatchToken& token = batch.tokens[index];
    batch.expect_in_ring(ring, token.table_row, token.position);
    if (slots[index] != kNoSlot || token.after > 0 || token.table_row == kPaddingRow) continue;
    slots[index] = ring.foreign_slot();
    report.expect(0, index);
  }
  return slots;
}

Violation compare_entry(const Bytes& stored, const ExpectedEntry& expected, Fp8Format format,
                        float limit) {
  float scale = 0;
  std::memcpy(&scale, &stored[kEntryChannels], sizeof scale);
  // An error of 1% in the largest value can move the scale to the next power of two.
  const auto scale_at = [&](double factor) {
    return model::entry_scale({expected.largest * factor}, limit);
  };
  if (scale != scale_at(0.99) && scale != scale_at(1.01)) {
    return mismatch("its scale", absl::StrCat(scale_at(1)), absl::StrCat(scale));
  }
  for (int32_t channel = 0; channel < kEntryChannels; ++channel) {
    const auto value = static_cast<float>(model::fp8_value(format, stored[channel])) * scale;
    if (accepts(expected, channel, value)) continue;
    return mismatch(absl::StrCat("channel ", channel),
                    absl::StrCat(kernels::to_float(expected.values[channel])), absl::StrCat(value));
  }
  return {};
}

}  // namespace

Violation check_kernel(const KernelInput& input, Device& device,
                       const Run<kernels::WriteEntries>& run) {
  const GroupConfig& shape = input.shape();
  const int32_t entry_tokens = shape.entry_tokens;
  Scene cache(input, device, input.group);
  // Without a ring, the kernel is given something that it must leave alone.
  Scene ring(input, device, shape.ring.value_or(input.group));
  const RawBatch batch(input, device);
  for (const auto [table_row, first, count, drafts] : batch.rows) {
    for (int32_t back = 1; back < entry_tokens && back <= first.value; ++back) {
      batch.expect_in_ring(ring, table_row, Position{first.value - back});
    }
  }
  ring.upload_memory();

  const std::vector<Slot> ring_slots = batch.slots_in(ring);
  const std::vector<Slot> slots = batch.slots_in(cache);
  const std::vector<float> bias = gate_bias(entry_tokens);
  const int32_t largest = shape.fp8_format == Fp8Format::kE4m3fn ? 448 : 240;
  const auto limit = static_cast<float>(input.fp8_limit > 0 ? input.fp8_limit : largest);
  const Buffer<Slot> slots_in(device, slots);
  ExpectedReport report(device);
  const Buffer<Slot> ring_slots_in(device,
                                   shape.ring ? expect_ring(batch, ring, report) : ring_slots);
  const Buffer<float> bias_in(device, bias);
  run(device, {cache.tensor(), shape.page_layout, shape.fp8_format, limit, entry_tokens, batch.view,
               slots_in.span(), batch.inputs, bias_in.span(), ring.tensor(), ring_slots_in.span(),
               report.word()});

  for (size_t index = 0; index < slots.size(); ++index) {
    if (slots[index] == kNoSlot) continue;
    const auto [row, table_row, last, after] = batch.tokens[index];
    const int32_t first = last.value + 1 - entry_tokens;
    if (first < batch.rows[row].first_position.value && ring_slots[index] == kNoSlot) {
      report.expect(row, last.value);
      continue;
    }
    std::vector<RawToken> members(entry_tokens);
    for (int32_t at = 0; at < entry_tokens; ++at) members[at] = batch.raw(table_row, first + at);
    const BlockId block = cache.block_of(table_row, last);
    const Bytes stored = cache.stored_bytes(block, last);
    if (const Violation violation =
            compare_entry(stored, expected_entry(members, bias), shape.fp8_format, limit)) {
      return absl::StrCat("row ", row, ", entry ", first / entry_tokens, ", ", *violation);
    }
    cache.expect_bytes(block, last, stored);
  }
  return first_of({cache.compare_memory(), ring.compare_memory(), report.compare()});
}

Violation check_kernel(const KernelInput& input, Device& device,
                       const Run<kernels::GatherEntries>& run) {
  const Scene scene(input, device, input.group);
  const int32_t entry_tokens = scene.shape().entry_tokens;
  std::vector<BatchRow> batch = input.batch;
  std::vector<kernels::RowsBuffer<Entry>::Row> rows;
  rows.reserve(batch.size());
  for (auto& [table_row, first, count, drafts] : batch) {
    rows.push_back({table_row, Entry{first.value /= entry_tokens}, count /= entry_tokens});
  }
  std::vector<BatchToken> entries = tokens_of(batch);
  // The outputs may be longer or shorter than the rows.
  entries.resize(std::max<int64_t>(std::ssize(entries) + input.spare, 0));

  // Scales are compared as bytes, since random ones may be NaN.
  Bytes values = data_of(input, Data::kFirstArray, std::ssize(entries) * kEntryChannels);
  Bytes scales = data_of(input, Data::kSecondArray, std::ssize(entries) * 4);
  const Buffer<uint8_t> values_out(device, values);
  const Buffer<uint8_t> scales_out(device, scales);
  ExpectedReport report(device);
  for (size_t index = 0; index < entries.size(); ++index) {
    const auto [row, table_row, entry, after] = entries[index];
    const Position position{entry.value * entry_tokens};
    const BlockId block = scene.block_of(table_row, position);
    if (block != kNoBlock) {
      const Bytes both = scene.expected_bytes(block, position);
      std::ranges::copy(std::span(both).first(kEntryChannels), &values[index * kEntryChannels]);
      std::ranges::copy(std::span(both).last(4), &scales[index * 4]);
    } else if (table_row != kPaddingRow) {
      report.expect(row, position.value);
    }
  }

  kernels::RowsBuffer<Entry> rows_in(device);
  run(device, {scene.tensor(),
               scene.shape().page_layout,
               scene.table(),
               rows_in.assign(rows),
               values_out.span(),
               {reinterpret_cast<float*>(scales_out.span().data), std::ssize(entries)},
               report.word()});
  return first_of({compare_arrays("values", values, values_out.download()),
                   compare_arrays("the bytes of scales", scales, scales_out.download()),
                   scene.compare_memory(), report.compare()});
}

}  // namespace kvproof::properties
