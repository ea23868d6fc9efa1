#include "properties/kernel/case_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <functional>

#include "properties/kernel/elements.h"

namespace kvproof::contracts {
namespace {

using absl::StrAppend;
using absl::StrCat;

using Contents = std::function<const Bytes&(int64_t segment)>;

bool is_index(Dtype dtype) { return dtype == Dtype::kInt32 || dtype == Dtype::kInt64; }

// Shows both ends of a long axis.
std::string values_text(const View& view, const Memory& memory, const Contents& contents,
                        Shape index = {}) {
  if (index.size() == view.shape.size()) {
    const int64_t offset = view.offset_of(index);
    const int64_t segment = memory.segment_at(offset);
    return element_text(view.dtype, &contents(segment)[offset - memory.segments[segment].offset]);
  }
  const int64_t size = view.shape[index.size()];
  const bool is_last = index.size() + 1 == view.shape.size();
  const int64_t edge = !is_last ? 2 : is_index(view.dtype) ? 8 : 3;
  std::vector<std::string> parts;
  for (index.push_back(0); index.back() < size; ++index.back()) {
    if (index.back() == edge && size > 2 * edge) {
      parts.emplace_back("...");
      index.back() = size - edge;
    }
    parts.push_back(values_text(view, memory, contents, index));
  }
  return StrCat("[", absl::StrJoin(parts, ", "), "]");
}

std::string type_text(const View& view) {
  std::string text = StrCat(name_of(view.dtype), "[", absl::StrJoin(view.shape, ", "), "]");
  if (view.shape[0] > 0 && (view.strides[0] != view.elements() / view.shape[0] ||
                            !std::ranges::is_sorted(view.strides, std::greater()))) {
    StrAppend(&text, " with strides (", absl::StrJoin(view.strides, ", "), ")");
  }
  return text;
}

}  // namespace

std::string case_text(const Case& shown, const Observation& observation) {
  std::string inputs = "  input:\n";
  std::string outputs;
  for (const View& view : shown.views) {
    if (view.is_optional && !observation.asked.contains(view.name)) continue;
    const Memory& memory = shown.memories[view.memory];
    const auto values = [&](Bytes Segment::* side) {
      return values_text(view, memory,
                         [&](int64_t at) -> const Bytes& { return memory.segments[at].*side; });
    };
    if (view.role != Role::kOutput) {
      absl::StrAppendFormat(&inputs, "    %-17s %s%s\n", view.name, type_text(view),
                            is_index(view.dtype) ? "  " + values(&Segment::before) : "");
    }
    // Of a cache, and of what no oracle knows, only the place that differs is shown.
    if (!memory.echoes.empty() || (view.is_pool && view.role == Role::kInPlace)) continue;
    if (view.role == Role::kInput || (view.role == Role::kInPlace && !is_index(view.dtype)))
      continue;
    StrAppend(&outputs, "  output ", view.name, ", ", type_text(view), ":\n    expected  ",
              values(&Segment::after), "\n");
    if (observation.segments.empty()) continue;
    const auto found = [&](int64_t at) -> const Bytes& {
      return observation.segments[view.memory][at];
    };
    StrAppend(&outputs, "    found     ", values_text(view, memory, found), "\n");
  }
  for (const auto& [name, number] : shown.numbers) {
    absl::StrAppendFormat(&inputs, "    %-17s %s\n", name,
                          std::visit([](auto value) { return StrCat(value); }, number));
  }
  return inputs + outputs;
}

}  // namespace kvproof::contracts
