#include <benchmark/benchmark.h>

#include <algorithm>

#include "bench/benchmarks.h"
#include "bench/kernel_cases.h"

namespace kvproof::bench {
namespace {

constexpr int32_t kHotCalls = 20;
constexpr int64_t kFlushBytes = int64_t{256} << 20U;
constexpr int32_t kSamples = 21;

double median_microseconds(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2] * 1e6;
}

void time_case(benchmark::State& state, const KernelCase& one, kernels::Backend backend) {
  const auto device = kernels::open_device(backend);
  Stage stage(*device);
  const Work work = one.prepare(stage);
  kernels::Buffer<uint8_t> flush(*device, kFlushBytes);
  const auto single = device->capture(work.enqueue);
  // What takes a millisecond gains nothing from company.
  single->timed_launch();
  const int32_t calls = single->timed_launch() > 1e-3 ? 1 : kHotCalls;
  const auto repeated = device->capture([&] {
    for (int32_t call = 0; call < calls; ++call) work.enqueue();
  });
  std::vector<double> hot;
  std::vector<double> cold;
  while (state.KeepRunning()) {
    // Work ahead of the first event keeps the host's share of a launch out of the time.
    flush.fill_bytes(1);
    repeated->launch();
    state.SetIterationTime(hot.emplace_back(repeated->timed_launch() / calls));
    flush.fill_bytes(2);
    cold.push_back(single->timed_launch());
  }
  if (stage.errors().take()[0]) state.SkipWithError("a guard fired, so work was left out");
  state.counters["hot_us"] = median_microseconds(hot);
  state.counters["cold_us"] = median_microseconds(cold);
  state.counters["bytes"] = static_cast<double>(work.bytes);
  state.SetLabel(device->description());
}

}  // namespace

void register_kernels() {
  const kernels::Backend backend = kernels::best_backend();
  if (backend == kernels::Backend::kCpu) return;
  for (const KernelCase& one : kernel_cases()) {
    benchmark::RegisterBenchmark((std::string("gpu/") + one.name).c_str(), time_case, one, backend)
        ->UseManualTime()
        ->Iterations(kSamples)
        ->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace kvproof::bench
