// Where a request's data belongs: the reference result of every kernel that computes an address.
//
// Kernels start from a table cell. The reference starts from the block, and never from a table, so
// a table in the wrong unit cannot fool both. Block ids are those of the subject under test.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/subject.h"

namespace kvproof::model {

// One group's locked blocks by ordinal, with kNoBlock in the gaps. A ring has one; a state has
// one, and then one for each draft.
using BlockList = std::vector<BlockId>;

BlockList locked_blocks(const Config& config, int32_t group, const RequestView& request);

// Whether this rank stores the token. Every rank stores all of a ring or a state.
bool is_on_rank(const Config& config, int32_t group, int32_t rank, Position position);
// How many earlier tokens of the request are on the same rank.
Position local_position(const Config& config, Position position);

// The block that holds this token, its entry, its ring row or the state after it; or kNoBlock.
BlockId block_of(const Config& config, int32_t group, const BlockList& blocks, Position position);

// The cells of the request's table row, as far as its last block. All later ones are bad.
std::vector<PageIndex> table_row(const Config& config, int32_t group, const BlockList& blocks);

// Where its rank writes this token. kNoSlot without a block, and for a token that closes no entry.
Slot slot_of(const Config& config, int32_t group, const BlockList& blocks, Position position);

// The same, but kNoSlot on every other rank.
Slot slot_on_rank(const Config& config, int32_t group, int32_t rank, const BlockList& blocks,
                  Position position);

// The block list through which one token of a batch row is written. The row ends in `draft_tokens`
// drafts, and `after` tokens follow this one. The state after a draft goes to that draft's own
// block.
BlockList blocks_to_write(const Config& config, int32_t group, const BlockList& blocks,
                          int32_t draft_tokens, int32_t after);

// What one page of the group holds, without padding.
int64_t page_bytes(const GroupConfig& group);

struct ByteRange {
  ByteOffset begin;
  int64_t bytes = 0;
};

// Where the bytes of this token lie in the group's tensor, in the order in which a dense array
// would hold them: keys then values by head; latent then rotary part; an entry's values then its
// scale; a ring row's key then its gate; the whole state.
std::vector<ByteRange> bytes_of(const Config& config, int32_t group, BlockId block,
                                Position position);

// The same, at the end of a list.
void add_bytes_of(const Config& config, int32_t group, BlockId block, Position position,
                  std::vector<ByteRange>& ranges);

// What a copy of the block may write.
ByteRange bytes_of(const Config& config, int32_t group, BlockId block);

// The tokens that a query attends to, given the entries that it picks (-1 is no pick). First come
// the tokens of the picked entries that it can see, then those of its open entry. The list is
// padded with -1 to `width`.
std::vector<Position> selected_tokens(std::span<const Entry> picks, Position query,
                                      int32_t entry_tokens, int32_t width);

}  // namespace kvproof::model
