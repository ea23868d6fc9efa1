#include "properties/engine.h"

#include <algorithm>
#include <utility>

#include "model/blocks.h"

namespace kvproof::properties {
namespace {

// The error words: two for the tables, then two for each group.
constexpr int32_t kUpdateWord = 0;
constexpr int32_t kMapWord = 1;
int32_t kernel_word(int32_t group) { return 2 + 2 * group; }
int32_t wrong_word(int32_t group) { return 3 + 2 * group; }

constexpr Digest kPaddingDigest = 1;

}  // namespace

Engine::Engine(kernels::Device& device, const Config& config,
               std::vector<kernels::TableLayout> layouts, Guard guard)
    : device_(device),
      config_(config),
      cells_{std::move(layouts)},
      tables_(device, cells_.layouts),
      memory_(device, config, guard),
      provenance_(config),
      words_(device, kernel_word(config.group_count())),
      digests_(device),
      copies_(device) {
  cells_.cells = tables_.download_cells();
  for (int32_t group = 0; group < config.group_count(); ++group) {
    runners_.push_back(make_runner({device, config, tables_, memory_, provenance_, group,
                                    words_[kernel_word(group)], words_[wrong_word(group)]}));
  }
}

DeviceEvidence Engine::run(const Evidence& evidence, int64_t operation_number) {
  DeviceEvidence seen;
  if (evidence.result.ok()) {
    provenance_.record(evidence.operation, evidence.result.hit_tokens, operation_number);
  }
  if (evidence.commands.empty()) return seen;
  try {
    run_commands(evidence, seen);
  } catch (const kernels::AccessError& error) {
    seen.access_error = error;
  }
  return seen;
}

void Engine::run_commands(const Evidence& evidence, DeviceEvidence& seen) {
  const Commands& commands = evidence.commands;
  if (const Step* step = evidence.step()) {
    run_step(*step, commands.batch, seen);
    expect_step_writes(*step, evidence.before);
  }
  tables_.update(commands.table_updates, words_[kUpdateWord]);
  copy_states(commands.state_copies);
  expect_state_writes(evidence);

  cells_.cells = tables_.download_cells();
  read_error_words(seen);
  seen.stray_write = memory_.find_stray_write();
}

void Engine::run_step(const Step& step, const std::vector<BatchRow>& batch, DeviceEvidence& seen) {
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
  pass.device_digests = digests_.assign(pass.digests);
  tables_.map_slots(batch, words_[kMapWord]);
  seen.slots = tables_.download_slots();
  for (const auto& runner : runners_) {
    if (runner != nullptr) runner->write(pass, seen);
  }
  for (const auto& runner : runners_) {
    if (runner != nullptr) runner->read(pass, seen);
  }
}

void Engine::copy_states(const std::vector<StateCopy>& copies) {
  for (int32_t group = 0; group < config_.group_count(); ++group) {
    std::vector<kernels::BlockCopy> own;
    for (const StateCopy& copy : copies) {
      if (copy.group == group) own.push_back({copy.source, copy.destination});
    }
    launch(device_,
           kernels::CopyBlocks{memory_.view(group), copies_.assign(own),
                               config_.groups[group].state_bytes, words_[kernel_word(group)]});
  }
}

void Engine::expect_step_writes(const Step& step, const CacheView& before) {
  for (const StepRow& row : step.rows) {
    if (!row.request) continue;
    const RequestView& request = before.requests.at(*row.request);
    const int32_t end = request.history_tokens + row.tokens.size();
    for (int32_t group = 0; group < config_.group_count(); ++group) {
      const GroupConfig& shape = config_.groups[group];
      const model::BlockList blocks = model::locked_blocks(config_, group, request);
      const int32_t kept = shape.kind == GroupKind::kSsm    ? 1
                           : shape.kind == GroupKind::kRing ? shape.ring_tokens
                                                            : end;
      for (Position at{std::max(request.history_tokens, end - kept)}; at.value < end; ++at.value) {
        if (model::slot_of(config_, group, blocks, at) == kNoSlot) continue;
        const BlockId block = model::block_of(config_, group, blocks, at);
        memory_.expect_writes(group, model::bytes_of(config_, group, block, at));
      }
    }
  }
}

// From what the blocks are now for, not from the commands, which could name any block.
void Engine::expect_state_writes(const Evidence& evidence) {
  const auto expect = [&](int32_t group, BlockId block) {
    if (config_.groups[group].kind != GroupKind::kSsm || block == kNoBlock) return;
    memory_.expect_writes(group, model::bytes_of(config_, group, block, Position{0}));
  };
  if (const auto* resume = std::get_if<Resume>(&evidence.operation)) {
    const std::vector<BlockUse>& had = evidence.before.requests.at(resume->request).blocks;
    if (std::ranges::count(had, kBadBlockOrdinal, &BlockUse::ordinal) > 0) return;
    for (const BlockUse& use : evidence.after.requests.at(resume->request).blocks) {
      expect(use.group, use.block);
    }
  } else if (const auto* commit = std::get_if<Commit>(&evidence.operation)) {
    const model::Request& request = evidence.model.requests.at(commit->request);
    const Prefix prefix{request.history, request.scope};
    const auto now = evidence.after.tree.find(prefix);
    const auto then = evidence.before.tree.find(prefix);
    if (now == evidence.after.tree.end()) return;
    for (int32_t group = 0; group < config_.group_count(); ++group) {
      if (then == evidence.before.tree.end() || then->second[group] == kNoBlock) {
        expect(group, now->second[group]);
      }
    }
  }
}

void Engine::read_error_words(DeviceEvidence& seen) {
  const std::vector<std::optional<kernels::Report>> reports = words_.take();
  if (reports[kMapWord]) seen.reports.push_back({"slot mapping", {}, reports[kMapWord]});
  if (reports[kUpdateWord]) seen.reports.push_back({"the table update"});
  for (int32_t group = 0; group < config_.group_count(); ++group) {
    if (reports[kernel_word(group)]) seen.reports.push_back({"a write, read or copy", group});
    if (const auto wrong = reports[wrong_word(group)]) {
      seen.wrong_reads.push_back(runners_[group]->explain(*wrong));
    }
  }
}

}  // namespace kvproof::properties
