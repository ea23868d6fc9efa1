// Managers that find the wrong hit.
#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "properties/faults/wrapper.h"

namespace kvproof::properties {

// Items are one if their digests end in the same 16 bits.
class CutsDigests final : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Result apply(const Operation& given) override {
    Operation operation = given;
    if (Probe* probe = lookup_of(operation)) confuse(*probe);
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
    keep_longer(probe, {found, probe.scope, probe.limit});
  }

  std::map<Key, ItemDigest> computed_;
};

// A salt alone and an adapter alone make the same key.
struct MixesSaltAndAdapter final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& given) override {
    Operation operation = given;
    Probe* probe = lookup_of(operation);
    if (probe != nullptr && probe->scope.salt.has_value() != probe->scope.adapter.has_value()) {
      keep_longer(*probe, {probe->prompt, {probe->scope.adapter, probe->scope.salt}, probe->limit});
    }
    return apply_soundly(operation);
  }
};

// Each group is asked alone, and the longest answer is the hit.
class TakesLongestHitOfAnyGroup final : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Result apply(const Operation& given) override {
    Operation operation = given;
    Result result = apply_soundly(operation);
    const Probe* probe = lookup_of(operation);
    if (probe == nullptr || !result.ok()) return result;
    const CacheView cache = view();
    for (int32_t group = 0; group < state().config.group_count(); ++group) {
      result.hit_tokens = std::max(result.hit_tokens, hit_of(group, *probe, cache));
    }
    return result;
  }

 private:
  int32_t hit_of(int32_t group, const Probe& probe, const CacheView& cache) {
    const int32_t block_tokens = state().config.block_tokens;
    const bool is_state = state().config.groups[group].kind == GroupKind::kSsm;
    const int32_t most = std::min(probe.prompt.size(), probe.limit);
    std::vector<int32_t> gaps;
    int32_t hit = 0;
    for (int32_t end = block_tokens; end <= most; end += block_tokens) {
      const auto node = cache.tree.find({probe.prompt.slice(0, end), probe.scope});
      if (node == cache.tree.end()) break;
      const auto is_stale = [&](int32_t gap) { return state().store.is_stale(group, gap, end); };
      if (node->second[group] == kNoBlock) {
        gaps.push_back(end / block_tokens - 1);
      } else if (is_state || std::ranges::all_of(gaps, is_stale)) {
        hit = end;
      }
    }
    return hit;
  }
};

}  // namespace kvproof::properties
