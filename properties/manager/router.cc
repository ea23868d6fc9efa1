#include "properties/manager/router.h"

#include <absl/container/flat_hash_set.h>

#include "base/words.h"

namespace kvproof::managers {

using absl::StrCat;
using properties::mismatch;

Router::Counts Router::counts_of(Digest prefix) const {
  const auto found = prefixes_.find(prefix);
  return found == prefixes_.end() ? Counts{} : found->second;
}

void Router::count(const Key& key, int32_t sign) {
  Counts& counts = prefixes_[key.prefix];
  counts.stores += sign * key.stores;
  counts.listed_keys += key.is_listed ? sign : 0;
  counts.length = key.length;
  if (counts.stores == 0 && counts.listed_keys == 0) prefixes_.erase(key.prefix);
}

const Router::Key* Router::store(const Event& event) {
  if (event.parent && !keys_.contains(*event.parent)) return nullptr;
  Key stored = event.parent ? keys_[*event.parent] : Key{};
  for (const Token token : event.tokens) stored.prefix = extended(stored.prefix, token);
  stored.length += static_cast<int32_t>(event.tokens.size());
  Key& key = keys_[event.key];
  count(key, -1);
  key = {stored.prefix, stored.length, key.prefix == stored.prefix ? key.stores + 1 : 1, true};
  count(key, 1);
  return key.length > 0 && key.length % block_tokens_ == 0 ? &key : nullptr;
}

void Router::remove(uint64_t key) {
  const auto found = keys_.find(key);
  if (found == keys_.end()) return;
  count(found->second, -1);
  found->second.stores = std::max(found->second.stores - 1, 0);
  found->second.is_listed = false;
  count(found->second, 1);
  ++tally_["an event removes a block"];
}

void Router::note_hit(const Row& row, const std::vector<int32_t>& table) {
  for (int32_t column = 0; column < row.start / block_tokens_; ++column) {
    const int32_t position = column * block_tokens_;
    const Digest prefix = row.live->digests[position + block_tokens_];
    if (counts_of(prefix).stores > 0) continue;
    unannounced_.push_back({prefix, row.live->request.id, position, table[column]});
  }
}

void Router::end_step(const std::vector<Event>& events, Memory& memory) {
  std::vector<Digest> stored;
  for (const Event& event : events) {
    if (!event.is_stored) {
      remove(event.key);
    } else if (const Key* key = store(event)) {
      stored.push_back(key->prefix);
    }
  }
  const absl::flat_hash_set<Digest> announced(stored.begin(), stored.end());
  for (const auto [prefix, request, position, block] : std::exchange(unannounced_, {})) {
    if (announced.contains(prefix)) continue;
    throw Broken{"MGR-9",
                 mismatch(StrCat("r", request, ", position ", position, ", block ", block),
                          "a hit on a block that an event has stored",
                          "none has stored it after its parent, or a later one has removed it")};
  }
  const auto require_in_memory = [&](Digest prefix, const std::string& otherwise) {
    const Counts counts = counts_of(prefix);
    if (counts.listed_keys == 0 || memory.has_whole_block(prefix)) return;
    throw Broken{"MGR-9", mismatch(StrCat("the stored block of positions ",
                                          counts.length - block_tokens_, "..", counts.length - 1),
                                   "its data in the pool, or an event that removes it", otherwise)};
  };
  for (const auto [prefix, block] : memory.take_losses()) {
    const Origin origin = memory.origin(block);
    require_in_memory(
        prefix, StrCat("block ", block, " had it, and was ",
                       origin.group < 0 ? "cleared" : StrCat("overwritten by r", origin.request)));
  }
  for (const Digest prefix : stored) require_in_memory(prefix, "no step has written it");
}

}  // namespace kvproof::managers
