// What the lists of situations have in common.
#pragma once

#include <algorithm>
#include <span>

#include "properties/cache/evidence.h"
#include "properties/histories/history.h"

namespace kvproof::properties {

struct Situation {
  const char* name;
  bool (*is_reached)(const Evidence& evidence);
};

template <class Op>
const Op* done(const Evidence& e) {
  return e.result.ok() ? std::get_if<Op>(&e.operation) : nullptr;
}

inline bool has_kind(const Evidence& e, GroupKind kind) {
  return std::ranges::count(e.config.groups, kind, &GroupConfig::kind) > 0;
}

// Whether `test(prefix, group, block)` holds for some block that left the tree.
template <class Test>
bool any_evicted(const Evidence& e, Test test) {
  if (done<Step>(e) || done<Create>(e) || !e.result.ok()) return false;
  auto next = e.after.tree.begin();
  return std::ranges::any_of(e.before.tree, [&](const auto& node) {
    // The trees mostly have the same nodes, in the same order.
    const bool is_next = next != e.after.tree.end() && next->first == node.first;
    const auto now = is_next ? next : e.after.tree.find(node.first);
    if (now != e.after.tree.end()) next = std::next(now);
    for (int32_t group = 0; group < e.config.group_count(); ++group) {
      const BlockId block = node.second[group];
      const bool stays = now != e.after.tree.end() && now->second[group] != kNoBlock;
      if (block != kNoBlock && !stays && test(node.first, group, block)) return true;
    }
    return false;
  });
}

// The blocks of the operation's request, before and after it.
template <class Test>
bool blocks_change(const Evidence& e, Test test) {
  const std::optional<RequestId> id = request_of(e.operation);
  return e.result.ok() && id && e.before.requests.contains(*id) && e.after.requests.contains(*id) &&
         test(e.before.requests.at(*id).blocks, e.after.requests.at(*id).blocks);
}

inline size_t count_uses(const CacheView& view, bool locked) {
  size_t count = 0;
  for (const auto& [id, request] : view.requests) {
    count += std::ranges::count(request.blocks, locked, &BlockUse::locked);
  }
  return count;
}

inline bool rebases(const Evidence& e) {
  return done<Commit>(e) && blocks_change(e, [](const auto& had, const auto& has) {
           return std::ranges::any_of(
               has, [&](const BlockUse& use) { return !std::ranges::binary_search(had, use); });
         });
}

inline bool copies(const Evidence& e, const std::vector<BlockCopy>& list, GroupKind kind) {
  return std::ranges::any_of(list, [&](const BlockCopy& copy) {
    return copy.source != kNoBlock && e.config.groups[copy.group].kind == kind;
  });
}

// Those inside one feature.
std::span<const Situation> feature_situations();

}  // namespace kvproof::properties
