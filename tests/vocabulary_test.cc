#include <limits>
#include <type_traits>

#include "kernels/formulas.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

// A block id where a page is expected, the first founding bug, does not compile.
template <class Cell>
constexpr bool kMakesASlot = requires(Cell cell) { kernels::slot_of(cell, 32, 0); };
static_assert(kMakesASlot<PageIndex> && !kMakesASlot<BlockId> && !kMakesASlot<int32_t>);
static_assert(!std::is_constructible_v<PageIndex, BlockId>);
static_assert(!std::is_convertible_v<int32_t, Position> && !std::is_convertible_v<Entry, int32_t>);
static_assert(!std::equality_comparable_with<Position, Entry>);

TEST(Tokens, are_equal_however_they_were_joined) {
  Tokens joined = run(3, 2);
  joined.append(Tokens{5, 9});
  EXPECT_EQ(joined, (Tokens{3, 4, 5, 9}));
  EXPECT_EQ(joined.runs().size(), 2);
  EXPECT_THAT(joined.slice(1, 99).flatten(), ElementsAre(4, 5, 9));
  EXPECT_TRUE(joined.starts_with({3, 4}));
  EXPECT_FALSE(joined.starts_with({3, 4, 5, 6}));
  EXPECT_FALSE(joined.starts_with({3, 4, 9}));
}

TEST(Tokens, keep_their_items_through_slices_and_joins) {
  const auto with_item = [](uint8_t byte) {
    Tokens tokens = run(0, 2);
    tokens.append(2, ItemDigest{byte});
    tokens.append(run(3, 2));
    return tokens;
  };
  Tokens joined = with_item(1).slice(0, 1);
  joined.append(with_item(1).slice(1, 5));
  EXPECT_EQ(joined, with_item(1));
  EXPECT_EQ(joined.slice(3, 5), run(3, 2));
  EXPECT_EQ(joined.common_prefix(with_item(2)), 2);
  EXPECT_EQ(run(0, 5).common_prefix(joined), 2);
  EXPECT_EQ(joined.common_prefix(with_item(1).slice(0, 4)), 4);
}

TEST(Tokens, refuse_one_that_is_negative_or_too_large) {
  EXPECT_THROW((Tokens{3, -200}), std::invalid_argument);
  EXPECT_THROW(run(std::numeric_limits<Token>::max(), 2), std::invalid_argument);
}

TEST(Tokens, reach_the_largest_token) {
  constexpr Token kLargest = std::numeric_limits<Token>::max();
  const Tokens tokens{kLargest - 1, kLargest, 0};
  EXPECT_THAT(tokens.flatten(), ElementsAre(kLargest - 1, kLargest, 0));
}

TEST(Config, error_names_the_field_and_the_cause) {
  const std::pair<void (*)(Config&), const char*> cases[] = {
      {[](Config&) {}, ""},
      {[](Config& c) { c.block_tokens = 0; }, "block_tokens: must be from 1 to 65536, not 0"},
      {[](Config& c) { c.groups.clear(); }, "groups: needs from 1 to 64 groups"},
      {[](Config& c) { c.pools[0].first_block = 18'356; },
       "pools[0].first_block: must be from 0 to 18355, not 18356"},
      {[](Config& c) { c.pools[0].num_blocks = 1 << 29; },
       "groups[0].page_tokens: 536870912 blocks of 5 pages do not fit a 32-bit page index"},
      {[](Config& c) { c.pools[0].stride_bytes[1] = 21'100; },
       "groups[1].tensor: a block needs 21120 bytes, but the tensor's stride_bytes is 21100"},
      {[](Config& c) { c.pools[0].stride_bytes[1] = 21'124; },
       "groups[1].tensor: stride_bytes (21124) does not split into 5 pages of whole 4-byte words"},
      {[](Config& c) { c.groups[0].page_tokens = 100; },
       "groups[0].page_tokens: 100 does not divide block_tokens (640)"},
      {[](Config& c) { c.groups[1].entry_tokens = 3; },
       "groups[1].entry_tokens: 3 does not divide page_tokens (128)"},
      {[](Config& c) { c.groups[1].tensor = 0; },
       "groups[1].tensor: another group with the same blocks is in tensor 0"},
      {[](Config& c) { c.groups[1].rides_on = 3; }, "groups[1].rides_on: must name a full group"},
      {[](Config& c) { c.groups[4].name = "kda0"; },
       "groups[3].name: two groups are called \"kda0\""},
      {[](Config& c) { c.groups[0].chunk_tokens = 8; },
       "groups[0].chunk_tokens: only a window group has chunks"},
      {[](Config& c) { c.groups[0].scale_bytes = 4; },
       "groups[0].latent_bytes: a latent includes its scales, so it has no scale_bytes or "
       "value_bytes"},
      {[](Config& c) {
         c.groups.resize(1);
         c.groups[0].kind = GroupKind::kWindow;
         c.groups[0].chunk_tokens = 8;
       },
       "groups: needs a group without chunk_tokens, since a hit of whole chunks needs no block"},
      {[](Config& c) {
         c.groups[0].kind = GroupKind::kCompressed;
         c.groups[0].entry_tokens = 4;
         c.groups[0].rides_on = 0;
       },
       "groups[0].rides_on: must name a full or compressed group that has blocks of its own"},
      {[](Config& c) { c.draft_tokens = 1; }, ""},
      {[](Config& c) { c.draft_tokens = 2; },
       "groups[2].ring_tokens: must be at least 5 (entry_tokens + draft_tokens - 1), not 4"}};
  for (const auto& [change, message] : cases) {
    Config config = preset("glm-5.3-flash");
    change(config);
    EXPECT_EQ(std::string(validate(config).message()), message);
  }
}

}  // namespace
}  // namespace kvproof::tests
