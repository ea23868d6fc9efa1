#include "kvproof/tokens.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>

namespace kvproof {

Tokens::Tokens(std::initializer_list<Token> tokens) { append(std::span(tokens)); }

void Tokens::append(TokenRun run) {
  if (run.count <= 0) return;
  if (run.first < 0 || run.count - 1 > std::numeric_limits<Token>::max() - run.first) {
    throw std::invalid_argument("a token must be from 0 to 2^31 - 1");
  }
  size_ += run.count;
  if (!runs_.empty() && int64_t{runs_.back().first} + runs_.back().count == run.first) {
    runs_.back().count += run.count;
  } else {
    runs_.push_back(run);
  }
}

void Tokens::append(const Tokens& tokens) {
  for (const Item& item : tokens.items_) items_.push_back({size_ + item.position, item.digest});
  for (const TokenRun run : tokens.runs_) append(run);
}

void Tokens::append(Token token, const ItemDigest& digest) {
  append(TokenRun{token, 1});
  items_.push_back({size_ - 1, digest});
}

void Tokens::append(std::span<const Token> tokens) {
  for (size_t begin = 0; begin < tokens.size();) {
    size_t end = begin + 1;
    while (end < tokens.size() && int64_t{tokens[end]} - 1 == tokens[end - 1]) ++end;
    append(TokenRun{tokens[begin], static_cast<int32_t>(end - begin)});
    begin = end;
  }
}

Tokens Tokens::slice(int32_t begin, int32_t end) const {
  Tokens part;
  part.runs_.reserve(runs_.size());
  int32_t run_begin = 0;
  for (const TokenRun run : runs_) {
    if (run_begin >= end) break;
    const int32_t skipped = std::max(begin - run_begin, 0);
    const int32_t kept = std::min(run.count, end - run_begin) - skipped;
    if (kept > 0) part.append(TokenRun{run.first + skipped, kept});
    run_begin += run.count;
  }
  for (const auto& [position, digest] : items_) {
    if (begin <= position && position < end) {
      part.items_.push_back({position - std::max(begin, 0), digest});
    }
  }
  return part;
}

bool Tokens::starts_with(const Tokens& prefix) const {
  return prefix.size_ <= size_ && common_prefix(prefix) == prefix.size_;
}

int32_t Tokens::common_prefix(const Tokens& other) const {
  int32_t count = 0;
  // Runs are as long as can be, so the sequences part where one run ends before the other.
  for (size_t at = 0; at < std::min(runs_.size(), other.runs_.size()); ++at) {
    if (runs_[at].first != other.runs_[at].first) break;
    count += std::min(runs_[at].count, other.runs_[at].count);
    if (runs_[at].count != other.runs_[at].count) break;
  }
  const auto [own, others] = std::ranges::mismatch(items_, other.items_);
  if (own != items_.end()) count = std::min(count, own->position);
  if (others != other.items_.end()) count = std::min(count, others->position);
  return count;
}

std::vector<Token> Tokens::flatten() const {
  std::vector<Token> tokens(size_);
  auto next = tokens.begin();
  for (const TokenRun run : runs_) {
    // Counted in 64 bits, because the run may end at the largest token.
    std::iota(next, next + run.count, int64_t{run.first});
    next += run.count;
  }
  return tokens;
}

}  // namespace kvproof
