// Runs a manager's commands for one rank, on three streams that only events keep in order. The
// result is as if each command had finished before the next began. Yet the host runs ahead of the
// device, and a transfer overlaps later steps until one of its blocks gets a new use.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "impl/device_tables.h"
#include "kernels/copy.h"
#include "kvproof/commands.h"
#include "kvproof/config.h"

namespace kvproof::impl {

// The streams of one card. They must outlive the executor.
struct Streams {
  kernels::Device& compute;   // Steps, table updates, and copies within the device.
  kernels::Device& upload;    // Lists of table updates, on their way to the device.
  kernels::Device& transfer;  // Offloads and onboards.
};

// The memory of one layer of a group, from the first block of each tier on. The host's is pinned.
struct Layer {
  int32_t group = 0;
  kernels::Span<uint8_t> device;
  kernels::Span<uint8_t> host;
};

// Every reason to wait.
enum class Wait : uint8_t {
  kRefillAfterUse,        // The host, before it reuses a staging buffer.
  kUpdateAfterUpload,     // A table update, for its list.
  kTransferAfterCompute,  // A transfer, for whatever wrote its source or read its destination.
  kComputeAfterTransfer,  // The next use of a device block that a transfer reads or writes.
};

// Makes the stream wait for the event. If the stream is null, the host waits.
using WaitFor = void (*)(Wait why, kernels::Device* stream, kernels::Event& event);
void always_wait(Wait why, kernels::Device* stream, kernels::Event& event);

class Executor {
 public:
  struct Errors {
    kernels::ErrorWord slots;
    kernels::ErrorWord updates;
    kernels::ErrorWord copies;
  };

  // `kernels::table_layouts` gives the layouts of a config and rank.
  Executor(Streams streams, const Config& config, std::span<const kernels::TableLayout> layouts,
           std::vector<Layer> layers, WaitFor wait = always_wait);
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  // Enqueues the work. If there is a batch, `forward` is called to enqueue the model's pass on the
  // compute stream, after the slots in `tables()`.
  void run(const Commands& commands, Errors errors, const std::function<void()>& forward);
  // Makes the compute stream wait for all that has been enqueued.
  void join();

  const DeviceTables& tables() const { return tables_; }

 private:
  struct Staging {
    kernels::Buffer<TableUpdate> pinned;
    kernels::Buffer<TableUpdate> device;
    std::unique_ptr<kernels::Event> used;
  };

  void transfer(const Commands& commands, kernels::ErrorWord errors);
  void await_transfers(const Commands& commands);
  void update_tables(std::span<const TableUpdate> updates, kernels::ErrorWord errors);
  void copy(std::span<const BlockCopy> copies, Tier from, Tier to, kernels::ErrorWord errors);
  std::pair<int32_t, int32_t> key_of(int32_t group, BlockId block) const {
    return {config_.groups[group].pool, block.value};
  }

  Streams streams_;
  Config config_;
  std::vector<Layer> layers_;
  WaitFor wait_;
  DeviceTables tables_;
  std::vector<Staging> staging_;
  size_t next_staging_ = 0;
  std::unique_ptr<kernels::Event> computed_ = streams_.compute.make_event();
  std::unique_ptr<kernels::Event> uploaded_ = streams_.upload.make_event();
  std::unique_ptr<kernels::Event> transferred_ = streams_.transfer.make_event();
  // The device blocks of the transfers that the compute stream has not waited for.
  absl::flat_hash_set<std::pair<int32_t, int32_t>> in_transit_;
  std::vector<kernels::BlockPair> pairs_;
  kernels::Buffer<kernels::BlockPair> compute_pairs_{streams_.compute};
  kernels::Buffer<kernels::BlockPair> transfer_pairs_{streams_.transfer};
};

}  // namespace kvproof::impl
