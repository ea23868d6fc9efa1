#include "cli/trace_records.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/mix.h"
#include "cli/trace_text.h"
#include "kvproof/units.h"

namespace kvproof::cli {
namespace {

constexpr size_t kMostTraceDepth = 32;
constexpr int64_t kMostRecordMebibytes = 64;
constexpr int64_t kMostConversationMebibytes = 512;
constexpr int64_t kMostNestedRecords = 1 << 18;

enum class KeyRole : uint8_t { kIgnored, kLabel, kNumber, kIds, kRecord, kRecords, kPresence };

KeyRole role_of_key(std::string_view key) {
  const auto among = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::find(keys, key) != keys.end();
  };
  if (among({"hash_ids", "input_sequence_hashes"})) return KeyRole::kIds;
  if (among({"input_length", "input_tokens", "in", "output_length", "output_tokens", "out", "t",
             "block_size", "trace_block_size"})) {
    return KeyRole::kNumber;
  }
  if (among({"session_id", "schema", "event_type", "hash_id_scope"})) return KeyRole::kLabel;
  if (among({"event", "request", "replay"})) return KeyRole::kRecord;
  if (among({"text_input", "messages", "prompt", "payload"})) return KeyRole::kPresence;
  return key == "requests" ? KeyRole::kRecords : KeyRole::kIgnored;
}

// "12" is the id 12. Any other text is only a name, of any length.
uint64_t id_named(const std::string& name) {
  uint64_t id = 0;
  if (absl::SimpleAtoi(name, &id) && absl::StrCat(id) == name) return id;
  id = name.size();
  for (const char letter : name) id = properties::mix(id, static_cast<uint8_t>(letter));
  return id;
}

class RecordBuilder final : public nlohmann::json::json_sax_t {
 public:
  using Json = nlohmann::json;

  RecordBuilder(TraceText& text, const std::function<bool(const TraceRecord&)>& take)
      : text_(text), take_(take), first_line_(text.line()) {
    text_.allow_mebibytes(kMostRecordMebibytes, "the line");
  }

  bool null() override { return scalar(nullptr); }
  bool boolean(bool value) override { return scalar(value); }
  bool binary(Json::binary_t& /*value*/) override { return true; }
  bool number_integer(int64_t value) override { return in_ids() ? add_id(value) : scalar(value); }
  bool number_unsigned(uint64_t value) override { return in_ids() ? add_id(value) : scalar(value); }

  bool number_float(double value, const std::string& digits) override {
    if (!in_ids()) return scalar(value);
    if (digits.find_first_of(".eE") == std::string::npos) return add_id(id_named(digits));
    // Some tools write every number as 4.0. Past 2^53 that would already have lost digits.
    const bool is_exact = value == std::floor(value) && std::abs(value) < 0x1p53;
    return is_exact ? add_id(static_cast<int64_t>(value)) : scalar(value);
  }

  bool string(std::string& value) override {
    if (in_ids()) return add_id(id_named(value));
    double number = 0;
    if (role_ == KeyRole::kNumber && absl::SimpleAtod(value, &number) && std::isfinite(number))
      return scalar(number);
    if (role_ == KeyRole::kIgnored || role_ == KeyRole::kPresence) return scalar(true);
    return scalar(value.size() <= 200 ? value : absl::StrCat(id_named(value)));
  }

  bool key(std::string& key) override {
    Json* record = levels_.back().value;
    role_ = record == nullptr ? KeyRole::kIgnored : role_of_key(key);
    if (role_ == KeyRole::kIgnored) return true;
    if (record->contains(key)) text_.fail(key + ": appears twice");
    slot_ = &(*record)[key];
    key_ = key;
    return true;
  }

  bool start_object(size_t /*size*/) override {
    if (levels_.empty() || (levels_.size() == 1 && levels_[0].is_list)) {
      text_.allow_mebibytes(kMostRecordMebibytes, "the line");
      first_line_ = text_.line();
      record_depth_ = levels_.size();
      record_ = Json::object();
      return open({.value = &record_});
    }
    if (in_ids()) fail_on_id("an object");
    if (Json* list = levels_.back().is_list ? levels_.back().value : nullptr) {
      if (++nested_records_ > kMostNestedRecords)
        text_.fail(absl::StrCat("requests: more than the limit of ", kMostNestedRecords));
      return open({.value = &list->emplace_back(Json::object())});
    }
    if (role_ != KeyRole::kIgnored) *slot_ = Json::object();
    return open({.value = role_ == KeyRole::kRecord ? slot_ : nullptr});
  }

  bool start_array(size_t /*size*/) override {
    if (in_ids()) fail_on_id("a list");
    if (in_records()) text_.fail("requests: expected objects, found a list");
    if (role_ == KeyRole::kIds) *slot_ = {ids_.size(), ids_.size()};
    if (role_ != KeyRole::kIds && role_ != KeyRole::kIgnored) *slot_ = Json::array();
    // A request that has a key of this name for some other purpose is no conversation.
    const bool has_records =
        role_ == KeyRole::kRecords && !levels_.back().value->contains("hash_ids");
    if (has_records && nested_records_ == 0)
      text_.allow_mebibytes(kMostConversationMebibytes, "the conversation");
    return open({.value = has_records || role_ == KeyRole::kIds ? slot_ : nullptr,
                 .is_list = true,
                 .has_ids = role_ == KeyRole::kIds,
                 .first_id = ids_.size()});
  }

  bool end_array() override {
    if (in_ids()) (*levels_.back().value)[1] = ids_.size();
    levels_.pop_back();
    if (levels_.size() == 1 && levels_[0].is_list) text_.fail("expected an object, found a list");
    return true;
  }

  bool end_object() override {
    levels_.pop_back();
    role_ = KeyRole::kIgnored;
    if (record_.is_null() || levels_.size() != record_depth_) return true;
    // The text is gone, so a complaint names the record's first line.
    const files::Source source{text_.name(), first_line_, "null"};
    const bool goes_on = take_({Field(record_, "", source), ids_});
    record_ = nullptr;
    ids_.clear();
    nested_records_ = 0;
    return goes_on;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    // The library's text starts with its own id and position, and may end with the raw input.
    std::string_view cause = std::string_view(error.what()).substr(0, 300);
    cause.remove_prefix(cause.find(cause.find(": ") == std::string::npos ? "] " : ": ") + 2);
    text_.fail(absl::StrCat(
        "not valid JSON: ", std::string(cause.substr(0, cause.find("; last read"))),
        first_line_ == text_.line() ? "" : absl::StrCat(" (it starts on line ", first_line_, ")")));
  }

 private:
  struct Level {
    Json* value = nullptr;  // Null if it is not kept.
    bool is_list = false;
    bool has_ids = false;
    size_t first_id = 0;
  };

  bool in_ids() const { return !levels_.empty() && levels_.back().has_ids; }
  bool in_records() const {
    return !levels_.empty() && levels_.back().is_list && levels_.back().value != nullptr;
  }

  [[noreturn]] void fail_on_id(const std::string& found) const {
    text_.fail(absl::StrCat(key_, "[", ids_.size() - levels_.back().first_id,
                            "]: expected a whole number or a string, found ", found));
  }

  bool add_id(uint64_t id) {
    if (ids_.size() - levels_.back().first_id == kMaxModelLen)
      text_.fail(absl::StrCat(key_, ": more than the limit of ", kMaxModelLen, " ids"));
    ids_.push_back(id);
    return true;
  }

  bool scalar(Json value) {
    if (levels_.empty()) text_.fail("expected an object, found a single value");
    if (in_ids()) fail_on_id(value.dump());
    if (in_records()) text_.fail("requests: expected objects, found a single value");
    if (levels_.size() == 1 && levels_[0].is_list)
      text_.fail("expected an object, found a list of other values");
    if (role_ == KeyRole::kLabel && value.is_number()) value = value.dump();
    if (role_ != KeyRole::kIgnored) *slot_ = std::move(value);
    role_ = KeyRole::kIgnored;
    return true;
  }

  bool open(Level level) {
    if (levels_.size() == kMostTraceDepth)
      text_.fail(absl::StrCat("nested more than ", kMostTraceDepth, " deep"));
    levels_.push_back(level);
    role_ = KeyRole::kIgnored;
    return true;
  }

  TraceText& text_;
  const std::function<bool(const TraceRecord&)>& take_;
  int64_t first_line_;
  std::vector<Level> levels_;
  Json record_;
  size_t record_depth_ = 0;
  int64_t nested_records_ = 0;
  std::deque<uint64_t> ids_;
  // Of the value that comes next.
  KeyRole role_ = KeyRole::kIgnored;
  Json* slot_ = nullptr;
  std::string key_;
};

// What people hand over in place of JSON.
void refuse_other_formats(const TraceText& text, const std::string& first_line) {
  if (first_line.starts_with("version https:"))
    text.fail("this is a Git LFS pointer; fetch the trace itself with `git lfs pull`");
  if (first_line.find_first_of("{[") != std::string::npos ||
      first_line.find_first_of(",;\t") == std::string::npos) {
    return;
  }
  if (absl::StrContains(absl::AsciiStrToLower(first_line), "hash"))
    text.fail("this is a table; write its rows as JSON, with input_length and hash_ids");
  text.fail(absl::StrCat("this table has no column of hash ids: ", kNoPrefixData));
}

}  // namespace

void read_trace_records(const std::string& file,
                        const std::function<bool(const TraceRecord&)>& take) {
  TraceText text(file);
  std::string start = text.next_value();
  refuse_other_formats(text, start);
  for (; !start.empty(); start = text.next_value()) {
    RecordBuilder builder(text, take);
    if (!nlohmann::json::sax_parse(TraceText::Iterator{&text}, TraceText::Iterator{}, &builder,
                                   nlohmann::json::input_format_t::json, /*strict=*/false)) {
      return;
    }
  }
}

}  // namespace kvproof::cli
