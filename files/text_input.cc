#include "files/text_input.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace kvproof::files {

using absl::StrCat;

InputError::InputError(const std::string& message)
    : runtime_error(absl::StrReplaceAll(absl::Utf8SafeCEscape(message),
                                        {{R"(\\)", R"(\)"}, {R"(\")", "\""}, {R"(\')", "'"}})) {}

std::string read_text(const std::string& file) {
  constexpr size_t kMostFileBytes = size_t{1} << 30U;
  const auto fail = [&](const std::string& cause) { throw InputError(StrCat(file, ": ", cause)); };
  const std::string too_large = "larger than the limit of 1 GiB";
  std::error_code no_size;
  if (std::filesystem::file_size(file, no_size) > kMostFileBytes && !no_size) fail(too_large);
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  std::string chunk(size_t{1} << 16U, '\0');
  while (stream.read(chunk.data(), std::ssize(chunk)).gcount() > 0) {
    const std::string_view read(chunk.data(), stream.gcount());
    if (read.find('\0') != std::string_view::npos)
      fail("not UTF-8 text; if it is UTF-16, save it as UTF-8");
    if (text.append(read).size() > kMostFileBytes) fail(too_large);
  }
  if (!stream.eof()) fail(std::generic_category().message(errno));
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

void for_each_line(std::string_view text,
                   const std::function<bool(int64_t number, std::string_view line)>& read) {
  int64_t number = 1;
  for (size_t begin = 0; begin < text.size(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n", begin), text.size());
    if (!read(number, text.substr(begin, end - begin))) return;
    begin = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
}

}  // namespace kvproof::files
