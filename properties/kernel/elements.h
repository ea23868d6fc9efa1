// Array elements as numbers. A double holds every value that a case uses.
#pragma once

#include <cstdint>
#include <string>

#include "kvproof/conventions.h"

namespace kvproof::contracts {

Dtype dtype_of(Fp8Format format);
inline bool is_integer(Dtype dtype) { return dtype <= Dtype::kUint8; }

double load(Dtype dtype, const uint8_t* bytes);
// Rounds to the nearest.
void store(Dtype dtype, uint8_t* bytes, double value);

// Exact, also for an int64 that no double holds.
std::string element_text(Dtype dtype, const uint8_t* bytes);

}  // namespace kvproof::contracts
