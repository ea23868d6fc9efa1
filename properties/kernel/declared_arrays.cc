#include "properties/kernel/declared_arrays.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "base/words.h"

namespace kvproof::contracts {
namespace {

constexpr int64_t kMostDeclaredElements = int64_t{1} << 30;

class DeclarationReader {
 public:
  std::vector<DeclaredArray> read(const char* field, std::string text, bool has_pages) {
    field_ = field;
    std::erase_if(text, absl::ascii_isspace);
    std::vector<DeclaredArray> arrays;
    for (size_t begin = 0; begin < text.size();) {
      const size_t end = std::min(text.find(']', begin), text.size() - 1) + 1;
      item_ = text.substr(begin, end - begin);
      arrays.push_back(read_item(has_pages));
      begin = end < text.size() && text[end] == ',' ? end + 1 : end;
    }
    return arrays;
  }

 private:
  void demand(bool holds, const char* cause) const {
    if (holds) return;
    throw std::invalid_argument(
        absl::StrCat("conventions: ", field_, " has ", properties::quoted(item_), ", ", cause));
  }

  Dtype read_dtype(const std::string& name) const {
    int at = static_cast<int>(Dtype::kFloat8E5m2);
    while (at >= 0 && name != name_of(static_cast<Dtype>(at))) --at;
    demand(at >= 0, "whose dtype is not int32, int64, uint8 or a float of at most 32 bits");
    return static_cast<Dtype>(at);
  }

  DeclaredArray read_item(bool has_pages) {
    const size_t colon = item_.find(':');
    const size_t bracket = item_.find('[');
    demand(colon > 0 && colon < bracket && bracket != std::string::npos && item_.back() == ']',
           "which is not like \"state: float32[2, 8]\"");
    DeclaredArray array{item_.substr(0, colon),
                        read_dtype(item_.substr(colon + 1, bracket - colon - 1))};
    demand(names_.insert(array.name).second, "whose name another argument has");
    const std::string sizes = item_.substr(bracket + 1, item_.size() - bracket - 2);
    int64_t elements = 1;
    for (const auto word : absl::StrSplit(sizes, ',', absl::SkipEmpty())) {
      int32_t size = 1;
      if (word == "page_tokens") {
        demand(has_pages && !array.token_axis,
               "but only a pool of fused_write has an axis of page_tokens, and only one");
        array.token_axis = array.shape.size();
      } else {
        demand(absl::SimpleAtoi(word, &size) && size > 0, "whose sizes must be positive numbers");
      }
      elements *= size;
      demand(elements <= kMostDeclaredElements, "which has more than 2^30 elements");
      array.shape.push_back(size);
    }
    return array;
  }

  const char* field_ = "";
  std::string item_;
  std::set<std::string> names_ = {"block_table", "table_rows",       "query_start_loc", "seq_lens",
                                  "positions",   "token_rows",       "state_indices",   "slots",
                                  "page_tokens", "has_initial_state"};
};

}  // namespace

DeclaredArrays declared_arrays(GroupKind kind, const Conventions& conventions) {
  const bool has_pages = kind != GroupKind::kSsm;
  const auto or_else = [&](const std::string& text, const char* usual) {
    return conventions.pools.empty() && text.empty() ? usual : text;
  };
  DeclarationReader reader;
  DeclaredArrays arrays{
      reader.read("pools",
                  or_else(conventions.pools,
                          has_pages ? "cache: float32[page_tokens, 16]" : "state: float32[16]"),
                  has_pages),
      reader.read("inputs", or_else(conventions.inputs, "x: float32[16]"), false),
      reader.read("outputs", conventions.outputs, false)};
  if (arrays.pools.empty()) throw std::invalid_argument("conventions: pools names no array");
  for (const DeclaredArray& pool : arrays.pools) {
    if (!has_pages || !conventions.flat_slots || pool.token_axis) continue;
    throw std::invalid_argument("conventions: flat_slots needs an axis of page_tokens in " +
                                pool.name);
  }
  return arrays;
}

}  // namespace kvproof::contracts
