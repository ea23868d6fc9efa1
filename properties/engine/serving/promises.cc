#include "properties/engine/serving/promises.h"

#include <algorithm>

namespace kvproof::engines {

void Promises::note_computed(const Request& request) {
  Prompt& prompt = prompts_.emplace_back(request.name());
  for (int32_t at = 0; at < request.prompt_tokens; ++at)
    prompt.prefixes.push_back(request.prefix(at));
}

void Promises::promise(Request& request) const {
  if (!declaration_.owes_hits()) return;
  for (const auto& [owner, prefixes] : prompts_) {
    const int32_t most = std::min(request.prompt_tokens, static_cast<int32_t>(prefixes.size()));
    int32_t shared = 0;
    while (shared < most && prefixes[shared] == request.prefix(shared)) ++shared;
    const bool is_repeated = shared == request.prompt_tokens && shared == std::ssize(prefixes);
    // A state is kept at the last boundary, which is too late for a prompt that ends there.
    const bool has_its_state = !declaration_.has_states || shared % block_tokens_ != 0;
    if (!declaration_.keeps_every_block() && !(is_repeated && has_its_state)) continue;
    const int32_t usable = std::min(shared, request.prompt_tokens - 1);
    const int32_t blocks =
        declaration_.has_drafter ? (usable - 1) / block_tokens_ - 1 : usable / block_tokens_;
    if (blocks * block_tokens_ <= request.owed_hit_tokens) continue;
    request.owed_hit_tokens = blocks * block_tokens_;
    request.owed_by = owner;
  }
}

}  // namespace kvproof::engines
