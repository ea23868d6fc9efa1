// A text file or standard input, a piece at a time.
#pragma once

#include <fstream>
#include <string>
#include <string_view>

namespace kvproof::files {

class TextChunks {
 public:
  // If `may_be_piped`, the file "-" is standard input.
  TextChunks(const std::string& file, bool may_be_piped);

  // Empty at the end, and without the byte order mark. It lives until the next call. Throws
  // InputError.
  std::string_view next();

 private:
  bool is_piped_;
  std::string name_;
  std::ifstream file_;
  std::string buffer_ = std::string(size_t{1} << 16U, '\0');
  bool is_first_ = true;
};

}  // namespace kvproof::files
