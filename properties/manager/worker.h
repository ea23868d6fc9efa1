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
#include "properties/picture/film.h"

namespace kvproof::managers {

class Worker {
 public:
  using Table = std::vector<int32_t>;
  // What the manager says of a row.
  struct Placement {
    std::vector<Table> tables;
    std::vector<States> states;  // Also by group.
  };
  // Cells that the last step wrote.
  struct Write {
    int32_t pool;
    int32_t block;
    int32_t first_cell;
    int32_t end_cell;
  };

  Worker(Adapter& adapter, const Declaration& declaration, const Limits& limits, Tally& tally);

  Placement place(const Row& row);
  // `running` are all who hold blocks, in the batch or not.
  void execute(int32_t step, std::span<const Row> rows, std::span<const Placement> placements,
               std::span<Live* const> running);
  void forget(Live& live);

  // For a copy or a transfer, which `place` names.
  void require_block(int32_t pool, int32_t block, const std::string& place);
  void put(int32_t pool, int32_t block, const Contents& contents);
  const std::vector<Write>& last_writes() const { return last_writes_; }
  std::string block_words(int32_t pool, int32_t block) const;

  bool all_blocks_are_free();
  [[noreturn]] void report_leak();

  bool has_always_had_room(int64_t unseen_allocations) const;
  int64_t capacity(int32_t pool) const { return pools_[pool].capacity; }
  int64_t free_blocks(int32_t pool);
  Memory& memory(int32_t pool) { return pools_[pool].memory; }
  // What a picture marks, once a rule about one cell is broken.
  const std::vector<picture::Difference>& differences() const { return differences_; }

 private:
  struct Pool {
    Memory memory;
    int64_t capacity = 0;                   // Its free blocks when it was new.
    int64_t allocations = 0;                // At least those that tables and states have shown.
    absl::flat_hash_set<int32_t> suspects;  // Held, and written by another in this step.
  };
  // One cell of a request.
  struct Spot {
    const Live& live;
    int32_t group;
    int32_t position;
  };

  Pool& pool_of(int32_t group) { return pools_[declaration_.groups[group].pool]; }
  int32_t group_count() const { return static_cast<int32_t>(declaration_.groups.size()); }
  std::vector<Table> tables_of(const Live& live);
  std::optional<Table> free_list(int32_t pool);

  void run_copies();
  Stamp stamp_written(const Row& row, int32_t group, int32_t position) const;
  void write_tokens(const Row& row, int32_t group, const Table& table);
  // Writes `stamps_`, which are those of the positions from the spot's to `end`.
  void write(const Spot& spot, int32_t end, int32_t block, bool holds_it);
  void read_tokens(Live& live, int32_t group, const Table& table, model::Queries queries);
  void read_column(const Live& live, int32_t group, int32_t block, int32_t start, int32_t end);
  void read_the_idle(std::span<Live* const> running);
  void move_window(Live& live, int32_t group, int32_t next_query);
  bool has_too_many_free(int32_t pool);
  void check_free_blocks(std::span<Live* const> running);
  bool is_block(int32_t block) const;
  int32_t block_at(const Spot& spot, const Table& table);

  // The groups that are read before a step writes; worker_states.cc has these.
  States states_of(const Row& row, int32_t group, const Table& table);
  void read_state(const Row& row, int32_t group, const States& states);
  void read_first_state(const Row& row, int32_t group, int32_t source);
  void write_states(const Row& row, int32_t group, const States& states);
  void read_ring(const Row& row, int32_t group, int32_t block);
  void write_ring(const Row& row, int32_t group, int32_t block);

  // worker_reports.cc has these.
  [[noreturn]] void report(const char* rule, const Spot& spot, int32_t block,
                           const std::string& expected, const std::string& found);
  [[noreturn]] void report_no_block(const Spot& spot, int32_t block);
  [[noreturn]] void report_wrong_cell(const Spot& spot, int32_t block, Stamp found);
  [[noreturn]] void report_too_many_free(int32_t pool, std::span<Live* const> running);
  std::string place_words(const Spot& spot) const;
  std::string no_block_words(int32_t block) const;
  std::string block_words(const Spot& reader, int32_t block) const;

  Adapter& adapter_;
  const Declaration& declaration_;
  const Limits limits_;
  Tally& tally_;
  std::vector<Pool> pools_;
  int32_t step_ = 0;
  // By group.
  std::vector<bool> reads_first_state_ =
      std::vector(declaration_.groups.size(), declaration_.reads_first_state);
  std::vector<Stamp> stamps_;
  std::vector<Write> last_writes_;  // Only where steps overlap with transfers.
  absl::flat_hash_set<std::pair<int32_t, int32_t>> zeroed_;  // Pool and block, in this step.
  std::vector<picture::Difference> differences_;
};

}  // namespace kvproof::managers
