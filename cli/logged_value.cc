#include "cli/logged_value.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>

namespace kvproof::cli {
namespace {

constexpr int kMostLoggedDepth = 64;

std::string unquoted(std::string_view text) {
  std::string bare(text);
  absl::StripAsciiWhitespace(&bare);
  const bool is_quoted =
      bare.size() > 1 && bare.front() == bare.back() && (bare[0] == '\'' || bare[0] == '"');
  return is_quoted ? bare.substr(1, bare.size() - 2) : bare;
}

class LoggedReader {
 public:
  explicit LoggedReader(std::string_view text) : text_(text.substr(0, text.find('\n'))) {}

  // NOLINTNEXTLINE(misc-no-recursion): to a fixed depth.
  void read_items(LoggedValue& parent, char opener, int depth) {
    parent.has_brackets = true;
    if (depth > kMostLoggedDepth) at_ = text_.size();
    while (at_ < text_.size()) {
      LoggedValue item = read_word(opener);
      if (is_at("([{")) {
        read_items(item, text_[at_++], depth + 1);
        read_word(opener);  // As after an enum's value or a tensor's size.
      } else {
        item.is_whole = at_ < text_.size();
      }
      if (item.has_brackets || !item.text.empty() || !item.key.empty()) {
        parent.items.push_back(std::move(item));
      }
      if (is_at(")]}")) {
        ++at_;
        parent.is_whole = true;
        return;
      }
      if (is_at(",")) ++at_;
    }
  }

 private:
  bool is_at(std::string_view letters) const {
    return at_ < text_.size() && letters.find(text_[at_]) != std::string_view::npos;
  }

  void skip_quoted() {
    const char quote = text_[at_];
    for (++at_; at_ < text_.size() && text_[at_] != quote; ++at_) {
      if (text_[at_] == '\\') ++at_;
    }
  }

  // vLLM does not quote a request's id, which may hold a colon or an apostrophe.
  LoggedValue read_word(char opener) {
    const size_t begin = at_;
    std::optional<size_t> sign;
    bool may_quote = true;
    for (; at_ < text_.size() && !is_at(",([{)]}"); ++at_) {
      if (may_quote && is_at("'\"")) skip_quoted();
      const bool is_sign = opener == '{' ? is_at(":") : is_at("=") && !sign;
      if (is_sign) sign = at_;
      may_quote = is_sign || (may_quote && is_at(" \t"));
    }
    at_ = std::min(at_, text_.size());
    const size_t value = sign ? *sign + 1 : begin;
    return {unquoted(text_.substr(begin, sign.value_or(begin) - begin)),
            unquoted(text_.substr(value, at_ - value))};
  }

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace

const LoggedValue* LoggedValue::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &LoggedValue::key);
  return found == items.end() ? nullptr : &*found;
}

std::optional<int64_t> LoggedValue::number() const {
  int32_t value = 0;
  if (!is_whole || has_brackets || !absl::SimpleAtoi(text, &value)) return {};
  return value;
}

LoggedValue read_logged_fields(std::string_view text) {
  LoggedValue fields;
  LoggedReader(text).read_items(fields, '(', 0);
  return fields;
}

}  // namespace kvproof::cli
