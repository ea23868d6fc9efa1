// One step of a server, from which a contract makes its cases. This is what gets shrunk.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/conventions.h"
#include "model/addresses.h"
#include "model/attention.h"

namespace kvproof::contracts {

struct Contract;

inline constexpr int64_t kMostCacheBytes = int64_t{1} << 40;

struct Row {
  bool is_padding = false;
  int32_t first_position = 0;
  int32_t token_count = 0;
  model::BlockList blocks;
  BlockId own_block = kNoBlock;   // Its ring or its state.
  model::BlockList draft_blocks;  // For the state after each of the drafts that end it.

  int32_t end() const { return is_padding ? 0 : first_position + token_count; }
  model::Queries queries() const {
    return is_padding ? model::Queries{} : model::Queries{Position{first_position}, token_count};
  }

  friend bool operator==(const Row&, const Row&) = default;
};

struct Scene {
  int32_t page_tokens = 1;
  int32_t pages_per_block = 1;
  int32_t entry_tokens = 1;
  int32_t ring_tokens = 1;
  int32_t window_tokens = 0;
  int32_t kv_heads = 1;
  int32_t queries_per_kv_head = 1;
  int32_t head_size = 1;
  int32_t latent_size = 1;
  int32_t rope_size = 0;
  int32_t topk_width = 1;
  int32_t draft_tokens = 0;
  int32_t ranks = 1;
  int32_t interleave_tokens = 1;

  std::vector<Row> rows;
  int32_t first_block = 0;     // Is added to every id in the rows.
  int32_t padded_tokens = 0;   // After those of the last row.
  int32_t spare_ordinals = 0;  // In the table, after those of the longest row.
  int32_t spare_rows = 0;      // In the table. With any, batch and table differ in order too.
  int32_t stride_padding = 0;
  int32_t stale_cells = 0;  // If 1, a cell without a page names someone else's.
  uint64_t seed = 0;        // Of all data.

  int32_t value_head_size = 0;  // 0 is `head_size`.

  int32_t value_size() const { return value_head_size > 0 ? value_head_size : head_size; }
  int32_t rank_tokens() const { return page_tokens * pages_per_block; }
  int32_t block_tokens() const { return rank_tokens() * ranks; }
  int32_t blocks_for(int32_t tokens) const {
    return (tokens + block_tokens() - 1) / block_tokens();
  }
  // Of the paged group.
  model::Policy policy() const {
    return {.window_tokens = window_tokens, .entry_tokens = entry_tokens};
  }
  int32_t window_start(int32_t query) const {
    return model::oldest_attended(policy(), Position{query}).value;
  }
  int32_t step_tokens() const;
  // Those that the rows name, ascending, and without `first_block`.
  std::vector<int32_t> used_blocks() const;
  // The first that no row names.
  int32_t spare_block() const;
  // Of the pool: up to the last that is used or spare.
  int64_t num_blocks() const;

  friend bool operator==(const Scene&, const Scene&) = default;
};

// A size that each case draws from a list in the conventions.
struct Choice {
  const char* name;
  int32_t Scene::* size;
  std::vector<int32_t> Conventions::* list;
  int32_t least;
  int32_t most;
  bool is_optional = false;  // In a file.
};
const std::vector<Choice>& choices();

// The paged group is the first, and the ring or the state the second. Strides are not set.
Config config_of(const Scene& scene, const Contract& contract, const Conventions& conventions);

// The most that the limits allow.
int64_t most_blocks(const Scene& scene, const Contract& contract, const Conventions& conventions);

// Whether the sizes go together.
bool has_legal_sizes(const Scene& scene, const Contract& contract, const Conventions& conventions);
// Whether a correct engine with these conventions could hand this to its kernel.
bool is_legal(const Scene& scene, const Contract& contract, const Conventions& conventions);

// Those that the step is in, for the count of what a run reached.
std::vector<std::string> situations_of(const Scene& scene, const Contract& contract,
                                       const Conventions& conventions);

}  // namespace kvproof::contracts
