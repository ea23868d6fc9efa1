// Managers with one mistake each, for which the shipped code has no rule to change. Each wraps the
// sound one, and alters an operation, its commands or the state around it.
#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "impl/manager_subject.h"

namespace kvproof::properties {

class Wrapper : public impl::ManagerSubject<impl::SoundRules> {
 public:
  using ManagerSubject::ManagerSubject;

 protected:
  Result apply_soundly(const Operation& operation) { return ManagerSubject::apply(operation); }
  // Null unless the operation is an `Op` on an open request.
  template <class Op>
  impl::Request* target_of(const Operation& operation) {
    const Op* op = std::get_if<Op>(&operation);
    if (op == nullptr || !state().rows.contains(op->request.value)) return nullptr;
    return &state().requests[state().rows.at(op->request.value)];
  }
};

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

// A request goes on in the very block that its hit ends in.
struct SharesOpenBlock final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    impl::Request* request = target_of<Resume>(operation);
    const Config& config = state().config;
    // Rings and states must still be made, so only a cache without them can skip the first resume.
    const bool skips =
        request != nullptr && request->history_tokens % config.block_tokens != 0 &&
        std::ranges::all_of(config.groups, [](const GroupConfig& one) { return is_paged(one); });
    const bool had_resumed = skips && std::exchange(request->has_resumed, true);
    const Result result = apply_soundly(operation);
    if (skips && !result.ok()) request->has_resumed = had_resumed;
    return result;
  }
};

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

// Items are one if their digests end in the same 16 bits.
class CutsDigests final : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Result apply(const Operation& given) override {
    Operation operation = given;
    if (auto* create = std::get_if<Create>(&operation)) confuse(create->match);
    if (auto* probe = std::get_if<Probe>(&operation)) confuse(*probe);
    const Result result = apply_soundly(operation);
    if (const auto* step = std::get_if<Step>(&operation)) {
      for (const StepRow& row : step->rows) {
        for (const Item& item : row.tokens.items()) computed_[key_of(item)] = item.digest;
      }
    }
    return result;
  }

 private:
  using Key = std::pair<uint8_t, uint8_t>;

  static Key key_of(const Item& item) { return {item.digest[30], item.digest[31]}; }

  // A lookup also finds the items that were last computed under the same keys.
  void confuse(Probe& probe) {
    const Tokens& prompt = probe.prompt;
    Tokens found;
    for (const Item& item : prompt.items()) {
      const auto known = computed_.find(key_of(item));
      found.append(prompt.slice(found.size(), item.position));
      found.append(prompt.slice(item.position, item.position + 1).runs()[0].first,
                   known == computed_.end() ? item.digest : known->second);
    }
    found.append(prompt.slice(found.size(), prompt.size()));
    const Probe confused{found, probe.scope, probe.limit};
    if (apply_soundly(confused).hit_tokens > apply_soundly(probe).hit_tokens) probe = confused;
  }

  std::map<Key, ItemDigest> computed_;
};

// A request that is aborted in flight gives up its blocks at once.
struct FreesBlocksInFlight final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    impl::Request* request = target_of<Close>(operation);
    if (request != nullptr && request->retired.empty()) request->unsettled_steps = 0;
    return apply_soundly(operation);
  }
};

// The blocks that a resize took before one allocation failed have no owner.
struct LosesBlocksOnFailure final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    const int64_t taken = state().allocations_before_failure.value_or(0);
    const Result result = apply_soundly(operation);
    if (result.detail != impl::kInjectedRefusal || !std::holds_alternative<Resize>(operation))
      return result;
    impl::BlockPool& pool = state().store.pool_of(0);
    for (int64_t count = 0; count < taken && pool.free_count(Tier::kDevice) > 0; ++count)
      pool.allocate(0);
    return result;
  }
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
