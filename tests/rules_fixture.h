// Runs operations through the checker, for tests that state what must come of them.
#pragma once

#include "base/words.h"
#include "kernels/cpu_device.h"
#include "tests/support.h"

namespace kvproof::tests {

// Blocks hold 4 tokens in every tiny preset.
class Rules : public testing::Test {
 protected:
  void start(const Config& config) {
    checker_.reset();
    checker_.emplace(config, properties::shipped_implementation(), device_);
  }

  Result apply(const Operation& operation) {
    EXPECT_EQ(verdict_of(checker().apply(operation)), "ok") << properties::words(operation);
    return checker().last_result();
  }
  void must(const std::vector<Operation>& operations) {
    for (const Operation& operation : operations) {
      EXPECT_TRUE(apply(operation).ok()) << properties::words(operation);
    }
  }
  void compute(RequestId id, const Tokens& tokens, const Create& create = {}) {
    must({Create{id, create.match, create.priority}, Resume{id}, Resize{id, tokens.size()},
          step(id, tokens)});
  }
  void cache(const Tokens& tokens, const Create& create = {}) {
    compute(kA, tokens, create);
    must({Commit{kA, tokens.size()}, Close{kA}});
  }
  void take_and_free(int32_t blocks) {
    must({Create{kB}, Resume{kB}, Resize{kB, 4 * blocks}, Close{kB}});
  }
  int32_t hit(const Tokens& prompt, const Scope& scope = {}) {
    return apply(Probe{prompt, scope}).hit_tokens;
  }

  const CacheView& view() { return checker().view(); }
  std::vector<int32_t> ordinals(RequestId id, bool locked) {
    std::vector<int32_t> found;
    for (const BlockUse& use : view().requests.at(id).blocks) {
      if (use.locked == locked) found.push_back(use.ordinal.value);
    }
    return found;
  }
  // Those of the request in one group, by ordinal and then by draft.
  std::vector<BlockId> blocks(RequestId id, int32_t group = 0) {
    std::vector<BlockId> found;
    for (const BlockUse& use : view().requests.at(id).blocks) {
      if (use.group == group) found.push_back(use.block);
    }
    return found;
  }
  const Commands& commands() { return checker().last_commands(); }

 private:
  properties::Checker& checker() { return checker_.value(); }

  kernels::CpuDevice device_{32};
  std::optional<properties::Checker> checker_;
};

}  // namespace kvproof::tests
