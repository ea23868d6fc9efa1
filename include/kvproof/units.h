// Every quantity that addresses the cache has its own type, so that a block id cannot stand in for
// a page index, or a position for an entry. Changing units takes a named formula.
//
// The types are templates over their integer so that a prover can use symbolic ones.
#pragma once

#include <compare>
#include <cstdint>

namespace kvproof {

template <class Tag, class Int>
struct Unit {
  Int value{};

  Unit() = default;
  constexpr explicit Unit(Int number) : value(number) {}
  friend auto operator<=>(const Unit&, const Unit&) = default;
};

// A token's place in its request, from 0.
template <class Int>
using PositionOf = Unit<struct PositionTag, Int>;
// A pooled entry's place in its request, from 0.
template <class Int>
using EntryOf = Unit<struct EntryTag, Int>;
// A block's place in its request, from 0.
template <class Int>
using OrdinalOf = Unit<struct OrdinalTag, Int>;
// A cell's place in its table row.
template <class Int>
using ColumnOf = Unit<struct ColumnTag, Int>;
// A block's place in its pool: the unit of allocation, sharing and eviction.
template <class Int>
using BlockIdOf = Unit<struct BlockIdTag, Int>;
// A page's place in its pool: what a table cell holds.
template <class Int>
using PageIndexOf = Unit<struct PageIndexTag, Int>;
// The place of a token, an entry or a ring row in its pool.
template <class Int>
using SlotOf = Unit<struct SlotTag, Int>;
// A distance from the start of block 0.
template <class Int>
using ByteOffsetOf = Unit<struct ByteOffsetTag, Int>;

using Position = PositionOf<int32_t>;
using Entry = EntryOf<int32_t>;
using Ordinal = OrdinalOf<int32_t>;
using Column = ColumnOf<int32_t>;
using BlockId = BlockIdOf<int32_t>;
using PageIndex = PageIndexOf<int32_t>;
using Slot = SlotOf<int64_t>;
using ByteOffset = ByteOffsetOf<int64_t>;

// Where a block's memory is.
enum class Tier : uint8_t { kDevice, kHost };
inline constexpr Tier kTiers[] = {Tier::kDevice, Tier::kHost};

// The caller's name for a request. It may be used again after `close`.
using RequestId = Unit<struct RequestIdTag, int64_t>;

// No request has more tokens.
inline constexpr int32_t kMaxModelLen = 1 << 24;

// The ordinal under which live `ssm` and `ring` blocks are locked. It has no page-index cell.
inline constexpr Ordinal kBadBlockOrdinal{-1};
// A table cell that names no page.
inline constexpr PageIndex kBadPageIndex{-1};
inline constexpr BlockId kNoBlock{-1};
// Tells a kernel to write nothing for this token.
inline constexpr Slot kNoSlot{-1};

}  // namespace kvproof
