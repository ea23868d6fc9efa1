#include "ttir/scanner.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "ttir/kernel.h"

namespace kvproof::ttir {
namespace {

bool is_among(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

}  // namespace

void Scanner::skip_space() {
  while (!rest_.empty() && (absl::ascii_isspace(rest_.front()) || rest_.starts_with("//"))) {
    rest_.remove_prefix(rest_.front() == '/' ? std::min(rest_.find('\n'), rest_.size()) : 1);
  }
}

bool Scanner::sees(std::string_view text) {
  skip_space();
  return rest_.starts_with(text);
}

bool Scanner::takes(std::string_view text) {
  if (!sees(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

void Scanner::expect(std::string_view text) {
  if (!takes(text)) refuse(absl::StrCat("`", std::string(text), "` is missing"));
}

std::string Scanner::word() {
  skip_space();
  const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, [](char letter) {
                           return absl::ascii_isalnum(letter) || is_among(letter, "%#^!_.$-");
                         }));
  rest_.remove_prefix(word.size());
  return word;
}

std::string Scanner::string() {
  expect("\"");
  std::string text;
  while (!is_next('"')) {
    if (rest_.size() < 2) refuse("a string does not end");
    size_t letters = 1;
    if (!is_next('\\')) {
      text += rest_.front();
    } else if (rest_.size() > 2 && absl::ascii_isxdigit(rest_[1])) {
      text += static_cast<char>(integer_of(absl::StrCat("0x", std::string(rest_.substr(1, 2)))));
      letters = 3;
    } else {
      text += rest_[1];
      letters = 2;
    }
    rest_.remove_prefix(letters);
  }
  rest_.remove_prefix(1);
  return text;
}

std::optional<int64_t> Scanner::dimension() {
  const size_t digits = rest_.find_first_not_of("0123456789");
  if (digits == 0 || digits == std::string_view::npos || rest_[digits] != 'x') return {};
  const int64_t size = integer_of(rest_.substr(0, digits));
  rest_.remove_prefix(digits + 1);
  return size;
}

std::string_view Scanner::until_outermost(bool stops_at_comma) {
  const std::string_view start = rest_;
  for (int depth = 0;;) {
    if (rest_.empty()) refuse("a bracket is not closed");
    const char letter = rest_.front();
    if (letter == '"') {
      string();
      continue;
    }
    const bool closes = is_among(letter, ")]}>");
    if (depth == 0 && (closes || (stops_at_comma && letter == ','))) break;
    depth += closes ? -1 : static_cast<int>(is_among(letter, "([{<"));
    rest_.remove_prefix(rest_.starts_with("->") ? 2 : 1);
  }
  return start.substr(0, start.size() - rest_.size());
}

std::string_view Scanner::bracketed() {
  skip_space();
  if (rest_.empty() || !is_among(rest_.front(), "([{<")) refuse("a bracket is missing");
  rest_.remove_prefix(1);
  const std::string_view inside = until_outermost(false);
  rest_.remove_prefix(1);
  return inside;
}

std::string_view Scanner::until_comma() {
  skip_space();
  return until_outermost(true);
}

void Scanner::refuse(const std::string& cause) const {
  const auto line = 1 + std::count(whole_.begin(), rest_.begin(), '\n');
  throw Unsupported(absl::StrCat("Triton's IR cannot be read: line ", line, ": ", cause));
}

}  // namespace kvproof::ttir
