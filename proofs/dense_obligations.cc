// Items of work, dense arrays and ragged batches. These do not depend on the cache's geometry.
#include "proofs/lemmas.h"
#include "proofs/obligations.h"

namespace kvproof::proofs {
namespace {

template <class Int>
void pieces_cover(Proof& proof, const Code::Pieces<Int>& code, int64_t most_elements) {
  const Int total(proof.any("total", 1, most_elements));
  const Int size(proof.any("size", 1, kMaxBlockTokens));
  const Term pieces = code.ceil_div(total, size);
  const Term element = proof.any("element", 0, total.term - 1);
  const Term own = element / size;
  proof.claim(own < pieces, {"element {} of {} is in none of {} pieces", {element, total, pieces}});

  const Int index(proof.any("piece", 0, pieces - 1));
  const auto [first, count] = code.piece_of(index, size, total);
  const Fact has_it = in_range(element, first, first.term + count);
  proof.claim(first.term >= 0 && in_range(count, 1, size.term + 1) && first.term + count <= total &&
                  implies(has_it, own == index) && implies(own == index, has_it),
              {"piece {} of {} elements has {} from {} on", {index, total, count, first}});
  // A lane may look a little past the end, and is then stopped by a guard.
  const Int at(proof.any("at", 0, kMaxBlockTokens));
  const Term found = code.element_at(first, at);
  proof.claim(found - first == at, {"element {} from {} on is {}", {at, first, found}});
}

// The starts of a batch's rows, about which only their range is known.
struct RaggedRows {
  Term start(const Term& row) const {
    Term value = call("start", {row});
    proof.assume(in_range(value, 0, kMostElements + 1));
    return value;
  }

  ReadStart reader() const {
    return [this](const I32& row) {
      proof.claim(in_range(row, 0, count.term + 1),
                  {"start {} is read in a batch of {} rows", {row, count}});
      return I32(start(row));
    };
  }

  Fact have(const Range& rows, const Term& element) const {
    return rows.first.term >= 0 && rows.first.term < rows.end && rows.end.term <= count &&
           in_range(element, start(rows.first), start(rows.end));
  }

  Proof& proof;
  I32 count;
};

// One turn keeps the element's row among fewer rows, so the search ends with that row.
void search_keeps_the_row(const Code& code, const RaggedRows& batch, const I32& element) {
  Proof& proof = batch.proof;
  const Range before{any_int(proof, "first_row", 0), any_int(proof, "end_row", 0)};
  proof.assume(batch.have(before, element));
  Range after = before;
  const bool goes_on = code.halve_rows(after, element, batch.reader());
  const Term left = after.end.term - after.first;
  proof.claim(
      batch.have(after, element) && (goes_on ? left < before.end.term - before.first : left == 1),
      {"the search for element {} goes from rows [{}, {}) to [{}, {})",
       {element, before.first, before.end, after.first, after.end}});
}

}  // namespace

void pieces_cover_once(Proof& proof, const Code& code) {
  proof.either() ? pieces_cover(proof, code.pieces, kMostElements)
                 : pieces_cover(proof, code.wide_pieces, int64_t{1} << 62);
}

void grid_cells_are_distinct(Proof& proof, const Code& code) {
  const I64 rows = widen(any_int(proof, "rows", 1));
  const I64 width = widen(any_int(proof, "width", 1));
  const I64 row = widen(any_int(proof, "row", 0, rows));
  const I64 column = widen(any_int(proof, "column", 0, width));
  const Term size = code.grid_size(rows, width);
  const I64 index = code.grid_index(row, width, column);
  proof.claim(size == rows.term * width && in_range(index, 0, size) &&
                  index.term == row.term * width + column,
              {"row {}, column {} is element {} of {}", {row, column, index, size}});
  const auto spot = code.grid_spot(index, width);
  proof.claim(spot.row.term == row && spot.column.term == column,
              {"element {} is taken for row {}, column {}", {index, spot.row, spot.column}});
}

void element_finds_its_row(Proof& proof, const Code& code) {
  const RaggedRows batch{proof, any_int(proof, "rows", 1, kMostRows + 1)};
  const I32 element = any_int(proof, "element", 0, kMostElements);
  if (proof.either()) return search_keeps_the_row(code, batch, element);
  const I32 guess = code.guessed_row(element, batch.count);
  proof.claim(in_range(guess, 0, batch.count),
              {"the guess for element {} is row {} of {}", {element, guess, batch.count}});

  const I32 row = any_int(proof, "row", 0, batch.count);
  const I32 first_index = any_int(proof, "first_index");
  const auto [index, before, after] =
      code.place_in_row(element, code.elements_of_row(row, batch.reader()), first_index);
  const Term sum = first_index.term + before;
  proof.claim(before.term == element - batch.start(row) &&
                  after.term == batch.start(row.term + 1) - 1 - element &&
                  implies(in_range(sum, kLeastInt32, kMostInt32 + 1), index.term == sum),
              {"in row {}, element {} has index {}, with {} before it and {} after it",
               {row, element, index, before, after}});
}

// `byte_in_page` and `rows_do_not_overlap` are about single heads, and give the bounds below.
void runs_keep_their_heads(Proof& proof, const Code& code) {
  const auto bytes = [&](const char* name, int64_t least) {
    return any_int(proof, name, least, kMaxStrideBytes + 1);
  };
  const KvPart part{bytes("offset_bytes", 0), any_int(proof, "heads", 1, kMaxKvHeads + 1),
                    bytes("head_bytes", 1), bytes("row_stride_bytes", 0),
                    bytes("head_stride_bytes", 0)};
  const I32 row = any_int(proof, "row", 0, kMaxBlockTokens);
  const Term all_bytes = part.heads.term * part.head_bytes;
  proof.assume(all_bytes <= kMaxStrideBytes &&
               part.offset_bytes + row.term * part.row_stride_bytes +
                       (part.heads.term - 1) * part.head_stride_bytes <=
                   kMaxStrideBytes);
  const auto run = code.head_run(part);
  proof.claim((run.heads.term == 1 || run.heads.term == part.heads) &&
                  run.bytes.term == run.heads.term * part.head_bytes,
              {"a run has {} of {} heads, and {} bytes", {run.heads, part.heads, run.bytes}});

  // Runs start at every head, or only at head 0.
  const I32 first = any_int(proof, "first_head", 0, part.heads.term - run.heads + 1);
  const I32 head = any_int(proof, "head", first, first.term + run.heads);
  const Term in_run = (head.term - first) * part.head_bytes;
  for (const Term& factor : {first.term, head.term}) {
    proof.hint(multiples_are_ordered(part.head_bytes, part.head_stride_bytes, factor));
  }
  const Term in_page = code.head_byte(part, row, first) + in_run;
  proof.claim(in_page == code.head_byte(part, row, head),
              {"a run from head {} puts head {} at byte {} of the page", {first, head, in_page}});

  const I64 token = widen(any_int(proof, "token", 0, kMostElements));
  proof.hint(multiples_are_ordered(token, kMostElements, all_bytes));
  const Term in_dense = code.dense_head_byte(part, token, first) + in_run;
  proof.claim(code.token_bytes(part).term == all_bytes &&
                  in_dense == token * all_bytes + head.term * part.head_bytes,
              {"head {} of token {} is at byte {} of a dense array", {head, token, in_dense}});
}

}  // namespace kvproof::proofs
