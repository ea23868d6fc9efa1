#include "model/addresses.h"

#include <algorithm>

namespace kvproof::model {
namespace {

// The functions below count bytes from the start of a page, and add to a list.
using Ranges = std::vector<ByteRange>;

void add_token_bytes(const GroupConfig& group, int64_t token, Ranges& ranges) {
  if (group.latent_bytes > 0) {
    const int64_t bytes = group.latent_bytes + group.rope_bytes;
    return ranges.push_back({ByteOffset{token * bytes}, bytes});
  }
  const int64_t key_bytes = group.head_bytes;
  const int64_t value_bytes = group.value_bytes > 0 ? group.value_bytes : key_bytes;
  int64_t start = 0;
  for (const int64_t bytes : {key_bytes, value_bytes + group.scale_bytes}) {
    for (int64_t head = 0; head < group.kv_heads; ++head) {
      const int64_t heads_before =
          group.heads_first ? head * group.page_tokens + token : token * group.kv_heads + head;
      ranges.push_back({ByteOffset{start + heads_before * bytes}, bytes});
    }
    start += bytes * group.kv_heads * group.page_tokens;
  }
}

void add_entry_bytes(const GroupConfig& group, int64_t entry, Ranges& ranges) {
  if (group.page_layout == PageLayout::kLinear) {
    ranges.push_back({ByteOffset{entry * kEntryChannels}, kEntryChannels});
  } else {
    // The values are an array [entries / 16][8 tiles][16 entries][16 channels].
    for (int64_t tile = 0; tile < 8; ++tile) {
      ranges.push_back({ByteOffset{((entry / 16 * 8 + tile) * 16 + entry % 16) * 16}, 16});
    }
  }
  const int64_t page_entries = group.page_tokens / group.entry_tokens;
  ranges.push_back({ByteOffset{page_entries * kEntryChannels + entry * 4}, 4});
}

// A ring is an array [key, gate][ring_tokens][128] of bfloat16.
void add_ring_bytes(const GroupConfig& group, int64_t row, Ranges& ranges) {
  constexpr int64_t kRowBytes = int64_t{2} * kEntryChannels;
  ranges.push_back({ByteOffset{row * kRowBytes}, kRowBytes});
  ranges.push_back({ByteOffset{(group.ring_tokens + row) * kRowBytes}, kRowBytes});
}

void add_bytes_in_page(const GroupConfig& group, Position position, Ranges& ranges) {
  switch (group.kind) {
    case GroupKind::kFull:
    case GroupKind::kWindow:
      return add_token_bytes(group, position.value % group.page_tokens, ranges);
    case GroupKind::kPooled:
      return add_entry_bytes(group, position.value % group.page_tokens / group.entry_tokens,
                             ranges);
    case GroupKind::kCompressed:
      return add_token_bytes(group, position.value % group.page_tokens / group.entry_tokens,
                             ranges);
    case GroupKind::kRing:
      return add_ring_bytes(group, position.value % group.ring_tokens, ranges);
    case GroupKind::kSsm:
      return ranges.push_back({ByteOffset{0}, group.state_bytes});
  }
}

int32_t pages_in_block(const Config& config, const GroupConfig& group) {
  return is_paged(group) ? config.rank_tokens() / group.page_tokens : 1;
}

// A block is an array [round][rank][token of the run], and each rank keeps its own runs in order.
int32_t place_in_block(const Config& config, Position position) {
  const int32_t offset = position.value % config.block_tokens;
  const int32_t round = offset / (config.ranks * config.interleave_tokens);
  return round * config.interleave_tokens + offset % config.interleave_tokens;
}

}  // namespace

BlockList locked_blocks(const Config& config, int32_t group, const RequestView& request) {
  BlockList blocks;
  if (request.active) blocks.reserve(request.blocks.size());
  for (const BlockUse& use : request.blocks) {
    if (!use.locked || use.group != config.groups[group].rides_on.value_or(group)) continue;
    const size_t index = use.ordinal == kBadBlockOrdinal ? use.beside : use.ordinal.value;
    blocks.resize(std::max(blocks.size(), index + 1), kNoBlock);
    blocks[index] = use.block;
  }
  return blocks;
}

bool is_on_rank(const Config& config, int32_t group, int32_t rank, Position position) {
  const int32_t in_round = position.value % (config.ranks * config.interleave_tokens);
  return !is_paged(config.groups[group]) || in_round / config.interleave_tokens == rank;
}

Position local_position(const Config& config, Position position) {
  const int32_t ordinal = position.value / config.block_tokens;
  return Position{ordinal * config.rank_tokens() + place_in_block(config, position)};
}

BlockId block_of(const Config& config, int32_t group, const BlockList& blocks, Position position) {
  const size_t index = is_paged(config.groups[group]) ? position.value / config.block_tokens : 0;
  return position.value >= 0 && index < blocks.size() ? blocks[index] : kNoBlock;
}

std::vector<PageIndex> table_row(const Config& config, int32_t group, const BlockList& blocks) {
  const int32_t pages = pages_in_block(config, config.groups[group]);
  std::vector<PageIndex> cells;
  cells.reserve(blocks.size() * pages);
  for (const BlockId block : blocks) {
    for (int32_t page = 0; page < pages; ++page) {
      cells.push_back(block == kNoBlock ? kBadPageIndex : PageIndex{block.value * pages + page});
    }
  }
  return cells;
}

Slot slot_of(const Config& config, int32_t group, const BlockList& blocks, Position position) {
  const GroupConfig& shape = config.groups[group];
  const int64_t block = block_of(config, group, blocks, position).value;
  if (block == kNoBlock.value) return kNoSlot;
  const int64_t token = block * config.rank_tokens() + place_in_block(config, position);
  switch (shape.kind) {
    case GroupKind::kFull:
    case GroupKind::kWindow:
      return Slot{token};
    case GroupKind::kPooled:
    case GroupKind::kCompressed:
      return (token + 1) % shape.entry_tokens == 0 ? Slot{token / shape.entry_tokens} : kNoSlot;
    case GroupKind::kRing:
      return Slot{block * shape.ring_tokens + position.value % shape.ring_tokens};
    case GroupKind::kSsm:
      return Slot{block};
  }
  return kNoSlot;
}

Slot slot_on_rank(const Config& config, int32_t group, int32_t rank, const BlockList& blocks,
                  Position position) {
  return is_on_rank(config, group, rank, position) ? slot_of(config, group, blocks, position)
                                                   : kNoSlot;
}

BlockList blocks_to_write(const Config& config, int32_t group, const BlockList& blocks,
                          int32_t draft_tokens, int32_t after) {
  if (config.groups[group].kind != GroupKind::kSsm || after >= draft_tokens) return blocks;
  const int32_t draft = draft_tokens - after;
  return {draft < std::ssize(blocks) ? blocks[draft] : kNoBlock};
}

int64_t page_bytes(const GroupConfig& group) {
  const int32_t tokens = is_paged(group) ? group.page_tokens : std::max(group.ring_tokens, 1);
  Ranges ranges;
  add_bytes_in_page(group, Position{tokens - 1}, ranges);
  return ranges.back().begin.value + ranges.back().bytes;
}

void add_bytes_of(const Config& config, int32_t group, BlockId block, Position position,
                  Ranges& ranges) {
  const GroupConfig& shape = config.groups[group];
  const int64_t stride = config.pools[shape.pool].stride_bytes[shape.tensor];
  const Position place = is_paged(shape) ? Position{place_in_block(config, position)} : position;
  const int64_t page = is_paged(shape) ? place.value / shape.page_tokens : 0;
  const int64_t start = block.value * stride + page * (stride / pages_in_block(config, shape));
  const size_t known = ranges.size();
  add_bytes_in_page(shape, place, ranges);
  for (ByteRange& range : std::span(ranges).subspan(known)) range.begin.value += start;
}

Ranges bytes_of(const Config& config, int32_t group, BlockId block, Position position) {
  Ranges ranges;
  add_bytes_of(config, group, block, position, ranges);
  return ranges;
}

ByteRange bytes_of(const Config& config, int32_t group, BlockId block) {
  const GroupConfig& shape = config.groups[group];
  const int64_t stride = config.pools[shape.pool].stride_bytes[shape.tensor];
  return {ByteOffset{block.value * stride}, is_paged(shape) ? stride : page_bytes(shape)};
}

std::vector<Position> selected_tokens(std::span<const Entry> picks, Position query,
                                      int32_t entry_tokens, int32_t width) {
  constexpr Position kAbsent{-1};
  const size_t visible = (query.value + 1) / entry_tokens;
  std::vector<Position> tokens;
  for (const Entry pick : picks.first(std::min(picks.size(), visible))) {
    const bool seen = pick.value >= 0 && static_cast<size_t>(pick.value) < visible;
    for (int32_t token = 0; token < entry_tokens; ++token) {
      tokens.push_back(seen ? Position{pick.value * entry_tokens + token} : kAbsent);
    }
  }
  for (auto open = static_cast<int32_t>(visible) * entry_tokens; open <= query.value; ++open) {
    tokens.emplace_back(open);
  }
  tokens.resize(width, kAbsent);
  return tokens;
}

}  // namespace kvproof::model
