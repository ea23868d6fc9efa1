#include <gtest/gtest.h>
#include <kvproof/check_kernel.h>

namespace {

void map_slots(const kvproof::Arguments& in) {
  const auto* table = in.data<int32_t>("block_table");
  const auto* rows = in.data<int32_t>("token_rows");
  const auto* positions = in.data<int64_t>("positions");
  auto* slots = in.data<int64_t>("slots");
  const int64_t page_tokens = in.integer("page_tokens");
  for (int64_t token = 0; token < in.size("slots"); ++token) {
    slots[token] = -1;
    if (rows[token] < 0) continue;
    const int32_t page =
        table[rows[token] * in.stride("block_table") + positions[token] / page_tokens];
    slots[token] = page * page_tokens + positions[token] % page_tokens;
  }
}

TEST(SlotMapping, keeps_its_contract_on_the_host) {
  const kvproof::KernelReport report = kvproof::check_kernel("slot_mapping", map_slots);
  EXPECT_TRUE(report.passed()) << report.text;
}

}  // namespace
