#include <algorithm>

#include "properties/faults/examples/radix_manager.h"
#include "properties/faults/examples/slot_manager.h"
#include "properties/faults/faults.h"

namespace kvproof::properties {
namespace {

struct KeepsWindowOfTokenCount final : RadixManager {
  using RadixManager::RadixManager;

  int32_t kept_length(int32_t tokens) const override { return whole_pages(tokens); }
};

struct UnmapsOnlyFreedTokens final : RadixManager {
  using RadixManager::RadixManager;

  void unmap(std::vector<int32_t>& page_of_token, int32_t begin, int32_t end) const override {
    std::fill(page_of_token.begin() + begin, page_of_token.begin() + end, kNoPage);
  }
};

struct UnlocksWithoutBoundary final : RadixManager {
  using RadixManager::RadixManager;

  void end_brief_lock(const Hit& hit) override { unlock({hit.pages}); }
};

struct LooksUpPartOfAPage final : RadixManager {
  using RadixManager::RadixManager;

  int32_t lookup_length(int32_t tokens) const override { return key_length(tokens); }
};

struct KeepsLaterCheckpoints final : SlotManager {
  using SlotManager::SlotManager;

  void rewind(Checkpoints& /*checkpoints*/, int32_t /*length*/) const override {}
};

struct PublishesWhenScheduled final : SlotManager {
  using SlotManager::SlotManager;

  bool extend(const Request& request, int32_t end) override {
    const bool has_room = SlotManager::extend(request, end);
    if (has_room) publish(request, end);
    return has_room;
  }
};

template <class Manager>
std::unique_ptr<managers::Adapter> make(const managers::Limits& limits) {
  return std::make_unique<Manager>(limits);
}

}  // namespace

std::span<const ExampleFault> example_faults() {
  constexpr Likeness kAnalogue = Likeness::kAnalogue;
  static const std::vector<ExampleFault> all = {
      {{"frontier-by-token-count",
        "sgl-project/sglang#34870",
        kAnalogue,
        "Pages behind the window are freed by the token count, though the key is one shorter.",
        {"MGR-3", "MGR-4", "MGR-6"}},
       make<RadixManager>,
       make<KeepsWindowOfTokenCount>},
      {{"page-freed-per-token",
        "sgl-project/sglang#27779",
        kAnalogue,
        "Freeing a token frees its page, but the page's other tokens can free it again.",
        {"MGR-3", "MGR-4", "MGR-6"}},
       make<RadixManager>,
       make<UnmapsOnlyFreedTokens>},
      {{"unlock-without-boundary",
        "sgl-project/sglang#27038",
        kAnalogue,
        "A brief lock on a window is released up to the root, and takes others' locks with it.",
        {"MGR-3", "MGR-4", "MGR-6"}},
       make<RadixManager>,
       make<UnlocksWithoutBoundary>},
      {{"unaligned-lookup-key",
        "sgl-project/sglang#28692",
        kAnalogue,
        "A lookup key is not cut to whole pages, so a split leaves an empty node.",
        {"MGR-10"}},
       make<RadixManager>,
       make<LooksUpPartOfAPage>},
      {{"abandoned-checkpoint",
        "ggml-org/llama.cpp#20671",
        kAnalogue,
        "Checkpoints past the point where a slot goes on differently are kept.",
        {"MGR-5"}},
       make<SlotManager>,
       make<KeepsLaterCheckpoints>},
      {{"state-hit-in-same-step",
        "vllm-project/vllm#29387",
        kAnalogue,
        "A state is published when its step is scheduled, and hit before that step has run.",
        {"MGR-5"}},
       make<SlotManager>,
       make<PublishesWhenScheduled>},
  };
  return all;
}

}  // namespace kvproof::properties
