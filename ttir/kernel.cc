#include "ttir/kernel.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <numeric>

namespace kvproof::ttir {
namespace {

std::vector<std::string> items_of(const std::string& list) {
  return absl::StrSplit(list, absl::ByAnyChar("[], "), absl::SkipEmpty());
}

// The "2" of "2 : i32".
std::string without_type(const std::string& text) { return text.substr(0, text.find(" : ")); }

}  // namespace

int64_t Type::lanes() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

const std::string& Op::text(std::string_view attribute) const {
  const auto found = attributes.find(attribute);
  if (found != attributes.end()) return found->second;
  throw Unsupported(absl::StrCat(name, " has no attribute ", std::string(attribute)));
}

int64_t Op::number(std::string_view attribute) const {
  return integer_of(without_type(text(attribute)));
}

std::vector<int64_t> Op::numbers(std::string_view attribute) const {
  const std::string& array = text(attribute);  // As in "array<i32: 1, 0>".
  std::vector<int64_t> all;
  if (const size_t colon = array.find(':'); colon != std::string::npos) {
    for (const std::string& item : items_of(array.substr(colon + 1, array.size() - colon - 2))) {
      all.push_back(integer_of(item));
    }
  }
  return all;
}

std::vector<std::string> Op::literals() const {
  const std::string value = without_type(text("value"));
  const std::string dense = "dense<";
  if (!value.starts_with(dense)) return {value};
  if (value[dense.size()] == '"') throw Unsupported("a constant that is written as raw bytes");
  return items_of(value.substr(dense.size(), value.size() - dense.size() - 1));
}

std::optional<ValueId> Op::mask() const {
  const size_t place = code == Code::kLoad ? 1 : code == Code::kCompareAndSwap ? 3 : 2;
  return place < operands.size() ? std::optional(operands[place]) : std::nullopt;
}

bool Kernel::is_inside(BlockId block, OpId op) const {
  for (OpId parent = blocks[block].parent; parent != kNone;
       parent = blocks[ops[parent].block].parent) {
    if (parent == op) return true;
  }
  return false;
}

bool Kernel::can_jump(BlockId from, BlockId to) const {
  std::vector<BlockId> reached = {from};
  for (size_t at = 0; at < reached.size(); ++at) {
    for (const BlockId next : last_op(reached[at]).successors) {
      if (std::ranges::count(reached, next) == 0) reached.push_back(next);
    }
  }
  return std::ranges::count(reached, to) != 0;
}

std::vector<ValueId> Kernel::passed(const Op& jump, size_t successor) const {
  auto first = jump.operands.begin() + (jump.code == Code::kBranch ? 1 : 0);
  if (successor == 1) first += std::ssize(blocks[jump.successors[0]].arguments);
  return {first, first + std::ssize(blocks[jump.successors[successor]].arguments)};
}

int64_t integer_of(std::string_view literal) {
  const std::string text(literal);
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  uint64_t bits = 0;
  if (text.starts_with("0x") && absl::SimpleHexAtoi(text, &bits)) return static_cast<int64_t>(bits);
  int64_t number = 0;
  if (absl::SimpleAtoi(text, &number)) return number;
  throw Unsupported(absl::StrCat("the IR has `", text, "` for a whole number"));
}

std::string short_place(const Op& op) {
  if (op.lines.empty()) return "an unknown line";
  const auto& [file, line] = op.lines.front();
  return absl::StrCat(std::filesystem::path(file).filename().string(), ":", line);
}

}  // namespace kvproof::ttir
