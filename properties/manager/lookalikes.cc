// Each kind of pair stands for a way in which keys get built badly.
#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <span>

#include "properties/manager/declaration.h"
#include "properties/manager/generator.h"

namespace kvproof::managers {
namespace {

struct Side {
  std::vector<Token> tokens;
  Scope scope;
  std::vector<Image> images;
};

// Two requests that are equal until a kind makes them differ, from `at` on.
struct Pair {
  Side one;
  Side other;
  int32_t at;
  int32_t block;

  void set(const std::vector<Token>& in_one, const std::vector<Token>& in_other) {
    std::ranges::copy(in_one, one.tokens.begin() + at);
    std::ranges::copy(in_other, other.tokens.begin() + at);
  }
  std::vector<Token>::iterator block_of(Side& side, int32_t later = 0) const {
    return side.tokens.begin() + int64_t{at / block + later} * block;
  }
};

using Kind = std::function<void(Pair&)>;

void add_kinds_of_tokens(std::vector<Kind>& kinds) {
  const auto add = [&](const std::vector<Token>& one, const std::vector<Token>& other) {
    kinds.emplace_back([=](Pair& pair) { pair.set(one, other); });
  };
  // A token is cut short, or taken modulo something.
  for (const Token modulus : {1 << 8, 1 << 16, 1 << 24, 1 << 30, 251, 65'521, 65'535, 1'000'003,
                              998'244'353, 1'000'000'007, 1'000'000'009}) {
    add({7}, {7 + modulus});
  }
  add({0}, {std::numeric_limits<Token>::max()});
  add({1 << 24}, {(1 << 24) + 1});  // It goes through a float.
  // Order or repetition is lost: sums, xors, sets and checksums.
  add({5, 9}, {9, 5});
  add({5, 5}, {9, 9});
  add({5, 5, 9}, {5, 9, 9});
  add({5, 9, 5}, {6, 7, 6});
  add({0, 0}, {0x6DC41904, 7});  // A multiple of CRC-32's polynomial.
  // A polynomial's base is smaller than the vocabulary, from either end.
  for (const Token base :
       {1,   2,    10,   31,   32,     33,     37,     53,     101,    127,     131,      256,
        257, 1000, 1009, 1024, 10'007, 32'000, 50'257, 65'536, 65'599, 100'003, 1'000'003}) {
    add({4, 3 + base}, {5, 3});
    add({3 + base, 4}, {3, 5});
  }
  // Numbers are joined with nothing between: in decimal, in hexadecimal, or as their bytes.
  add({1, 23}, {12, 3});
  add({0x1, 0x23}, {0x12, 0x3});
  add({0x01, 0x0302}, {0x0201, 0x03});
  add({0x01, 0x0203}, {0x0102, 0x03});
}

void add_kinds_of_blocks(std::vector<Kind>& kinds) {
  // A key has only some of a block's tokens, or only its last few ancestors.
  kinds.emplace_back([](Pair& pair) { ++*pair.block_of(pair.other); });
  kinds.emplace_back([](Pair& pair) { ++*(pair.block_of(pair.other, 1) - 1); });
  kinds.emplace_back([](Pair& pair) { ++pair.other.tokens[pair.at]; });
  // It combines its ancestors in no order, or so that two cancel.
  kinds.emplace_back([](Pair& pair) {
    std::swap_ranges(pair.block_of(pair.other), pair.block_of(pair.other, 1),
                     pair.block_of(pair.other, 1));
  });
  kinds.emplace_back([](Pair& pair) {
    std::fill(pair.block_of(pair.one), pair.block_of(pair.one, 2), 3);
    std::fill(pair.block_of(pair.other), pair.block_of(pair.other, 2), 4);
  });
  // Token 0 is taken for nothing: before a prompt, or as the padding of its last block.
  kinds.emplace_back([](Pair& pair) {
    std::shift_right(pair.other.tokens.begin(), pair.other.tokens.end(), pair.block);
    std::fill_n(pair.other.tokens.begin(), pair.block, 0);
  });
  kinds.emplace_back([](Pair& pair) {
    pair.one.tokens.resize(pair.at + 1);
    std::fill(pair.other.tokens.begin() + pair.at + 1, pair.block_of(pair.other, 1), 0);
  });
}

void add_kinds_of_scopes(std::vector<Kind>& kinds, const Declaration& declaration) {
  using Member = std::optional<uint64_t> Scope::*;
  const auto add = [&](const Scope& one, const Scope& other) {
    kinds.emplace_back([=](Pair& pair) {
      pair.one.scope = one;
      pair.other.scope = other;
    });
  };
  for (const auto& [field, is_declared] :
       {std::pair<Member, bool>(&Scope::salt, declaration.salts),
        std::pair<Member, bool>(&Scope::adapter, declaration.adapters)}) {
    if (!is_declared) continue;
    const auto of = [own = field](uint64_t value) {
      Scope scope;
      scope.*own = value;
      return scope;
    };
    add({}, of(0));
    add(of(12), of(21));
    for (const uint32_t bit : {8U, 16U, 32U, 62U}) add(of(1), of(1 + (uint64_t{1} << bit)));
    add(of(uint64_t{1} << 53U), of((uint64_t{1} << 53U) + 1));
    // The id is put before the tokens, or added to them.
    kinds.emplace_back([=](Pair& pair) {
      pair.one.scope = of(pair.other.tokens[0]);
      std::shift_left(pair.one.tokens.begin(), pair.one.tokens.end(), 1);
    });
    kinds.emplace_back([=](Pair& pair) {
      pair.one.scope = of(1);
      pair.other.scope = of(2);
      --pair.other.tokens[0];
    });
  }
  if (!declaration.salts || !declaration.adapters) return;
  add({3, {}}, {{}, 3});
  add({1, 2}, {2, 1});
  add({1, 1}, {2, 2});
  add({1, 23}, {12, 3});
  add({1, 1}, {1, 2});
  add({1, 1}, {2, 1});
}

void add_kinds_of_images(std::vector<Kind>& kinds) {
  constexpr Token kPlaceholder = 9;
  // Positions are from `at`, and every token up to the last image's end is a placeholder.
  const auto add = [&](const std::vector<Image>& one, const std::vector<Image>& other) {
    kinds.emplace_back([=](Pair& pair) {
      pair.set(std::vector(4, kPlaceholder), std::vector(4, kPlaceholder));
      pair.one.images = one;
      pair.other.images = other;
      for (Side* side : {&pair.one, &pair.other}) {
        for (Image& image : side->images) image.position += pair.at;
      }
    });
  };
  for (const uint32_t bit : {0U, 16U, 32U, 62U})
    add({{0, 4, 2}}, {{0, 4, 2 + (uint64_t{1} << bit)}});
  add({{0, 4, 0}}, {});
  add({{0, 2, 1}}, {{1, 2, 1}});
  add({{0, 1, 1}, {1, 1, 2}}, {{0, 1, 1}});
  add({{0, 1, 1}, {1, 1, 2}}, {{1, 1, 2}});
  add({{0, 1, 1}, {1, 1, 2}}, {{0, 1, 2}, {1, 1, 1}});
  add({{0, 1, 1}, {1, 1, 2}}, {{0, 1, 1}, {1, 1, 3}});
  add({{0, 1, 1}, {1, 1, 2}}, {{0, 1, 3}, {1, 1, 2}});
  add({{0, 1, 1}, {1, 1, 1}}, {{0, 1, 2}, {1, 1, 2}});
}

// The fewest tokens that hold all in which the first request differs.
int32_t telling_tokens(const Pair& pair) {
  int32_t end =
      pair.one.images.empty() ? 1 : pair.one.images.back().position + pair.one.images.back().tokens;
  for (int32_t at = end; at < std::ssize(pair.one.tokens); ++at) {
    if (pair.one.tokens[at] != pair.other.tokens[at]) end = at + 1;
  }
  return end;
}

}  // namespace

History lookalikes(const Declaration& declaration, properties::Dice& dice, uint64_t turn) {
  constexpr uint64_t kPairs = 24;
  std::vector<Kind> kinds;
  if (declaration.images) add_kinds_of_images(kinds);
  add_kinds_of_blocks(kinds);
  add_kinds_of_scopes(kinds, declaration);
  add_kinds_of_tokens(kinds);

  const int32_t block = smallest_block_tokens(declaration);
  const int32_t whole = whole_periods(declaration, 5 * block + 4 + declaration.hold_back_tokens);
  const int32_t longest = whole + 2 + declaration.draft_tokens;
  History history{
      {static_cast<int32_t>(1 + 8 * blocks_for(declaration, longest)), 4, longest, 2 * longest}};
  int64_t request = 0;
  const auto serve = [&](const Side& side, size_t prompt_tokens) {
    constexpr size_t kMostSampledTokens = 8;
    const std::span<const Token> tokens = side.tokens;
    const std::span<const Token> prompt = tokens.first(std::min(prompt_tokens, tokens.size()));
    Arrive arrive{.request = request++, .scope = side.scope, .images = side.images};
    arrive.prompt.append(prompt);
    arrive.output.append(
        tokens.subspan(prompt.size(), std::min(tokens.size() - prompt.size(), kMostSampledTokens)));
    arrive.output.append(TokenRun{1, 1});
    history.operations.emplace_back(arrive);
    // A state can be hit only where a step has ended.
    if (has_group(declaration, GroupKind::kSsm))
      history.operations.emplace_back(Step{.rows = {{arrive.request, whole}}});
    history.operations.emplace_back(Finish{});
  };
  for (uint64_t number = turn * kPairs; number < (turn + 1) * kPairs; ++number) {
    Side side{std::vector<Token>(whole + 1)};
    std::iota(side.tokens.begin(), side.tokens.end(), 10 * (1 + number % kPairs));
    // What a kind changes lies in one block, if a block can hold it.
    const int32_t last = std::max(block - 3, 0);
    const int32_t first = dice.percent(50) ? 0 : std::max(last - 2, 0);
    const int32_t at = block * dice.one_of({0, 1, 1}) + dice.between(first, last);
    Pair pair{side, side, at, block};
    kinds[number % kinds.size()](pair);
    // A block that is filled by decoding may get its key in another way, and two keys may collide
    // only when the second is stored.
    serve(pair.one, telling_tokens(pair));
    for (const Side* whole_prompt : {&pair.other, &pair.one, &pair.other})
      serve(*whole_prompt, longest);
  }
  return history;
}

}  // namespace kvproof::managers
