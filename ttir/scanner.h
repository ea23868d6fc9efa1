// The words, strings and brackets of MLIR's text. Spaces and comments between them are skipped.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kvproof::ttir {

class Scanner {
 public:
  // `text` is a part of `whole`, from whose start an error counts lines.
  explicit Scanner(std::string_view text, std::string_view whole = {})
      : rest_(text), whole_(whole.empty() ? text : whole) {}

  bool sees(std::string_view text);
  bool takes(std::string_view text);
  void expect(std::string_view text);
  // With no space before it.
  bool is_next(char letter) const { return rest_.starts_with(letter); }

  // A name with its sigil, or a number.
  std::string word();
  std::string string();
  // The 16 of "16xf32".
  std::optional<int64_t> dimension();
  // What lies between the bracket that comes next and its partner.
  std::string_view bracketed();
  // Or until the bracket that ends the list.
  std::string_view until_comma();

  void list(std::string_view end, const auto& read_item) {
    if (takes(end)) return;
    do {
      read_item();
    } while (takes(","));
    expect(end);
  }

  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  void skip_space();
  std::string_view until_outermost(bool stops_at_comma);

  std::string_view rest_;
  std::string_view whole_;
};

}  // namespace kvproof::ttir
