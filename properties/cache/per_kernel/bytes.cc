// The kernels that move whole tokens and states.
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "kernels/layouts.h"
#include "model/entries.h"
#include "properties/cache/per_kernel/differential.h"
#include "properties/cache/per_kernel/scene.h"
#include "properties/histories/presets.h"

namespace kvproof::properties {
namespace {

using kernels::Buffer;
using kernels::Device;

// One part of every token: keys or values, latents or rotary parts.
struct Part {
  int64_t heads = 0;
  int64_t head_bytes = 0;
  Bytes dense;

  int64_t token_bytes() const { return heads * head_bytes; }
  std::span<uint8_t> token(size_t index) {
    return std::span(dense).subspan(index * token_bytes(), token_bytes());
  }
};

std::array<Part, 2> parts_of(const GroupConfig& shape) {
  if (shape.kind == GroupKind::kSsm) return {Part{1, shape.state_bytes}, Part{}};
  if (shape.latent_bytes > 0) return {Part{1, shape.latent_bytes}, Part{1, shape.rope_bytes}};
  return {Part{shape.kv_heads, shape.head_bytes}, Part{shape.kv_heads, shape.head_bytes}};
}

struct AttentionCase {
  AttentionCase(Dice& dice, Device& device,
                std::initializer_list<GroupKind> kinds = {GroupKind::kFull, GroupKind::kWindow})
      : chosen(random_group(dice, dice.one_of(kinds))),
        scene(dice, device, chosen.config, chosen.group),
        batch(random_batch(dice, chosen.config)),
        tokens(tokens_of(batch)),
        parts(parts_of(scene.shape())),
        report(device) {
    // The arrays may be longer than the batch, as under a CUDA graph.
    const int64_t rows = std::ssize(tokens) + dice.between(0, 2);
    for (Part& part : parts) part.dense = random_bytes(dice, rows * part.token_bytes());
  }

  // The slots with which `parts` is to be written.
  std::vector<Slot> expect_writes(Dice& dice) {
    std::vector<Slot> slots;
    for (const auto [row, table_row, position, after] : tokens) {
      const size_t index = slots.size();
      if (slots.emplace_back(scene.slot_of(table_row, position)) != kNoSlot) {
        Bytes both(parts[0].token(index).begin(), parts[0].token(index).end());
        both.insert(both.end(), parts[1].token(index).begin(), parts[1].token(index).end());
        scene.expect_bytes(scene.block_of(table_row, position), position, both);
      } else if (dice.percent(2)) {
        slots.back() = dice.one_of({scene.foreign_slot(), Slot{int64_t{1} << 62}});
        report.expect(0, static_cast<int64_t>(index));
      }
    }
    return slots;
  }

  ChosenGroup chosen;
  Scene scene;
  std::vector<BatchRow> batch;
  std::vector<BatchToken> tokens;
  std::array<Part, 2> parts;
  ExpectedReport report;
};

// Turns a part's random bytes into inputs, and replaces them with the codes of those inputs.
std::vector<Bf16> quantize(Part& part, std::span<const float> scales, Fp8Format format) {
  static thread_local std::map<std::pair<Fp8Format, float>, uint8_t> known_codes;
  std::vector<Bf16> inputs;
  for (uint8_t& byte : part.dense) {
    if (byte == 127) {
      inputs.push_back({0x7FC0});
      byte = model::nearest_fp8(format, NAN);
      continue;
    }
    // From 2^-13, which rounds to zero, to past the largest code, with ties between codes.
    const Bf16 input{static_cast<uint16_t>(byte / 128 << 15U | (0x3900 + byte % 128 * 24))};
    const float scale = scales[inputs.size() / part.head_bytes % part.heads % scales.size()];
    const float scaled = std::bit_cast<float>(uint32_t{input.bits} << 16U) / scale;
    const auto [code, is_new] = known_codes.try_emplace({format, scaled});
    if (is_new) code->second = model::nearest_fp8(format, scaled);
    byte = code->second;
    inputs.push_back(input);
  }
  return inputs;
}

}  // namespace

Violation check_kernel(Dice& dice, Device& device, const Run<kernels::WriteKv>& run) {
  AttentionCase one(dice, device);
  const Buffer<Slot> slots(device, one.expect_writes(dice));
  const Buffer<uint8_t> first(device, one.parts[0].dense);
  const Buffer<uint8_t> second(device, one.parts[1].dense);
  run(device, {one.scene.tensor(),
               kernels::kv_layout(one.scene.shape()),
               slots.span(),
               {first.span(), second.span()},
               one.report.word()});
  return first_of({one.scene.compare_memory(), one.report.compare()});
}

Violation check_kernel(Dice& dice, Device& device, const Run<kernels::WriteKvFp8>& run) {
  AttentionCase one(dice, device);
  const Fp8Format format = dice.one_of({Fp8Format::kE4m3fn, Fp8Format::kE4m3fnuz});
  std::vector<Buffer<float>> scales;
  std::vector<Buffer<Bf16>> inputs;
  for (Part& part : one.parts) {
    std::vector<float> own(dice.percent(50) ? 1 : part.heads);
    for (float& scale : own) scale = dice.one_of({1.0F, 0.25F, 0.3F, 7.0F});
    scales.emplace_back(device, own);
    inputs.emplace_back(device, quantize(part, own, format));
  }
  const Buffer<Slot> slots(device, one.expect_writes(dice));
  run(device, {one.scene.tensor(),
               kernels::kv_layout(one.scene.shape()),
               slots.span(),
               {inputs[0].span(), inputs[1].span()},
               {scales[0].span(), scales[1].span()},
               format,
               one.report.word()});
  return first_of({one.scene.compare_memory(), one.report.compare()});
}

Violation check_kernel(Dice& dice, Device& device, const Run<kernels::GatherKv>& run) {
  // A whole row can read one state, though not write it.
  AttentionCase one(dice, device, {GroupKind::kFull, GroupKind::kWindow, GroupKind::kSsm});
  auto& [first, second] = one.parts;
  const Buffer<uint8_t> first_out(device, first.dense);
  const Buffer<uint8_t> second_out(device, second.dense);
  for (size_t index = 0; index < one.tokens.size(); ++index) {
    const auto [row, table_row, position, after] = one.tokens[index];
    const BlockId block = one.scene.block_of(table_row, position);
    if (block != kNoBlock) {
      const Bytes both = one.scene.expected_bytes(block, position);
      std::ranges::copy(std::span(both).first(first.token_bytes()), first.token(index).begin());
      std::ranges::copy(std::span(both).last(second.token_bytes()), second.token(index).begin());
    } else if (table_row != kPaddingRow) {
      one.report.expect(row, position.value);
    }
  }

  kernels::RowsBuffer<Position> rows(device);
  const auto tokens = static_cast<int32_t>(std::ssize(first.dense) / first.token_bytes());
  run(device, {one.scene.tensor(),
               kernels::kv_layout(one.scene.shape()),
               one.scene.table(),
               rows.assign(one.batch),
               tokens,
               {first_out.span(), second_out.span()},
               one.report.word()});
  return first_of({compare_arrays("the first output", first.dense, first_out.download()),
                   compare_arrays("the second output", second.dense, second_out.download()),
                   one.scene.compare_memory(), one.report.compare()});
}

Violation check_kernel(Dice& dice, Device& device, const Run<kernels::CopyBlocks>& run) {
  auto [config, group] = random_group(dice, GroupKind::kSsm);
  if (dice.percent(30)) {
    config.groups[group].state_bytes = dice.one_of({4096, 4100, 10'000});
    set_dense_strides(config);
  }
  const int32_t bytes = config.groups[group].state_bytes;
  const PoolConfig& pool = config.pools[config.groups[group].pool];
  Scene scene(dice, device, config, group);
  ExpectedReport report(device);
  std::vector<kernels::BlockPair> copies;
  // Sources and destinations lie on opposite sides of `middle`.
  const int32_t middle = dice.between(pool.first_block, pool.num_blocks - 1);
  const bool upwards = dice.percent(50);
  for (BlockId to{pool.first_block}; to.value < pool.num_blocks; ++to.value) {
    if (to.value == middle || (to.value > middle) != upwards || dice.percent(25)) continue;
    const BlockId from{dice.percent(25) ? -1
                       : upwards        ? dice.between(pool.first_block, middle)
                                        : dice.between(middle, pool.num_blocks - 1)};
    if (dice.percent(5)) {
      const BlockId foreign{pool.num_blocks};
      report.expect(0, std::ssize(copies));
      copies.push_back(dice.one_of<kernels::BlockPair>({{foreign, to}, {from, foreign}}));
      continue;
    }
    copies.push_back({from, to});
    scene.expect_bytes(to, {}, from == kNoBlock ? Bytes(bytes) : scene.expected_bytes(from, {}));
  }

  const Buffer<kernels::BlockPair> copies_in(device, copies);
  run(device, {scene.tensor(), scene.tensor(), copies_in.span(), bytes, report.word()});
  return first_of({scene.compare_memory(), report.compare()});
}

}  // namespace kvproof::properties
