// Puts a Case together, array by array.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "properties/kernel/case.h"

namespace kvproof::contracts {

// What an integer output holds until it is written.
inline constexpr double kUnwritten = -21931;

// One of 256 values in [-8, 8) that every floating dtype but FP8 holds exactly.
inline double sample_value(uint64_t bits) { return static_cast<double>(bits % 256) / 16 - 8; }

struct ArraySpec {
  std::string name;
  Role role = Role::kInput;
  Dtype dtype = Dtype::kInt32;
  Shape shape;
  int64_t gap_elements = 0;  // After each index of the first axis.
  // Of the array at first, and of the zones around and within it. Without one, they are random.
  std::optional<double> poison;
  // The indices of the first axis that matter, if the array is too large to watch whole.
  std::optional<std::vector<int64_t>> used;
  int64_t inner_gap_elements = 0;  // After each index of the axes between the first and the last.
  size_t swapped_axis = 0;         // If not 0, it changes places in memory with the next.
};

// A view while its case is being built. An index may leave out trailing zeros.
class Tensor {
 public:
  Tensor(Case& whole, size_t view) : case_(&whole), view_(view) {}

  const View& view() const { return case_->views[view_]; }
  double get(const Shape& index) const;
  void set(const Shape& index, double value) const;
  void expect(const Shape& index, double value) const;
  void allow(const Shape& index, double least, double most) const;
  void allow_anything(const Shape& index, int64_t elements) const;
  void allow_any_order(const Shape& index, int64_t elements) const;
  void explain(std::function<std::string(const Shape& index)> meaning) const;
  void blame(Case::Blame blame) const { case_->blames[view().name] = std::move(blame); }
  void make_optional() const { case_->views[view_].is_optional = true; }

  // The bytes from an index on, which lie in one row.
  std::span<uint8_t> before(const Shape& index, int64_t elements) const;
  std::span<uint8_t> after(const Shape& index, int64_t elements) const;
  Memory& memory() const { return case_->memories[view().memory]; }

 private:
  std::span<uint8_t> bytes(Bytes Segment::* side, const Shape& index, int64_t elements) const;

  Case* case_;
  size_t view_;
};

class CaseBuilder {
 public:
  CaseBuilder(uint64_t seed, bool poisoned_zones) : seed_(seed), poisoned_zones_(poisoned_zones) {}
  CaseBuilder(const CaseBuilder&) = delete;
  CaseBuilder& operator=(const CaseBuilder&) = delete;

  Tensor add(const ArraySpec& spec);
  Tensor add_list(const std::string& name, Dtype dtype, const std::vector<int64_t>& values,
                  double poison);
  // The same memory, with the second axis fixed at `index`.
  Tensor add_slice(const std::string& name, const Tensor& whole, int64_t index);
  // The same memory, with a part of the last axis. Axes 1 and 2 may change places.
  Tensor add_channels(const std::string& name, const Tensor& whole, int64_t first, int64_t count,
                      bool transposes);
  void add_number(const std::string& name, Number value) { case_.numbers[name] = value; }

  Case finish() { return std::move(case_); }

 private:
  uint64_t seed_;
  bool poisoned_zones_;
  int64_t watched_bytes_ = 0;
  Case case_;
};

}  // namespace kvproof::contracts
