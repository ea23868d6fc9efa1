// Token sequences, and the keys under which the cache shares them.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

namespace kvproof {

// Never negative: Tokens throws std::invalid_argument for one that is.
using Token = int32_t;

// The tokens first, first + 1, ..., first + count - 1.
struct TokenRun {
  Token first = 0;
  int32_t count = 0;

  friend auto operator<=>(const TokenRun&, const TokenRun&) = default;
};

using ItemDigest = std::array<uint8_t, 32>;

// An image or another input that placeholder tokens stand for. Its first token carries its digest,
// and equals another token only if the whole digest does.
struct Item {
  int32_t position = 0;
  ItemDigest digest{};

  friend auto operator<=>(const Item&, const Item&) = default;
};

// A sequence, stored as maximal runs of consecutive token ids. So a long synthetic prompt takes a
// few bytes, and equal sequences have equal runs. The order of sequences is arbitrary but total.
class Tokens {
 public:
  Tokens() = default;
  Tokens(std::initializer_list<Token> tokens);
  explicit Tokens(TokenRun run) { append(run); }

  void append(TokenRun run);
  void append(const Tokens& tokens);
  void append(std::span<const Token> tokens);
  // Appends the first token of an item.
  void append(Token token, const ItemDigest& digest);

  int32_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const std::vector<TokenRun>& runs() const { return runs_; }
  const std::vector<Item>& items() const { return items_; }  // By position.
  // The tokens at [begin, end), as far as there are any.
  Tokens slice(int32_t begin, int32_t end) const;
  bool starts_with(const Tokens& prefix) const;
  // How many leading tokens the two have in common.
  int32_t common_prefix(const Tokens& other) const;
  // Without the items.
  std::vector<Token> flatten() const;

  friend auto operator<=>(const Tokens&, const Tokens&) = default;

 private:
  int32_t size_ = 0;
  std::vector<TokenRun> runs_;
  std::vector<Item> items_;
};

// Requests share blocks only within one scope. An absent field differs from every value.
struct Scope {
  std::optional<uint64_t> salt;
  std::optional<uint64_t> adapter;

  friend auto operator<=>(const Scope&, const Scope&) = default;
};

// Names a node of the radix tree by everything that its data depends on. A prefix sorts before
// every longer one.
struct Prefix {
  Tokens tokens;
  Scope scope;

  friend auto operator<=>(const Prefix&, const Prefix&) = default;
};

}  // namespace kvproof
