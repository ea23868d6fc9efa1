// How reports name things.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "kvproof/config.h"
#include "kvproof/operation.h"

namespace kvproof::properties {

std::string words(RequestId request);
std::string words(BlockId block);
std::string words(PageIndex page);
std::string words(Slot slot);
std::string words(Tier tier);
std::string words(const Tokens& tokens);
std::string words(const Prefix& prefix);
std::string words(const Result& result);
// As in: step r0 [0..3], r1 [7]
std::string words(const Operation& operation);
// As in: group "index" (pooled)
std::string group_words(const Config& config, int32_t group);
// As in ", salt 1, adapter 2", to follow what has that scope.
std::string scope_words(const Scope& scope);
std::string pool_words(int32_t pool, Tier tier);
std::string hex_digits(const ItemDigest& digest);
// As in 1,234,567.
std::string with_commas(int64_t number);
// As in "1 history" and "1,024 histories".
std::string counted(int64_t count, const std::string& noun);
// In quotes, with control characters escaped.
std::string quoted(const std::string& text);

// The place, and below it both sides.
std::string mismatch(const std::string& place, const std::string& expected,
                     const std::string& found);

// The first key at which two maps differ, where values are compared by `same`.
template <class Map, class Same, class Describe>
std::optional<std::string> first_difference(const Map& expected, const Map& found, Same same,
                                            Describe describe) {
  const auto [left, right] = std::ranges::mismatch(
      expected, found,
      [&](const auto& a, const auto& b) { return a.first == b.first && same(a.second, b.second); });
  if (left == expected.end() && right == found.end()) return {};
  const bool left_first =
      right == found.end() || (left != expected.end() && left->first < right->first);
  const auto& key = left_first ? left->first : right->first;
  const auto side = [&](const Map& map) {
    return map.contains(key) ? describe(map.at(key)) : std::string("it does not exist");
  };
  return mismatch(words(key), side(expected), side(found));
}

}  // namespace kvproof::properties
