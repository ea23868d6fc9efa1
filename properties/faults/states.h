// Managers that take an SSM state for that of other tokens.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "properties/faults/wrapper.h"

namespace kvproof::properties {

// The state after the last draft becomes the live one, however many are accepted.
struct KeepsStateOfLastDraft final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    impl::Request* request = target_of<Accept>(operation);
    const int32_t drafts = request == nullptr ? 0 : request->draft_tokens;
    const Result result = apply_soundly(operation);
    if (!result.ok() || request == nullptr) return result;
    if (std::get<Accept>(operation).draft_tokens == drafts) return result;
    std::vector<TableUpdate>& updates = state().commands.table_updates;
    for (size_t at = 0; at < request->live.size(); ++at) {
      if (request->live[at].draft != drafts) continue;
      std::swap(request->live[at].block, request->live[at - drafts].block);
      for (const impl::LiveBlock& live : {request->live[at], request->live[at - drafts]}) {
        std::erase_if(updates, [&](const TableUpdate& one) {
          return one.group == live.group && one.ordinal.value == live.draft;
        });
        updates.push_back({live.group, request->table_row, Ordinal{live.draft},
                           state().store.pool_of(live.group).id_of(live.block)});
      }
    }
    return result;
  }
};

// A commit that passes a block boundary files the live state there, wherever its chunk has ended.
struct FilesStateAtLastBoundary final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    impl::Request* request = target_of<Commit>(operation);
    const int32_t committed = request == nullptr ? 0 : request->committed_tokens;
    const Result result = apply_soundly(operation);
    if (request == nullptr || !request->committing() || request->unsettled_steps > 0) return result;
    const int32_t block_tokens = state().config.block_tokens;
    const int32_t boundary = request->committed_tokens / block_tokens * block_tokens;
    if (boundary <= committed || request->history_tokens % block_tokens == 0) return result;
    impl::BlockStore& store = state().store;
    for (const auto [group, draft, live] : request->live) {
      impl::BlockPool& pool = store.pool_of(group);
      const bool is_state = state().config.groups[group].kind == GroupKind::kSsm && draft == 0;
      if (!is_state || pool.free_count(Tier::kDevice) == 0) continue;
      store.tree().reattach(request->cursor);
      if (store.tree().blocks(request->cursor)[group] != impl::kNoHandle) continue;
      const impl::Handle snapshot = pool.allocate(group);
      store.copy(group, live, snapshot);
      store.publish(request->cursor, group, snapshot, request->priority);
      pool.release(snapshot, true);
    }
    return result;
  }
};

}  // namespace kvproof::properties
