// What the blocks of one pool hold. A token's cell has a stamp of its whole prefix, scope and
// group, and a state is the first cell of its block. Only blocks that were written take room.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "properties/manager/live.h"

namespace kvproof::managers {

using Stamp = uint32_t;
inline constexpr Stamp kUnwritten = 0;
inline constexpr Stamp kRubbish = 2;

inline Stamp stamp_of(Digest prefix, uint64_t scope, int32_t group) {
  return static_cast<Stamp>(absl::HashOf(prefix, scope, group) >> 32U) | 1U;
}

// Of the cell at a position, which must be one of the script's.
inline Stamp stamp_at(const Live& live, const Group& declared, int32_t group, int32_t position) {
  const int32_t length = position + (declared.drafter ? 2 : 1);
  if (length >= std::ssize(live.digests)) return kRubbish;
  return stamp_of(live.digests[length], live.scope_digest(position + 1), group);
}

// How data got to its block.
enum class Way : uint8_t { kStep, kCopy, kTransfer, kRemote, kFailedTransfer, kRace };

// The last write to a block. A copy keeps that of its source.
struct Origin {
  int64_t request = 0;
  int32_t step = 0;
  int32_t start = 0;
  int32_t end = 0;
  uint32_t scope = 0;
  int16_t group = -1;  // Negative while it holds nothing.
  Way way = Way::kStep;
};

// All that a block holds.
struct Contents {
  std::vector<Stamp> cells;  // Any further ones are unwritten.
  Origin origin;
  Digest completes = 0;
};

class Memory {
 public:
  // A whole block whose last copy has been overwritten.
  struct Loss {
    Digest prefix;
    int32_t block;
  };

  Memory(int32_t cells_per_block, bool follows_whole_blocks)
      : cells_per_block_(cells_per_block), follows_whole_blocks_(follows_whole_blocks) {}

  // `completes` is the prefix that ends with the block, if this write reaches its end; else 0.
  // Returns whether it destroys what another request had written.
  bool write(int32_t block, int32_t first_cell, std::span<const Stamp> stamps, const Origin& origin,
             Digest completes);
  // A negative block holds nothing.
  Contents contents(int32_t block) const;
  void put(int32_t block, const Contents& contents);

  // Of a block as it is now. A write to any block may end its life.
  class View {
   public:
    Stamp operator[](int32_t cell) const { return is_written_ ? first_[cell] : kUnwritten; }

   private:
    friend class Memory;
    bool is_written_ = false;
    std::deque<Stamp>::const_iterator first_;
  };
  View view(int32_t block) const;
  Origin origin(int32_t block) const;
  std::vector<int32_t> written_blocks() const;
  int64_t written_count() const { return std::ssize(blocks_); }

  // How many table cells and states need the block.
  int32_t holders(int32_t block) const;
  void hold(int32_t block);
  void release(int32_t block);
  int64_t held_count() const { return held_count_; }

  bool has_whole_block(Digest prefix) const { return whole_blocks_.contains(prefix); }
  std::vector<Loss> take_losses() { return std::exchange(losses_, {}); }

 private:
  struct Block {
    Origin origin;
    Digest completes = 0;
    int32_t holders = 0;
  };

  int32_t place_of(int32_t block);
  std::deque<Stamp>::iterator cells_at(int32_t place);
  void set_completes(int32_t block, Block& record, Digest prefix);

  int32_t cells_per_block_;
  bool follows_whole_blocks_;
  absl::flat_hash_map<int32_t, int32_t> places_;
  std::deque<Block> blocks_;
  std::deque<Stamp> cells_;
  int64_t held_count_ = 0;
  absl::flat_hash_map<Digest, int32_t> whole_blocks_;
  std::vector<Loss> losses_;
};

}  // namespace kvproof::managers
