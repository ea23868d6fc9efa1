// Draws from RapidCheck's splittable generator. Unlike rc::gen::inRange, a range does not narrow
// with the size, and a seed gives the same values on every platform.
#pragma once

#include <rapidcheck/Random.h>

#include <cstdint>
#include <initializer_list>
#include <iterator>

namespace kvproof::properties {

class Dice {
 public:
  explicit Dice(const rc::Random& random) : random_(random) {}

  // Both ends included.
  int32_t between(int32_t least, int32_t most) {
    const auto count = static_cast<uint64_t>(int64_t{most} - least + 1);
    return static_cast<int32_t>(least + static_cast<int64_t>(random_.next() % count));
  }
  bool percent(int32_t chance) { return between(0, 99) < chance; }
  uint64_t bits() { return random_.next(); }

  template <class Range>
  const auto& one_of(const Range& choices) {
    return *std::next(std::begin(choices),
                      between(0, static_cast<int32_t>(std::size(choices)) - 1));
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return one_of<std::initializer_list<T>>(choices);
  }

 private:
  rc::Random random_;
};

}  // namespace kvproof::properties
