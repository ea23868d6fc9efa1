// Device memory as a kernel sees it. A span cannot be indexed: a kernel asks its warp for a slice,
// which is where the cpu backend checks bounds and records the access.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "kernels/portable.h"

namespace kvproof::kernels {

// `count` elements that are said to lie `offset_bytes` into a buffer.
template <class T>
struct Slice {
  using Byte = std::conditional_t<std::is_const_v<T>, const uint8_t, uint8_t>;

  Byte* buffer = nullptr;
  int64_t buffer_bytes = 0;
  int64_t offset_bytes = 0;
  int64_t count = 0;

  KVPROOF_HOST_DEVICE int64_t bytes() const { return count * static_cast<int64_t>(sizeof(T)); }
  KVPROOF_HOST_DEVICE uintptr_t address() const {
    return reinterpret_cast<uintptr_t>(buffer) + offset_bytes;
  }
  KVPROOF_HOST_DEVICE T* unchecked() const { return reinterpret_cast<T*>(buffer + offset_bytes); }
};

// The same bytes as elements of another type.
template <class To, class From>
KVPROOF_HOST_DEVICE Slice<To> as(Slice<From> slice) {
  return {slice.buffer, slice.buffer_bytes, slice.offset_bytes,
          slice.bytes() / static_cast<int64_t>(sizeof(To))};
}

// Whether each of these addresses and sizes is a multiple of the size of `Word`.
template <class Word, class... Numbers>
KVPROOF_HOST_DEVICE bool are_multiples_of(Numbers... numbers) {
  return (... | static_cast<uintptr_t>(numbers)) % sizeof(Word) == 0;
}

template <class T>
struct Span {
  T* data = nullptr;
  int64_t size = 0;

  KVPROOF_HOST_DEVICE Slice<T> slice(int64_t first, int64_t count) const {
    constexpr auto kBytes = static_cast<int64_t>(sizeof(T));
    return {reinterpret_cast<typename Slice<T>::Byte*>(data), size * kBytes, first * kBytes, count};
  }
  // As a pointer converts.
  template <std::same_as<const T> Const>
  KVPROOF_HOST_DEVICE operator Span<Const>() const {
    return {data, size};
  }
};

template <class Warp, class T>
KVPROOF_DEVICE std::remove_const_t<T> load(Warp& warp, Span<T> span, int64_t index) {
  return warp.read(span.slice(index, 1))[0];
}

template <class Warp, class T>
KVPROOF_DEVICE void store(Warp& warp, Span<T> span, int64_t index, std::type_identity_t<T> value) {
  warp.write(span.slice(index, 1))[0] = value;
}

}  // namespace kvproof::kernels
