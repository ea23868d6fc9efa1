// Reads JSON so that every complaint names the file, the line, the field and the cause.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/files/text_input.h"

namespace kvproof::files {

// Where a JSON value came from.
struct Source {
  const std::string& file;
  int64_t first_line;
  std::string_view text;
};

// A value, and its path, as in "groups[1].page_tokens". It lives for one call of a `read`.
class Field {
 public:
  Field(const nlohmann::json& value, std::string path, const Source& source)
      : value_(&value), path_(std::move(path)), source_(&source) {}

  [[noreturn]] void fail(const std::string& cause) const;
  // For a message of the form "path below this field: cause".
  [[noreturn]] void fail_below(const std::string& message) const;

  bool is_list() const;
  bool is_object() const;
  bool is_text() const;
  // Not false, zero or empty.
  bool is_set() const;
  double number(double least, double most) const;
  int64_t integer(int64_t least, int64_t most) const;
  int32_t int32(int32_t least = std::numeric_limits<int32_t>::min(),
                int32_t most = std::numeric_limits<int32_t>::max()) const {
    return static_cast<int32_t>(integer(least, most));
  }
  // Any integer that fits 64 bits, signed or not.
  uint64_t bits() const;
  bool boolean() const;
  std::string text() const;
  // The index of this text among `names`.
  int32_t choice(const std::vector<std::string>& names) const;
  std::vector<Field> items() const;

 private:
  friend class Object;
  [[noreturn]] void fail_expecting(const std::string& expected, const std::string& hint = "") const;

  const nlohmann::json* value_;
  std::string path_;
  const Source* source_;
};

// The fields of an object. One that is null counts as absent.
class Object {
 public:
  explicit Object(Field field);

  std::optional<Field> find(const std::string& key);
  Field get(const std::string& key);
  std::vector<std::string> keys() const;
  // Stands in for absent fields from now on. It must outlive them.
  void default_to(const nlohmann::json& defaults) { defaults_ = &defaults; }
  // Refuses any field that was not asked for: a misspelt one must not pass for an absent one.
  void finish() const;
  const Field& field() const { return field_; }

 private:
  Field field_;
  std::set<std::string> known_;
  const nlohmann::json* defaults_ = nullptr;
};

// Of configs and of histories. Every earlier version must go on being read.
inline constexpr int32_t kFormatVersion = 1;
void check_version(const Field& version);

enum class Dialect : uint8_t {
  kStrict,
  kPython,  // Infinity and NaN, which Python writes, are read as null.
};

// Both take UTF-8, with or without a byte order mark, and allow // comments.
void read_json(const std::string& file, const std::function<void(const Field&)>& read,
               Dialect dialect = Dialect::kStrict);
// `name` stands for the file in messages.
void read_json_text(const std::string& name, std::string_view text,
                    const std::function<void(const Field&)>& read);
// One value a line, until `read` returns false. Blank lines are skipped. "-" is standard input.
void read_json_lines(const std::string& file, const std::function<bool(const Field&)>& read);
void read_json_lines_text(const std::string& name, std::string_view text,
                          const std::function<bool(const Field&)>& read);

}  // namespace kvproof::files
