#include "properties/manager/worker.h"

#include <algorithm>

#include "model/attention.h"
#include "properties/manager/aims.h"
#include "properties/manager/declaration.h"

namespace kvproof::managers {
namespace {

using absl::StrCat;

model::Queries queries_between(int32_t start, int32_t end) {
  return {Position{start}, end - start};
}

}  // namespace

Worker::Worker(Adapter& adapter, const Declaration& declaration, const Limits& limits, Tally& tally)
    : adapter_(adapter), declaration_(declaration), limits_(limits), tally_(tally) {
  for (int32_t pool = 0; pool < pool_count(declaration); ++pool) {
    int32_t cells = 1;
    for (const Group& group : declaration.groups) {
      if (group.pool == pool) cells = std::max(cells, cells_per_block(group));
    }
    pools_.push_back({Memory(cells, declaration.events), free_blocks(pool)});
  }
}

int64_t Worker::free_blocks(int32_t pool) {
  return calling("free_blocks", nullptr, [&] { return adapter_.free_blocks(pool); });
}

std::optional<Worker::Table> Worker::free_list(int32_t pool) {
  return calling("free_list", nullptr, [&] { return adapter_.free_list(pool); });
}

std::vector<Worker::Table> Worker::tables_of(const Live& live) {
  std::vector<Table> tables =
      calling("tables", &live, [&] { return adapter_.tables(live.request); });
  tables.resize(group_count());
  return tables;
}

Worker::Placement Worker::place(const Row& row) {
  Placement placement{tables_of(*row.live), std::vector<States>(group_count())};
  for (int32_t group = 0; group < group_count(); ++group) {
    const Group& declared = declaration_.groups[group];
    int64_t& allocations = pool_of(group).allocations;
    if (is_paged(declared.kind)) {
      const int32_t old =
          (row.start + (row.is_new ? 0 : declared.block_tokens - 1)) / declared.block_tokens;
      allocations += std::max<int64_t>(std::ssize(placement.tables[group]) - old, 0);
      continue;
    }
    placement.states[group] = states_of(row, group, placement.tables[group]);
    allocations += std::ssize(placement.states[group].saves) + declaration_.draft_tokens;
  }
  return placement;
}

void Worker::execute(int32_t step, std::span<const Row> rows, std::span<const Placement> placements,
                     std::span<Live* const> running) {
  step_ = step;
  const auto for_each = [&](bool paged, const auto& visit) {
    for (size_t at = 0; at < rows.size(); ++at) {
      for (int32_t group = 0; group < group_count(); ++group) {
        if (is_paged(declaration_.groups[group].kind) != paged) continue;
        visit(rows[at], group, placements[at].tables[group], placements[at].states[group]);
      }
    }
  };
  run_copies();
  for_each(false, [&](const Row& row, int32_t group, const Table&, const States& states) {
    read_state(row, group, states);
  });
  for_each(false, [&](const Row& row, int32_t group, const Table&, const States& states) {
    write_states(row, group, states);
  });
  for_each(true, [&](const Row& row, int32_t group, const Table& table, const States&) {
    write_tokens(row, group, table);
  });
  for_each(true, [&](const Row& row, int32_t group, const Table& table, const States&) {
    read_tokens(*row.live, group, table, queries_between(row.start, row.kept_end));
  });
  if (std::ranges::any_of(pools_, [](const Pool& pool) { return !pool.suspects.empty(); })) {
    read_the_idle(running);
    for (Pool& pool : pools_) pool.suspects.clear();
  }
  // One in turn, so that an adapter which cannot answer for them learns it at once.
  if (!running.empty()) read_the_idle(running.subspan(step % running.size(), 1));
  check_free_blocks(running);
  // A manager may move a state between steps, so none is held past its own.
  for_each(false, [&](const Row&, int32_t group, const Table&, const States& states) {
    for (const auto& [length, block] : states.saves) pool_of(group).memory.release(block);
  });
  for_each(true, [&](const Row& row, int32_t group, const Table&, const States&) {
    move_window(*row.live, group, row.kept_end);
  });
}

void Worker::require_block(int32_t pool, int32_t block, const std::string& place) {
  if (pool < 0 || pool >= std::ssize(pools_))
    throw Broken{"MGR-2", StrCat(place, " is in pool ", pool, ", which no group has")};
  if (is_block(block)) return;
  throw Broken{"MGR-2", properties::mismatch(
                            place, StrCat("one of the pool's ", limits_.num_blocks, " blocks"),
                            no_block_words(block))};
}

void Worker::put(int32_t pool, int32_t block, const Contents& contents) {
  Pool& target = pools_[pool];
  target.memory.put(block, contents);
  if (target.memory.holders(block) > 0) target.suspects.insert(block);
  if (!contents.cells.empty()) ++target.allocations;
}

void Worker::run_copies() {
  last_writes_.clear();
  zeroed_.clear();
  for (const auto [pool, source, destination] :
       calling("copies", nullptr, [&] { return adapter_.copies(); })) {
    if (source >= 0) require_block(pool, source, "the source of a copy");
    require_block(pool, destination, "the destination of a copy");
    if (source == destination) continue;
    Contents contents = memory(pool).contents(source);
    if (contents.origin.way == Way::kStep) contents.origin.way = Way::kCopy;
    put(pool, destination, contents);
    if (declaration_.transfers) last_writes_.push_back({pool, destination, 0, kMaxBlockTokens});
    if (source < 0) zeroed_.emplace(pool, destination);
    if (source >= 0) ++tally_["a block is copied"];
  }
}

Stamp Worker::stamp_written(const Row& row, int32_t group, int32_t position) const {
  const Live& live = *row.live;
  const Group& declared = declaration_.groups[group];
  if (position < row.kept_end) return stamp_at(live, declared, group, position);
  if (declared.drafter) return kRubbish;
  // A rejected draft may be another request's token. A scheduler may also pad a row with more
  // drafts than were proposed.
  Digest prefix = live.digests[row.kept_end];
  const std::vector<Token>& drafts = live.request.drafts;
  for (int32_t at = row.kept_end; at <= position; ++at) {
    const size_t draft = at - row.certain_tokens;
    prefix = extended(prefix, draft < drafts.size() ? drafts[draft] : -1);
  }
  return stamp_of(prefix, live.scope_digest(position + 1), group);
}

void Worker::write_tokens(const Row& row, int32_t group, const Table& table) {
  const Group& declared = declaration_.groups[group];
  const Table& held = row.live->holdings[group].blocks;
  model::Positions written =
      model::writes(policy_of(declared), queries_between(row.start, row.end)).recent;
  // A drafter also writes a cell for each of the next step's drafts but the last.
  if (declared.drafter && row.samples()) {
    written.end.value = std::clamp(row.kept_end + declaration_.draft_tokens - 1, row.end,
                                   std::max(row.end, limits_.max_model_len));
  }
  for (int32_t start = written.begin.value; start < written.end.value;) {
    const int32_t column = start / declared.block_tokens;
    const int32_t end = std::min(written.end.value, (column + 1) * declared.block_tokens);
    const Spot spot{*row.live, group, start};
    const int32_t block = block_at(spot, table);
    stamps_.clear();
    for (; start < end; ++start) stamps_.push_back(stamp_written(row, group, start));
    write(spot, end, block, column < std::ssize(held) && held[column] == block);
  }
}

void Worker::write(const Spot& spot, int32_t end, int32_t block, bool holds_it) {
  const auto& [live, group, start] = spot;
  const Group& declared = declaration_.groups[group];
  Pool& pool = pool_of(group);
  if (const Origin last = pool.memory.origin(block); last.step == step_ && last.way == Way::kStep)
    report("MGR-3", spot, block, "a block of its own", block_words(declared.pool, block));
  if (pool.memory.holders(block) > (holds_it ? 1 : 0)) pool.suspects.insert(block);
  const Origin origin{live.request.id,
                      step_,
                      start,
                      end,
                      static_cast<uint32_t>(live.scope_digest(end)),
                      static_cast<int16_t>(group)};
  const bool completes = declaration_.events && group == 0 && end % declared.block_tokens == 0;
  const int32_t first_cell = is_paged(declared.kind) ? start % declared.block_tokens : 0;
  // A block that ends in a rejected draft completes a prefix that no script has.
  const bool is_scripted =
      end < std::ssize(live.digests) && stamps_.back() == stamp_at(live, declared, group, end - 1);
  const Digest prefix = !completes ? 0 : is_scripted ? live.digests[end] : stamps_.back();
  if (pool.memory.write(block, first_cell, stamps_, origin, prefix))
    ++tally_["a block is given a new use"];
  if (block > UINT16_MAX) ++tally_[kHighBlock];
  if (declaration_.transfers) {
    last_writes_.push_back(
        {declared.pool, block, first_cell, first_cell + static_cast<int32_t>(stamps_.size())});
  }
}

void Worker::read_tokens(Live& live, int32_t group, const Table& table, model::Queries queries) {
  const Group& declared = declaration_.groups[group];
  const int32_t size = declared.block_tokens;
  Pool& pool = pool_of(group);
  Table& held = live.holdings[group].blocks;
  held.resize(std::max<size_t>(held.size(), ceil_div(queries.end().value, size)), Holding::kNone);
  const auto [sinks, recent] = model::reads(policy_of(declared), queries);
  for (const model::Positions run : {sinks, recent}) {
    const int32_t from = run.begin.value;
    const int32_t columns = run.empty() ? 0 : ceil_div(run.end.value, size);
    const int32_t listed = std::min(columns, static_cast<int32_t>(table.size()));
    for (int32_t column = from / size; column < columns; ++column) {
      if (pool.suspects.empty()) {
        while (column < listed && held[column] == table[column] && held[column] >= 0) ++column;
        if (column == columns) break;
      }
      const int32_t start = column * size;
      const int32_t block = block_at({live, group, std::max(start, from)}, table);
      if (block == held[column] && !pool.suspects.contains(block)) continue;
      // One block may have both the last sinks and the start of the window.
      for (const auto [begin, end] : {sinks, recent}) {
        read_column(live, group, block, std::max(start, begin.value),
                    std::min(start + size, end.value));
      }
      if (held[column] != Holding::kNone) pool.memory.release(held[column]);
      pool.memory.hold(held[column] = block);
    }
  }
}

void Worker::read_column(const Live& live, int32_t group, int32_t block, int32_t start,
                         int32_t end) {
  if (start >= end) return;
  const Group& declared = declaration_.groups[group];
  const Memory& memory = pool_of(group).memory;
  const Memory::View cells = memory.view(block);
  for (int32_t position = start; position < end; ++position) {
    const Stamp found = cells[position % declared.block_tokens];
    if (found != stamp_at(live, declared, group, position))
      report_wrong_cell({live, group, position}, block, found);
  }
  const Origin origin = memory.origin(block);
  if (origin.way == Way::kRemote) ++tally_["another engine's data is hit"];
  if (origin.step == step_ && origin.request != live.request.id) {
    ++tally_["a block is hit in the step that writes it"];
  }
}

// Their tables may have changed since they last ran, so they are asked again.
void Worker::read_the_idle(std::span<Live* const> running) {
  for (Live* live : running) {
    if (live->last_step == step_) continue;
    const std::vector<Table> tables = tables_of(*live);
    for (int32_t group = 0; group < group_count(); ++group) {
      if (!is_paged(declaration_.groups[group].kind)) continue;
      read_tokens(*live, group, tables[group], {Position{live->position}});
    }
  }
}

void Worker::move_window(Live& live, int32_t group, int32_t next_query) {
  const Group& declared = declaration_.groups[group];
  Holding& holding = live.holdings[group];
  const model::Policy policy = policy_of(declared);
  const Position next{next_query};
  const int32_t passed = model::oldest_attended(policy, next).value / declared.block_tokens;
  for (int32_t column = holding.passed_columns; column < passed; ++column) {
    const model::Positions tokens = model::tokens_of_block(Ordinal{column}, declared.block_tokens);
    if (holding.blocks[column] == Holding::kNone || !model::is_left_behind(policy, tokens, next)) {
      continue;
    }
    pool_of(group).memory.release(std::exchange(holding.blocks[column], Holding::kNone));
    ++tally_["a window leaves a block"];
  }
  holding.passed_columns = passed;
}

void Worker::forget(Live& live) {
  for (int32_t group = 0; group < group_count(); ++group) {
    for (const int32_t block : std::exchange(live.holdings[group], {}).blocks) {
      if (block != Holding::kNone) pool_of(group).memory.release(block);
    }
  }
}

bool Worker::has_too_many_free(int32_t pool) {
  const Memory& memory = pools_[pool].memory;
  if (memory.held_count() + free_blocks(pool) > pools_[pool].capacity) return true;
  // A count can hide one behind a block that is held but not needed.
  constexpr int64_t kMostListedBlocks = 256;
  if (pools_[pool].capacity > kMostListedBlocks) return false;
  Table list = free_list(pool).value_or(Table());
  std::ranges::sort(list);
  return std::ranges::adjacent_find(list) != list.end() ||
         std::ranges::any_of(list, [&](int32_t block) { return memory.holders(block) > 0; });
}

void Worker::check_free_blocks(std::span<Live* const> running) {
  for (int32_t pool = 0; pool < std::ssize(pools_); ++pool) {
    if (!has_too_many_free(pool)) continue;
    read_the_idle(running);
    if (has_too_many_free(pool)) report_too_many_free(pool, running);
  }
}

bool Worker::all_blocks_are_free() {
  for (int32_t pool = 0; pool < std::ssize(pools_); ++pool) {
    if (free_blocks(pool) != pools_[pool].capacity) return false;
  }
  return true;
}

// Half is left for what no table shows, such as blocks for lookahead and a watermark.
bool Worker::has_always_had_room(int64_t unseen_allocations) const {
  return std::ranges::all_of(pools_, [&](const Pool& pool) {
    return 2 * (pool.allocations + unseen_allocations) < pool.capacity;
  });
}

bool Worker::is_block(int32_t block) const {
  return block >= 0 && block < limits_.num_blocks && block != declaration_.null_block;
}

int32_t Worker::block_at(const Spot& spot, const Table& table) {
  const Group& declared = declaration_.groups[spot.group];
  const size_t column = is_paged(declared.kind) ? spot.position / declared.block_tokens : 0;
  if (column >= table.size()) {
    report("MGR-2", spot, Holding::kNone, "a block",
           StrCat("a table of ", table.size(), " columns"));
  }
  if (!is_block(table[column])) report_no_block(spot, table[column]);
  return table[column];
}

}  // namespace kvproof::managers
