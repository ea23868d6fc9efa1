// Reads values as Python programs log them: a loose mix of repr and JSON, perhaps cut short.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kvproof::cli {

struct LoggedValue {
  std::string key;   // Before its = or :, if it has one.
  std::string text;  // A number or a word without its quotes, or the name before a bracket.
  std::vector<LoggedValue> items;
  bool has_brackets = false;
  bool is_whole = false;  // Whether its end is in the text.

  const LoggedValue* find(std::string_view name) const;
  bool is_none() const { return is_whole && (text == "None" || text == "null"); }
  std::optional<int64_t> number() const;
};

// The text is what follows an opening parenthesis. Reads to the closing one or the end of the line.
LoggedValue read_logged_fields(std::string_view text);

}  // namespace kvproof::cli
