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
  // A code lives while it is held. This call holds each code that it appends.
  void append(std::vector<Token>& coded, TokenSpan tokens) {
    if (tokens.tokens.size() == 1) {
      coded.push_back(tokens.tokens[0]);
    } else {
      coded.insert(coded.end(), tokens.tokens.begin(), tokens.tokens.end());
    }
    if (!tokens.items.empty()) encode(std::span(coded).last(tokens.tokens.size()), tokens.items);
  }
  void hold(std::span<const Token> coded) {
    if (!by_meaning_.empty()) hold_codes(coded);
  }
  void release(std::span<const Token> coded) {
    if (!by_meaning_.empty()) release_codes(coded);
  }

  Tokens decode(std::span<const Token> coded) const;
  // Orders by token. For equal tokens, plain text comes first, and items follow by digest.
  bool precedes(Token a, Token b) const;
  // Of all codes together.
  int64_t hold_count() const;

 private:
  using Meaning = std::pair<Token, ItemDigest>;
  struct Code {
    Meaning meaning;
    int64_t holds = 0;
  };

  [[gnu::noinline]] void encode(std::span<Token> tokens, std::span<const Item> items);
  void hold_codes(std::span<const Token> coded);
  void release_codes(std::span<const Token> coded);

  std::vector<Code> codes_;  // Code c is at ~c.
  std::vector<Token> spare_;
  absl::flat_hash_map<Meaning, Token> by_meaning_;
};

}  // namespace kvproof::impl
