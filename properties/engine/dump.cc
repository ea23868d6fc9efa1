// Turns named arrays into a Dump.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

#include "base/words.h"
#include "properties/engine/dump_step.h"

namespace kvproof::contracts {
namespace {

using absl::StrCat;

constexpr int64_t kMostDumpRanks = 1024;
constexpr int64_t kMostDumpDrafts = 1024;

// The arrays of one group, or with an empty prefix those of the step too. Each is taken once.
class Keys {
 public:
  Keys(DumpArrays& arrays, std::string prefix) : arrays_(arrays), prefix_(std::move(prefix)) {}

  [[noreturn]] void fail(const std::string& key, const std::string& cause) const {
    throw std::invalid_argument(StrCat(prefix_, key, ": ", cause));
  }

  size_t axes_of(const std::string& key) const {
    return arrays_.contains(prefix_ + key) ? arrays_.at(prefix_ + key).shape.size() : 0;
  }

  std::optional<std::string> word(const std::string& key) {
    auto node = arrays_.extract(prefix_ + key);
    if (node.empty()) return {};
    if (node.mapped().word.empty()) fail(key, "expected a word");
    return node.mapped().word;
  }

  std::optional<Numbers> take(const std::string& key, size_t axes) {
    auto node = arrays_.extract(prefix_ + key);
    if (node.empty()) return {};
    Numbers& array = node.mapped();
    if (!array.word.empty()) fail(key, "expected numbers, found " + properties::quoted(array.word));
    if (array.shape.size() != axes && !(axes < 2 && array.values.size() == 1)) {
      constexpr const char* kExpected[] = {"one number", "a list", "a table"};
      fail(key, StrCat("expected ", kExpected[axes], ", found the shape (",
                       absl::StrJoin(array.shape, ", "), ")"));
    }
    return std::move(array);
  }

  std::optional<std::vector<int64_t>> list(const std::string& key, int64_t least = -kMostDumpSize,
                                           int64_t most = kMostDumpSize, size_t axes = 1) {
    std::optional<Numbers> array = take(key, axes);
    if (!array) return {};
    for (const int64_t value : array->values) {
      if (value < least || value > most) {
        fail(key, StrCat("expected numbers from ", least, " to ", most, ", found ", value));
      }
    }
    return std::move(array->values);
  }

  std::optional<int64_t> number(const std::string& key, int64_t least,
                                int64_t most = kMostDumpSize) {
    const std::optional<std::vector<int64_t>> one = list(key, least, most, 0);
    return one ? std::optional(one->front()) : std::nullopt;
  }

 private:
  DumpArrays& arrays_;
  std::string prefix_;
};

void read_conventions(Keys& keys, DumpConventions& own) {
  if (const auto null_block = keys.number("null_block", -kMostDumpSize))
    own.null_block = null_block;
  own.pad_slot = keys.number("pad_slot", INT64_MIN, INT64_MAX).value_or(own.pad_slot);
  own.ranks = keys.number("ranks", 1, kMostDumpRanks).value_or(own.ranks);
  own.rank = keys.number("rank", 0, own.ranks - 1).value_or(own.rank % own.ranks);
  own.interleave_tokens = keys.number("interleave_tokens", 1).value_or(own.interleave_tokens);
  own.draft_tokens = keys.number("draft_tokens", 0, kMostDumpDrafts).value_or(own.draft_tokens);
}

void read_indptr(Keys& keys, DumpGroup& group) {
  group.cells = keys.list("paged_kv_indices", INT64_MIN, INT64_MAX);
  group.last_page_len = keys.list("paged_kv_last_page_len");
  if (!group.cells) keys.fail("paged_kv_indices", "is missing");
  if (group.indptr->empty()) keys.fail("paged_kv_indptr", "is empty");
  if (!group.is_paged()) keys.fail("paged_kv_indptr", "is not for a state or a ring");
  group.rows = std::ssize(*group.indptr) - 1;
  group.is_context_only = keys.number("context_only", 0, 1).value_or(0) == 1;
}

void read_table(Keys& keys, DumpGroup& group) {
  // A request has one state or ring, so their indices are often a plain list.
  const bool is_list = !group.is_paged() && keys.axes_of("block_table") == 1;
  std::optional<Numbers> table = keys.take("block_table", is_list ? 1 : 2);
  std::optional<std::vector<int64_t>> shape = keys.list("block_table_shape", 0);
  if (table) {
    if (shape && *shape != table->shape)
      keys.fail("block_table_shape", "is not that of block_table");
    shape = table->shape;
    if (is_list) shape->push_back(1);
    group.cells = std::move(table->values);
  }
  if (!shape) {
    keys.fail("block_table", "is missing; block_table_shape or paged_kv_indptr would do too");
  }
  if (shape->size() != 2) keys.fail("block_table_shape", "expected rows and columns");
  group.rows = (*shape)[0];
  group.columns = (*shape)[1];
  group.blocks_per_row = keys.list("blocks_per_row", 0, group.columns);
  if (group.blocks_per_row) group.rows = std::min(group.rows, std::ssize(*group.blocks_per_row));
}

// A letter for each axis of the cache.
std::string read_layout(Keys& keys, const std::vector<int64_t>& shape) {
  const std::optional<std::string> given = keys.word("cache_layout");
  const bool has_halves = shape.size() == 5 && (shape[0] == 2 || shape[1] == 2);
  const std::string pages = !has_halves ? "B" : shape[1] == 2 ? "BK" : "KB";
  if (!given) return (pages + "N").substr(0, shape.size());
  std::string layout = absl::AsciiStrToUpper(*given);
  // FlashInfer's names are of a page's axes alone.
  if (layout == "NHD" || layout == "HND") layout = pages + layout;
  // vLLM's names have an axis of layers, which one layer's tensor lacks.
  if (layout.size() == shape.size() + 1) std::erase(layout, 'L');
  const auto count = [&](char letter) { return std::ranges::count(layout, letter); };
  if (layout.size() != shape.size() || layout.find_first_not_of("BNSHCDKL") != std::string::npos ||
      count('B') + count('S') != 1 || count('N') + count('S') > 1) {
    keys.fail("cache_layout",
              StrCat("expected a letter for each of cache_shape's ", shape.size(),
                     " axes, as in BHNC: B for pages and N for their rows, or S for slots, and H, "
                     "C, K or L for the rest; found ",
                     properties::quoted(*given)));
  }
  return layout;
}

void read_cache(Keys& keys, DumpGroup& group) {
  std::optional<int64_t> page_tokens = keys.number("page_tokens", 1);
  group.cache_shape = keys.list("cache_shape", 1).value_or(std::vector<int64_t>{});
  const std::string layout = read_layout(keys, group.cache_shape);
  const auto axis = [&](char letter) {
    const size_t at = layout.find(letter);
    return at == std::string::npos ? std::nullopt : std::optional(group.cache_shape[at]);
  };
  group.pages = axis('B') ? axis('B') : axis('S');
  if (group.ring_tokens > 0 || group.state_mode == StateMode::kNone) return;
  if (group.state_mode && !page_tokens) {
    keys.fail("page_tokens", "is missing; for states it is the tokens that a column stands for");
  }
  if (!page_tokens && !axis('N') && !axis('S')) {
    keys.fail("cache_shape", "must start with the pages and the rows of one, or give page_tokens");
  }
  group.page_tokens = page_tokens.value_or(axis('N').value_or(1) * group.entry_tokens);
  if (group.page_tokens > kMostDumpSize || group.page_tokens % group.entry_tokens != 0) {
    keys.fail("entry_tokens", StrCat(group.entry_tokens, " does not go with pages of ",
                                     group.page_tokens, " tokens"));
  }
  if (axis('S') && group.is_paged()) group.pages = ceil_div(*axis('S'), group.page_rows());
}

std::optional<StateMode> read_state_mode(Keys& keys) {
  const std::optional<std::string> mode = keys.word("state_mode");
  if (!mode) return {};
  if (*mode == "none") return StateMode::kNone;
  if (*mode == "align") return StateMode::kAlign;
  if (*mode == "all") return StateMode::kAll;
  keys.fail("state_mode", "expected none, align or all, found " + properties::quoted(*mode));
}

DumpGroup read_group(DumpArrays& arrays, const std::string& name, const DumpConventions& step) {
  DumpGroup group{step, name.empty() ? "cache" : name, name.empty() ? "" : name + "."};
  Keys keys(arrays, group.prefix);
  read_conventions(keys, group);
  group.entry_tokens = keys.number("entry_tokens", 1).value_or(1);
  group.window_tokens = keys.number("window_tokens", 0).value_or(0);
  group.chunk_tokens = keys.number("chunk_tokens", 0).value_or(0);
  group.sink_tokens = keys.number("sink_tokens", 0).value_or(0);
  group.ring_tokens = keys.number("ring_tokens", 0).value_or(0);
  group.state_mode = read_state_mode(keys);
  if (group.state_mode && (group.entry_tokens > 1 || group.ring_tokens > 0)) {
    keys.fail("state_mode", "does not go with entry_tokens or ring_tokens");
  }
  if (!group.is_paged()) group.ranks = 1, group.rank = 0;  // Every rank has all of these.
  group.tensor = keys.number("tensor", INT64_MIN, INT64_MAX);
  group.slots = keys.list("slots", INT64_MIN, INT64_MAX);
  if (group.state_mode) group.slots.reset();  // vLLM makes them, but no kernel takes them.
  group.indptr = keys.list("paged_kv_indptr");
  (group.indptr ? read_indptr : read_table)(keys, group);
  // Such a table has no unused cells, so it needs no null block.
  group.null_block = group.null_block.value_or(group.indptr ? -1 : 0);
  read_cache(keys, group);
  return group;
}

// The engines' own names.
void rename_aliases(DumpArrays& arrays) {
  const std::map<std::string, std::string> aliases = {
      {"qo_indptr", "query_start_loc"},   {"slot_mapping", "slots"},
      {"out_cache_loc", "slots"},         {"kv_indptr", "paged_kv_indptr"},
      {"kv_indices", "paged_kv_indices"}, {"kv_last_page_len", "paged_kv_last_page_len"}};
  DumpArrays renamed;
  for (auto& [key, array] : arrays) {
    const size_t begin = key.rfind('.') + 1;
    const auto alias = aliases.find(key.substr(begin));
    const std::string own = alias == aliases.end() ? key : key.substr(0, begin) + alias->second;
    if (!renamed.try_emplace(own, std::move(array)).second) {
      throw std::invalid_argument(own + ": is given under two names");
    }
  }
  arrays = std::move(renamed);
}

// A misspelt key must not pass for an absent one.
std::set<std::string> group_names(const DumpArrays& arrays) {
  using Names = std::set<std::string>;
  static const Names step_keys =
      absl::StrSplit("max_model_len query_start_loc requests seq_lens strict", ' ');
  static const Names shared_keys =
      absl::StrSplit("draft_tokens interleave_tokens null_block pad_slot rank ranks", ' ');
  static const Names group_keys = absl::StrSplit(
      "block_table block_table_shape blocks_per_row cache_layout cache_shape chunk_tokens "
      "context_only entry_tokens page_tokens paged_kv_indices paged_kv_indptr "
      "paged_kv_last_page_len ring_tokens sink_tokens slots state_mode tensor window_tokens",
      ' ');
  Names names;
  for (const auto& [key, array] : arrays) {
    if (step_keys.contains(key) || shared_keys.contains(key)) continue;
    const size_t dot = key.rfind('.');
    const std::string own = key.substr(dot + 1);
    if (dot == 0 || !(group_keys.contains(own) || shared_keys.contains(own))) {
      throw std::invalid_argument(StrCat(
          key, ": is not a key; a step has ", absl::StrJoin(step_keys, ", "), "; a group has ",
          absl::StrJoin(group_keys, ", "), "; and both have ", absl::StrJoin(shared_keys, ", ")));
    }
    names.insert(dot == std::string::npos ? "" : key.substr(0, dot));
  }
  if (names.empty()) names.insert("");
  return names;
}

// `check_batch` reports what is wrong with the table.
std::vector<int64_t> lengths_of_rows(const DumpGroup& group) {
  std::vector<int64_t> lengths;
  for (int64_t row = 0; row < group.rows; ++row) {
    const bool has_last = group.last_page_len && row < std::ssize(*group.last_page_len);
    const int64_t pages = std::clamp<int64_t>(group.width(row), 0, kMostDumpSize);
    const int64_t last = has_last ? (*group.last_page_len)[row] : 1;
    const int64_t length = pages == 0 ? 0 : (pages - 1) * group.page_tokens + last;
    lengths.push_back(std::clamp<int64_t>(length, 0, kMostDumpSize));
  }
  return lengths;
}

bool tells_lengths(const DumpGroup& group) {
  return group.indptr && (group.last_page_len || group.page_tokens == 1) && group.ranks == 1 &&
         group.entry_tokens == 1 && !group.is_context_only;
}

}  // namespace

Numbers numbers_in(const std::string& text) {
  Numbers numbers;
  for (const auto part : absl::StrSplit(text, ',')) {
    if (!absl::SimpleAtoi(part, &numbers.values.emplace_back())) {
      return {.shape = {0}, .word = text};
    }
  }
  numbers.shape = {std::ssize(numbers.values)};
  return numbers;
}

Dump read_dump(DumpArrays arrays) {
  rename_aliases(arrays);
  const std::set<std::string> names = group_names(arrays);
  Keys keys(arrays, "");
  std::optional<std::vector<int64_t>> seq_lens = keys.list("seq_lens");
  const auto is_indptr = [](const auto& entry) { return entry.first.ends_with("kv_indptr"); };
  if (!seq_lens && std::ranges::none_of(arrays, is_indptr)) keys.fail("seq_lens", "is missing");
  Dump dump{{}, keys.list("query_start_loc"), keys.number("max_model_len", 1)};
  dump.is_strict = keys.number("strict", 0, 1).value_or(0) == 1;
  DumpConventions conventions;
  read_conventions(keys, conventions);
  for (const std::string& name : names) {
    if (dump.groups.emplace_back(read_group(arrays, name, conventions)).slots &&
        !dump.query_start_loc) {
      keys.fail("query_start_loc", "is missing, so slots cannot be told apart by request");
    }
  }
  dump.has_own_lengths = seq_lens.has_value();
  if (!seq_lens) {
    const auto teller = std::ranges::find_if(dump.groups, tells_lengths);
    if (teller == dump.groups.end()) keys.fail("seq_lens", "is missing, and no table tells them");
    seq_lens = lengths_of_rows(*teller);
  }
  dump.seq_lens = std::move(*seq_lens);
  dump.real_requests = keys.number("requests", 0, dump.requests()).value_or(dump.requests());
  std::fill(dump.seq_lens.begin() + dump.real_requests, dump.seq_lens.end(), 0);
  if (!arrays.empty()) keys.fail(arrays.begin()->first, "does not go with its group's table");
  return dump;
}

}  // namespace kvproof::contracts
