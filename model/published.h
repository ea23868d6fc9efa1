// The published blocks: a map from keys to blocks, which can also be asked by block, by prefix and
// by age. It knows no rule. Its other orders only spare an operation a walk over the whole tree.
#pragma once

#include <cstdint>
#include <map>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/operation.h"

namespace kvproof::model {

// Where a block is published: it holds a group's data for the end of a prefix.
struct Key {
  Prefix prefix;
  int32_t group = 0;

  friend auto operator<=>(const Key&, const Key&) = default;
};

struct Published {
  BlockId block;
  int32_t priority = kDefaultPriority;
  int64_t released_at = 0;  // When a request last gave it up, or it came to its tier.
};

struct Block {
  int32_t pool = 0;
  BlockId id;

  friend auto operator<=>(const Block&, const Block&) = default;
};

class PublishedBlocks {
 public:
  // The published blocks of one pool in one tier.
  struct Shelf {
    struct Age {
      int32_t priority;
      int64_t released_at;
      BlockId block;

      friend auto operator<=>(const Age&, const Age&) = default;
    };

    std::set<Age> by_age;
    // The ids that are not on it: those in `gaps`, and all from `end` on.
    std::set<BlockId> gaps;
    BlockId end;
  };

  // As a map.
  auto begin() const { return by_key_.begin(); }
  auto end() const { return by_key_.end(); }
  size_t size() const { return by_key_.size(); }
  bool empty() const { return by_key_.empty(); }
  auto find(const Key& key) const { return by_key_.find(key); }
  bool contains(const Key& key) const { return by_key_.contains(key); }
  const Published& at(const Key& key) const { return by_key_.at(key); }

  // Neither the key nor the block may be published yet.
  void add(const Config& config, const Key& key, Published published);
  void remove(const Config& config, const Key& key);
  // Changes what stands under a key.
  void replace(const Config& config, const Key& key, Published published);

  // Goes up whenever a key gains, loses or changes its block.
  int64_t edition() const { return edition_; }
  // Null if the block is not published.
  const Key* key_of(Block block) const;
  // Null if nothing ever was.
  const Shelf* shelf(int32_t pool, Tier tier) const;

  // The keys whose prefix starts with this one, as a dictionary would list their tokens.
  auto starting_with(const Prefix& prefix) const {
    return std::ranges::subrange(dictionary_.lower_bound({prefix, 0}), dictionary_.end()) |
           std::views::take_while([prefix](const Key& key) {
             return key.prefix.scope == prefix.scope &&
                    key.prefix.tokens.starts_with(prefix.tokens);
           });
  }
  // The length of the longest key that this prefix starts with and is longer than, or 0.
  int32_t longest_start(Prefix prefix) const;
  // No key has more leading tokens in common with this prefix, in its scope.
  int32_t longest_match(const Prefix& prefix) const;

 private:
  struct DictionaryOrder {
    bool operator()(const Key& one, const Key& other) const;
  };

  Shelf& shelf_of(const Config& config, Block block);
  void shelve(const Config& config, int32_t pool, Published published);
  void unshelve(const Config& config, int32_t pool, Published published);

  std::map<Key, Published> by_key_;
  std::map<Block, Key> by_block_;
  std::set<Key, DictionaryOrder> dictionary_;
  std::map<std::pair<int32_t, Tier>, Shelf> shelves_;
  int64_t edition_ = 0;
};

}  // namespace kvproof::model
