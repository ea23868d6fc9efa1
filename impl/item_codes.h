// Inside the manager, the first token of an item is a negative code that stands for that token and
// the whole digest. So the tree compares plain integers, and text pays nothing for items.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "kvproof/tokens.h"

namespace kvproof::impl {

// Tokens that the caller keeps. The items are in the order of their positions, all within these.
struct TokenSpan {
  std::span<const Token> tokens;
  std::span<const Item> items;
};

class ItemCodes {
 public:
  // A code lives while it is held. This holds those that it appends.
  void append(std::vector<Token>& coded, TokenSpan tokens);
  void hold(std::span<const Token> coded);
  void release(std::span<const Token> coded);

  Tokens decode(std::span<const Token> coded) const;
  // By token, then without an item before with one, then by digest.
  bool precedes(Token a, Token b) const;
  // Of all codes together.
  int64_t hold_count() const;

 private:
  using Meaning = std::pair<Token, ItemDigest>;
  struct Code {
    Meaning meaning;
    int64_t holds = 0;
  };

  std::vector<Code> codes_;  // Code c is at ~c.
  std::vector<Token> spare_;
  absl::flat_hash_map<Meaning, Token> by_meaning_;
};

}  // namespace kvproof::impl
