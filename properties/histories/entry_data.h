// The keys and gates that checks feed to a pooled group, and the entries that must come of them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kvproof/entry_format.h"

namespace kvproof::properties {

// A token's input to a pooled group. Both lie in [-1, 1); the key is scaled, by entry.
struct RawToken {
  Bf16 key[kEntryChannels];
  Bf16 gate[kEntryChannels];
};

// The model's entry.
struct ExpectedEntry {
  Bf16 values[kEntryChannels];
  float largest = 0;
};

// How far a dequantized value may be from the model's. FP8 rounds by up to 1/16 of a value; the
// rest allows for fp32 and approximate exponentials.
constexpr float entry_tolerance(float value, float largest) {
  return __builtin_fabsf(value) * (1.0F / 16 + 1.0F / 64) + largest / 128;
}

double value_of(Bf16 value);

RawToken raw_token(uint64_t digest, int32_t group, int32_t entry);
// [entry_tokens, 128]
std::vector<float> gate_bias(int32_t entry_tokens);
// What the model makes of these tokens.
ExpectedEntry expected_entry(std::span<const RawToken> tokens, std::span<const float> bias);

}  // namespace kvproof::properties
