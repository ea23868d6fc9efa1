// The work that the GPU's benchmarks time: GLM-5.3-Flash at TP8, on random data and scattered
// pages.
#pragma once

#include <deque>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "kernels/buffer.h"

namespace kvproof::bench {

// Owns the memory of one case.
class Stage {
 public:
  explicit Stage(kernels::Device& device) : device_(device), errors_(device) {}

  kernels::Device& device() { return device_; }
  kernels::ErrorWords& errors() { return errors_; }
  std::mt19937_64& random() { return random_; }

  template <class T>
  kernels::Span<T> upload(const std::vector<T>& values) {
    const auto bytes = std::as_bytes(std::span(values));
    const kernels::Span<uint8_t> memory = buffers_.emplace_back(device_, bytes.size()).span();
    device_.upload(memory.data, bytes.data(), memory.size);
    return {reinterpret_cast<T*>(memory.data), std::ssize(values)};
  }
  template <class T = uint8_t>
  kernels::Span<T> noise(int64_t count, Tier tier = Tier::kDevice) {
    return {reinterpret_cast<T*>(noise_bytes(count * int64_t{sizeof(T)}, tier)), count};
  }
  // From 0 to before `count`.
  std::vector<int32_t> shuffled(int32_t count);

 private:
  uint8_t* noise_bytes(int64_t bytes, Tier tier);

  kernels::Device& device_;
  kernels::ErrorWords errors_;
  std::mt19937_64 random_{1};
  std::deque<kernels::Buffer<uint8_t>> buffers_;
};

struct Work {
  std::function<void()> enqueue;
  int64_t bytes = 0;  // Read plus written; over the bus, once.
};

struct KernelCase {
  const char* name;
  std::function<Work(Stage&)> prepare;
};

std::vector<KernelCase> kernel_cases();

}  // namespace kvproof::bench
