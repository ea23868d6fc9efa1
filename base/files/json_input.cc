#include "base/files/json_input.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/files/spelling.h"

namespace kvproof::files {
namespace {

using absl::StrCat;
using nlohmann::json;

constexpr size_t kMostDepth = 32;

[[noreturn]] void fail_at(const Source& source, size_t offset, const std::string& what) {
  const std::string_view before = source.text.substr(0, offset);
  throw InputError(
      StrCat(source.file, ":", source.first_line + std::ranges::count(before, '\n'), ": ", what));
}

std::string child_path(const std::string& path, const std::string& key) {
  return StrCat(path, path.empty() ? "" : ".", key.substr(0, 80));
}

// The parser keeps no positions and lets a later key replace an earlier one, so this pass over the
// text refuses repeated keys, and finds where a path is.
class Scanner final : public json::json_sax_t {
 public:
  Scanner(const Source& source, std::optional<std::string> target)
      : source_(source), stream_(std::string(source.text)), target_(std::move(target)) {
    json::sax_parse(stream_, this, json::input_format_t::json, true, true);
  }

  // Of the target, or else of the nearest value around it.
  size_t target_offset() const { return target_offset_; }

  bool null() override { return begin_value(); }
  bool boolean(bool /*value*/) override { return begin_value(); }
  bool number_integer(int64_t /*value*/) override { return begin_value(); }
  bool number_unsigned(uint64_t /*value*/) override { return begin_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return begin_value();
  }
  bool string(std::string& /*value*/) override { return begin_value(); }
  bool binary(json::binary_t& /*value*/) override { return begin_value(); }
  bool start_object(size_t /*size*/) override { return open(false); }
  bool start_array(size_t /*size*/) override { return open(true); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& key) override {
    levels_.back().key = key;
    if (!levels_.back().keys.insert(key).second)
      fail_at(source_, offset(), StrCat(path(), ": appears twice"));
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const json::exception& error) override {
    // The library's text starts with its own id and position, and may end with the raw input.
    std::string cause = error.what();
    cause = cause.substr(cause.find(cause.find(": ") == std::string::npos ? "] " : ": ") + 2);
    cause = cause.substr(0, std::min(cause.find("; last read"), size_t{200}));
    const std::string place = levels_.empty() || path().empty() ? "" : StrCat(" near ", path());
    fail_at(source_, std::max<size_t>(position, 1) - 1,
            StrCat("not valid JSON", place, ": ", cause));
  }

 private:
  struct Level {
    bool is_list = false;
    int64_t index = -1;
    std::string key;
    std::set<std::string> keys;
  };

  // The lexer may have read one character past the value.
  size_t offset() {
    return std::max<int64_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in), 1) - 1;
  }

  std::string path() const {
    std::string path;
    for (const Level& level : levels_) {
      if (level.is_list && level.index >= 0) absl::StrAppend(&path, "[", level.index, "]");
      if (!level.keys.empty()) path = child_path(path, level.key);
    }
    return path;
  }

  bool begin_value() {
    if (!levels_.empty()) ++levels_.back().index;
    if (!target_) return true;
    const std::string here = path();
    if (here.empty() || here == target_ || target_->starts_with(here + ".") ||
        target_->starts_with(here + "[")) {
      target_offset_ = offset();
    }
    return true;
  }

  bool open(bool is_list) {
    begin_value();
    if (levels_.size() == kMostDepth)
      fail_at(source_, offset(), StrCat("nested more than ", kMostDepth, " deep"));
    levels_.push_back({is_list});
    return true;
  }

  bool close() {
    levels_.pop_back();
    return true;
  }

  const Source& source_;
  std::istringstream stream_;
  std::optional<std::string> target_;
  size_t target_offset_ = 0;
  std::vector<Level> levels_;
};

[[noreturn]] void fail_on(const Source& source, const std::string& path, const std::string& cause) {
  fail_at(source, Scanner(source, path).target_offset(),
          path.empty() ? cause : StrCat(path, ": ", cause));
}

json parse(const Source& source) {
  if (source.text.size() > kMostLineBytes)
    fail_at(source, 0, "the value is longer than the limit of 64 MiB");
  const Scanner checks_the_text(source, std::nullopt);
  return json::parse(source.text, nullptr, true, true);
}

ReadLine line_reader(const std::string& name, const std::function<bool(const Field&)>& read) {
  return [name, read](int64_t number, std::string_view line) {
    const size_t first = line.find_first_not_of(" \t");
    if (first == std::string_view::npos || line.substr(first).starts_with("//")) return true;
    const Source source{name, number, line};
    return read(Field(parse(source), "", source));
  };
}

}  // namespace

void Field::fail(const std::string& cause) const { fail_on(*source_, path_, cause); }

void Field::fail_below(const std::string& message) const {
  const size_t colon = message.find(": ");
  fail_on(*source_, StrCat(path_, path_.empty() ? "" : ".", message.substr(0, colon)),
          message.substr(colon + 2));
}

void Field::fail_expecting(const std::string& expected, const std::string& hint) const {
  const std::string found = is_list()     ? "a list"
                            : is_object() ? "an object"
                                          : value_->dump(-1, ' ', true);
  fail(StrCat("expected ", expected, ", found ", found.substr(0, 80), hint));
}

bool Field::is_list() const { return value_->is_array(); }
bool Field::is_object() const { return value_->is_object(); }
bool Field::is_text() const { return value_->is_string(); }

bool Field::is_set() const {
  return is_text() ? !text().empty() : !value_->empty() && *value_ != false && *value_ != 0;
}

double Field::number(double least, double most) const {
  if (!value_->is_number() || *value_ < least || *value_ > most) {
    fail_expecting(StrCat("a number from ", least, " to ", most));
  }
  return value_->get<double>();
}

uint64_t Field::bits() const {
  if (value_->is_number_integer()) return value_->get<uint64_t>();
  // Some tools write every number as 4.0. Past 2^53 that would already have lost digits.
  const double number = value_->is_number() ? value_->get<double>() : NAN;
  if (number != std::floor(number) || std::abs(number) >= 0x1p53)
    fail_expecting("a whole number of up to 64 bits");
  return static_cast<int64_t>(number);
}

int64_t Field::integer(int64_t least, int64_t most) const {
  if (!value_->is_number()) fail_expecting("a whole number");
  const auto number = static_cast<int64_t>(bits());
  if (number < least || number > most || (value_->is_number_unsigned() && number < 0)) {
    fail_expecting(StrCat("a number from ", least, " to ", most));
  }
  return number;
}

bool Field::boolean() const {
  if (!value_->is_boolean()) fail_expecting("true or false");
  return value_->get<bool>();
}

std::string Field::text() const {
  if (!is_text()) fail_expecting("a string");
  return value_->get<std::string>();
}

int32_t Field::choice(const std::vector<std::string>& names) const {
  const auto found = is_text() ? std::ranges::find(names, text()) : names.end();
  if (found == names.end()) {
    const std::optional<std::string> meant = is_text() ? nearest(text(), names) : std::nullopt;
    fail_expecting(StrCat("one of ", absl::StrJoin(names, ", ")),
                   meant ? StrCat("; did you mean \"", *meant, "\"?") : "");
  }
  return static_cast<int32_t>(found - names.begin());
}

std::vector<Field> Field::items() const {
  if (!is_list()) fail_expecting("a list");
  std::vector<Field> items;
  items.reserve(value_->size());
  for (const json& item : *value_)
    items.emplace_back(item, StrCat(path_, "[", items.size(), "]"), *source_);
  return items;
}

Object::Object(Field field) : field_(std::move(field)) {
  if (!field_.is_object()) field_.fail_expecting("an object");
}

std::optional<Field> Object::find(const std::string& key) {
  known_.insert(key);
  const json* object =
      defaults_ == nullptr || field_.value_->contains(key) ? field_.value_ : defaults_;
  const auto found = object->find(key);
  if (found == object->end() || found->is_null()) return {};
  return Field(*found, child_path(field_.path_, key), *field_.source_);
}

Field Object::get(const std::string& key) {
  std::optional<Field> found = find(key);
  if (found) return *found;
  std::vector<std::string> others = keys();
  std::erase_if(others, [&](const std::string& other) {
    return known_.contains(other) || !nearest(other, {key});
  });
  if (others.empty()) fail_on(*field_.source_, child_path(field_.path_, key), "is missing");
  // It may be a field in its own right, so the message claims no more than that this one is absent.
  fail_at(*field_.source_,
          Scanner(*field_.source_, child_path(field_.path_, others[0])).target_offset(),
          StrCat(child_path(field_.path_, key), ": is missing; did you mean it by \"", others[0],
                 "\"?"));
}

std::vector<std::string> Object::keys() const {
  std::vector<std::string> all;
  for (const auto& item : field_.value_->items()) all.push_back(item.key());
  return all;
}

void Object::finish() const {
  for (const auto& item : field_.value_->items()) {
    if (known_.contains(item.key())) continue;
    const std::string meant = suggestion(item.key(), {known_.begin(), known_.end()});
    fail_on(*field_.source_, child_path(field_.path_, item.key()),
            StrCat("is not a field here; ", meant, meant.empty() ? "those" : "The fields", " are ",
                   absl::StrJoin(known_, ", ")));
  }
}

void check_version(const Field& version) {
  if (version.int32(1) > kFormatVersion) {
    version.fail(
        StrCat("a later kvproof wrote this; this one reads up to version ", kFormatVersion));
  }
}

void read_json(const std::string& file, const std::function<void(const Field&)>& read,
               Dialect dialect) {
  std::string text = read_text(file);
  if (dialect == Dialect::kPython) {
    absl::StrReplaceAll({{"-Infinity", "null"}, {"Infinity", "null"}, {"NaN", "null"}}, &text);
  }
  read_json_text(file, text, read);
}

void read_json_text(const std::string& name, std::string_view text,
                    const std::function<void(const Field&)>& read) {
  const Source source{name, 1, text};
  read(Field(parse(source), "", source));
}

void read_json_lines(const std::string& file, const std::function<bool(const Field&)>& read) {
  for_each_line_of_file(file, line_reader(name_of_input(file), read));
}

void read_json_lines_text(const std::string& name, std::string_view text,
                          const std::function<bool(const Field&)>& read) {
  for_each_line(text, line_reader(name, read));
}

}  // namespace kvproof::files
