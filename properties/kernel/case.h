// One call of a kernel, as plain data: its memory before the call, and what that must hold after.
// Running and judging a case take no knowledge of the kernel, so any language can do both.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "kvproof/conventions.h"
#include "properties/search/verdict.h"

namespace kvproof::contracts {

using Bytes = std::vector<uint8_t>;
using Shape = std::vector<int64_t>;

// A part of a memory that is set and watched.
struct Segment {
  int64_t offset = 0;
  Bytes before;
  Bytes after;

  friend bool operator==(const Segment&, const Segment&) = default;
};

// An element that may be anything from `least` to `most`.
struct Leeway {
  int64_t offset = 0;
  Dtype dtype = Dtype::kUint8;
  double least = 0;
  double most = 0;

  friend bool operator==(const Leeway&, const Leeway&) = default;
};

struct Extent {
  int64_t offset = 0;
  int64_t bytes = 0;

  friend bool operator==(const Extent&, const Extent&) = default;
};

// Bytes that no oracle knows. They must hold what the scene's first call left under the same key.
struct Echo {
  uint64_t key = 0;
  int64_t offset = 0;
  int64_t bytes = 0;

  friend bool operator==(const Echo&, const Echo&) = default;
};

// One allocation. Offsets are in bytes.
struct Memory {
  int64_t bytes = 0;
  std::vector<Segment> segments;  // Ascending. A large cache is watched only around its used pages.
  std::vector<Leeway> leeways;
  std::vector<Extent> unordered;  // Integers that may come in any order. `after` has them sorted.
  std::vector<Extent> free;       // May hold anything.
  std::vector<Echo> echoes;

  // Of the segment that holds this byte, or -1.
  int64_t segment_at(int64_t offset) const;
  // These two are for a byte that is watched.
  const uint8_t* before(int64_t offset) const;
  const uint8_t* among(const std::vector<Bytes>& found, int64_t offset) const;

  friend bool operator==(const Memory&, const Memory&) = default;
};

enum class Role : uint8_t {
  kInput,
  kOutput,   // Written whole, so a subject may return it instead.
  kInPlace,  // Partly written.
};

struct View {
  std::string name;
  Role role = Role::kInput;
  Dtype dtype = Dtype::kInt32;
  Shape shape;
  Shape strides;  // In elements.
  size_t memory = 0;
  int64_t offset = 0;
  bool is_pool = false;      // It has a part for each block.
  bool is_optional = false;  // An output that only a subject that asks for it must fill.

  int64_t offset_of(const Shape& index) const;
  int64_t elements() const;

  friend bool operator==(const View&, const View&) = default;
};

using Number = std::variant<int64_t, double>;

struct Case {
  std::vector<Memory> memories;
  std::vector<View> views;
  std::map<std::string, Number> numbers;
  // What a wrong output breaks.
  std::string rule = "KERNEL-1";
  // Its pools are far larger than the conventions ask for, so the subject may decline it.
  bool is_enlarged = false;
  // By view: what an element is for, as in "row 1, position 17". May give nothing.
  std::map<std::string, std::function<std::string(const Shape& index)>> meanings;

  // By view: how an element came to be wrong. May give nothing.
  using Blame = std::function<std::string(const Case&, const Shape& index, const uint8_t* found)>;
  std::map<std::string, Blame> blames;
  std::string variation;  // How it differs from the scene's first call, in words.

  friend bool operator==(const Case& a, const Case& b) {
    return a.memories == b.memories && a.views == b.views && a.numbers == b.numbers;
  }
};

// A byte of one of a case's memories.
struct Byte {
  size_t memory = 0;
  int64_t offset = 0;
};

// What came of running a case.
struct Observation {
  std::vector<std::vector<Bytes>> segments;  // By memory.
  // Or else, if the subject did not get that far:
  std::optional<search::Failure> trouble;
  std::string declined;         // Why it did not run an enlarged case.
  std::set<std::string> asked;  // The arguments that the subject took by name.

  // Of a subject that launches Triton kernels on the host:
  int64_t checked_launches = 0;
  search::Counts unchecked_launches;      // By kernel and reason, in words.
  std::optional<search::Failure> hazard;  // What the executor found, whatever the output is.
};

}  // namespace kvproof::contracts
