#include "properties/histories/entry_data.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/mix.h"
#include "model/entries.h"

namespace kvproof::properties {
namespace {

// Of a number that a bfloat16 holds exactly.
Bf16 exact_bf16(float value) {
  return {static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16U)};
}

void fill(std::span<Bf16> channels, uint64_t seed, float unit) {
  for (size_t first = 0; first < channels.size(); first += 8) {
    const auto bytes = std::bit_cast<std::array<int8_t, 8>>(mix(seed, first));
    for (size_t i = 0; i < 8; ++i)
      channels[first + i] = exact_bf16(static_cast<float>(bytes[i]) * unit);
  }
}

}  // namespace

double value_of(Bf16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16U); }

RawToken raw_token(uint64_t digest, int32_t group, int32_t entry) {
  // Neighbouring entries get different scales, so that a misplaced scale shows.
  const auto key_unit = static_cast<float>(1U << static_cast<uint32_t>(entry * 3 % 7)) / 1024;
  RawToken token;
  fill(token.key, mix(digest, 2 * static_cast<uint64_t>(group)), key_unit);
  fill(token.gate, mix(digest, 2 * static_cast<uint64_t>(group) + 1), 1.0F / 128);
  return token;
}

std::vector<float> gate_bias(int32_t entry_tokens) {
  std::vector<float> bias(static_cast<size_t>(entry_tokens) * kEntryChannels);
  for (size_t i = 0; i < bias.size(); ++i)
    bias[i] = static_cast<float>(mix(0, i) % 256) / 256 - 0.5F;
  return bias;
}

ExpectedEntry expected_entry(std::span<const RawToken> tokens, std::span<const float> bias) {
  std::vector<model::EntryToken> inputs(tokens.size());
  for (size_t index = 0; index < tokens.size(); ++index) {
    for (size_t channel = 0; channel < kEntryChannels; ++channel) {
      inputs[index].key[channel] = value_of(tokens[index].key[channel]);
      inputs[index].gate[channel] =
          value_of(tokens[index].gate[channel]) + bias[index * kEntryChannels + channel];
    }
  }
  const model::Channels values = model::pooled_entry(inputs);
  ExpectedEntry entry;
  for (size_t channel = 0; channel < kEntryChannels; ++channel) {
    entry.values[channel] = exact_bf16(static_cast<float>(values[channel]));
    entry.largest = std::max(entry.largest, static_cast<float>(std::abs(values[channel])));
  }
  return entry;
}

}  // namespace kvproof::properties
