#include "properties/cache/situations.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>

#include "model/addresses.h"
#include "model/blocks.h"
#include "model/operations.h"
#include "model/tree.h"
#include "properties/cache/situation_tests.h"

namespace kvproof::properties {
namespace {

using std::ranges::any_of;

// The request's prefix at the last block boundary within `tokens`.
Prefix prefix_of(const Evidence& e, RequestId id, int32_t tokens) {
  const model::Request& request = e.model.requests.at(id);
  return {request.history.slice(0, tokens - tokens % e.config.block_tokens), request.scope};
}

bool evicts(const Evidence& e) {
  return any_evicted(e, [](const Prefix&, int32_t, BlockId) { return true; });
}

// Whether `test(group, first position, end)` holds for some group and non-empty row of the step.
template <class Test>
bool any_stretch(const Evidence& e, Test test) {
  return any_of(e.commands.batch, [&](const BatchRow& row) {
    const int32_t first = row.first_position.value;
    return row.table_row != kPaddingRow && row.token_count > 0 &&
           any_of(e.config.groups, [&](const GroupConfig& group) {
             return test(group, first, first + row.token_count);
           });
  });
}

// Whether a step writes to a block of a full group that starts at or past `limit`.
template <class BlockSize>
bool writes_past(const Evidence& e, int64_t limit, BlockSize block_size) {
  return done<Step>(e) && any_of(done<Step>(e)->rows, [&](const StepRow& row) {
           if (!row.request || row.tokens.empty()) return false;
           const RequestView& request = e.before.requests.at(*row.request);
           const int32_t first = request.history_tokens + request.ahead_tokens;
           return any_of(request.blocks, [&](const BlockUse& use) {
             const GroupConfig& group = e.config.groups[use.group];
             return group.kind == GroupKind::kFull &&
                    use.ordinal.value == first / e.config.block_tokens &&
                    int64_t{use.block.value} * block_size(group) >= limit;
           });
         });
}

bool writes_bytes_past(const Evidence& e, int64_t limit) {
  return writes_past(e, limit, [&](const GroupConfig& group) {
    return e.config.pools[group.pool].stride_bytes[group.tensor];
  });
}

bool loses_blocks(const Evidence& e) {
  return blocks_change(e, [](const auto& had, const auto& has) { return has.size() < had.size(); });
}

bool settles(const Evidence& e) {
  return done<Settle>(e) || (done<Step>(e) && done<Step>(e)->settles);
}

bool misses_cached_node(const Evidence& e, bool same_scope) {
  const Create* create = done<Create>(e);
  if (create == nullptr) return false;
  const Probe& probe = create->match;
  const int32_t next = e.result.hit_tokens + e.config.block_tokens;
  if (next > std::min(probe.limit, probe.prompt.size())) return false;
  const Prefix prefix{probe.prompt.slice(0, next), probe.scope};
  if (e.before.tree.contains(prefix)) return same_scope;
  return !same_scope && any_of(e.before.tree, [&](const auto& node) {
    return node.first.tokens == prefix.tokens;
  });
}

bool reattaches(const Evidence& e) {
  const Commit* commit = done<Commit>(e);
  if (commit == nullptr) return false;
  const Prefix tip =
      prefix_of(e, commit->request, e.before.requests.at(commit->request).committed_tokens);
  return !tip.tokens.empty() && !e.before.tree.contains(tip) && e.after.tree.contains(tip);
}

bool prunes_live_node(const Evidence& e) {
  return e.before.tree.size() > e.after.tree.size() &&
         any_of(e.after.requests, [&](const auto& request) {
           const Prefix tip = prefix_of(e, request.first, request.second.committed_tokens);
           return request.second.committing && e.before.tree.contains(tip) &&
                  !e.after.tree.contains(tip);
         });
}

bool skips_snapshot(const Evidence& e) {
  const Commit* commit = done<Commit>(e);
  if (commit == nullptr || !has_kind(e, GroupKind::kSsm)) return false;
  const model::Request& request = e.model.requests.at(commit->request);
  const int32_t length = commit->length_tokens;
  const int32_t group = model::groups_of_kind(e.config, GroupKind::kSsm).front();
  return length > 0 && length == request.history.size() && model::is_legal_hit(e.config, length) &&
         model::rows_in_flight(e.model, commit->request).empty() &&
         !e.model.published.contains({{request.history, request.scope}, group});
}

// The victim's descendants went with it.
bool drops_subtree(const Evidence& e) {
  return any_evicted(e, [&](const Prefix& prefix, int32_t group, BlockId block) {
    const std::vector<BlockId>& order = e.before.pools[e.config.groups[group].pool].droppable;
    return !order.empty() && order.front() == block && !e.after.tree.contains(prefix) &&
           any_of(e.before.tree,
                  [&](const auto& node) {
                    return node.first.scope == prefix.scope && node.first.tokens != prefix.tokens &&
                           node.first.tokens.starts_with(prefix.tokens);
                  }) &&
           e.config.groups[group].kind == GroupKind::kFull;
  });
}

bool evicts_among_priorities(const Evidence& e) {
  const auto& published = e.model.published;
  return evicts(e) && any_of(published, [&](const auto& one) {
           return one.second.priority != published.begin()->second.priority;
         });
}

bool shares_block(const Evidence& e) {
  const Create* create = done<Create>(e);
  if (create == nullptr || e.result.hit_tokens == 0) return false;
  const BlockUse own = e.after.requests.at(create->request).blocks.front();
  return any_of(e.before.requests, [&](const auto& other) {
    return any_of(other.second.blocks, [&](const BlockUse& use) {
      return use.group == own.group && use.block == own.block;
    });
  });
}

constexpr Situation kSituations[] = {
    {"prefix_hit", [](const Evidence& e) { return e.result.hit_tokens > 0; }},
    {"hit_cut_short_by_a_group", [](const Evidence& e) { return misses_cached_node(e, true); }},
    {"miss_in_another_scope", [](const Evidence& e) { return misses_cached_node(e, false); }},
    {"block_shared_by_requests", shares_block},
    {"rebase", rebases},
    {"eviction", evicts},
    {"eviction_during_commit", [](const Evidence& e) { return done<Commit>(e) && evicts(e); }},
    {"eviction_among_priorities", evicts_among_priorities},
    {"eviction_during_unsettled_step",
     [](const Evidence& e) { return !e.model.unsettled_steps.empty() && evicts(e); }},
    {"subtree_dropped", drops_subtree},
    {"live_node_pruned", prunes_live_node},
    {"reattachment", reattaches},
    {"snapshot_taken",
     [](const Evidence& e) {
       return done<Commit>(e) && copies(e, e.commands.copies, GroupKind::kSsm);
     }},
    {"snapshot_skipped", skips_snapshot},
    {"snapshot_restored",
     [](const Evidence& e) {
       return done<Resume>(e) && copies(e, e.commands.copies, GroupKind::kSsm);
     }},
    {"stale_block_released",
     [](const Evidence& e) {
       return settles(e) && !e.commands.table_updates.empty() &&
              count_uses(e.after, false) == count_uses(e.before, false);
     }},
    {"stale_block_held",
     [](const Evidence& e) {
       return settles(e) && count_uses(e.after, false) > count_uses(e.before, false);
     }},
    {"cleanup_on_stop",
     [](const Evidence& e) { return done<StopCommitting>(e) && loses_blocks(e); }},
    {"capacity_shrunk", [](const Evidence& e) { return done<Resize>(e) && loses_blocks(e); }},
    {"suspend_with_blocks",
     [](const Evidence& e) { return done<Suspend>(e) && !e.commands.table_updates.empty(); }},
    {"refusal_out_of_memory",
     [](const Evidence& e) { return e.result.outcome == Outcome::kOutOfMemory; }},
    {"refusal_broken_precondition",
     [](const Evidence& e) { return e.result.outcome == Outcome::kBrokenPrecondition; }},
    {"batch_of_several_requests",
     [](const Evidence& e) {
       const auto& batch = e.commands.batch;
       return std::ssize(batch) - std::ranges::count(batch, kPaddingRow, &BatchRow::table_row) > 1;
     }},
    {"padding_row",
     [](const Evidence& e) {
       return std::ranges::count(e.commands.batch, kPaddingRow, &BatchRow::table_row) > 0;
     }},
    {"empty_row",
     [](const Evidence& e) {
       return std::ranges::count(e.commands.batch, 0, &BatchRow::token_count) > 0;
     }},
    {"ring_wrap",
     [](const Evidence& e) {
       return any_stretch(e, [](const GroupConfig& group, int32_t /*first*/, int32_t end) {
         return group.kind == GroupKind::kRing && end > group.ring_tokens;
       });
     }},
    {"entry_completed_from_ring",
     [](const Evidence& e) {
       return any_stretch(e, [](const GroupConfig& group, int32_t first, int32_t end) {
         const int32_t size = group.entry_tokens;
         return group.kind == GroupKind::kPooled && first % size != 0 && end / size > first / size;
       });
     }},
    {"tiled_entry",
     [](const Evidence& e) {
       return any_stretch(e, [](const GroupConfig& group, int32_t /*first*/, int32_t end) {
         return group.page_layout == PageLayout::kTiled && end > group.entry_tokens;
       });
     }},
    {"compressed_entry_spans_steps",
     [](const Evidence& e) {
       return any_stretch(e, [](const GroupConfig& group, int32_t first, int32_t end) {
         const int32_t size = group.entry_tokens;
         return group.kind == GroupKind::kCompressed && first % size != 0 &&
                end / size > first / size;
       });
     }},
    {"step_crosses_chunk",
     [](const Evidence& e) {
       return any_stretch(e, [](const GroupConfig& group, int32_t first, int32_t end) {
         const int32_t size = group.chunk_tokens;
         return size > 0 && (end - 1) / size > first / size;
       });
     }},
    {"hit_of_whole_chunks",
     [](const Evidence& e) {
       return e.result.hit_tokens > 0 && any_of(e.config.groups, [&](const GroupConfig& group) {
                return group.chunk_tokens > 0 && e.result.hit_tokens % group.chunk_tokens == 0;
              });
     }},
    {"scales_between_words",
     [](const Evidence& e) {
       return any_stretch(e, [](const GroupConfig& group, int32_t /*first*/, int32_t /*end*/) {
         return group.scale_bytes % 4 != 0;
       });
     }},
    {"position_at_model_limit",
     [](const Evidence& e) {
       return any_stretch(e, [&](const GroupConfig&, int32_t, int32_t end) {
         return end == e.config.max_model_len;
       });
     }},
    {"position_past_2^16",
     [](const Evidence& e) {
       return any_stretch(e,
                          [](const GroupConfig&, int32_t, int32_t end) { return end > (1 << 16); });
     }},
    {"byte_offset_past_2^31",
     [](const Evidence& e) { return writes_bytes_past(e, int64_t{1} << 31); }},
    {"byte_offset_past_2^32",
     [](const Evidence& e) { return writes_bytes_past(e, int64_t{1} << 32); }},
    {"slot_past_2^31",
     [](const Evidence& e) {
       return writes_past(e, int64_t{1} << 31,
                          [&](const GroupConfig&) { return e.config.rank_tokens(); });
     }},
};

template <class Visit>
void for_each_situation(Visit visit) {
  std::ranges::for_each(kSituations, visit);
  std::ranges::for_each(feature_situations(), visit);
}

// Follows those, and comes before the features.
constexpr const char* kTransferBehindQueuedWork = "transfer_behind_queued_work";

template <class Visit>
void for_each_pair_of_features(Visit visit) {
  for (size_t a = 0; a < kFeatureCount; ++a) {
    for (size_t b = a; b < kFeatureCount; ++b) visit(a, b);
  }
}

}  // namespace

const std::vector<std::string>& situations() {
  static const std::vector<std::string> all = [] {
    std::vector<std::string> names;
    for_each_situation([&](const Situation& one) { names.emplace_back(one.name); });
    names.emplace_back(kTransferBehindQueuedWork);
    for_each_pair_of_features([&](size_t a, size_t b) {
      names.push_back(a == b ? kFeatureNames[a]
                             : absl::StrCat(kFeatureNames[a], "+", kFeatureNames[b]));
    });
    return names;
  }();
  return all;
}

void Reached::count(const Evidence& evidence, std::span<const Meeting> meetings, int64_t queued) {
  auto next = counts.begin();
  const auto add = [&](bool is_reached) { *next++ += is_reached ? 1 : 0; };
  for_each_situation([&](const Situation& one) { add(one.is_reached(evidence)); });
  add(queued > 0 && !evidence.commands.offloads.empty());
  std::array<Features, kFeatureCount> met;  // What each feature in use now has met.
  for (const Meeting& one : meetings) {
    for (size_t feature = 0; feature < kFeatureCount; ++feature) {
      if (one.now[feature]) met[feature] |= one.so_far;
    }
  }
  for_each_pair_of_features([&](size_t a, size_t b) { add(met[a][b] || met[b][a]); });
}

Reached& Reached::operator+=(const Reached& other) {
  for (size_t at = 0; at < counts.size(); ++at) counts[at] += other.counts[at];
  return *this;
}

}  // namespace kvproof::properties
