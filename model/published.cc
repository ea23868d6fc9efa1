#include "model/published.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <tuple>

namespace kvproof::model {
namespace {

// The token at a position, with the digest that it carries. None past the end.
std::optional<std::pair<Token, std::optional<ItemDigest>>> letter_at(const Tokens& tokens,
                                                                     int32_t position) {
  if (position >= tokens.size()) return {};
  const auto item = std::ranges::find(tokens.items(), position, &Item::position);
  auto run = tokens.runs().begin();
  for (; position >= run->count; ++run) position -= run->count;
  return std::pair(run->first + position,
                   item == tokens.items().end() ? std::nullopt : std::optional(item->digest));
}

}  // namespace

bool PublishedBlocks::DictionaryOrder::operator()(const Key& one, const Key& other) const {
  if (one.prefix.scope != other.prefix.scope) return one.prefix.scope < other.prefix.scope;
  const Tokens& first = one.prefix.tokens;
  const Tokens& second = other.prefix.tokens;
  const int32_t same = first.common_prefix(second);
  if (same == std::min(first.size(), second.size()))
    return std::pair(first.size(), one.group) < std::pair(second.size(), other.group);
  return letter_at(first, same) < letter_at(second, same);
}

PublishedBlocks::Shelf& PublishedBlocks::shelf_of(const Config& config, Block block) {
  const PoolConfig& pool = config.pools[block.pool];
  const Tier tier = pool.tier_of(block.id);
  const auto [shelf, is_new] = shelves_.try_emplace({block.pool, tier});
  if (is_new) shelf->second.end = BlockId{pool.first_in(tier)};
  return shelf->second;
}

void PublishedBlocks::shelve(const Config& config, int32_t pool, Published published) {
  Shelf& shelf = shelf_of(config, {pool, published.block});
  shelf.by_age.insert({published.priority, published.released_at, published.block});
  for (; shelf.end <= published.block; ++shelf.end.value) shelf.gaps.insert(shelf.end);
  shelf.gaps.erase(published.block);
}

void PublishedBlocks::unshelve(const Config& config, int32_t pool, Published published) {
  Shelf& shelf = shelf_of(config, {pool, published.block});
  shelf.by_age.erase({published.priority, published.released_at, published.block});
  shelf.gaps.insert(published.block);
}

void PublishedBlocks::add(const Config& config, const Key& key, Published published) {
  const int32_t pool = config.groups[key.group].pool;
  ++edition_;
  by_key_.emplace(key, published);
  by_block_.emplace(Block{pool, published.block}, key);
  dictionary_.insert(key);
  shelve(config, pool, published);
}

void PublishedBlocks::remove(const Config& config, const Key& key) {
  // `key` may lie in one of the other two.
  const auto removed = by_key_.extract(key);
  ++edition_;
  const int32_t pool = config.groups[removed.key().group].pool;
  by_block_.erase({pool, removed.mapped().block});
  dictionary_.erase(removed.key());
  unshelve(config, pool, removed.mapped());
}

void PublishedBlocks::replace(const Config& config, const Key& key, Published published) {
  const int32_t pool = config.groups[key.group].pool;
  const Published old = std::exchange(by_key_.at(key), published);
  if (old.block == published.block) {
    std::set<Shelf::Age>& ages = shelf_of(config, {pool, old.block}).by_age;
    auto age = ages.extract({old.priority, old.released_at, old.block});
    age.value() = {published.priority, published.released_at, published.block};
    ages.insert(std::move(age));
    return;
  }
  ++edition_;
  auto entry = by_block_.extract({pool, old.block});
  entry.key().id = published.block;
  by_block_.insert(std::move(entry));
  unshelve(config, pool, old);
  shelve(config, pool, published);
}

const Key* PublishedBlocks::key_of(Block block) const {
  const auto found = by_block_.find(block);
  return found == by_block_.end() ? nullptr : &found->second;
}

const PublishedBlocks::Shelf* PublishedBlocks::shelf(int32_t pool, Tier tier) const {
  const auto found = shelves_.find({pool, tier});
  return found == shelves_.end() ? nullptr : &found->second;
}

// Any start of a word stands before it in a dictionary, and also starts every word between the two.
int32_t PublishedBlocks::longest_start(Prefix prefix) const {
  for (int32_t most = prefix.tokens.size() - 1; most > 0;) {
    prefix.tokens = prefix.tokens.slice(0, most);
    auto before = dictionary_.lower_bound({prefix, kMaxGroups});
    if (before == dictionary_.begin() || (--before)->prefix.scope != prefix.scope) break;
    most = before->prefix.tokens.common_prefix(prefix.tokens);
    if (most == before->prefix.tokens.size()) return most;
  }
  return 0;
}

// In a dictionary, the words most like a word stand next to it.
int32_t PublishedBlocks::longest_match(const Prefix& prefix) const {
  const auto match = [&](const Key& key) {
    return key.prefix.scope == prefix.scope ? key.prefix.tokens.common_prefix(prefix.tokens) : 0;
  };
  const auto next = dictionary_.lower_bound({prefix, 0});
  return std::max(next == dictionary_.end() ? 0 : match(*next),
                  next == dictionary_.begin() ? 0 : match(*std::prev(next)));
}

}  // namespace kvproof::model
