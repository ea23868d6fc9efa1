#include "impl/executor.h"

#include <algorithm>

#include "kernels/layouts.h"

namespace kvproof::impl {
namespace {

// How many operations with table updates the host may be ahead of the device.
constexpr int32_t kStagingBuffers = 4;

}  // namespace

void always_wait(Wait /*why*/, kernels::Device* stream, kernels::Event& event) {
  stream == nullptr ? event.synchronize() : stream->wait(event);
}

Executor::Executor(Streams streams, const Config& config,
                   std::span<const kernels::TableLayout> layouts, std::vector<Layer> layers,
                   WaitFor wait)
    : streams_(streams),
      config_(config),
      layers_(std::move(layers)),
      wait_(wait),
      tables_(streams.compute, layouts) {
  std::ranges::sort(layers_, {}, &Layer::group);
  for (int32_t count = 0; count < kStagingBuffers; ++count) {
    staging_.push_back({kernels::Buffer<TableUpdate>(streams.upload, 0, Tier::kHost),
                        kernels::Buffer<TableUpdate>(streams.upload),
                        streams.compute.make_event()});
  }
}

// Freeing a buffer waits only for the buffer's own stream, and another stream may still use it.
Executor::~Executor() {
  try {
    join();
    streams_.compute.record(*computed_);
    computed_->synchronize();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a failed device runs nothing more.
  }
}

void Executor::run(const Commands& commands, Errors errors, const std::function<void()>& forward) {
  if (!commands.batch.empty()) {
    tables_.map_slots(commands.batch, errors.slots);
    forward();
  }
  transfer(commands, errors.copies);
  await_transfers(commands);
  update_tables(commands.table_updates, errors.updates);
  copy(commands.copies, Tier::kDevice, Tier::kDevice, errors.copies);
}

void Executor::join() {
  streams_.compute.wait(*uploaded_);
  streams_.compute.wait(*transferred_);
  in_transit_.clear();
}

void Executor::transfer(const Commands& commands, kernels::ErrorWord errors) {
  if (commands.offloads.empty() && commands.onboards.empty()) return;
  // A step that has settled may still be running: settling is the scheduler's word for it.
  streams_.compute.record(*computed_);
  wait_(Wait::kTransferAfterCompute, &streams_.transfer, *computed_);
  copy(commands.offloads, Tier::kDevice, Tier::kHost, errors);
  copy(commands.onboards, Tier::kHost, Tier::kDevice, errors);
  streams_.transfer.record(*transferred_);
  for (const BlockCopy& out : commands.offloads) in_transit_.insert(key_of(out.group, out.source));
  for (const BlockCopy& in : commands.onboards)
    in_transit_.insert(key_of(in.group, in.destination));
}

// When a block's transfer is planned, no table names that block. So a step can reach it only after
// a table update, and it is enough that the update waits.
void Executor::await_transfers(const Commands& commands) {
  if (in_transit_.empty()) return;
  const auto is_moving = [&](int32_t group, BlockId block) {
    return in_transit_.contains(key_of(group, block));
  };
  const auto updates = [&](const TableUpdate& one) { return is_moving(one.group, one.block); };
  const auto copies = [&](const BlockCopy& one) {
    return is_moving(one.group, one.source) || is_moving(one.group, one.destination);
  };
  if (std::ranges::any_of(commands.table_updates, updates) ||
      std::ranges::any_of(commands.copies, copies)) {
    wait_(Wait::kComputeAfterTransfer, &streams_.compute, *transferred_);
    in_transit_.clear();
  }
}

void Executor::update_tables(std::span<const TableUpdate> updates, kernels::ErrorWord errors) {
  if (updates.empty()) return;
  Staging& staging = staging_[next_staging_++ % staging_.size()];
  wait_(Wait::kRefillAfterUse, nullptr, *staging.used);
  std::ranges::copy(updates, staging.pinned.resize(std::ssize(updates)).data);
  staging.device.copy(staging.pinned.span());
  streams_.upload.record(*uploaded_);
  wait_(Wait::kUpdateAfterUpload, &streams_.compute, *uploaded_);
  tables_.update(staging.device.span(), errors);
  streams_.compute.record(*staging.used);
}

void Executor::copy(std::span<const BlockCopy> copies, Tier from, Tier to,
                    kernels::ErrorWord errors) {
  if (copies.empty()) return;
  kernels::Device& stream = from == to ? streams_.compute : streams_.transfer;
  kernels::Buffer<kernels::BlockPair>& list = from == to ? compute_pairs_ : transfer_pairs_;
  int32_t listed_group = -1;
  for (const Layer& layer : layers_) {
    if (std::exchange(listed_group, layer.group) != layer.group) {
      pairs_.clear();
      for (const auto [group, source, destination] : copies) {
        if (group == layer.group) pairs_.push_back({source, destination});
      }
      list.assign(pairs_);
    }
    const auto view = [&](Tier tier) {
      return kernels::TensorView{kernels::block_layout(config_, layer.group, tier),
                                 tier == Tier::kDevice ? layer.device : layer.host};
    };
    launch(stream, kernels::CopyBlocks{view(from), view(to), list.span(),
                                       kernels::copied_bytes(config_, layer.group), errors});
  }
}

}  // namespace kvproof::impl
