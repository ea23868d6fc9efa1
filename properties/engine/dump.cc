// Turns named arrays into a Dump.
#include "properties/engine/dump.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>
#include <stdexcept>
#include <utility>

namespace kvproof::contracts {
namespace {

using absl::StrCat;

// Small enough that no product of a size and a length overflows.
constexpr int64_t kMostSize = (int64_t{1} << 31) - 1;

// The arrays of one group, or with an empty name those of the step too. Each is taken once.
class Keys {
 public:
  Keys(std::map<std::string, Numbers>& arrays, const std::string& group)
      : arrays_(arrays), prefix_(group.empty() ? "" : group + ".") {}

  [[noreturn]] void fail(const std::string& key, const std::string& cause) const {
    throw std::invalid_argument(StrCat(prefix_, key, ": ", cause));
  }

  std::optional<Numbers> take(const std::string& key, size_t axes) {
    auto node = arrays_.extract(prefix_ + key);
    if (node.empty()) return {};
    Numbers& array = node.mapped();
    if (array.shape.size() != axes && !(axes < 2 && array.values.size() == 1)) {
      constexpr const char* kExpected[] = {"one number", "a list", "a table"};
      fail(key, StrCat("expected ", kExpected[axes], ", found the shape (",
                       absl::StrJoin(array.shape, ", "), ")"));
    }
    return std::move(array);
  }

  std::optional<std::vector<int64_t>> list(const std::string& key, int64_t least, int64_t most,
                                           size_t axes = 1) {
    std::optional<Numbers> array = take(key, axes);
    if (!array) return {};
    for (const int64_t value : array->values) {
      if (value < least || value > most) {
        fail(key, StrCat("expected numbers from ", least, " to ", most, ", found ", value));
      }
    }
    return std::move(array->values);
  }

  std::optional<int64_t> number(const std::string& key, int64_t least, int64_t most = kMostSize) {
    const std::optional<std::vector<int64_t>> one = list(key, least, most, 0);
    return one ? std::optional(one->front()) : std::nullopt;
  }

 private:
  std::map<std::string, Numbers>& arrays_;
  std::string prefix_;
};

void read_table(Keys& keys, DumpGroup& group) {
  std::optional<Numbers> table = keys.take("block_table", 2);
  std::optional<std::vector<int64_t>> shape = keys.list("block_table_shape", 0, kMostSize);
  if (table) {
    if (shape && *shape != table->shape)
      keys.fail("block_table_shape", "is not that of block_table");
    shape = table->shape;
    group.cells = std::move(table->values);
  }
  if (!shape) keys.fail("block_table", "is missing; block_table_shape would do too");
  if (shape->size() != 2) keys.fail("block_table_shape", "expected rows and columns");
  group.rows = (*shape)[0];
  group.columns = (*shape)[1];
}

void read_cache(Keys& keys, DumpGroup& group) {
  const std::optional<int64_t> page_tokens = keys.number("page_tokens", 1);
  std::vector<int64_t> shape =
      keys.list("cache_shape", 1, kMostSize).value_or(std::vector<int64_t>{});
  // Keys and values in one tensor, as FlashAttention and FlashInfer take them.
  if (shape.size() == 5 && (shape[0] == 2 || shape[1] == 2)) {
    shape.erase(shape.begin() + (shape[1] == 2 ? 1 : 0));
  }
  if (!shape.empty()) group.pages = shape[0];
  if (group.ring_tokens > 0) return;
  if (!page_tokens && shape.size() < 2) {
    keys.fail("cache_shape", "must start with the pages and the rows of one, or give page_tokens");
  }
  group.page_tokens = page_tokens ? *page_tokens : shape[1] * group.entry_tokens;
  if (group.page_tokens > kMostSize || group.page_tokens % group.entry_tokens != 0) {
    keys.fail("entry_tokens", StrCat(group.entry_tokens, " does not go with pages of ",
                                     group.page_tokens, " tokens"));
  }
}

DumpGroup read_group(std::map<std::string, Numbers>& arrays, const std::string& name) {
  Keys keys(arrays, name);
  DumpGroup group{name.empty() ? "cache" : name};
  group.entry_tokens = keys.number("entry_tokens", 1).value_or(1);
  group.window_tokens = keys.number("window_tokens", 0).value_or(0);
  group.ring_tokens = keys.number("ring_tokens", 0).value_or(0);
  group.tensor = keys.number("tensor", INT64_MIN, INT64_MAX);
  group.slots = keys.list("slots", INT64_MIN, INT64_MAX);
  read_table(keys, group);
  read_cache(keys, group);
  return group;
}

// A misspelt key must not pass for an absent one.
std::set<std::string> group_names(const std::map<std::string, Numbers>& arrays) {
  const std::set<std::string> step_keys = {"max_model_len", "null_block", "pad_slot",
                                           "query_start_loc", "seq_lens"};
  const std::set<std::string> group_keys = {
      "block_table",  "block_table_shape", "cache_shape", "entry_tokens",
      "page_tokens",  "ring_tokens",       "slots",       "tensor",
      "window_tokens"};
  std::set<std::string> names;
  for (const auto& [key, array] : arrays) {
    if (step_keys.contains(key)) continue;
    const size_t dot = key.rfind('.');
    if (dot == 0 || !group_keys.contains(key.substr(dot + 1))) {
      throw std::invalid_argument(StrCat(key, ": is not a key; a step has ",
                                         absl::StrJoin(step_keys, ", "), ", and a group has ",
                                         absl::StrJoin(group_keys, ", ")));
    }
    names.insert(dot == std::string::npos ? "" : key.substr(0, dot));
  }
  if (names.empty()) names.insert("");
  return names;
}

}  // namespace

Dump read_dump(std::map<std::string, Numbers> arrays) {
  const std::set<std::string> names = group_names(arrays);
  Keys keys(arrays, "");
  std::optional<std::vector<int64_t>> seq_lens = keys.list("seq_lens", -kMostSize, kMostSize);
  if (!seq_lens) keys.fail("seq_lens", "is missing");
  Dump dump{std::move(*seq_lens), keys.list("query_start_loc", -kMostSize, kMostSize),
            keys.number("max_model_len", 1)};
  dump.null_block = keys.number("null_block", -kMostSize).value_or(dump.null_block);
  dump.pad_slot = keys.number("pad_slot", INT64_MIN, INT64_MAX).value_or(dump.pad_slot);
  for (const std::string& name : names) {
    if (dump.groups.emplace_back(read_group(arrays, name)).slots && !dump.query_start_loc) {
      keys.fail("query_start_loc", "is missing, so slots cannot be told apart by request");
    }
  }
  return dump;
}

}  // namespace kvproof::contracts
