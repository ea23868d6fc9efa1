#include "kvproof/tokens.h"

#include <algorithm>
#include <numeric>

namespace kvproof {

Tokens::Tokens(std::initializer_list<Token> tokens) { append(std::span(tokens)); }

void Tokens::append(TokenRun run) {
  if (run.count <= 0) return;
  size_ += run.count;
  if (!runs_.empty() && int64_t{runs_.back().first} + runs_.back().count == run.first) {
    runs_.back().count += run.count;
  } else {
    runs_.push_back(run);
  }
}

void Tokens::append(const Tokens& tokens) {
  for (const TokenRun run : tokens.runs_) append(run);
}

void Tokens::append(std::span<const Token> tokens) {
  for (size_t begin = 0; begin < tokens.size();) {
    size_t end = begin + 1;
    while (end < tokens.size() && tokens[end] - 1 == tokens[end - 1]) ++end;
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
  return part;
}

bool Tokens::starts_with(const Tokens& prefix) const {
  if (prefix.empty()) return true;
  if (prefix.runs_.size() > runs_.size()) return false;
  const size_t last = prefix.runs_.size() - 1;
  return runs_[last].first == prefix.runs_[last].first &&
         runs_[last].count >= prefix.runs_[last].count &&
         std::equal(prefix.runs_.begin(), prefix.runs_.end() - 1, runs_.begin());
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
