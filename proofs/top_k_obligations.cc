// The columns of TopKToSlots, and its fast path. table_obligations.cc has its general lookup.
#include "proofs/lemmas.h"
#include "proofs/obligations.h"

namespace kvproof::proofs {
namespace {

// Any paged table on one rank, without entries.
Table any_token_table(Proof& proof) {
  Table table;
  table.page_tokens = any_int(proof, "page_tokens", 1, kMaxBlockTokens + 1);
  table.rows = any_int(proof, "rows", 1, kMaxRequests + 1);
  table.columns = any_int(proof, "columns", 1);
  proof.assume(table.rows.term * table.columns <= kMaxTableCells);
  table.pages.first.value = any_int(proof, "first_page", 0);
  table.pages.end.value = any_int(proof, "end_page", table.pages.first.value);
  return table;
}

}  // namespace

// By induction: `count` slots have been written for the columns before `first`, so count <= first.
void top_k_stays_in_its_row(Proof& proof, const Code& code) {
  const I32 lanes = proof.either() ? 32 : 64;
  const I32 depth = any_int(proof, "depth", 1, 65);
  const I32 size(depth.term * lanes);
  const I32 width = any_int(proof, "width", 1, kMostElements + 1);
  const I32 first = any_int(proof, "first", 0, width);
  const I32 count = any_int(proof, "count", 0, first.term + 1);
  const auto [end, is_whole] = code.stretch_from(first, size, width);
  const Fact fits = first.term + size <= width;
  proof.claim(end.term == choose(fits, first.term + size, width) && implies(is_whole, fits),
              {"the stretch from column {} of {} ends at {}", {first, width, end}});

  const I32 written = any_int(proof, "written", 0, width.term + 1);
  const auto rest = code.columns_after(written, width);
  proof.claim(rest.first.term == written && rest.first.term + rest.count == width,
              {"after {} of {} slots, {} columns from {} on are cleared",
               {written, width, rest.count, rest.first}});
  if (!is_whole) return;
  const I32 lane = any_int(proof, "lane", 0, lanes);
  const I32 at = any_int(proof, "at", 0, depth);
  const Term from = code.stretch_column(first, lane, at, lanes);
  const Term to = code.stretch_column(count, lane, at, lanes);
  proof.claim(in_range(from, first, end) && (from - first) / lanes == at &&
                  (from - first) % lanes == lane && to - count == from - first,
              {"lane {} moves its token {} from column {} to column {}", {lane, at, from, to}});
}

void plain_table_is_unchanged(Proof& proof, const Code& code) {
  Table table = any_token_table(proof);
  table.mapping = proof.either() ? kernels::Mapping::kPaged : kernels::Mapping::kPrivate;
  table.entry_tokens = any_int(proof, "entry_tokens", 1);
  table.shard.ranks = any_int(proof, "ranks", 1);
  const bool is_plain = code.is_plain(table);
  // The kernel computes this in any case.
  const Table same = code.visibly_plain(table);
  if (!is_plain) return;
  Fact is_same = same.mapping == table.mapping;
  for (const auto size : {&Table::rows, &Table::columns, &Table::page_tokens, &Table::entry_tokens})
    is_same = is_same && (same.*size).term == table.*size;
  proof.claim(is_same && same.pages.first.value.term == table.pages.first.value &&
                  same.pages.end.value.term == table.pages.end.value &&
                  table.mapping == kernels::Mapping::kPaged && table.entry_tokens.term == 1 &&
                  table.shard.ranks.term == 1,
              {"the fast path takes pages of {} tokens on {} ranks for pages of {} on one rank",
               {table.page_tokens, table.shard.ranks, same.page_tokens}});
}

void fast_top_k_agrees(Proof& proof, const Code& code) {
  const Table table = any_token_table(proof);
  const Position token{any_int(proof, "token")};
  const I32 table_row = any_int(proof, "table_row");
  const PageIndex cell{any_int(proof, "cell")};
  const I32 stride = any_int(proof, "page_stride_rows", table.page_tokens);
  const I64 largest(proof.any("largest_slot", 0, std::numeric_limits<int64_t>::max()));
  const Term earlier_signs = proof.any("earlier_signs", -1, 0);
  // Once these signs are known, both paths compute with the same terms.
  proof.branch(token.value.term < 0);
  proof.assume(stride.term >= 0);

  const Term index = code.fast_cell(table, table_row, token);
  proof.claim(in_range(index, 0, table.rows.term * table.columns),
              {"token {} of row {} loads cell {}", {token.value, table_row, index}});
  I64 signs(earlier_signs);
  const Term slot = code.fast_slot(table, table_row, token, cell, stride, largest, signs);

  const Position local = code.stored_position(table.shard, token);
  Fact reads_that_cell = false;
  const Spot spot = code.find_spot(table, table_row, local, [&](const I32& at) {
    reads_that_cell = at.term == index;
    return PageIndex{cell.value};
  });
  const Term expected = code.slot_to_attend(spot, stride, largest).value;
  // The slot is narrowed to the output's type before its sign is looked at.
  proof.claim(
      -1 <= slot && slot <= largest && implies(expected >= 0, reads_that_cell && slot == expected),
      {"token {} of row {} gets slot {} on the fast path, and {} on the general one",
       {token.value, table_row, slot, expected}});
  const Fact must_refuse = earlier_signs < 0 || expected < 0;
  proof.claim(implies(must_refuse, signs.term < 0) && implies(signs.term < 0, must_refuse),
              {"token {} of row {} has slot {}, but leaves the signs at {}",
               {token.value, table_row, expected, signs}});
}

}  // namespace kvproof::proofs
