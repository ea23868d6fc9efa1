// What a forward pass does to each kind of group, with stamps for data: it writes the step's
// tokens through the real slots and kernels, and reads back all that attention would read.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "impl/device_tables.h"
#include "kernels/layouts.h"
#include "model/attention.h"
#include "properties/cache/cache_memory.h"
#include "properties/cache/evidence.h"
#include "properties/cache/implementation.h"
#include "properties/cache/provenance.h"

namespace kvproof::properties {

// Consecutive positions of one request.
struct Stretch {
  RequestId request;
  BatchRow row;

  int32_t begin() const { return row.first_position.value; }
  int32_t end() const { return begin() + row.token_count; }
  model::Queries queries() const { return {row.first_position, row.token_count, row.draft_tokens}; }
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
  const Launcher& launcher;
  const Config& config;
  const impl::DeviceTables& tables;
  const CacheMemory& memory;
  Provenance& provenance;
  int32_t rank;
  int32_t group;
  ErrorWord errors;  // For the kernels under test.
  ErrorWord wrong;   // For the checker's.

  model::Policy policy() const { return model::policy_of(config, group); }
  kernels::TensorView tensor(int32_t of_group) const {
    return {kernels::tensor_layout(config, of_group), memory.bytes(of_group)};
  }
};

// Fills an output first, so that a gather which copies nothing cannot pass on what was there.
template <class T>
Span<T> spoiled(kernels::Buffer<T>& buffer, int64_t size) {
  buffer.resize(size);
  buffer.fill_bytes(0xA5);
  return buffer.span();
}

// Holds the results of one pass, so passes that are queued together need a runner each.
class GroupRunner {
 public:
  virtual ~GroupRunner() = default;

  // Every group writes before any reads, so that one which damages another is seen at once.
  // Neither waits for the device.
  virtual void write(const Pass& pass) = 0;
  virtual void read(const Pass& pass) = 0;
  // In the place of `collect`, puts what it should find on the tape.
  virtual void expect(const Evidence& /*evidence*/, TapeDevice& /*tape*/) {}
  // These wait for it.
  virtual void collect(DeviceEvidence& /*evidence*/) {}
  // What a report in the `wrong` word means.
  virtual WrongRead explain(kernels::Report report) = 0;
};

// For a full, window or compressed group.
std::unique_ptr<GroupRunner> make_token_runner(const RunnerContext& context);
std::unique_ptr<GroupRunner> make_state_runner(const RunnerContext& context);
// For a pooled group and its ring.
std::unique_ptr<GroupRunner> make_entry_runner(const RunnerContext& context);

}  // namespace kvproof::properties
