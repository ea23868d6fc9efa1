// How the worker runs states and rings, which a step reads before it writes anything.
#include <algorithm>

#include "properties/manager/aims.h"
#include "properties/manager/declaration.h"
#include "properties/manager/worker.h"

namespace kvproof::managers {

using absl::StrCat;

// A ring is a state that is read from its one block, and saved there.
States Worker::states_of(const Row& row, int32_t group, const Table& table) {
  if (declaration_.groups[group].kind == GroupKind::kRing) {
    const int32_t block = block_at({*row.live, group, row.start}, table);
    return {block, {{row.end, block}}};
  }
  States states = calling("states", row.live, [&] {
    return adapter_.states(row.live->request, group, row.end + row.lead_tokens);
  });
  if (row.lead_tokens == 0) return states;
  States on_device{row.live->holdings[group].last_state};
  for (const auto& [length, block] : states.saves)
    on_device.saves[std::max(length, 0) - row.lead_tokens] = block;
  return on_device;
}

void Worker::read_state(const Row& row, int32_t group, const States& states) {
  const Group& declared = declaration_.groups[group];
  if (declared.kind == GroupKind::kRing) return read_ring(row, group, states.source);
  if (row.start == 0) return read_first_state(row, group, states.source);
  const Spot spot{*row.live, group, row.start};
  if (!is_block(states.source)) report_no_block(spot, states.source);
  const Stamp found = pool_of(group).memory.view(states.source)[0];
  if (found == stamp_at(*row.live, declared, group, row.start - 1)) return;
  report("MGR-5", spot, states.source, StrCat("the state after its first ", row.start, " tokens"),
         block_words(spot, states.source));
}

// Many kernels ignore the source here, and their adapters name any. A manager shows that its own
// does not, if it ever names none or zeroes the one that it names.
void Worker::read_first_state(const Row& row, int32_t group, int32_t source) {
  const int32_t pool = declaration_.groups[group].pool;
  if (source < 0 || zeroed_.contains({pool, source})) reads_first_state_[group] = true;
  if (!reads_first_state_[group]) return;
  ++tally_[kFirstStateIsRead];
  if (source >= limits_.num_blocks) report_no_block({*row.live, group, 0}, source);
  if (source < 0 || memory(pool).view(source)[0] == kUnwritten) return;
  report("MGR-5", {*row.live, group, 0}, source, "no source, or one that holds zeros",
         block_words(pool, source));
}

void Worker::write_states(const Row& row, int32_t group, const States& states) {
  for (const auto& [length, block] : states.saves) {
    if (length <= row.start || length > row.end) {
      report("MGR-1", {*row.live, group, row.start}, block,
             StrCat("states after ", row.start + 1, " to ", row.end, " tokens"),
             StrCat("one after ", length, ", for block ", block));
    }
    const Spot spot{*row.live, group, length - 1};
    if (!is_block(block)) report_no_block(spot, block);
    if (declaration_.groups[group].kind == GroupKind::kRing) {
      write_ring(row, group, block);
    } else {
      stamps_ = {stamp_written(row, group, length - 1)};
      write(spot, length, block, false);
    }
    pool_of(group).memory.hold(block);
    if (length == row.kept_end) row.live->holdings[group].last_state = block;
  }
}

void Worker::read_ring(const Row& row, int32_t group, int32_t block) {
  const Group& declared = declaration_.groups[group];
  const model::Policy policy = policy_of(declared);
  const Memory::View rows = pool_of(group).memory.view(block);
  const model::Footprint open_entry = model::reads(policy, {Position{row.start}, 1});
  for (const auto [position] : model::cells_of(policy, open_entry)) {
    const Stamp found = rows[position % declared.ring_tokens];
    if (found != stamp_at(*row.live, declared, group, position))
      report_wrong_cell({*row.live, group, position}, block, found);
  }
}

void Worker::write_ring(const Row& row, int32_t group, int32_t block) {
  const Group& declared = declaration_.groups[group];
  const model::Policy policy = policy_of(declared);
  stamps_ = pool_of(group).memory.contents(block).cells;
  stamps_.resize(declared.ring_tokens, kUnwritten);
  const model::Footprint written =
      model::writes(policy, {Position{row.start}, row.end - row.start});
  for (const auto [position] : model::cells_of(policy, written))
    stamps_[position % declared.ring_tokens] = stamp_written(row, group, position);
  write({*row.live, group, written.recent.begin.value}, row.end, block, false);
}

}  // namespace kvproof::managers
