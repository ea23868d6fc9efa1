// Sets of bytes in the host's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace kvproof::device {

using Address = uintptr_t;
using Extent = std::pair<Address, Address>;  // From its first byte to past its last.
using Extents = std::vector<Extent>;

inline std::byte* bytes_at(Address address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// What one piece of work touches.
struct Accesses {
  Extents reads;
  Extents writes;
};

struct Axis {
  int64_t stride_bytes;
  int64_t count;
};

// Adds a run of bytes at each point of a grid. No stride is negative.
void add_strided(Extents& extents, Address first, int64_t run_bytes, std::vector<Axis> axes);

// Sorts them, and joins those that meet.
void tidy(Extents& extents);

// Both are tidy.
std::optional<Address> first_shared(const Extents& some, const Extents& others);

std::vector<std::byte> contents_of(const Extents& extents);
// The first byte that is no longer as in `contents`.
std::optional<Address> first_changed(const Extents& extents, std::span<const std::byte> contents);

}  // namespace kvproof::device
