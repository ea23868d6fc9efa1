// What a forward pass does to each kind of group, with stamps for data: it writes the step's
// tokens through the real slots and kernels, and reads back all that attention would read.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "impl/device_tables.h"
#include "properties/cache_memory.h"
#include "properties/evidence.h"
#include "properties/provenance.h"

namespace kvproof::properties {

// Consecutive positions of one request.
struct Stretch {
  RequestId request;
  BatchRow row;

  int32_t begin() const { return row.first_position.value; }
  int32_t end() const { return begin() + row.token_count; }
};

// One step, once its slots are mapped.
struct Pass {
  std::vector<Stretch> stretches;    // The rows that have a request and tokens,
  std::vector<int32_t> last_tokens;  // and where each one ends in the batch.
  // By token of the batch, padding included.
  std::vector<Digest> digests;
  std::vector<Position> positions;
  Span<const Digest> device_digests;
};

struct RunnerContext {
  kernels::Device& device;
  const Config& config;
  const impl::DeviceTables& tables;
  const CacheMemory& memory;
  Provenance& provenance;
  int32_t group;
  ErrorWord errors;  // For the kernels under test.
  ErrorWord wrong;   // For the checker's.
};

class GroupRunner {
 public:
  virtual ~GroupRunner() = default;

  // Every group writes before any reads, so that one which damages another is seen at once.
  virtual void write(const Pass& pass, const DeviceEvidence& evidence) = 0;
  virtual void read(const Pass& pass, DeviceEvidence& evidence) = 0;
  // What a report in the `wrong` word means.
  virtual WrongRead explain(kernels::Report report) = 0;
};

// Null for a ring, which its pooled group runs.
std::unique_ptr<GroupRunner> make_runner(const RunnerContext& context);

}  // namespace kvproof::properties
