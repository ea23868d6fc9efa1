#include "kernels/numerics.h"

#include <bit>
#include <cmath>

#include "model/entries.h"
#include "properties/cache/provenance.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

constexpr Fp8Format kFn = Fp8Format::kE4m3fn;
constexpr Fp8Format kFnuz = Fp8Format::kE4m3fnuz;

TEST(Fp8, the_model_has_the_formats_landmarks) {
  EXPECT_EQ(model::fp8_value(kFn, 0x7E), 448);
  EXPECT_EQ(model::fp8_value(kFn, 0x38), 1);
  EXPECT_EQ(model::fp8_value(kFn, 0x01), 0x1p-9);
  EXPECT_TRUE(std::isnan(model::fp8_value(kFn, 0xFF)));
  EXPECT_EQ(model::fp8_value(kFnuz, 0xFF), -240);
  EXPECT_EQ(model::fp8_value(kFnuz, 0x40), 1);
  EXPECT_EQ(model::fp8_value(kFnuz, 0x01), 0x1p-10);
  EXPECT_TRUE(std::isnan(model::fp8_value(kFnuz, 0x80)));
}

TEST(Fp8, kernels_round_every_bfloat16_in_range_as_the_model_does) {
  for (const Fp8Format format : {kFn, kFnuz}) {
    // From 2^-14 to 2^11, where all is zero below and saturated above.
    for (uint16_t bits = 0x3880; bits <= 0x4500; ++bits) {
      for (const float value : {kernels::to_float({bits}), -kernels::to_float({bits})}) {
        ASSERT_EQ(kernels::to_fp8(value, format), model::nearest_fp8(format, value)) << value;
      }
    }
    EXPECT_TRUE(std::isnan(model::fp8_value(format, kernels::to_fp8(NAN, format))));
    EXPECT_EQ(model::fp8_value(format, kernels::to_fp8(INFINITY, format)),
              kernels::largest_fp8(format));
  }
}

TEST(Bf16, kernels_round_as_the_model_does) {
  for (uint32_t bits = 0x3F000000; bits < 0x40800000; bits += 0x1000) {
    const auto value = std::bit_cast<float>(bits);
    ASSERT_EQ(kernels::to_float(kernels::to_bf16(value)), model::round_to_bf16(value)) << value;
  }
}

TEST(Hadamard, is_the_sign_matrix_in_natural_order) {
  for (uint32_t column = 0; column < kEntryChannels; ++column) {
    model::Channels unit{};
    unit[column] = std::sqrt(128.0);
    const model::Channels image = model::hadamard(unit);
    for (uint32_t row = 0; row < kEntryChannels; ++row) {
      ASSERT_NEAR(image[row], std::popcount(row & column) % 2 == 0 ? 1 : -1, 1e-12);
    }
  }
}

TEST(Tolerance, tells_one_token_of_an_entry_from_another) {
  for (const int32_t entry_tokens : {1, 2, 4, 32, kMaxEntryTokens}) {
    const std::vector<float> bias = properties::gate_bias(entry_tokens);
    std::vector<properties::RawToken> tokens(entry_tokens);
    for (int32_t trial = 0; trial < 50; ++trial) {
      const auto token = [&](int32_t index) {
        return properties::raw_token(properties::mix(trial, index), 0, trial);
      };
      for (int32_t index = 0; index < entry_tokens; ++index) tokens[index] = token(index);
      const properties::ExpectedEntry right = properties::expected_entry(tokens, bias);
      tokens[trial % entry_tokens] = token(entry_tokens);
      const properties::ExpectedEntry wrong = properties::expected_entry(tokens, bias);
      int32_t rejected_channels = 0;
      for (int32_t channel = 0; channel < kEntryChannels; ++channel) {
        ASSERT_TRUE(accepts(right, channel, kernels::to_float(right.values[channel])));
        if (!accepts(right, channel, kernels::to_float(wrong.values[channel]))) ++rejected_channels;
      }
      ASSERT_GE(rejected_channels, 16) << "with " << entry_tokens << " tokens per entry";
    }
  }
}

}  // namespace
}  // namespace kvproof::tests
