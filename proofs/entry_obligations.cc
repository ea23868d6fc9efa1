// The making and the gathering of pooled entries, for any batch.
#include "proofs/lemmas.h"
#include "proofs/obligations.h"

namespace kvproof::proofs {
namespace {

// More than any of the kernels' own constants: parts of a row, tokens fetched at once, and so on.
constexpr int32_t kSmallCounts = 65;

// Any token of any row of a batch.
struct RowToken {
  explicit RowToken(Proof& proof)
      : row{any_int(proof, "row_start", 0, kMostElements),
            any_int(proof, "row_end", 1, kMostElements + 1)},
        first(any_int(proof, "first_position", 0, kMaxModelLen)),
        token(any_int(proof, "token", row.first, row.end)),
        before(token.term - row.first),
        position(I32(first.value.term + before)) {
    proof.assume(position.value.term < kMaxModelLen);
  }

  Range row;
  Position first;
  I32 token;
  I32 before;
  Position position;
};

I32 any_entry_tokens(Proof& proof) {
  return any_int(proof, "entry_tokens", 1, kMaxEntryTokens + 1);
}

I32 any_warp_lanes(Proof& proof) { return proof.either() ? 32 : 64; }

}  // namespace

void entry_items_cover_once(Proof& proof, const Code& code) {
  const I32 entry_tokens = any_entry_tokens(proof);
  const I32 rows = any_int(proof, "rows", 0, kMostRows + 1);
  const I32 row_items = any_int(proof, "row_items", 1, kSmallCounts);
  const I64 tokens = widen(any_int(proof, "tokens", 1, kMostElements + 1));
  proof.hint(multiples_are_ordered(row_items, kSmallCounts - 1, rows));
  const I32 ring_items = code.ring_item_count(rows, row_items, entry_tokens);
  proof.claim(ring_items.term == choose(entry_tokens.term == 1, 0, rows.term * row_items),
              {"{} items write the rings of {} rows", {ring_items, rows}});
  const I32 item_tokens = code.item_token_count(tokens, widen(rows), entry_tokens);
  proof.claim(in_range(item_tokens, 1, kMaxEntryTokens + 1),
              {"an item looks at {} tokens", {item_tokens}});

  const Term items = code.entry_item_count(tokens, ring_items, item_tokens);
  const Term token = proof.any("token", 0, tokens.term - 1);
  const Term own = ring_items + token / item_tokens;
  proof.claim(own < items, {"token {} is in none of {} items", {token, items}});
  const I64 item(proof.any("item", ring_items, items - 1));
  const Range range = code.tokens_of_item(item, ring_items, item_tokens);
  const Fact has_it = in_range(token, range.first, range.end);
  proof.claim(range.first.term >= 0 && implies(has_it, own == item) && implies(own == item, has_it),
              {"item {} looks at the tokens from {} up to {}", {item, range.first, range.end}});
}

// A row's item makes the entry of its straddling token, and a token's item makes a whole entry.
void entry_has_one_maker(Proof& proof, const Code& code) {
  const I32 entry_tokens = any_entry_tokens(proof);
  const RowToken at(proof);
  const Term straddler = code.straddling_token(at.row, at.first, entry_tokens);
  proof.claim(straddler == -1 || in_range(straddler, at.row.first, at.row.end),
              {"token {} is outside the row [{}, {})", {straddler, at.row.first, at.row.end}});
  const Fact closes = at.position.value.term % entry_tokens == entry_tokens.term - 1;
  const bool is_whole = code.has_whole_entry(at.before, entry_tokens);
  const Term makers = choose(closes && is_whole, 1, 0) + choose(straddler == at.token, 1, 0);
  proof.claim(makers == choose(closes, 1, 0),
              {"in a row from position {} on, {} items make an entry at position {}",
               {at.first.value, makers, at.position.value}});
}

void entry_reads_its_tokens(Proof& proof, const Code& code) {
  const I32 entry_tokens = any_entry_tokens(proof);
  const I32 ring_tokens = any_int(proof, "ring_tokens", 1, kMaxBlockTokens + 1);
  const RowToken last(proof);
  // That is all that matters of a token that closes an entry.
  const Term entry_start = last.position.value.term - entry_tokens + 1;
  proof.assume(entry_start >= 0);
  const I32 first = any_int(proof, "first", 0, entry_tokens);
  const I32 at = any_int(proof, "at", 0, kSmallCounts);
  const I32 back = code.tokens_back(entry_tokens, first, at);
  const Term index = first.term + at;
  const Term position = last.position.value.term - back;
  proof.claim(position == choose(index < entry_tokens, entry_start + index, last.position.value),
              {"token {} of the entry that starts at {} is taken from position {}",
               {index, entry_start, position}});

  const bool is_in_batch = code.is_in_batch(back, last.before);
  const bool is_whole = code.has_whole_entry(last.before, entry_tokens);
  proof.claim((is_in_batch ? position >= last.first.value : position < last.first.value) &&
                  Fact(is_in_batch || !is_whole),
              {"position {} is sought in the wrong place, for a row from position {} on",
               {position, last.first.value}});
  if (is_in_batch) {
    const Term channel = code.input_channel(last.token, back);
    return proof.claim(channel == (last.row.first + (position - last.first.value)) * kEntryChannels,
                       {"position {} is read from element {} of the input", {position, channel}});
  }
  const Term row = code.ring_row_back(last.position, back, ring_tokens);
  proof.claim(row == code.ring_row(Position{I32(position)}, ring_tokens),
              {"position {} is read from ring row {}", {position, row}});
}

// With `ring_rows_are_distinct`, no two parts write one row of the ring.
void ring_gets_the_last_tokens(Proof& proof, const Code& code) {
  const I32 ring_tokens = any_int(proof, "ring_tokens", 1, kMaxBlockTokens + 1);
  const RowToken at(proof);
  const I32 parts = any_int(proof, "parts", 1, kSmallCounts);
  const I32 part = any_int(proof, "part", 0, parts);
  const Term first = code.first_for_ring(at.row, ring_tokens, part);
  // The parts start one after another, and step by `parts`, so they take turns from part 0's on.
  const Term lowest = first - part;
  const Fact is_kept = at.row.end.term - at.token <= ring_tokens;
  proof.claim(lowest >= at.row.first && implies(is_kept, at.token >= lowest) &&
                  implies(at.token >= lowest, is_kept),
              {"part {} of a ring of {} starts at token {} of the row [{}, {})",
               {part, ring_tokens, first, at.row.first, at.row.end}});
}

void lanes_cover_the_channels(Proof& proof, const Code& code) {
  const I32 lanes = any_warp_lanes(proof);
  const I32 per_lane(Term(kEntryChannels) / lanes);
  const I32 lane = any_int(proof, "lane", 0, lanes);
  const I32 index = any_int(proof, "index", 0, per_lane);
  const Term channel = code.lane_channel(lane, per_lane, index);
  const Term lanes_first = code.lane_channel(lane, per_lane, 0);
  // A lane stores its channels together, so they must be in one tile.
  proof.claim(channel / per_lane == lane && channel % per_lane == index &&
                  channel == lanes_first + index &&
                  channel / kernels::kTile == lanes_first / kernels::kTile,
              {"channel {} of lane {} is channel {} of the entry", {index, lane, channel}});
  const auto [pair, half] = code.lane_pair(lane, per_lane, index);
  proof.claim(pair.term == channel / 2 && half.term == channel % 2,
              {"channel {} is read from half {} of pair {}", {channel, half, pair}});
  const I32 entry_tokens = any_entry_tokens(proof);
  const I32 back = any_int(proof, "back", 0, entry_tokens);
  const Term token = entry_tokens.term - 1 - back;
  const Term bias = code.lane_bias(entry_tokens, back, lane, per_lane, index);
  proof.claim(bias == token * kEntryChannels + channel,
              {"channel {} of token {} gets element {} of the bias", {channel, token, bias}});
}

void tiles_cover_the_entries(Proof& proof, const Code& code) {
  const I32 lanes = any_warp_lanes(proof);
  const I32 entries = any_int(proof, "entries", 1, lanes.term + 1);
  const Term count = code.tile_count(entries, lanes);
  proof.claim(count % lanes == 0 && count >= entries.term * kernels::kEntryTiles,
              {"{} lanes move {} tiles of {} entries", {lanes, count, entries}});
  const I32 tile = any_int(proof, "tile", 0, count);
  const auto [entry, channel] = code.tile_of(tile);
  const Term in_item = entry.term * kEntryChannels + channel;
  // Each entry is known to one lane.
  proof.claim(in_range(entry, 0, lanes) && in_range(channel, 0, kEntryChannels) &&
                  in_item == tile.term * kernels::kTile,
              {"tile {} starts at channel {} of entry {}", {tile, channel, entry}});
  const I64 first = widen(any_int(proof, "first_entry", 0));
  const Term byte = code.tile_byte(first, tile);
  proof.claim(byte == first.term * kEntryChannels + in_item,
              {"tile {} of the entries from {} on goes to byte {}", {tile, first, byte}});
}

}  // namespace kvproof::proofs
