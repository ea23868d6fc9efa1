#include "proofs/geometry.h"

#include <algorithm>
#include <tuple>

namespace kvproof::proofs {
namespace {

int32_t pages_in_block(const Config& config, const GroupConfig& group) {
  return is_paged(group) ? config.rank_tokens() / group.page_tokens : 1;
}

// A case is about one rank, and the positions that are local to it.
int64_t local_model_len(const Config& config) {
  if (config.ranks == 1) return config.max_model_len;
  return int64_t{(config.max_model_len - 1) / config.block_tokens + 1} * config.rank_tokens();
}

Case case_of(const Layout& layout, const Config& config, const GroupConfig& group) {
  const PoolConfig& pool = config.pools[group.pool];
  const int32_t pages = pages_in_block(config, group);
  const bool is_pooled = group.kind == GroupKind::kPooled;
  Case one{group.name,
           {group.kind, group.heads_first, group.page_layout},
           group.latent_bytes > 0,
           {{"max_model_len", local_model_len(config)},
            {"ranks", config.ranks},
            {"max_requests", config.max_requests},
            {"draft_tokens", config.draft_tokens},
            {"first_block", pool.first_block},
            {"num_blocks", pool.num_blocks},
            {"pages_per_block", pages},
            {"page_stride_bytes", pool.stride_bytes[group.tensor] / pages},
            {"page_rows", group.page_tokens / (has_entries(group.kind) ? group.entry_tokens : 1)},
            {"entry_tokens", group.entry_tokens},
            {"ring_tokens", group.ring_tokens},
            {"window_tokens", group.window_tokens},
            {"chunk_tokens", group.chunk_tokens},
            {"sink_tokens", group.sink_tokens},
            {"kv_heads", group.kv_heads},
            {"head_bytes", group.head_bytes},
            {"value_bytes", group.value_bytes},
            {"scale_bytes", group.scale_bytes},
            {"latent_bytes", group.latent_bytes},
            {"rope_bytes", group.rope_bytes},
            {"state_bytes", group.state_bytes}}};
  if (layout.any_num_blocks) one.known.erase("num_blocks");
  if (is_pooled && group.entry_tokens > 1 && layout.cell_tokens) {
    one.known["cell_tokens"] = *layout.cell_tokens;
  }
  for (const GroupConfig& other : config.groups) {
    if (other.ring && &config.groups[*other.ring] == &group) {
      one.known["entry_tokens"] = other.entry_tokens;
    }
    const int32_t other_pages = pages_in_block(config, other);
    if (other.pool == group.pool && other.tensor == group.tensor &&
        std::ranges::count(one.neighbours, other_pages) == 0) {
      one.neighbours.push_back(other_pages);
    }
  }
  return one;
}

auto essence(const Case& one) {
  return std::tuple(one.shape.kind, one.shape.heads_first, one.shape.page_layout, one.known,
                    one.neighbours);
}

std::vector<Case> general_cases(const Layout& layout) {
  using enum GroupKind;
  // A window's pages are packed by the same code as a full group's, so one packing stands for it.
  std::vector<Case> cases = {{"full, token-major", {kFull}},
                             {"full, head-major", {kFull, true}},
                             {"full, latent", {kFull}, true},
                             {"window", {kWindow}, true},
                             {"pooled, linear", {kPooled}},
                             {"pooled, tiled", {kPooled, false, PageLayout::kTiled}},
                             {"ring", {kRing}},
                             {"ssm", {kSsm}},
                             {"compressed", {kCompressed}, true}};
  for (Case& one : cases) {
    if (layout.max_model_len) one.known["max_model_len"] = *layout.max_model_len;
    if (layout.num_blocks) one.known["num_blocks"] = *layout.num_blocks;
    if (layout.ring_tokens) one.known["ring_tokens"] = *layout.ring_tokens;
    if (layout.draft_tokens) one.known["draft_tokens"] = *layout.draft_tokens;
  }
  return cases;
}

}  // namespace

std::vector<Case> cases_of(const Layout& layout) {
  std::vector<Case> cases = layout.config ? std::vector<Case>() : general_cases(layout);
  for (size_t at = 0; layout.config && at < layout.config->groups.size(); ++at) {
    Case one = case_of(layout, *layout.config, layout.config->groups[at]);
    const auto twin = std::ranges::find(cases, essence(one), essence);
    twin == cases.end() ? cases.push_back(std::move(one)) : twin->twins.push_back(one.name);
  }
  for (Case& one : cases) {
    one.index_bits = layout.index_bits;
    one.element_bytes = layout.element_bytes;
  }
  return cases;
}

Term value_and_scale_bytes(const Sizes& sizes) {
  return (sizes.value_bytes > 0 ? sizes.value_bytes : sizes.head_bytes).term + sizes.scale_bytes;
}

// The bounds below restate base/vocabulary/config.cc. "Divides" is said by building up from
// factors.
Geometry::Geometry(Proof& of, const Case& one, const Code& under_test)
    : proof(of), subject(one), code(under_test), sizes(one.shape) {
  sizes.entry_tokens = 1;
  if (sizes.kind == GroupKind::kRing) {
    page_rows = sizes.ring_tokens = size("ring_tokens", 1, kMaxBlockTokens);
  }
  if (has_entries(sizes.kind)) sizes.entry_tokens = size("entry_tokens", 1, kMaxEntryTokens);
  if (is_paged(sizes.kind)) {
    page_rows = size("page_rows", 1, kMaxBlockTokens);
    pages_per_block = size("pages_per_block", 1, kMaxBlockTokens);
    sizes.page_tokens = I32(page_rows * sizes.entry_tokens);
    sizes.block_tokens = I32(pages_per_block * sizes.page_tokens);
    proof.assume(sizes.block_tokens.term <= kMaxBlockTokens);
  }
  sizes.max_model_len = size("max_model_len", 1, kMaxModelLen);
  sizes.max_requests = size("max_requests", 1, kMaxRequests);
  sizes.num_blocks = size("num_blocks", 1, kMostInt32);
  sizes.first_block = size("first_block", 0, sizes.num_blocks.term - 1);
  if (sizes.kind == GroupKind::kSsm) {
    sizes.draft_tokens = size("draft_tokens", 0, kMaxDraftTokens);
    ordinals = sizes.draft_tokens.term + 1;
  }
  if (!is_paged(sizes.kind)) return;
  ordinals = (sizes.max_model_len.term + sizes.block_tokens - 1) / sizes.block_tokens;
  proof.assume(sizes.num_blocks * pages_per_block <= kMostInt32);
  proof.assume(sizes.max_requests * (ordinals * pages_per_block) <= kMaxTableCells);
}

I32 Geometry::size(const std::string& name, const Term& least, const Term& most) const {
  const auto known = subject.known.find(name);
  if (known == subject.known.end()) return I32(proof.any(name, least, most));
  proof.assume(least <= known->second && known->second <= most);
  return I32(Term(known->second));
}

Term Geometry::page_bytes(Sizes& all) const {
  if (sizes.kind == GroupKind::kRing) return page_rows * (int64_t{4} * kEntryChannels);
  if (sizes.kind == GroupKind::kSsm)
    return all.state_bytes = size("state_bytes", 4, kMaxStrideBytes);
  if (sizes.kind == GroupKind::kPooled) {
    if (sizes.page_layout == PageLayout::kTiled) proof.assume(page_rows % 16 == 0);
    return page_rows * kEntryBytes;
  }
  if (subject.is_latent) {
    all.latent_bytes = size("latent_bytes", 4, kMaxStrideBytes);
    all.rope_bytes = size("rope_bytes", 0, kMaxStrideBytes);
    return page_rows * (all.latent_bytes.term + all.rope_bytes);
  }
  all.kv_heads = size("kv_heads", 1, kMaxKvHeads);
  all.head_bytes = size("head_bytes", 4, kMaxStrideBytes);
  all.value_bytes = size("value_bytes", 0, kMaxStrideBytes);
  all.scale_bytes = size("scale_bytes", 0, kMaxStrideBytes);
  return page_rows * (all.kv_heads.term * all.head_bytes) +
         page_rows * (all.kv_heads.term * value_and_scale_bytes(all));
}

PageContents Geometry::contents() const {
  PageContents page{sizes};
  page.page_stride_bytes = size("page_stride_bytes", page_bytes(page.sizes), kMaxStrideBytes);
  page.stride_bytes = pages_per_block * page.page_stride_bytes;
  proof.assume(page.stride_bytes <= kMaxStrideBytes);
  // A fault may change the table's layout, but the pages stay where they are.
  const Table sound = shipped_code().table_layout(sizes);
  page.tensor = code.tensor_layout(sound, I64(page.stride_bytes));
  return page;
}

Table Geometry::table() const {
  Table table = code.table_layout(sizes);
  if (!subject.known.contains("cell_tokens")) return table;
  Sizes by_cell = sizes;
  by_cell.page_tokens = size("cell_tokens", 1, kMaxBlockTokens);
  proof.assume(sizes.num_blocks * (sizes.block_tokens.term / by_cell.page_tokens) <= kMostInt32);
  const Table engines = code.table_layout(by_cell);
  table.columns = engines.columns;
  table.pages_per_block = engines.pages_per_block;
  return table;
}

BlockId Geometry::any_block(const std::string& name) const {
  return BlockId{any_int(proof, name, sizes.first_block, sizes.num_blocks)};
}

Term Geometry::ordinal_of(const Term& position) const {
  return is_paged(sizes.kind) ? position / sizes.block_tokens : 0;
}

Term Geometry::part_of(const Term& position) const {
  return is_paged(sizes.kind) ? position % sizes.block_tokens / sizes.page_tokens : 0;
}

Term Geometry::row_of(const Term& position) const {
  if (!is_paged(sizes.kind)) return position % page_rows;
  return position % sizes.block_tokens % sizes.page_tokens / sizes.entry_tokens;
}

}  // namespace kvproof::proofs
