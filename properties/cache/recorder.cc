#include "properties/cache/recorder.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/words.h"
#include "model/blocks.h"
#include "properties/cache/claims.h"
#include "properties/cache/differences.h"
#include "properties/search/rules.h"

namespace kvproof::picture {
namespace {

using absl::StrCat;
using nlohmann::json;
using properties::Evidence;
using properties::Stage;
using properties::words;

// A decode step then sends one such part of a table again, and not all of it.
constexpr int32_t kOrdinalsPerKey = 32;

// Calls `visit(key, before, after)` where they differ, with null for a side that has no such key.
template <class Map, class Visit>
void for_each_change(const Map& before, const Map& after, Visit visit) {
  auto was = before.begin();
  auto now = after.begin();
  while (was != before.end() || now != after.end()) {
    if (now == after.end() || (was != before.end() && was->first < now->first)) {
      visit(was->first, &was->second, nullptr);
      ++was;
    } else if (was == before.end() || now->first < was->first) {
      visit(now->first, nullptr, &now->second);
      ++now;
    } else {
      if (was->second != now->second) visit(now->first, &was->second, &now->second);
      ++was;
      ++now;
    }
  }
}

// Ids are text, since JavaScript's numbers have 53 bits.
Changes keys_of(RequestId id, const RequestView* request) {
  if (request == nullptr) return {};
  std::map<std::string, json> parts;
  parts[StrCat("request:", id.value)] = {{"row", request->table_row},
                                         {"state", properties::state_words(*request)},
                                         {"capacity", request->capacity_tokens},
                                         {"end", request->history_tokens + request->ahead_tokens}};
  for (const auto& [group, ordinal, beside, block, locked] : request->blocks) {
    parts[StrCat("uses:", id.value, ":", group, ":", ordinal.value / kOrdinalsPerKey)].push_back(
        {group, ordinal.value, beside, block.value, locked ? 1 : 0});
  }
  Changes keys;
  for (const auto& [key, value] : parts) keys[key] = value.dump();
  return keys;
}

class Recorder {
 public:
  Recorder(const Config& config, Film& film) : config_(config), film_(film) {}

  void see(Stage stage, const Evidence& evidence, bool fails) {
    if (stage == Stage::kManager) begin_frame(evidence);
    if (!fails) return;
    film_.differences = stage == Stage::kManager ? manager_differences(evidence, nodes_)
                                                 : device_differences(evidence);
    if (stage == Stage::kManager) add_missing_nodes(evidence);
  }

  void end_frame() {
    if (frame_) film_.add(std::move(*frame_));
    frame_.reset();
  }

 private:
  void begin_frame(const Evidence& evidence) {
    end_frame();
    frame_ = {++operations_, words(evidence.operation), words(evidence.result)};
    for_each_change(evidence.before.requests, evidence.after.requests,
                    [&](RequestId id, const RequestView* was, const RequestView* now) {
                      for_each_change(keys_of(id, was), keys_of(id, now),
                                      [&](const std::string& key, auto, const std::string* value) {
                                        frame_->changes[key] = value != nullptr ? *value : "null";
                                      });
                    });
    std::vector<Prefix> gone;
    for_each_change(evidence.before.tree, evidence.after.tree,
                    [&](const Prefix& prefix, auto, const std::vector<BlockId>* blocks) {
                      set(nodes_.key_of(prefix),
                          blocks != nullptr ? node(prefix, *blocks) : json());
                      if (blocks == nullptr) gone.push_back(prefix);
                    });
    for (const Prefix& prefix : gone) nodes_.forget(prefix);
    for (const Tier tier : kTiers) follow_pools(evidence, tier);
    follow_rings(evidence);
  }

  void set(const std::string& key, const json& value) { frame_->changes[key] = value.dump(); }

  json node(const Prefix& prefix, const std::vector<BlockId>& blocks) {
    const int32_t end = prefix.tokens.size();
    const int32_t begin =
        std::max(model::last_ordinal(config_, end).value, 0) * config_.block_tokens;
    json ids = json::array();
    for (const BlockId block : blocks) ids.push_back(block.value);
    return {{"parent", begin > 0 ? nodes_.key_of({prefix.tokens.slice(0, begin), prefix.scope})
                                 : "root" + properties::scope_words(prefix.scope)},
            {"begin", begin},
            {"end", end},
            {"tokens", words(prefix.tokens.slice(begin, end))},
            {"blocks", ids}};
  }

  void add_missing_nodes(const Evidence& evidence) {
    for (const auto& [prefix, blocks] : evidence.model_view.tree) {
      if (evidence.after.tree.contains(prefix)) continue;
      json missing = node(prefix, {});
      missing["isMissing"] = true;
      set(nodes_.key_of(prefix), missing);
    }
  }

  void follow_pools(const Evidence& evidence, Tier tier) {
    const std::vector<PoolView>& was = evidence.before.pools_in(tier);
    const std::vector<PoolView>& now = evidence.after.pools_in(tier);
    for (size_t pool = 0; pool < now.size(); ++pool) {
      if (operations_ > 1 && pool < was.size() && was[pool] == now[pool]) continue;
      json order = json::array();
      for (const BlockId block : now[pool].droppable) order.push_back(block.value);
      set(pool_key(pool, tier), {{"free", now[pool].free_blocks}, {"order", order}});
    }
  }

  // Which position each row holds by the rules. Where the subject wrote is in the differences.
  void follow_rings(const Evidence& evidence) {
    const Rings before = rings_;
    std::erase_if(rings_, [&](const auto& ring) {
      return !evidence.after.requests.contains(ring.first.first);
    });
    const auto* fork = evidence.result.ok() ? std::get_if<Fork>(&evidence.operation) : nullptr;
    for (const int32_t group : model::groups_of_kind(config_, GroupKind::kRing)) {
      const int32_t rows = config_.groups[group].ring_tokens;
      for (const auto& [id, request] : evidence.after.requests) {
        if (request.has_resumed) rings_.try_emplace({id, group}, rows, -1);
      }
      if (fork != nullptr) rings_[{fork->child, group}] = rings_[{fork->request, group}];
      if (evidence.step() == nullptr) continue;
      for (const StepRow& row : evidence.step()->rows) {
        if (!row.request || !rings_.contains({*row.request, group})) continue;
        const RequestView& request = evidence.before.requests.at(*row.request);
        const int32_t end = request.history_tokens + request.ahead_tokens + row.tokens.size();
        for (int32_t at = end - std::min(row.tokens.size(), rows); at < end; ++at)
          rings_[{*row.request, group}].at(at % rows) = at;
      }
    }
    for_each_change(before, rings_, [&](const auto& ring, auto, const std::vector<int32_t>* rows) {
      set(StrCat("ring:", ring.first.value, ":", ring.second),
          rows != nullptr ? json(*rows) : json());
    });
  }

  using Rings = std::map<std::pair<RequestId, int32_t>, std::vector<int32_t>>;

  const Config& config_;
  Film& film_;
  int64_t operations_ = 0;
  std::optional<Frame> frame_;  // Until the next begins, a difference can add to it.
  NodeIds nodes_;
  Rings rings_;
};

Film titled(const std::optional<properties::Failure>& failure) {
  Film film;
  if (!failure) return film;
  film.invariant = failure->rule;
  film.statement = search::rule_of(failure->rule).statement;
  film.detail = failure->detail;
  return film;
}

}  // namespace

Film record(const properties::History& history, const std::optional<properties::Failure>& failure,
            const properties::Implementation& implementation, kernels::Device& device) {
  Film film = titled(failure);
  film.config = history.config;
  const bool ends_badly = failure && !failure->trouble.empty();
  const int64_t count = failure ? failure->operations : std::ssize(history.operations);
  Recorder recorder(history.config, film);
  properties::Checker checker(history.config, implementation, device, history.queue);
  checker.watch([&](Stage stage, const Evidence& evidence, bool fails) {
    recorder.see(stage, evidence, fails);
  });
  bool has_failed = false;
  for (int64_t at = 0; at < count - (ends_badly ? 1 : 0) && !has_failed; ++at)
    has_failed = checker.apply(history.operations[at]).has_value();
  if (!has_failed) checker.drain();
  recorder.end_frame();
  if (ends_badly && count > 0) film.add({count, words(history.operations[count - 1]), "no result"});
  return film;
}

Film list_operations(const properties::History& history,
                     const std::optional<properties::Failure>& failure) {
  Film film = titled(failure);
  for (int64_t at = 0; at < std::ssize(history.operations); ++at)
    film.add({at + 1, words(history.operations[at])});
  return film;
}

}  // namespace kvproof::picture
