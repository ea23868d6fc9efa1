#include "base/files/text_input.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <system_error>

#include "base/files/text_chunks.h"

namespace kvproof::files {

using absl::StrCat;

InputError::InputError(const std::string& message)
    : runtime_error(absl::StrReplaceAll(absl::Utf8SafeCEscape(message),
                                        {{R"(\\)", R"(\)"}, {R"(\")", "\""}, {R"(\')", "'"}})) {}

TextChunks::TextChunks(const std::string& file, bool may_be_piped)
    : is_piped_(may_be_piped && file == "-"), name_(is_piped_ ? name_of_input(file) : file) {
  if (!is_piped_) file_.open(file, std::ios::binary);
}

std::string_view TextChunks::next() {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::istream& stream = is_piped_ ? std::cin : file_;
  std::string_view chunk(buffer_.data(), stream.read(buffer_.data(), std::ssize(buffer_)).gcount());
  if (chunk.empty() && !stream.eof())
    throw InputError(StrCat(name_, ": ", std::generic_category().message(errno)));
  if (chunk.find('\0') != std::string_view::npos)
    throw InputError(name_ + ": not UTF-8 text; unpack it, or if it is UTF-16, save it as UTF-8");
  if (is_first_ && chunk.starts_with(kByteOrderMark)) chunk.remove_prefix(kByteOrderMark.size());
  is_first_ = false;
  return chunk;
}

namespace {

// Until `take` returns false.
void for_each_chunk(TextChunks chunks, const std::function<bool(std::string_view)>& take) {
  std::string_view chunk = chunks.next();
  while (!chunk.empty() && take(chunk)) chunk = chunks.next();
}

}  // namespace

std::string read_text(const std::string& file) {
  constexpr size_t kMostFileBytes = size_t{1} << 30U;
  const auto refuse = [&] { throw InputError(file + ": larger than the limit of 1 GiB"); };
  std::error_code no_size;
  if (std::filesystem::file_size(file, no_size) > kMostFileBytes && !no_size) refuse();
  std::string text;
  for_each_chunk({file, false}, [&](std::string_view chunk) {
    if (text.append(chunk).size() > kMostFileBytes) refuse();
    return true;
  });
  return text;
}

void for_each_line(std::string_view text, const ReadLine& read) {
  int64_t number = 1;
  for (size_t begin = 0; begin < text.size(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n", begin), text.size());
    if (!read(number, text.substr(begin, end - begin))) return;
    begin = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
}

void for_each_line_of_file(const std::string& file, const ReadLine& read) {
  const std::string name = name_of_input(file);
  std::string pending;
  int64_t lines = 0;
  bool goes_on = true;
  const auto read_pending = [&](size_t bytes) {
    for_each_line(std::string_view(pending).substr(0, bytes),
                  [&](int64_t, std::string_view line) { return goes_on = read(++lines, line); });
    pending.erase(0, bytes);
  };
  for_each_chunk({file, true}, [&](std::string_view chunk) {
    pending.append(chunk);
    // A last CR waits for the next chunk, which may start with its LF.
    if (chunk.ends_with('\r')) chunk.remove_suffix(1);
    const size_t held = pending.ends_with('\r') ? 1 : 0;
    if (const size_t end = chunk.find_last_of("\r\n"); end != std::string_view::npos)
      read_pending(pending.size() - held - chunk.size() + end + 1);
    if (goes_on && pending.size() > kMostLineBytes + 1)
      throw InputError(
          StrCat(name, ":", lines + 1, ": the line is longer than the limit of 64 MiB"));
    return goes_on;
  });
  if (goes_on) read_pending(pending.size());
}

std::string name_of_input(const std::string& file) { return file == "-" ? "standard input" : file; }

}  // namespace kvproof::files
