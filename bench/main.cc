#include <benchmark/benchmark.h>

#include "bench/benchmarks.h"

int main(int count, char** arguments) {
  benchmark::Initialize(&count, arguments);
  if (benchmark::ReportUnrecognizedArguments(count, arguments)) return 2;
  kvproof::bench::register_kernels();
  kvproof::bench::register_manager();
  benchmark::RunSpecifiedBenchmarks();
}
