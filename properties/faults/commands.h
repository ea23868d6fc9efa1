// Managers whose books are right, but whose commands or events are not.
#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <vector>

#include "properties/faults/wrapper.h"

namespace kvproof::properties {

// One list of commands has nothing for one kind of group.
template <std::vector<BlockCopy> Commands::* kList, GroupKind kKind>
struct LeavesOutCopies final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    const Result result = apply_soundly(operation);
    std::erase_if(state().commands.*kList, [&](const BlockCopy& copy) {
      return state().config.groups[copy.group].kind == kKind;
    });
    return result;
  }
};

// A copy names pooled entries by their first slot, where the kernel expects a block.
struct CopiesEntriesBySlot final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    const Result result = apply_soundly(operation);
    for (BlockCopy& copy : state().commands.copies) {
      const GroupConfig& group = state().config.groups[copy.group];
      if (group.kind != GroupKind::kPooled) continue;
      const int64_t block_entries = state().config.rank_tokens() / group.entry_tokens;
      for (BlockId* block : {&copy.source, &copy.destination}) {
        block->value = static_cast<int32_t>(
            std::min<int64_t>(block->value * block_entries, std::numeric_limits<int32_t>::max()));
      }
    }
    return result;
  }
};

// The table row of a request that has gone still names its blocks.
struct LeavesRowUncleared final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    const Result result = apply_soundly(operation);
    std::erase_if(state().commands.table_updates, [&](const TableUpdate& update) {
      return std::ranges::count(state().free_rows, update.table_row) > 0;
    });
    return result;
  }
};

// A closed request that lives on until its step settles gives up its row on the device at once, yet
// goes on writing there.
class WritesToRowItGaveUp final : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    const Result result = apply_soundly(operation);
    for (const auto& [id, row] : state().rows) {
      if (!device_rows_.contains(row)) device_rows_.emplace(row, first_free_device_row());
    }
    for (BatchRow& row : state().commands.batch) {
      if (row.table_row != kPaddingRow) row.table_row = device_rows_.at(row.table_row);
    }
    for (TableUpdate& update : state().commands.table_updates) {
      update.table_row = device_rows_.at(update.table_row);
    }
    for (const int32_t row : state().free_rows) device_rows_.erase(row);
    return result;
  }

  void view_requests(CacheView& seen) const override {
    Wrapper::view_requests(seen);
    for (auto& [id, request] : seen.requests)
      request.table_row = device_rows_.at(request.table_row);
  }

 private:
  int32_t first_free_device_row() {
    int32_t candidate = 0;
    const auto keeps_it = [&](const auto& rows) {
      return rows.second == candidate && state().requests[rows.first].leave != impl::Leave::kClose;
    };
    while (std::ranges::any_of(device_rows_, keeps_it)) ++candidate;
    return candidate;
  }

  std::map<int32_t, int32_t> device_rows_;  // By the manager's own row.
};

// A block that goes to the host is announced as removed, and never as stored there.
struct IsSilentOnOffload final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    const Result result = apply_soundly(operation);
    std::erase_if(state().commands.events, [](const KvEvent& event) {
      return event.kind == KvEvent::Kind::kStored && event.tier == Tier::kHost;
    });
    return result;
  }
};

}  // namespace kvproof::properties
