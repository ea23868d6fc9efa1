// The reference result of the kernels that compute values: pooling, the Hadamard transform and FP8
// quantization. It works in double precision, from the definitions of the formats.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kvproof/entry_format.h"

namespace kvproof::model {

using Channels = std::array<double, kEntryChannels>;

// What one token brings to its entry.
struct EntryToken {
  Channels key;
  Channels gate;  // The bias included.
};

double round_to_bf16(double value);

// The orthonormal Walsh-Hadamard transform, in natural order.
Channels hadamard(const Channels& values);

// The entry before quantization. Per channel, the keys are averaged with the softmax of the gates
// as weights; then the result is transformed. An entry of one token is that token's key.
Channels pooled_entry(std::span<const EntryToken> tokens);

// The least power of two that scales the entry into [-limit, limit].
double entry_scale(const Channels& entry, double limit);

// NaN for the format's NaN codes.
double fp8_value(Fp8Format format, uint8_t code);
// The nearest finite code, and at a tie the even one.
uint8_t nearest_fp8(Fp8Format format, double value);

}  // namespace kvproof::model
