// The one table of what is proved. An id never changes its meaning.
#pragma once

#include <functional>
#include <span>

#include "proofs/geometry.h"

namespace kvproof::proofs {

struct Obligation {
  const char* id;
  const char* statement;
  bool (*applies)(const Case& one);
  // Exactly one of these two is set. The second does not depend on the geometry, and is proved
  // once.
  std::function<void(const Geometry&)> of_geometry;
  std::function<void(Proof&, const Code&)> of_code;
};

std::span<const Obligation> obligations();

// The largest launch that the obligations cover: the tokens of a batch or the columns of a list,
// and the rows of a batch.
inline constexpr int64_t kMostElements = int64_t{1} << 30;
inline constexpr int64_t kMostRows = int64_t{1} << 24;

// table_obligations.cc
void column_in_row(const Geometry& geometry);
void update_in_row(const Geometry& geometry);
void expansion_keeps_address(const Geometry& geometry);
void gather_finds_the_entry(const Geometry& geometry);
void slot_in_pool(const Geometry& geometry);
void padding_has_no_address(const Geometry& geometry);
void top_k_lists_own_tokens(const Geometry& geometry);
void top_k_in_own_pages(const Geometry& geometry);
void drafts_have_own_cells(const Geometry& geometry);

// rank_obligations.cc
void rank_has_every_block(Proof& proof, const Code& code);
void token_has_one_owner(Proof& proof, const Code& code);
void runs_keep_their_order(Proof& proof, const Code& code);

// dense_obligations.cc
void pieces_cover_once(Proof& proof, const Code& code);
void grid_cells_are_distinct(Proof& proof, const Code& code);
void element_finds_its_row(Proof& proof, const Code& code);
void runs_keep_their_heads(Proof& proof, const Code& code);

// entry_obligations.cc
void entry_items_cover_once(Proof& proof, const Code& code);
void entry_has_one_maker(Proof& proof, const Code& code);
void entry_reads_its_tokens(Proof& proof, const Code& code);
void ring_gets_the_last_tokens(Proof& proof, const Code& code);
void lanes_cover_the_channels(Proof& proof, const Code& code);
void tiles_cover_the_entries(Proof& proof, const Code& code);

// top_k_obligations.cc
void top_k_stays_in_its_row(Proof& proof, const Code& code);
void plain_table_is_unchanged(Proof& proof, const Code& code);
void fast_top_k_agrees(Proof& proof, const Code& code);

// byte_obligations.cc
void copy_moves_its_block(const Geometry& geometry);
void byte_in_page(const Geometry& geometry);
void rows_do_not_overlap(const Geometry& geometry);
void values_avoid_scales(const Geometry& geometry);
void page_in_block(const Geometry& geometry);
void overlays_do_not_collide(const Geometry& geometry);

// retention_obligations.cc
void blocks_hold_the_tokens(Proof& proof, const Code& code);
void ring_rows_are_distinct(const Geometry& geometry);
void ring_keeps_needed_rows(const Geometry& geometry);
void ring_bound_is_exact(Proof& proof, const Code& code);
void window_reads_nothing_stale(const Geometry& geometry);
void stale_range_never_shrinks(const Geometry& geometry);

// protocol_obligations.cc
void lock_sets_one_cell(Proof& proof, const Code& code);
void release_clears_one_cell(Proof& proof, const Code& code);
void rebase_replaces_one_cell(Proof& proof, const Code& code);
void suspend_clears_the_row(Proof& proof, const Code& code);
void resume_restores_the_row(Proof& proof, const Code& code);
void bad_ordinal_has_no_cell(Proof& proof, const Code& code);

}  // namespace kvproof::proofs
