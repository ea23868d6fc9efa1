// The groups that store stamps as they are: full, window, compressed and ssm.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "model/addresses.h"
#include "properties/cache/group_runners.h"

namespace kvproof::properties {
namespace {

using kernels::Buffer;

// Cells that follow each other in a request and in a rank's table. A compressed entry has the
// position and the stamp of its last token.
struct Read {
  RequestId request;
  Position first;
  BatchRow local;
};

class StampRunner : public GroupRunner {
 public:
  explicit StampRunner(const RunnerContext& context)
      : context_(context), layout_(kernels::kv_layout(context.config.groups[context.group])) {}

  WrongRead explain(kernels::Report report) override {
    const auto [index, part] = report;
    const int32_t bytes = token_bytes(layout_[part]);
    uint32_t word = 0;
    std::memcpy(&word, gathered_[part].download(int64_t{index} * bytes, 4).data(), 4);
    int32_t rest = index;
    auto read = reads_.begin();
    for (; rest >= read->local.token_count; ++read) rest -= read->local.token_count;
    return {context_.group, read->request, Position{read->first.value + rest * cell_tokens_},
            context_.provenance.origin_of(expected_[index]),
            context_.provenance.origin_of_word(word)};
  }

 protected:
  const RunnerContext& context() const { return context_; }

  void write_stamps(Span<const Digest> digests, Span<const Slot> slots) {
    for (int32_t part = 0; part < 2; ++part) {
      inputs_[part].resize(digests.size * token_bytes(layout_[part]));
      launch(context_.device, WriteStamps{rows(digests, part, inputs_[part])});
    }
    context_.launcher.write_kv(context_, {context_.tensor(context_.group),
                                          layout_,
                                          slots,
                                          {inputs_[0].span(), inputs_[1].span()},
                                          context_.errors});
  }

  // Position -1 stands for the state before any token.
  void check_stamps(std::vector<Read> reads) {
    reads_ = std::move(reads);
    expected_.clear();
    std::vector<BatchRow> batch;
    for (const Read& read : reads_) {
      const std::span<const Digest> digests = context_.provenance.digests(read.request);
      for (int32_t cell = 0; cell < read.local.token_count; ++cell) {
        const int32_t at = read.first.value + cell * cell_tokens_;
        expected_.push_back(at < 0 ? 0 : digests[at]);
      }
      batch.push_back(read.local);
    }
    const Span<const Digest> digests = digests_.assign(expected_);
    const auto output = [&](int32_t part) {
      return spoiled(gathered_[part], digests.size * token_bytes(layout_[part]));
    };
    context_.launcher.gather_kv(context_, {context_.tensor(context_.group),
                                           layout_,
                                           context_.tables.table(context_.group),
                                           rows_.assign(batch),
                                           kernels::narrow(digests.size),
                                           {output(0), output(1)},
                                           context_.errors});
    for (int32_t part = 0; part < 2; ++part) {
      launch(context_.device, CheckStamps{rows(digests, part, gathered_[part]), context_.wrong});
    }
  }

 private:
  StampedRows rows(Span<const Digest> digests, int32_t part, const Buffer<uint8_t>& bytes) const {
    return {digests, context_.group, part, token_bytes(layout_[part]), bytes.span()};
  }
  std::array<Buffer<uint8_t>, 2> two_buffers() const {
    return {Buffer<uint8_t>(context_.device), Buffer<uint8_t>(context_.device)};
  }

  RunnerContext context_;
  kernels::KvLayout layout_;
  int32_t cell_tokens_ = context_.policy().cell_tokens();
  std::vector<Read> reads_;
  std::vector<Digest> expected_;
  Buffer<Digest> digests_{context_.device};
  kernels::RowsBuffer<Position> rows_{context_.device};
  std::array<Buffer<uint8_t>, 2> inputs_ = two_buffers();
  std::array<Buffer<uint8_t>, 2> gathered_ = two_buffers();
};

class TokenRunner final : public StampRunner {
 public:
  using StampRunner::StampRunner;

  void write(const Pass& pass) override {
    write_stamps(pass.device_digests, context().tables.slots(context().group));
  }

  void read(const Pass& pass) override {
    const Config& config = context().config;
    const model::Policy policy = context().policy();
    std::vector<Read> reads;
    for (const Stretch& step : pass.stretches) {
      std::optional<Position> next;  // The token that would lengthen the last read.
      for (const Position key : model::cells_of(policy, model::reads(policy, step.queries()))) {
        if (!model::is_on_rank(config, context().group, context().rank, key)) continue;
        if (key != next) {
          const Position cell{model::local_position(config, key).value / policy.cell_tokens()};
          reads.push_back({step.request, key, {step.row.table_row, cell, 0}});
        }
        ++reads.back().local.token_count;
        next = Position{key.value + policy.cell_tokens()};
      }
    }
    check_stamps(std::move(reads));
  }
};

// Checks the state that each row starts from. Then stores the one after its last certain token, and
// after each draft.
class StateRunner final : public StampRunner {
 public:
  using StampRunner::StampRunner;

  void write(const Pass& pass) override {
    const model::Policy policy = context().policy();
    std::vector<Read> reads;
    std::vector<int32_t> tokens;
    std::vector<Digest> digests;
    for (size_t row = 0; row < pass.stretches.size(); ++row) {
      const Stretch& step = pass.stretches[row];
      // Before the first token the step needs no state, but our manager must have zeroed it.
      const Position before{model::reads(policy, step.queries()).recent.end.value - 1};
      reads.push_back({step.request, before, {step.row.table_row, step.row.first_position, 1}});
      for (const Position kept : model::cells_of(policy, model::writes(policy, step.queries()))) {
        tokens.push_back(pass.last_tokens[row] - (step.end() - 1 - kept.value));
        digests.push_back(pass.digests[tokens.back()]);
      }
    }
    check_stamps(std::move(reads));
    launch(context().device,
           PickSlots{tokens_.assign(tokens), context().tables.slots(context().group),
                     slots_.resize(std::ssize(tokens))});
    write_stamps(stored_digests_.assign(digests), slots_.span());
  }

  void read(const Pass& /*pass*/) override {}

 private:
  Buffer<int32_t> tokens_{context().device};
  Buffer<Digest> stored_digests_{context().device};
  Buffer<Slot> slots_{context().device};
};

}  // namespace

std::unique_ptr<GroupRunner> make_token_runner(const RunnerContext& context) {
  return std::make_unique<TokenRunner>(context);
}

std::unique_ptr<GroupRunner> make_state_runner(const RunnerContext& context) {
  return std::make_unique<StateRunner>(context);
}

}  // namespace kvproof::properties
