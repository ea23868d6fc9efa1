// Runs a manager's batches on stamps, as a model's kernels would on keys and values.
//
// A table cell is read back once, when it first names a block, and the request then holds that
// block. It is read again only if someone else writes there. So a step costs its own tokens and one
// comparison of each table, however long the contexts are.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <span>
#include <string>
#include <vector>

#include "model/attention.h"
#include "properties/manager/memory.h"

namespace kvproof::managers {

class Worker {
 public:
  // What the manager says of a row.
  struct Placement {
    std::vector<std::vector<int32_t>> tables;
    std::vector<States> states;  // Also by group.
  };

  Worker(Adapter& adapter, const Declaration& declaration, const Limits& limits, Tally& tally);

  Placement place(const Row& row);
  // `running` are all who hold blocks, in the batch or not.
  void execute(int32_t step, std::span<const Row> rows, std::span<const Placement> placements,
               std::span<Live* const> running);
  void forget(Live& live);

  bool all_blocks_are_free();
  [[noreturn]] void report_leak();

  bool has_always_had_room(int64_t unseen_allocations) const;
  int64_t capacity(int32_t pool) const { return pools_[pool].capacity; }
  Memory& memory(int32_t pool) { return pools_[pool].memory; }

 private:
  struct Pool {
    Memory memory;
    int64_t capacity = 0;                   // Its free blocks when it was new.
    int64_t allocations = 0;                // At least those that tables and states have shown.
    absl::flat_hash_set<int32_t> suspects;  // Held, and written by another in this step.
  };
  using Table = std::vector<int32_t>;
  static constexpr int32_t kNoGroup = -1;

  Pool& pool_of(int32_t group) { return pools_[declaration_.groups[group].pool]; }
  int32_t group_count() const { return static_cast<int32_t>(declaration_.groups.size()); }
  std::vector<Table> tables_of(const Live& live);
  int64_t free_blocks(int32_t pool);
  std::optional<Table> free_list(int32_t pool);

  void run_copies();
  void read_state(const Row& row, int32_t group, const States& states);
  void write_states(const Row& row, int32_t group, const States& states);
  void write_tokens(const Row& row, int32_t group, const Table& table);
  void write(const Live& live, int32_t group, int32_t block, int32_t start,
             std::span<const Digest> prefixes, bool holds_it);
  void read_tokens(Live& live, int32_t group, const Table& table, model::Queries queries);
  void read_column(const Live& live, int32_t group, int32_t block, int32_t start, int32_t end);
  void read_the_idle(std::span<Live* const> running);
  void move_window(Live& live, int32_t group, int32_t next_query);
  bool has_too_many_free(int32_t pool);
  void check_free_blocks(std::span<Live* const> running);
  [[noreturn]] void report_too_many_free(int32_t pool, std::span<Live* const> running);

  bool is_block(int32_t block) const;
  int32_t block_at(const Live& live, int32_t group, const Table& table, int32_t position) const;
  [[noreturn]] void report(const char* rule, int32_t group, std::string detail) const;
  [[noreturn]] void report_no_block(int32_t group, const std::string& place, int32_t block) const;
  std::string place_words(const Live& live, int32_t group, int32_t position) const;
  std::string block_words(int32_t pool, int32_t block, const Live* reader = nullptr) const;

  Adapter& adapter_;
  const Declaration& declaration_;
  const int32_t num_blocks_;
  Tally& tally_;
  std::vector<Pool> pools_;
  int32_t step_ = 0;
  std::vector<Digest> prefixes_;  // Of the row at hand: after each of its tokens.
  std::vector<Stamp> stamps_;
};

}  // namespace kvproof::managers
