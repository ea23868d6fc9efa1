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

namespace kvproof::files {

using absl::StrCat;

InputError::InputError(const std::string& message)
    : runtime_error(absl::StrReplaceAll(absl::Utf8SafeCEscape(message),
                                        {{R"(\\)", R"(\)"}, {R"(\")", "\""}, {R"(\')", "'"}})) {}

namespace {

// Without the byte order mark, and until `take` returns false.
void for_each_chunk(std::istream& stream, const std::string& name,
                    const std::function<bool(std::string_view)>& take) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string buffer(size_t{1} << 16U, '\0');
  for (bool is_first = true; stream.read(buffer.data(), std::ssize(buffer)).gcount() > 0;
       is_first = false) {
    std::string_view chunk(buffer.data(), stream.gcount());
    if (chunk.find('\0') != std::string_view::npos) {
      throw InputError(name + ": not UTF-8 text; unpack it, or if it is UTF-16, save it as UTF-8");
    }
    if (is_first && chunk.starts_with(kByteOrderMark)) chunk.remove_prefix(kByteOrderMark.size());
    if (!take(chunk)) return;
  }
  if (!stream.eof()) throw InputError(StrCat(name, ": ", std::generic_category().message(errno)));
}

}  // namespace

std::string read_text(const std::string& file) {
  constexpr size_t kMostFileBytes = size_t{1} << 30U;
  const auto refuse = [&] { throw InputError(file + ": larger than the limit of 1 GiB"); };
  std::error_code no_size;
  if (std::filesystem::file_size(file, no_size) > kMostFileBytes && !no_size) refuse();
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  for_each_chunk(stream, file, [&](std::string_view chunk) {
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
  std::ifstream stream;
  if (file != "-") stream.open(file, std::ios::binary);
  for_each_chunk(file == "-" ? std::cin : stream, name, [&](std::string_view chunk) {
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
