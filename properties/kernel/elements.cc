#include "properties/kernel/elements.h"

#include <absl/strings/str_cat.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "model/entries.h"

namespace kvproof {

const char* name_of(Dtype dtype) {
  constexpr const char* kNames[] = {"int32",         "int64",           "uint8",
                                    "float16",       "bfloat16",        "float32",
                                    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"};
  return kNames[static_cast<int>(dtype)];
}

int64_t size_of(Dtype dtype) {
  constexpr int64_t kSizes[] = {4, 8, 1, 2, 2, 4, 1, 1, 1};
  return kSizes[static_cast<int>(dtype)];
}

}  // namespace kvproof

namespace kvproof::contracts {
namespace {

template <class T>
T read(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

template <class T>
void write(uint8_t* bytes, double value) {
  const auto element = static_cast<T>(value);
  std::memcpy(bytes, &element, sizeof(element));
}

Fp8Format format_of(Dtype dtype) {
  return dtype == Dtype::kFloat8E4m3fn ? Fp8Format::kE4m3fn : Fp8Format::kE4m3fnuz;
}

// The format is the upper half of a float16.
double e5m2_value(uint8_t code) {
  return static_cast<double>(std::bit_cast<_Float16>(static_cast<uint16_t>(code << 8U)));
}

// The nearest finite code, and at a tie the even one.
uint8_t nearest_e5m2(double value) {
  constexpr uint8_t kLargest = 123;
  if (std::isnan(value)) return 127;
  uint8_t code = 0;
  for (; code < kLargest; ++code) {
    const double middle = (e5m2_value(code) + e5m2_value(code + 1)) / 2;
    if (std::abs(value) < middle || (std::abs(value) == middle && code % 2 == 0)) break;
  }
  return std::signbit(value) ? code + 128 : code;
}

}  // namespace

Dtype dtype_of(Fp8Format format) {
  return format == Fp8Format::kE4m3fn ? Dtype::kFloat8E4m3fn : Dtype::kFloat8E4m3fnuz;
}

double load(Dtype dtype, const uint8_t* bytes) {
  switch (dtype) {
    case Dtype::kInt32:
      return read<int32_t>(bytes);
    case Dtype::kInt64:
      return static_cast<double>(read<int64_t>(bytes));
    case Dtype::kUint8:
      return *bytes;
    case Dtype::kFloat16:
      return static_cast<double>(read<_Float16>(bytes));
    case Dtype::kBfloat16:
      return std::bit_cast<float>(uint32_t{read<uint16_t>(bytes)} << 16U);
    case Dtype::kFloat32:
      return read<float>(bytes);
    case Dtype::kFloat8E5m2:
      return e5m2_value(*bytes);
    default:
      return model::fp8_value(format_of(dtype), *bytes);
  }
}

void store(Dtype dtype, uint8_t* bytes, double value) {
  switch (dtype) {
    case Dtype::kInt32:
      return write<int32_t>(bytes, value);
    case Dtype::kInt64:
      return write<int64_t>(bytes, value);
    case Dtype::kUint8:
      return write<uint8_t>(bytes, value);
    case Dtype::kFloat16:
      return write<_Float16>(bytes, value);
    case Dtype::kBfloat16: {
      const double rounded = std::isnan(value) ? value : model::round_to_bf16(value);
      return write<uint16_t>(bytes, std::bit_cast<uint32_t>(static_cast<float>(rounded)) >> 16U);
    }
    case Dtype::kFloat32:
      return write<float>(bytes, value);
    case Dtype::kFloat8E5m2:
      return write<uint8_t>(bytes, nearest_e5m2(value));
    default:
      *bytes = model::nearest_fp8(format_of(dtype), value);
  }
}

std::string element_text(Dtype dtype, const uint8_t* bytes) {
  if (dtype == Dtype::kInt32) return absl::StrCat(read<int32_t>(bytes));
  if (dtype == Dtype::kInt64) return absl::StrCat(read<int64_t>(bytes));
  return absl::StrCat(load(dtype, bytes));
}

}  // namespace kvproof::contracts
