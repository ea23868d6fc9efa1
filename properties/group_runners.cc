#include "properties/group_runners.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "kernels/layouts.h"
#include "kernels/pooled.h"
#include "kernels/top_k.h"
#include "model/blocks.h"

namespace kvproof::properties {
namespace {

using kernels::Buffer;

// Fills an output first, so that a gather which copies nothing cannot pass on what was there.
template <class T>
Span<T> spoiled(Buffer<T>& buffer, int64_t size) {
  buffer.resize(size);
  buffer.fill_bytes(0xA5);
  return buffer.span();
}

// Groups that store stamps as they are.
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
    auto stretch = reads_.begin();
    for (; rest >= stretch->row.token_count; ++stretch) rest -= stretch->row.token_count;
    return {context_.group, stretch->request, Position{stretch->begin() + rest - lag()},
            context_.provenance.origin_of(expected_[index]),
            context_.provenance.origin_of_word(word)};
  }

 protected:
  // A read at a position finds the digest of the token this far before it.
  virtual int32_t lag() const = 0;
  const RunnerContext& context() const { return context_; }

  void write_stamps(Span<const Digest> digests, Span<const Slot> slots) {
    for (int32_t part = 0; part < 2; ++part) {
      inputs_[part].resize(digests.size * token_bytes(layout_[part]));
      launch(context_.device, WriteStamps{rows(digests, part, inputs_[part])});
    }
    launch(context_.device, kernels::WriteKv{context_.memory.view(context_.group),
                                             layout_,
                                             slots,
                                             {inputs_[0].span(), inputs_[1].span()},
                                             context_.errors});
  }

  void check_stamps(std::vector<Stretch> reads) {
    reads_ = std::move(reads);
    expected_.clear();
    std::vector<BatchRow> batch;
    for (const Stretch& read : reads_) {
      const std::span<const Digest> digests = context_.provenance.digests(read.request);
      for (int32_t at = read.begin() - lag(); at < read.end() - lag(); ++at) {
        expected_.push_back(at < 0 ? 0 : digests[at]);
      }
      batch.push_back(read.row);
    }
    const Span<const Digest> digests = digests_.assign(expected_);
    const auto output = [&](int32_t part) {
      return spoiled(gathered_[part], digests.size * token_bytes(layout_[part]));
    };
    launch(context_.device, kernels::GatherKv{context_.memory.view(context_.group),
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
    return {digests, context_.group, part, token_bytes(layout_[part]) / 4, bytes.span()};
  }
  std::array<Buffer<uint8_t>, 2> two_buffers() const {
    return {Buffer<uint8_t>(context_.device), Buffer<uint8_t>(context_.device)};
  }

  RunnerContext context_;
  kernels::KvLayout layout_;
  std::vector<Stretch> reads_;
  std::vector<Digest> expected_;
  Buffer<Digest> digests_{context_.device};
  kernels::RowsBuffer<Position> rows_{context_.device};
  std::array<Buffer<uint8_t>, 2> inputs_ = two_buffers();
  std::array<Buffer<uint8_t>, 2> gathered_ = two_buffers();
};

class TokenRunner final : public StampRunner {
 public:
  using StampRunner::StampRunner;

  void write(const Pass& pass, const DeviceEvidence& /*evidence*/) override {
    write_stamps(pass.device_digests, context().tables.slots(context().group));
  }

  void read(const Pass& pass, DeviceEvidence& /*evidence*/) override {
    const GroupConfig& group = context().config.groups[context().group];
    std::vector<Stretch> reads;
    for (const Stretch& step : pass.stretches) {
      // The first query looks furthest back, and the step's own tokens are all read.
      const size_t first_read = reads.size();
      for (Position key{0}; key.value < step.end(); ++key.value) {
        if (!model::attends_to(group, step.row.first_position, key)) continue;
        if (reads.size() == first_read || reads.back().end() != key.value) {
          reads.push_back({step.request, {step.row.table_row, key, 0}});
        }
        ++reads.back().row.token_count;
      }
    }
    check_stamps(std::move(reads));
  }

 private:
  int32_t lag() const override { return 0; }
};

// Checks the state that each row starts from, then replaces it with the one that the row ends in.
class StateRunner final : public StampRunner {
 public:
  using StampRunner::StampRunner;

  void write(const Pass& pass, const DeviceEvidence& evidence) override {
    std::vector<Stretch> reads = pass.stretches;
    for (Stretch& read : reads) read.row.token_count = 1;
    check_stamps(std::move(reads));
    std::vector<Digest> digests;
    std::vector<Slot> slots;
    for (const int32_t token : pass.last_tokens) {
      digests.push_back(pass.digests[token]);
      slots.push_back(evidence.slots[context().group * pass.digests.size() + token]);
    }
    write_stamps(last_digests_.assign(digests), last_slots_.assign(slots));
  }

  void read(const Pass& /*pass*/, DeviceEvidence& /*evidence*/) override {}

 private:
  int32_t lag() const override { return 1; }

  Buffer<Digest> last_digests_{context().device};
  Buffer<Slot> last_slots_{context().device};
};

class EntryRunner final : public GroupRunner {
 public:
  explicit EntryRunner(const RunnerContext& context) : context_(context) {
    bias_.assign(gate_bias(shape_.entry_tokens));
    for (size_t code = 0; code < code_values_.size(); ++code) {
      code_values_[code] = static_cast<float>(model::fp8_value(shape_.fp8_format, code));
    }
    device_code_values_.assign(code_values_);
  }

  void write(const Pass& pass, const DeviceEvidence& /*evidence*/) override {
    const int64_t half = std::ssize(pass.digests) * kEntryChannels;
    std::vector<Bf16> raw(2 * half);
    for (size_t token = 0; token < pass.digests.size(); ++token) {
      const int32_t entry = pass.positions[token].value / shape_.entry_tokens;
      const RawToken made = raw_token(pass.digests[token], context_.group, entry);
      std::ranges::copy(made.key, &raw[token * kEntryChannels]);
      std::ranges::copy(made.gate, &raw[half + token * kEntryChannels]);
    }
    const Bf16* const keys = raw_.assign(raw).data;
    const impl::DeviceTables& tables = context_.tables;
    kernels::WriteEntries entries{.cache = context_.memory.view(context_.group),
                                  .page_layout = shape_.page_layout,
                                  .format = shape_.fp8_format,
                                  .limit = kernels::largest_fp8(shape_.fp8_format),
                                  .entry_tokens = shape_.entry_tokens,
                                  .batch = tables.batch(),
                                  .slots = tables.slots(context_.group),
                                  .inputs = {{keys, half}, {keys + half, half}},
                                  .bias = bias_.span(),
                                  .errors = context_.errors};
    if (shape_.ring) {
      entries.ring = context_.memory.view(*shape_.ring);
      entries.ring_slots = tables.slots(*shape_.ring);
    }
    launch(context_.device, entries);
    launch(context_.device, kernels::WriteRing{entries.ring, entries.batch, entries.ring_slots,
                                               entries.inputs, context_.errors});
  }

  void read(const Pass& pass, DeviceEvidence& evidence) override {
    std::vector<kernels::RowsBuffer<Entry>::Row> rows;
    expected_.clear();
    ends_.clear();
    for (const Stretch& step : pass.stretches) {
      const auto entries = context_.provenance.entries(step.request, context_.group);
      expected_.insert(expected_.end(), entries.begin(), entries.end());
      rows.push_back({step.row.table_row, Entry{0}, static_cast<int32_t>(entries.size())});
      ends_.emplace_back(step.request, expected_.size());
    }
    const int64_t count = std::ssize(expected_);
    launch(context_.device,
           kernels::GatherEntries{context_.memory.view(context_.group), shape_.page_layout,
                                  context_.tables.table(context_.group), rows_.assign(rows),
                                  spoiled(codes_, count * kEntryChannels), spoiled(scales_, count),
                                  context_.errors});
    launch(context_.device,
           CheckEntries{device_expected_.assign(expected_), codes_.span(), scales_.span(),
                        device_code_values_.span(), context_.wrong});
    const std::vector<int32_t> full = model::groups_of_kind(context_.config, GroupKind::kFull);
    if (!full.empty()) select(pass, shape_.rides_on.value_or(full.front()), evidence);
  }

  WrongRead explain(kernels::Report report) override {
    const int32_t index = report.row;
    const auto owner = std::ranges::upper_bound(ends_, index, {}, &End::second);
    const int32_t first =
        (index - (owner == ends_.begin() ? 0 : owner[-1].second)) * shape_.entry_tokens;
    const std::vector<uint8_t> codes =
        codes_.download(int64_t{index} * kEntryChannels, kEntryChannels);
    const float scale = scales_.download(index, 1)[0];
    const auto stored = [&](int32_t channel) { return code_values_[codes[channel]] * scale; };
    int32_t channel = 0;
    while (channel + 1 < kEntryChannels && expected_[index].accepts(channel, stored(channel)))
      ++channel;
    const Digest last = context_.provenance.digests(owner->first)[first + shape_.entry_tokens - 1];
    return {context_.group, owner->first, Position{first},
            absl::StrCat(kernels::to_float(expected_[index].values[channel]), " in channel ",
                         channel, ", closed by ", context_.provenance.origin_of(last)),
            scale == 0 ? "zeros, as if never written" : absl::StrCat(stored(channel))};
  }

 private:
  using End = std::pair<RequestId, int32_t>;

  // Lets each row's last query pick its newest entry and a few others, some absent.
  void select(const Pass& pass, int32_t attention_group, DeviceEvidence& evidence) {
    constexpr int32_t kPicks = 4;
    const int32_t width = (kPicks + 1) * shape_.entry_tokens;
    std::vector<Position> queries;
    std::vector<int32_t> table_rows;
    std::vector<Entry> picks;
    for (size_t row = 0; row < pass.stretches.size(); ++row) {
      const Stretch& step = pass.stretches[row];
      const int32_t visible = step.end() / shape_.entry_tokens;
      queries.emplace_back(step.end() - 1);
      table_rows.push_back(step.row.table_row);
      picks.emplace_back(visible - 1);
      for (int32_t pick = 1; pick < kPicks; ++pick) {
        const uint64_t draw = mix(pass.digests[pass.last_tokens[row]], pick);
        picks.emplace_back(static_cast<int32_t>(draw % (visible + 1)) - 1);
      }
    }
    const kernels::TableView& table = context_.tables.table(attention_group);
    const int64_t size = std::ssize(queries) * width;
    launch(context_.device,
           kernels::ExpandTopK{queries_.assign(queries), picks_.assign(picks), kPicks,
                               shape_.entry_tokens, width, tokens_.resize(size)});
    launch(context_.device, kernels::TopKToSlots<int64_t>{table,
                                                          table.layout.page_tokens,
                                                          table_rows_.assign(table_rows),
                                                          tokens_.span(),
                                                          width,
                                                          spoiled(slots_, size),
                                                          {},
                                                          context_.errors});
    const std::vector<Slot> slots = slots_.download();
    for (int64_t row = 0; row < std::ssize(queries); ++row) {
      evidence.selections.push_back(
          {context_.group,
           attention_group,
           pass.stretches[row].request,
           queries[row],
           {picks.begin() + row * kPicks, picks.begin() + (row + 1) * kPicks},
           {slots.begin() + row * width, slots.begin() + (row + 1) * width}});
    }
  }

  RunnerContext context_;
  const GroupConfig& shape_ = context_.config.groups[context_.group];
  std::array<float, 256> code_values_{};
  std::vector<ExpectedEntry> expected_;
  std::vector<End> ends_;  // Where each request's entries end in `expected_`.
  Buffer<float> bias_{context_.device};
  Buffer<float> device_code_values_{context_.device};
  Buffer<Bf16> raw_{context_.device};
  kernels::RowsBuffer<Entry> rows_{context_.device};
  Buffer<ExpectedEntry> device_expected_{context_.device};
  Buffer<uint8_t> codes_{context_.device};
  Buffer<float> scales_{context_.device};
  Buffer<Position> queries_{context_.device};
  Buffer<Entry> picks_{context_.device};
  Buffer<int32_t> table_rows_{context_.device};
  Buffer<Position> tokens_{context_.device};
  Buffer<Slot> slots_{context_.device};
};

}  // namespace

std::unique_ptr<GroupRunner> make_runner(const RunnerContext& context) {
  switch (context.config.groups[context.group].kind) {
    case GroupKind::kFull:
    case GroupKind::kWindow:
      return std::make_unique<TokenRunner>(context);
    case GroupKind::kPooled:
      return std::make_unique<EntryRunner>(context);
    case GroupKind::kSsm:
      return std::make_unique<StateRunner>(context);
    case GroupKind::kRing:
      break;
  }
  return nullptr;
}

}  // namespace kvproof::properties
