// Token sequences, and the keys under which the cache shares them.
#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

namespace kvproof {

// Never negative.
using Token = int32_t;

// The tokens first, first + 1, ..., first + count - 1.
struct TokenRun {
  Token first = 0;
  int32_t count = 0;

  friend auto operator<=>(const TokenRun&, const TokenRun&) = default;
};

// A sequence stored as its longest runs, so a long synthetic prompt is a few bytes and equal
// sequences have equal runs. The order is arbitrary but total.
class Tokens {
 public:
  Tokens() = default;
  Tokens(std::initializer_list<Token> tokens);
  explicit Tokens(TokenRun run) { append(run); }

  void append(TokenRun run);
  void append(const Tokens& tokens);
  void append(std::span<const Token> tokens);

  int32_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const std::vector<TokenRun>& runs() const { return runs_; }
  // The tokens at [begin, end), as far as there are any.
  Tokens slice(int32_t begin, int32_t end) const;
  bool starts_with(const Tokens& prefix) const;
  std::vector<Token> flatten() const;

  friend auto operator<=>(const Tokens&, const Tokens&) = default;

 private:
  int32_t size_ = 0;
  std::vector<TokenRun> runs_;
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
