// Running many cases in one request to a worker.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "properties/search/domain.h"

namespace kvproof::search {

struct Batch {
  std::vector<Trial> trials;
  int32_t threads = 1;
  std::optional<int64_t> operations;  // No case after the one that reaches so many is counted.
  // Otherwise the first verdict carries what all of them reached, which is far less to send.
  bool keeps_coverage_apart = true;
};

// As AnyDomain::run_together.
std::vector<Verdict> run_batch(AnyDomain& domain, const Batch& batch);

// For a domain's `run_together`: threads take `most_at_once` trials or fewer at a time, until one
// fails or the time is up. `run` returns verdicts as that function does.
using RunSome = std::function<std::vector<Verdict>(int32_t thread, std::span<const Trial> some)>;
std::vector<Verdict> share_out(std::span<const Trial> trials, int32_t threads, size_t most_at_once,
                               const RunSome& run);

}  // namespace kvproof::search
