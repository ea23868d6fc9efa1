#include "properties/cache/engine.h"

#include "kernels/cpu_streams.h"

#include <algorithm>
#include <array>
#include <utility>

namespace kvproof::properties {

static_assert(Queueing::kFixedOrders == kernels::CpuStreams::kFixedOrders);
namespace {

// About half a millisecond: time for the host to enqueue several operations.
constexpr int64_t kStallCycles = 1'000'000;

// Whether the tables must hold the same after as before.
bool locks_stay(const Evidence& evidence) {
  const auto locks_of = [](const CacheView& view) {
    std::vector<std::pair<int32_t, BlockUse>> locks;
    for (const auto& [id, request] : view.requests) {
      for (const BlockUse& use : request.blocks) {
        if (use.locked) locks.emplace_back(request.table_row, use);
      }
    }
    return locks;
  };
  const auto has_same_blocks = [](const auto& one, const auto& other) {
    return one.second.table_row == other.second.table_row &&
           one.second.blocks == other.second.blocks;
  };
  return std::ranges::equal(evidence.before.requests, evidence.after.requests, has_same_blocks) ||
         locks_of(evidence.before) == locks_of(evidence.after);
}

}  // namespace

Engine::Engine(kernels::Device& device, const Config& config, const Implementation& implementation,
               Queueing queue, Guard guard)
    : compute_(device), queue_(queue), provenance_(config) {
  for (int32_t rank = 0; rank < config.ranks; ++rank) {
    ranks_.push_back(std::make_unique<Rank>(impl::Streams{compute_, *upload_, *transfer_}, config,
                                            rank, implementation, provenance_, guard));
  }
  if (queue.depth > 0 && ordered_ != nullptr) ordered_->hold_work(queue.order);
}

Engine::~Engine() {
  if (ordered_ != nullptr) ordered_->hold_work({});
}

bool Engine::enqueue(const Evidence& evidence, int64_t operation_number) {
  if (evidence.result.ok()) {
    provenance_.record(evidence.operation, evidence.result.hit_tokens, operation_number);
  }
  // The tables are also compared if an operation should have changed them, and asks for nothing.
  if (!evidence.commands.has_device_work() && locks_stay(evidence)) return false;
  // A GPU takes no orders, but one of its streams can be made the slowest.
  if (queued_++ == 0 && queue_.depth > 0 && ordered_ == nullptr) {
    const std::array streams = {&compute_, upload_.get(), transfer_.get()};
    launch(*streams[(queue_.order + drains_) % streams.size()], Stall{kStallCycles});
  }
  for (size_t rank = 0; rank < ranks_.size() && !access_error_; ++rank) {
    try {
      ranks_[rank]->enqueue(evidence);
    } catch (const kernels::AccessError& error) {
      access_error_ = {static_cast<int32_t>(rank), error};
    }
  }
  return true;
}

std::vector<std::vector<DeviceEvidence>> Engine::drain() {
  ++drains_;
  std::vector<std::vector<DeviceEvidence>> all(std::exchange(queued_, 0));
  for (size_t rank = 0; rank < ranks_.size() && !access_error_; ++rank) {
    try {
      auto operation = all.begin();
      for (DeviceEvidence& seen : ranks_[rank]->drain()) operation++->push_back(std::move(seen));
    } catch (const kernels::AccessError& error) {
      access_error_ = {static_cast<int32_t>(rank), error};
    }
  }
  // What ran before it is incomplete, so this comes first.
  if (access_error_) all.front() = {*access_error_};
  return all;
}

void Engine::expect(std::span<const Evidence> queued) {
  queued_ = 0;
  for (const auto& rank : ranks_) rank->expect(queued);
}

bool Engine::sweeps_clean() {
  return std::ranges::all_of(ranks_, [](const auto& rank) { return rank->sweeps_clean(); });
}

}  // namespace kvproof::properties
