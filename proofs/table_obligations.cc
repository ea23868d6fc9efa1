// From positions to cells, pages and slots.
#include <optional>

#include "proofs/lemmas.h"
#include "proofs/obligations.h"

namespace kvproof::proofs {
namespace {

Words table_fix(const Geometry& g, const Table& table) {
  if (!is_paged(g.sizes.kind)) {
    return {"a ring or a state has one cell for all positions: column 0, row position % {}",
            {g.page_rows}};
  }
  return {
      "let a cell stand for one {}-token page, with block b as the {} cells from {}*b on: {} "
      "columns",
      {table.page_tokens, g.pages_per_block, g.pages_per_block, g.ordinals * g.pages_per_block}};
}

Fact is_in_own_row(const Table& table, const Term& table_row, const Term& index) {
  return in_range(index - table_row * table.columns, 0, table.columns) &&
         in_range(index, 0, table.rows.term * table.columns);
}

Fact is_in_pool(const Geometry& g, const Spot& spot) {
  return in_range(spot.page.value, g.sizes.first_block * g.pages_per_block,
                  g.sizes.num_blocks * g.pages_per_block) &&
         in_range(spot.row, 0, g.page_rows);
}

// A lookup with any arguments, in a table that may hold anything.
struct WildLookup {
  WildLookup(const Geometry& g, const Table& table)
      : position(any_int(g.proof, "position")), table_row(any_int(g.proof, "table_row")) {
    cell = any_int(g.proof, "cell");
    spot = g.code.find_spot(table, table_row, position, [&](const I32& at) {
      index = at;
      return PageIndex{cell};
    });
  }

  Position position;
  I32 table_row;
  I32 cell;
  std::optional<Term> index;  // If a cell was read.
  Spot spot;
};

}  // namespace

void column_in_row(const Geometry& g) {
  const Table table = g.table();
  const I32 position = any_int(g.proof, "position", 0, g.sizes.max_model_len);
  const I32 table_row = any_int(g.proof, "table_row", 0, g.sizes.max_requests);
  const Term column = position.term / table.page_tokens;
  g.proof.hint(multiples_are_ordered(column, table.columns, table.page_tokens));
  bool has_cell = false;
  g.code.find_spot(table, table_row, Position{position}, [&](const I32& index) {
    g.proof.claim(
        is_in_own_row(table, table_row, index),
        {"position {} of row {} reads cell {} of the table", {position, table_row, index}});
    has_cell = true;
    return PageIndex{kBadPageIndex.value};
  });
  g.proof.claim(has_cell,
                {"position {} leaves the table: it needs column {}, and a row has {}",
                 {position, column, table.columns}},
                table_fix(g, table));
}

void update_in_row(const Geometry& g) {
  const Table table = g.code.table_layout(g.sizes);
  const Term& pages = table.pages_per_block;
  const I32 ordinal = any_int(g.proof, "ordinal");
  const I32 block = any_int(g.proof, "block");
  const I32 table_row = any_int(g.proof, "table_row");
  const bool taken = g.code.may_update(table, table_row, Ordinal{ordinal}, BlockId{block});
  const Fact clears = block.term == kNoBlock.value;
  const Fact is_sound = in_range(table_row, 0, g.sizes.max_requests) &&
                        in_range(ordinal, 0, g.ordinals) &&
                        (clears || in_range(block, g.sizes.first_block, g.sizes.num_blocks));
  const std::vector<Term> update = {table_row, ordinal, block};
  if (!taken) return g.proof.claim(!is_sound, {"row {}, ordinal {}, block {} is refused", update});
  g.proof.claim(is_sound, {"row {}, ordinal {}, block {} is taken", update});

  const I32 part = any_int(g.proof, "part", 0, pages);
  const auto [index, page] =
      g.code.cell_write(table, table_row, Ordinal{ordinal}, BlockId{block}, part);
  g.proof.claim(
      is_in_own_row(table, table_row, index) &&
          index.term == table_row.term * table.columns + ordinal * pages + part,
      {"part {} of ordinal {} in row {} goes to cell {}", {part, ordinal, table_row, index}});
  g.proof.claim(page.value.term == choose(clears, kBadPageIndex.value, block * pages + part),
                {"part {} of block {} is page {}", {part, block, page.value}});
}

void expansion_keeps_address(const Geometry& g) {
  Proof& proof = g.proof;
  proof.wide_bits = g.subject.index_bits;
  const Table table = g.table();
  const I32 position = any_int(proof, "position", 0, g.sizes.max_model_len);
  const BlockId block = g.any_block();
  const I32 table_row = any_int(proof, "table_row", 0, g.sizes.max_requests);
  const Term ordinal = g.ordinal_of(position);
  const Term part = g.part_of(position);
  const Term page = block.value * g.pages_per_block + part;
  const Term row = g.row_of(position);
  const Term column = position.term / table.page_tokens;
  proof.hint(multiples_are_ordered(column, ordinal * g.pages_per_block + part, table.page_tokens));

  // The cell that is read holds what some update wrote: find that one.
  bool has_cell = false;
  const Spot spot = g.code.find_spot(table, table_row, Position{position}, [&](const I32& index) {
    const Term written_column = index - table_row.term * table.columns;
    const I32 writer(written_column / table.pages_per_block);
    const I32 writers_part(written_column % table.pages_per_block);
    proof.hint(multiples_are_ordered(writer, ordinal, g.pages_per_block));
    const auto write = g.code.cell_write(table, table_row, Ordinal{writer}, block, writers_part);
    proof.claim(
        write.index.term == index && write.page.value.term == page && writer == ordinal,
        {"position {} lands in the wrong page: with block {} at ordinal {} it belongs in page "
         "{}, but column {} has ordinal {}'s page {}",
         {position, block.value, ordinal, page, written_column, writer, write.page.value}},
        table_fix(g, table));
    has_cell = true;
    return write.page;
  });
  if (!has_cell) return;  // That is for `column_in_row`.
  proof.claim(spot.page.value.term == page && spot.row.term == row,
              {"position {} of block {} lands in page {}, row {}, not in page {}, row {}",
               {position, block.value, spot.page.value, spot.row, page, row}});

  // The slot is the one that it would have if the block were a single page.
  proof.computing({"the slot of position {} in block {}", {position, block.value}},
                  {"compute slots in 64 bits, or keep to {} blocks", {block.value}});
  proof.hint(multiples_are_ordered(spot.page.value, page, g.page_rows));
  const Term slot = g.code.slot_to_write(table, spot, Position{position}).value;
  const Term entry_tokens = g.sizes.entry_tokens;
  const Term in_block =
      is_paged(g.sizes.kind) ? position.term % g.sizes.block_tokens / entry_tokens : row;
  proof.hint(multiples_are_ordered(in_block, part * g.page_rows + row, entry_tokens));
  const Term own = block.value * (g.pages_per_block * g.page_rows) + in_block;
  proof.claim(slot == choose(position % entry_tokens == entry_tokens - 1, own, kNoSlot.value),
              {"position {} of block {} gets slot {}", {position, block.value, slot}});
}

void gather_finds_the_entry(const Geometry& g) {
  Proof& proof = g.proof;
  const I32& entry_tokens = g.sizes.entry_tokens;
  const I32 entry = any_int(proof, "entry");
  const Term first = g.code.first_token(Entry{entry}, entry_tokens).value;
  const Term last = entry.term * entry_tokens + entry_tokens - 1;
  const Term most = Term(kMaxModelLen) / entry_tokens;
  proof.hint(multiples_are_ordered(entry, most, entry_tokens));
  proof.claim(first == choose(in_range(last, 0, kMaxModelLen), last + 1 - entry_tokens, -1),
              {"entry {} is looked up at position {}", {entry, first}});

  // Both positions are resolved as `expansion_keeps_address` says, so it is enough that these
  // agree.
  proof.assume(first >= 0);
  const Term pages = g.pages_per_block;
  const auto page_of = [&](const Term& position) {
    return g.ordinal_of(position) * pages + g.part_of(position);
  };
  for (const Term& at : {first, last}) {
    proof.hint(
        multiples_are_ordered(entry, page_of(at) * g.page_rows + g.row_of(at), entry_tokens));
  }
  proof.hint(multiples_are_ordered(page_of(first), page_of(last), g.page_rows));
  proof.claim(g.ordinal_of(first) == g.ordinal_of(last) && g.part_of(first) == g.part_of(last) &&
                  g.row_of(first) == g.row_of(last),
              {"positions {} and {} of entry {} are in different rows", {first, last, entry}});
}

void slot_in_pool(const Geometry& g) {
  const Table table = g.table();
  const Tensor tensor = g.contents().tensor;
  if (g.proof.either()) {
    const I64 slot(g.proof.any("slot", 0, std::numeric_limits<int64_t>::max()));
    const Spot spot = g.code.spot_of_slot(tensor, Slot{slot});
    if (!spot.exists()) return;
    return g.proof.claim(is_in_pool(g, spot),
                         {"slot {} leads to page {}, row {}", {slot, spot.page.value, spot.row}});
  }
  const WildLookup lookup(g, table);
  const Spot& spot = lookup.spot;
  if (!spot.exists()) return;
  g.proof.claim(is_in_pool(g, spot), {"position {} leads to page {}, row {}",
                                      {lookup.position.value, spot.page.value, spot.row}});
  const Slot slot = g.code.slot_to_write(table, spot, lookup.position);
  if (slot.value < 0) return;
  const Spot again = g.code.spot_of_slot(tensor, slot);
  g.proof.claim(again.page.value.term == spot.page.value && again.row.term == spot.row,
                {"slot {} is made from page {}, row {}, and read as page {}, row {}",
                 {slot.value, spot.page.value, spot.row, again.page.value, again.row}});
}

void padding_has_no_address(const Geometry& g) {
  if (g.proof.either()) {
    const I64 slot(g.proof.any("slot", std::numeric_limits<int64_t>::min(), -1));
    return g.proof.claim(!g.code.spot_of_slot(g.contents().tensor, Slot{slot}).exists(),
                         {"slot {} is written to", {slot}});
  }
  const Table table = g.table();
  const WildLookup lookup(g, table);
  const Fact is_padding = lookup.table_row.term < 0 || lookup.position.value.term < 0;
  g.proof.assume(is_padding || lookup.cell.term < 0);
  const std::vector<Term> input = {lookup.table_row, lookup.position.value, lookup.cell};
  g.proof.claim(implies(is_padding, !lookup.index) && !lookup.spot.exists(),
                {"row {}, position {} and cell {} lead somewhere", input});
  const Term written = g.code.slot_to_write(table, lookup.spot, lookup.position).value;
  const Term attended = g.code.slot_to_attend(lookup.spot, I32(g.page_rows), kMostInt32).value;
  g.proof.claim(written == kNoSlot.value && attended == kNoSlot.value,
                {"row {}, position {} and cell {} get a slot", input});
}

void drafts_have_own_cells(const Geometry& g) {
  const Table table = g.table();
  const bool is_state = g.sizes.kind == GroupKind::kSsm;
  const Position position{any_int(g.proof, "position", 0, g.sizes.max_model_len)};
  const I32 table_row = any_int(g.proof, "table_row", 0, g.sizes.max_requests);
  const I32 drafts = any_int(g.proof, "drafts", 0, is_state ? g.ordinals : kMaxDraftTokens + 1);
  const I32 after = any_int(g.proof, "tokens_after", 0);
  const auto read_into = [&](std::optional<Term>& index) {
    return [&](const I32& at) {
      index = at;
      return table.pages.first;
    };
  };
  std::optional<Term> read;
  std::optional<Term> written;
  const Spot usual = g.code.find_spot(table, table_row, position, read_into(read));
  if (!read) return;  // That is for `column_in_row`.
  const Spot spot =
      g.code.spot_to_write(table, table_row, position, drafts, after, read_into(written));
  const Term draft = is_state ? choose(after.term < drafts, drafts.term - after, 0) : 0;
  g.proof.claim(written.has_value(),
                {"draft {} has no cell in a row of {}", {draft, table.columns}},
                {"give a state's row {} cells: its own, and one for each draft", {g.ordinals}});
  if (!written) return;
  g.proof.claim(*written == *read + draft && spot.row.term == usual.row,
                {"draft {} of row {} is written through cell {}, and the usual one is {}",
                 {draft, table_row, *written, *read}});
}

void top_k_lists_own_tokens(const Geometry& g) {
  Proof& proof = g.proof;
  const Term entry_tokens = g.sizes.entry_tokens;
  const I32 query = any_int(proof, "query");
  const I32 column = any_int(proof, "column", 0);
  const I32 pick_count = any_int(proof, "pick_count", 0);
  const I32 pick = any_int(proof, "pick");
  const auto read_pick = [&](const I32& index) {
    proof.claim(in_range(index, 0, pick_count) && index.term == column / entry_tokens,
                {"column {} reads pick {} of {}", {column, index, pick_count}});
    return Entry{pick};
  };
  const Term token =
      g.code.listed_token(Position{query}, g.sizes.entry_tokens, pick_count, column, read_pick)
          .value;
  const Term visible = (query.term + 1) / entry_tokens;
  const Term used = choose(visible < pick_count, visible, pick_count);
  const Term index = column / entry_tokens;
  const Term own = choose(index < used, pick, visible) * entry_tokens + column % entry_tokens;
  const Fact is_listed =
      in_range(query, 0, kMaxModelLen) &&
      ((index < used && in_range(pick, 0, visible)) || (index == used && own <= query));
  proof.claim(
      token == choose(is_listed, own, -1) && (token == -1 || in_range(token, 0, query.term + 1)),
      {"the query at {} lists token {} in column {}, where the pick is {}",
       {query, token, column, pick}});
}

void top_k_in_own_pages(const Geometry& g) {
  const Table table = g.table();
  const WildLookup lookup(g, table);
  const I32 stride = any_int(g.proof, "page_stride_rows", g.page_rows);
  const I64 largest(g.proof.any("largest_slot", 0, std::numeric_limits<int64_t>::max()));
  const I64 slot = g.code.slot_to_attend(lookup.spot, stride, largest).value;
  if (slot == kNoSlot.value) return;
  g.proof.claim(is_in_own_row(table, lookup.table_row, lookup.index.value_or(-1)) &&
                    in_range(slot - lookup.cell.term * stride, 0, g.page_rows) &&
                    slot.term <= largest,
                {"token {} of row {} is in page {}, but gets slot {}",
                 {lookup.position.value, lookup.table_row, lookup.cell, slot}});
}

}  // namespace kvproof::proofs
