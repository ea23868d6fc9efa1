#include "impl/item_codes.h"

#include <optional>

namespace kvproof::impl {

void ItemCodes::encode(std::span<Token> tokens, std::span<const Item> items) {
  for (const auto& [position, digest] : items) {
    Token& token = tokens[position];
    const auto [known, is_new] = by_meaning_.try_emplace(Meaning{token, digest});
    if (is_new) {
      if (spare_.empty()) {
        spare_.push_back(~static_cast<Token>(codes_.size()));
        codes_.emplace_back();
      }
      known->second = spare_.back();
      spare_.pop_back();
      codes_[~known->second].meaning = known->first;
    }
    token = known->second;
    ++codes_[~token].holds;
  }
}

void ItemCodes::hold_codes(std::span<const Token> coded) {
  for (const Token token : coded) {
    if (token < 0) ++codes_[~token].holds;
  }
}

void ItemCodes::release_codes(std::span<const Token> coded) {
  for (const Token token : coded) {
    if (token >= 0 || --codes_[~token].holds > 0) continue;
    by_meaning_.erase(codes_[~token].meaning);
    spare_.push_back(token);
  }
}

Tokens ItemCodes::decode(std::span<const Token> coded) const {
  Tokens tokens;
  size_t plain = 0;
  for (size_t at = 0; at < coded.size() && !by_meaning_.empty(); ++at) {
    if (coded[at] >= 0) continue;
    tokens.append(coded.subspan(plain, at - plain));
    const auto& [token, digest] = codes_[~coded[at]].meaning;
    tokens.append(token, digest);
    plain = at + 1;
  }
  tokens.append(coded.subspan(plain));
  return tokens;
}

bool ItemCodes::precedes(Token a, Token b) const {
  if (a >= 0 && b >= 0) return a < b;
  const auto rank = [&](Token token) -> std::pair<Token, std::optional<ItemDigest>> {
    if (token >= 0) return {token, std::nullopt};
    return codes_[~token].meaning;
  };
  return rank(a) < rank(b);
}

int64_t ItemCodes::hold_count() const {
  int64_t count = 0;
  for (const Code& code : codes_) count += code.holds;
  return count;
}

}  // namespace kvproof::impl
