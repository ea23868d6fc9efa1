#include <atomic>
#include <cstdlib>
#include <new>

#include "bench/benchmarks.h"

namespace {
std::atomic<int64_t> allocations;
}

void* operator new(size_t bytes) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  if (void* memory = std::malloc(bytes == 0 ? 1 : bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

int64_t kvproof::bench::allocation_count() { return allocations; }
