#include "properties/cache/rank.h"

#include <algorithm>
#include <utility>

#include "properties/cache/expected_results.h"
#include "properties/cache/expected_writes.h"

namespace kvproof::properties {
namespace {

// The error words: three for the executor, then two for each group.
constexpr int32_t kMapWord = 0;
constexpr int32_t kUpdateWord = 1;
constexpr int32_t kCopyWord = 2;
int32_t kernel_word(int32_t group) { return 3 + 2 * group; }
int32_t wrong_word(int32_t group) { return 4 + 2 * group; }

constexpr Digest kPaddingDigest = 1;

std::vector<std::unique_ptr<CacheMemory>> make_memories(kernels::Device& device,
                                                        const Config& config, Guard guard) {
  std::vector<std::unique_ptr<CacheMemory>> memories;
  for (const Tier tier : kTiers) {
    if (tier == Tier::kHost && !config.has_host_tier()) continue;
    memories.push_back(std::make_unique<CacheMemory>(device, config, tier, guard));
  }
  return memories;
}

// Null for a ring, which its pooled group runs.
std::unique_ptr<GroupRunner> make_runner(const RunnerContext& context) {
  const GroupKind kind = context.config.groups[context.group].kind;
  if (kind == GroupKind::kRing) return nullptr;
  if (kind == GroupKind::kPooled) return make_entry_runner(context);
  return kind == GroupKind::kSsm ? make_state_runner(context) : make_token_runner(context);
}

}  // namespace

Rank::Rank(impl::Streams streams, const Config& config, int32_t rank,
           const Implementation& implementation, Provenance& provenance, Guard guard)
    : device_(streams.compute),
      launcher_(implementation.launcher),
      config_(config),
      rank_(rank),
      provenance_(provenance),
      cells_{implementation.table_layouts(config, rank)},
      memories_(make_memories(device_, config, guard)),
      executor_(streams, config, cells_.layouts, layers(), implementation.wait) {}

std::vector<impl::Layer> Rank::layers() const {
  std::vector<impl::Layer> all;
  for (int32_t group = 0; group < config_.group_count(); ++group) {
    all.push_back({group, memories_[0]->bytes(group)});
    if (memories_.size() > 1) all.back().host = memories_[1]->bytes(group);
  }
  return all;
}

void Rank::enqueue(const Evidence& evidence) {
  if (queued_ == results_.size()) {
    results_.push_back(std::make_unique<Results>(
        Results{kernels::ErrorWords(device_, kernel_word(config_.group_count())),
                kernels::Buffer<Digest>(device_), kernels::Buffer<Slot>(device_)}));
  }
  Results& results = *results_[queued_++];
  results.has_step = false;
  executor_.run(evidence.commands,
                {word(results, kMapWord), word(results, kUpdateWord), word(results, kCopyWord)},
                [&] { run_step(*evidence.step(), evidence.commands.batch, results); });
  for (const auto& [group, tier, range] : expected_writes(evidence, rank_)) {
    memories_[static_cast<size_t>(tier)]->expect_write(group, range);
  }
}

void Rank::run_step(const Step& step, const std::vector<BatchRow>& batch, Results& results) {
  Pass pass;
  for (size_t index = 0; index < batch.size(); ++index) {
    const std::optional<RequestId> request = step.rows[index].request;
    const BatchRow& row = batch[index];
    const std::span<const Digest> digests =
        request ? provenance_.digests(*request) : std::span<const Digest>();
    for (int32_t token = 0; token < row.token_count; ++token) {
      const Position position = pass.positions.emplace_back(row.first_position.value + token);
      pass.digests.push_back(request ? digests[position.value] : kPaddingDigest);
    }
    if (!request || row.token_count == 0) continue;
    pass.stretches.push_back({*request, row});
    pass.last_tokens.push_back(static_cast<int32_t>(pass.digests.size()) - 1);
  }
  pass.device_digests = results.digests.assign(pass.digests);
  results.slots.copy(executor_.tables().slots());
  results.has_step = true;
  for (auto group = static_cast<int32_t>(results.runners.size()); group < config_.group_count();
       ++group) {
    results.runners.push_back(make_runner(
        {device_, *launcher_, config_, executor_.tables(), *memories_[0], provenance_, rank_, group,
         word(results, kernel_word(group)), word(results, wrong_word(group))}));
  }
  for (const auto phase : {&GroupRunner::write, &GroupRunner::read}) {
    for (const auto& runner : results.runners) {
      if (runner != nullptr) (*runner.*phase)(pass);
    }
  }
}

std::vector<DeviceEvidence> Rank::drain() {
  executor_.join();
  cells_.cells = executor_.tables().download_cells();
  std::vector<DeviceEvidence> all;
  all.reserve(queued_);
  for (size_t at = 0; at < queued_; ++at) all.push_back(collect(*results_[at]));
  queued_ = 0;
  all.back().tables = &cells_;
  for (const auto& memory : memories_) {
    if (const std::optional<StrayWrite> stray = memory->find_stray_write())
      all.back().stray_write = stray;
  }
  return all;
}

void Rank::expect(std::span<const Evidence> queued) {
  executor_.join();
  const auto cells = expected_cells(queued.back(), cells_.layouts);
  if (!cells) throw UnfitForTape();
  judge_->expect(executor_.tables().cells(), *cells);
  for (size_t at = 0; at < queued.size(); ++at) {
    const Results& results = *results_[at];
    if (!results.has_step) continue;
    judge_->expect<Slot>(results.slots.span(), expected_slots(queued[at], rank_));
    for (const auto& runner : results.runners) {
      if (runner != nullptr) runner->expect(queued[at], *judge_);
    }
  }
  queued_ = 0;
  for (const auto& memory : memories_) memory->find_stray_write();
}

DeviceEvidence Rank::collect(Results& results) {
  DeviceEvidence seen{rank_};
  const std::vector<std::optional<kernels::Report>> reports = results.words.take();
  if (reports[kMapWord]) seen.reports.push_back({"slot mapping", {}, reports[kMapWord]});
  if (reports[kUpdateWord]) seen.reports.push_back({"the table update"});
  if (reports[kCopyWord]) seen.reports.push_back({"a block copy"});
  if (!results.has_step) return seen;
  seen.slots = results.slots.download();
  for (int32_t group = 0; group < config_.group_count(); ++group) {
    if (results.runners[group] == nullptr) continue;
    results.runners[group]->collect(seen);
    if (reports[kernel_word(group)]) seen.reports.push_back({"a write or a read", group});
    if (const auto wrong = reports[wrong_word(group)]) {
      seen.wrong_reads.push_back(results.runners[group]->explain(*wrong));
    }
  }
  return seen;
}

bool Rank::sweeps_clean() {
  return std::ranges::none_of(memories_,
                              [](const auto& one) { return one->owes_sweep() && one->sweep(); });
}

}  // namespace kvproof::properties
