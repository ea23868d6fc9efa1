// The characters of a trace, as a JSON parser wants them. No line is ever held whole.
#pragma once

#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

#include "base/files/text_chunks.h"

namespace kvproof::cli {

// Drops comments, and gives null for the NaN and Infinity that Python writes.
class TraceText {
 public:
  // The default one is the end.
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    char operator*() const { return text->ready_[text->given_]; }
    Iterator& operator++() {
      ++text->given_;
      return *this;
    }
    bool operator==(const Iterator& /*end*/) const { return !text->has_more(); }

    TraceText* text = nullptr;
  };

  explicit TraceText(const std::string& file);

  // Goes to the next value, and gives the start of its line from there. Empty at the end.
  std::string next_value();
  // From now on, reading more than this is an error.
  void allow_mebibytes(int64_t mebibytes, const char* of_what);

  const std::string& name() const { return name_; }
  int64_t line() const { return line_; }
  [[noreturn]] void fail(const std::string& cause) const;

 private:
  bool has_more() { return given_ < ready_.size() || prepare(); }
  bool prepare();
  void prepare_word();
  void skip_comment();
  char peek();  // Zero at the end, which no text holds.
  char take();

  files::TextChunks chunks_;
  std::string name_;
  std::string_view chunk_;
  std::string ready_;
  size_t given_ = 0;
  bool is_in_string_ = false;
  char last_ = 0;
  int64_t line_ = 1;
  int64_t mebibytes_ = 0;
  int64_t bytes_left_ = 0;
  const char* limited_ = "";
};

}  // namespace kvproof::cli
