// One launch of a kernel, as plain data: its grid, its arguments, and the memory that they name.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ttir/kernel.h"

namespace kvproof::ttir {

using Program = std::array<int32_t, 3>;
using StorageId = int32_t;
using ViewId = int32_t;

// One allocation. Several views may share it.
struct Storage {
  uint64_t address = 0;  // What a kernel sees, if it makes an integer of a pointer.
  int64_t bytes = 0;
  // Not owned. Without it the storage is sparse: a run makes only the pages that it touches.
  std::byte* data = nullptr;
  // Gives a new page of a sparse storage its contents, which are otherwise zero.
  std::function<void(int64_t offset_bytes, std::span<std::byte> page)> fill;
};

// A tensor. A pointer that comes from it may touch only its elements, and not the gaps between
// them.
struct View {
  std::string name;   // Of the kernel's parameter.
  std::string dtype;  // As torch calls it.
  Scalar element;
  bool is_signed = true;
  StorageId storage = kNone;
  int64_t offset_bytes = 0;  // Of its first element, in the storage.
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // In elements.

  int64_t elements() const;
  // From its first byte to past its last.
  int64_t span_bytes() const;
};

// The bytes of a view, with dimensions that adjoin merged. An offset from its first byte is inside
// if, for each level in turn, it is below `stride_bytes * count` and is then taken modulo
// `stride_bytes`, and what is left in the end is below `run_bytes`.
struct Footprint {
  struct Level {
    int64_t stride_bytes;
    int64_t count;
  };
  std::vector<Level> levels;  // Widest first.
  int64_t run_bytes = 0;
  // False if rows overlap in such a way that the levels also cover some gaps.
  bool is_exact = true;

  bool holds(int64_t offset_bytes, int64_t size_bytes) const;
};

Footprint footprint_of(const View& view);

struct Argument {
  std::string name;
  ViewId view = kNone;  // Of a pointer. None for a null pointer.
  int64_t integer = 0;
  double real = 0;
};

struct Launch {
  std::shared_ptr<const Kernel> kernel;
  Program grid = {1, 1, 1};
  std::vector<Argument> arguments;  // One for each of the kernel's parameters.
  // Those of the arguments, and then those that a table of raw pointers may name.
  std::vector<View> views;
  std::vector<Storage> storages;

  uint64_t address_of(ViewId view) const {
    return storages[views[view].storage].address + views[view].offset_bytes;
  }
};

// The largest that has an element at this address, or none.
ViewId view_holding(const Launch& launch, uint64_t address);

// As in "bfloat16[64, 16, 8, 128]", with the strides if they are not those of a packed tensor.
std::string shape_words(const View& view);

}  // namespace kvproof::ttir
