// The kernels that move whole tokens and states.
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "kernels/layouts.h"
#include "model/entries.h"
#include "properties/cache/per_kernel/differential.h"
#include "properties/cache/per_kernel/scene.h"

namespace kvproof::properties {
namespace {

using kernels::Buffer;
using kernels::Device;

// That part of every token.
struct Part : TokenPart {
  Bytes dense;

  std::span<uint8_t> token(size_t index) {
    return std::span(dense).subspan(index * token_bytes(), token_bytes());
  }
};

struct AttentionCase {
  AttentionCase(const KernelInput& input, Device& device)
      : scene(input, device, input.group), tokens(tokens_of(input.batch)), report(device) {
    const int64_t rows = std::ssize(tokens) + input.spare;
    const auto [first, second] = parts_of(input.shape());
    parts = {Part{first, data_of(input, Data::kFirstArray, rows * first.token_bytes())},
             Part{second, data_of(input, Data::kSecondArray, rows * second.token_bytes())}};
  }

  // The slots with which `parts` is to be written.
  std::vector<Slot> expect_writes(std::span<const KernelInput::StraySlot> strays) {
    std::vector<Slot> slots;
    for (const auto [row, table_row, position, after] : tokens) {
      const auto index = static_cast<int32_t>(slots.size());
      const auto stray = std::ranges::find(strays, index, &KernelInput::StraySlot::token);
      if (stray != strays.end()) {
        slots.push_back(stray->slot);
        report.expect(0, index);
      } else if (slots.emplace_back(scene.slot_of(table_row, position)) != kNoSlot) {
        Bytes both(parts[0].token(index).begin(), parts[0].token(index).end());
        both.insert(both.end(), parts[1].token(index).begin(), parts[1].token(index).end());
        scene.expect_bytes(scene.block_of(table_row, position), position, both);
      }
    }
    return slots;
  }

  Scene scene;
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

Violation check_kernel(const KernelInput& input, Device& device, const Run<kernels::WriteKv>& run) {
  AttentionCase one(input, device);
  const Buffer<Slot> slots(device, one.expect_writes(input.stray_slots));
  const Buffer<uint8_t> first(device, one.parts[0].dense);
  const Buffer<uint8_t> second(device, one.parts[1].dense);
  run(device, {one.scene.tensor(),
               kernels::kv_layout(one.scene.shape()),
               slots.span(),
               {first.span(), second.span()},
               one.report.word()});
  return first_of({one.scene.compare_memory(), one.report.compare()});
}

Violation check_kernel(const KernelInput& input, Device& device,
                       const Run<kernels::WriteKvFp8>& run) {
  AttentionCase one(input, device);
  const Fp8Format format = input.fp8_format;
  std::vector<Buffer<float>> scales;
  std::vector<Buffer<Bf16>> inputs;
  for (Part& part : one.parts) {
    std::vector<float> own = scales.empty() ? input.first_scales : input.second_scales;
    if (own.empty()) own = {1};
    scales.emplace_back(device, own);
    inputs.emplace_back(device, quantize(part, own, format));
  }
  const Buffer<Slot> slots(device, one.expect_writes(input.stray_slots));
  run(device, {one.scene.tensor(),
               kernels::kv_layout(one.scene.shape()),
               slots.span(),
               {inputs[0].span(), inputs[1].span()},
               {scales[0].span(), scales[1].span()},
               format,
               one.report.word()});
  return first_of({one.scene.compare_memory(), one.report.compare()});
}

Violation check_kernel(const KernelInput& input, Device& device,
                       const Run<kernels::GatherKv>& run) {
  AttentionCase one(input, device);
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
               rows.assign(input.batch),
               tokens,
               {first_out.span(), second_out.span()},
               one.report.word()});
  return first_of({compare_arrays("the first output", first.dense, first_out.download()),
                   compare_arrays("the second output", second.dense, second_out.download()),
                   one.scene.compare_memory(), one.report.compare()});
}

Violation check_kernel(const KernelInput& input, Device& device,
                       const Run<kernels::CopyBlocks>& run) {
  const int32_t bytes = input.shape().state_bytes;
  const PoolConfig& pool = input.config.pools[input.shape().pool];
  const auto is_in_pool = [&](BlockId block) {
    return pool.first_block <= block.value && block.value < pool.num_blocks;
  };
  Scene scene(input, device, input.group);
  ExpectedReport report(device);
  std::vector<kernels::BlockPair> copies;
  for (const auto [from, to] : input.copies) {
    if (is_in_pool(to) && (from == kNoBlock || is_in_pool(from))) {
      scene.expect_bytes(to, {}, from == kNoBlock ? Bytes(bytes) : scene.expected_bytes(from, {}));
    } else {
      report.expect(0, std::ssize(copies));
    }
    copies.push_back({from, to});
  }

  const Buffer<kernels::BlockPair> copies_in(device, copies);
  run(device, {scene.tensor(), scene.tensor(), copies_in.span(), bytes, report.word()});
  return first_of({scene.compare_memory(), report.compare()});
}

}  // namespace kvproof::properties
