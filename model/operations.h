// The operations. Each first decides whether it is refused, and only then changes anything.
#pragma once

#include <string_view>
#include <vector>

#include "model/cache.h"

namespace kvproof::model {

inline Result refuse(std::string_view why) { return Result::broken_precondition(why); }

// requests.cc: a request's life.
Result run(Cache& cache, const Probe& probe);
Result run(Cache& cache, const Create& create);
Result run(Cache& cache, Request& request, const Resume& resume);
Result run(Cache& cache, Request& request, const Prefetch& prefetch);
Result run(Cache& cache, Request& request, const Suspend& suspend);
Result run(Cache& cache, Request& request, const Resize& resize);
Result run(Cache& cache, Request& request, const Fork& fork);
Result run(Cache& cache, Request& request, const Close& close);

// steps.cc: how its history grows.
Result run(Cache& cache, const Step& step);
Result run(Cache& cache, const Settle& settle);
Result run(Cache& cache, Request& request, const Accept& accept);
// Its rows in the unsettled steps, the oldest first.
std::vector<StepRow> rows_in_flight(const Cache& cache, RequestId id);
// The request's tokens past its history: drafts, and tokens in flight.
Tokens tokens_ahead(const Cache& cache, RequestId id);
int32_t count_tokens_ahead(const Cache& cache, RequestId id);
// Whether it has drafts, in flight or computed, that await `accept`.
bool has_drafts(const Cache& cache, RequestId id);

// commits.cc: what it leaves in the tree.
Result run(Cache& cache, Request& request, const Commit& commit);
Result run(Cache& cache, Request& request, const StopCommitting& stop);

}  // namespace kvproof::model
