#include "cli/trace_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <limits>

#include "base/files/text_input.h"

namespace kvproof::cli {

TraceText::TraceText(const std::string& file)
    : chunks_(file, true), name_(files::name_of_input(file)) {}

void TraceText::fail(const std::string& cause) const {
  throw files::InputError(absl::StrCat(name_, ":", line_, ": ", cause));
}

void TraceText::allow_mebibytes(int64_t mebibytes, const char* of_what) {
  mebibytes_ = mebibytes;
  bytes_left_ = mebibytes * (1 << 20);
  limited_ = of_what;
}

std::string TraceText::next_value() {
  bytes_left_ = std::numeric_limits<int64_t>::max();
  while (has_more() && (absl::ascii_isspace(ready_[given_]) || ready_[given_] == ',')) ++given_;
  if (!has_more()) return "";
  const std::string_view rest = chunk_.substr(0, 400);
  return absl::StrCat(ready_.substr(given_), std::string(rest, 0, rest.find_first_of("\r\n")));
}

char TraceText::peek() {
  if (chunk_.empty()) chunk_ = chunks_.next();
  return chunk_.empty() ? '\0' : chunk_.front();
}

char TraceText::take() {
  const char next = peek();
  if (next == 0) return 0;
  if (--bytes_left_ < 0)
    fail(absl::StrCat(limited_, " is longer than the limit of ", mebibytes_, " MiB"));
  chunk_.remove_prefix(1);
  // A line's end belongs to that line.
  if (last_ == '\n' || (last_ == '\r' && next != '\n')) ++line_;
  return last_ = next;
}

bool TraceText::prepare() {
  ready_.clear();
  given_ = 0;
  const char next = take();
  if (next == 0) return false;
  ready_.push_back(next);
  if (next == '"') {
    is_in_string_ = !is_in_string_;
  } else if (is_in_string_) {
    if (next == '\\' && peek() != 0) ready_.push_back(take());
  } else if (next == '/' && (peek() == '/' || peek() == '*')) {
    skip_comment();
  } else if (next == 'N' || next == 'I' || (next == '-' && peek() == 'I')) {
    prepare_word();
  }
  return true;
}

void TraceText::prepare_word() {
  while (ready_.size() < 10 && absl::ascii_isalpha(peek())) ready_.push_back(take());
  if (ready_ == "NaN" || ready_ == "Infinity" || ready_ == "-Infinity") ready_ = "null";
}

void TraceText::skip_comment() {
  ready_ = " ";
  if (take() == '/') {
    while (peek() != 0 && peek() != '\n' && peek() != '\r') take();
    return;
  }
  while (take() != '*' || peek() != '/') {
    if (peek() == 0) fail("not valid JSON: a comment is not closed");
  }
  take();
}

}  // namespace kvproof::cli
