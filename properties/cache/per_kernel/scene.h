// What a single kernel runs on: a group's table and memory, with the host's idea of both.
#pragma once

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/words.h"
#include "kernels/buffer.h"
#include "model/addresses.h"
#include "properties/cache/evidence.h"
#include "properties/histories/kernel_inputs/input.h"

namespace kvproof::properties {

using Bytes = std::vector<uint8_t>;

// What the input's arrays and memory hold at first. Each `purpose` has bytes of its own.
enum class Data : uint8_t { kFirstArray, kSecondArray, kMemory };
Bytes data_of(const KernelInput& input, Data purpose, int64_t count);

class Scene {
 public:
  Scene(const KernelInput& input, kernels::Device& device, int32_t group);

  const GroupConfig& shape() const { return config_.groups[group_]; }
  const kernels::TableView& table() const { return table_; }
  const kernels::TensorView& tensor() const { return tensor_; }

  // None for padding, and for a table row that does not exist.
  BlockId block_of(int32_t table_row, Position position) const;
  Slot slot_of(int32_t table_row, Position position) const;
  // The same in a row that ends in drafts. None also for another rank's token.
  Slot slot_to_write(const BatchToken& token, int32_t draft_tokens) const;
  bool is_on_rank(Position position) const {
    return model::is_on_rank(config_, group_, rank_, position);
  }
  // Whether this rank should store the token, but has no block for it.
  bool lacks_block(const BatchToken& token, int32_t draft_tokens) const;
  Slot foreign_slot() const { return properties::foreign_slot(config_, group_); }

  // Changes what the table should hold.
  void expect_block(int32_t table_row, Ordinal ordinal, BlockId block);
  Violation compare_table() const;

  // A token's bytes, as a dense array would hold them.
  Bytes expected_bytes(BlockId block, Position position) const;
  Bytes stored_bytes(BlockId block, Position position) const;
  void expect_bytes(BlockId block, Position position, std::span<const uint8_t> bytes);
  // Makes the device's memory what is expected.
  void upload_memory() { memory_.assign(expected_memory_); }
  Violation compare_memory() const;

 private:
  const model::BlockList& blocks(int32_t table_row) const;
  int64_t origin_bytes() const;

  Config config_;
  int32_t group_;
  int32_t rank_;
  std::vector<model::BlockList> lists_;  // By table row.
  std::vector<PageIndex> expected_cells_;
  Bytes expected_memory_;
  kernels::Buffer<PageIndex> cells_;
  kernels::Buffer<uint8_t> memory_;
  kernels::TableView table_;
  kernels::TensorView tensor_;
};

// An error word, and the report that it should end up with.
class ExpectedReport {
 public:
  explicit ExpectedReport(kernels::Device& device) : words_(device) {}

  kernels::ErrorWord word() const { return words_[0]; }
  void expect(int64_t row, int64_t position);
  Violation compare();

 private:
  kernels::ErrorWords words_;
  std::optional<kernels::Report> smallest_;
};

template <class T>
Violation compare_arrays(const std::string& name, const std::vector<T>& expected,
                         const std::vector<T>& found) {
  const auto [left, right] = std::ranges::mismatch(expected, found);
  if (left == expected.end()) return {};
  const auto number = [](const T& element) {
    if constexpr (requires { element.value; }) {
      return absl::StrCat(element.value);
    } else {
      return absl::StrCat(+element);
    }
  };
  return mismatch(absl::StrCat(name, "[", left - expected.begin(), "]"), number(*left),
                  number(*right));
}

inline Violation first_of(std::initializer_list<Violation> violations) {
  const auto* found = std::ranges::find_if(violations, &Violation::has_value);
  return found == violations.end() ? std::nullopt : *found;
}

}  // namespace kvproof::properties
