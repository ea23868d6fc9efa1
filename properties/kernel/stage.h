// A scene being turned into a case: the arguments that contracts have in common. Every address
// comes from the model, which starts from blocks and never from the table.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "properties/kernel/case_builder.h"
#include "properties/kernel/contracts.h"

namespace kvproof::contracts {

inline constexpr int32_t kPagedGroup = 0;
inline constexpr int32_t kOwnGroup = 1;  // The ring or the state.

struct StepToken {
  int32_t row = -1;  // None, for padding.
  int32_t position = 0;

  bool is_padding() const { return row < 0; }
};

// How a view of a cache is indexed, whatever its order in memory.
struct SlotAxes {
  int32_t page_tokens = 0;
  bool is_flat = false;
  bool has_heads = true;
  bool heads_first = false;

  Shape index(int64_t slot, int64_t head, int64_t channel = 0) const;
};

// Under MLA both are the one cache, and a value is the start of a key.
struct KvCache {
  Tensor keys;
  Tensor values;
  SlotAxes axes;

  Shape index(int64_t slot, int64_t head, int64_t channel = 0) const {
    return axes.index(slot, head, channel);
  }
};

// What a scene's stride padding adds to a row of data. Rows stay aligned for vector loads.
inline int64_t gap_bytes(const Scene& scene) { return int64_t{16} * scene.stride_padding; }

inline int64_t inner_gap_bytes(const Scene& scene, const Conventions& conventions) {
  return conventions.inner_strides ? gap_bytes(scene) : 0;
}

class Stage : public CaseBuilder {
 public:
  Stage(const Scene& unplaced, const Contract& its_contract, const Conventions& its_conventions,
        int32_t its_rank, bool poisoned_zones);

  // kNoSlot where this rank does not store the token.
  Slot slot_of(int32_t group, StepToken token) const;
  int64_t slot_or_pad(int32_t group, StepToken token) const;
  // Follows from the scene's seed and the arguments alone, so it survives shrinking.
  uint64_t draw(uint64_t a, uint64_t b = 0, uint64_t c = 0) const;
  int32_t table_row(int32_t row) const;
  // The first of a block that no row names.
  Slot spare_slot() const { return Slot{int64_t{spare_block_.value} * scene.rank_tokens()}; }
  // Whether padding may write slot 0.
  bool has_sink() const { return conventions.pad_slot == 0 && !conventions.keeps_slot_zero; }
  // The cells of a row: its pages, and null or stale ones between and after them.
  std::vector<int64_t> cells(int32_t group, const Row& row) const;

  // block_table, table_rows if they are indirect, and the size of a page or ring.
  Tensor add_table(int32_t group, Role role = Role::kInput);
  // query_start_loc, seq_lens, positions and token_rows.
  void add_batch();
  void add_token_rows();
  // seq_lens and gather_start_loc. Returns the last token of each output row.
  std::vector<StepToken> add_gather_batch();
  void add_slots(const std::string& name, int32_t group);

  // Random data, one row for each token of the step.
  Tensor add_token_data(const std::string& name, Dtype dtype, Shape shape);
  // One row for each of the tokens, all poison.
  Tensor add_output(const std::string& name, Dtype dtype, const std::vector<StepToken>& of,
                    Shape shape);
  // The shape is that of one page or own block. Random, unless it has a poison.
  Tensor add_cache(ArraySpec spec, int32_t group);
  // One in the layout that the conventions declare. The shape is that of a page.
  Tensor add_slot_cache(ArraySpec spec, size_t token_axis);
  KvCache add_mla_cache(Role role, std::optional<double> poison = {});
  KvCache add_kv_cache(Role role, Dtype dtype, std::optional<double> key_poison = {},
                       std::optional<double> value_poison = {});
  static void explain_tokens(const Tensor& array, const std::vector<StepToken>& of);
  // Makes failures say whose token a place in the cache is.
  void explain_slots(const Tensor& cache, size_t token_axis);

  Scene scene;  // With `first_block` added to the ids in its rows.
  const Contract& contract;
  const Conventions& conventions;
  Config config;
  int32_t rank;
  std::vector<StepToken> tokens;
  bool is_twin = false;

 private:
  int32_t pages_per_block(int32_t group) const;
  // Gives each page or own block `rows` indices of the first axis.
  Tensor add_pool(ArraySpec spec, int32_t group, int64_t rows);

  int64_t num_blocks_;
  BlockId spare_block_;
  int32_t ordinals_ = 0;
};

}  // namespace kvproof::contracts
