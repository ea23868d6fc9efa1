// The first pass of every shrinker, and the only one that a long history can afford.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

namespace kvproof::properties {

// Offers stretches of half the items, then of a quarter, and so on down to single ones. If k of n
// items are needed, that is about 2k log n tries. `drop` says whether it removed the stretch.
inline void drop_by_halving(const std::function<size_t()>& size,
                            const std::function<bool(size_t first, size_t count)>& drop,
                            const std::function<bool()>& has_time) {
  for (size_t count = std::max<size_t>(size() / 2, 1); count > 0;
       count = std::min(count, size()) / 2) {
    for (size_t first = 0; first + count <= size() && has_time();) {
      if (!drop(first, count)) first += count;
    }
  }
}

template <class History>
History without(History history, size_t first, size_t count) {
  const auto begin = history.operations.begin() + static_cast<std::ptrdiff_t>(first);
  history.operations.erase(begin, begin + static_cast<std::ptrdiff_t>(count));
  return history;
}

}  // namespace kvproof::properties
