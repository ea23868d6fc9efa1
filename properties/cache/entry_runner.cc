// A pooled group with its ring, and the top-k selection that reads it.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/gather_entries.h"
#include "kernels/pooled.h"
#include "kernels/top_k.h"
#include "model/blocks.h"
#include "model/entries.h"
#include "properties/cache/expected_results.h"
#include "properties/cache/group_runners.h"

namespace kvproof::properties {
namespace {

using kernels::Buffer;

using CodeValues = std::array<float, 256>;

const CodeValues& values_of_codes(Fp8Format format) {
  const auto list = [](Fp8Format its_format) {
    CodeValues values{};
    for (size_t code = 0; code < values.size(); ++code)
      values[code] = static_cast<float>(model::fp8_value(its_format, code));
    return values;
  };
  static const CodeValues fn = list(Fp8Format::kE4m3fn);
  static const CodeValues fnuz = list(Fp8Format::kE4m3fnuz);
  return format == Fp8Format::kE4m3fn ? fn : fnuz;
}

class EntryRunner final : public GroupRunner {
 public:
  explicit EntryRunner(const RunnerContext& context) : context_(context) {
    bias_.assign(gate_bias(shape_.entry_tokens));

    device_code_values_.assign(code_values_);
  }

  void write(const Pass& pass) override {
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
    kernels::WriteEntries entries{.cache = context_.tensor(context_.group),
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
      entries.ring = context_.tensor(*shape_.ring);
      entries.ring_slots = tables.slots(*shape_.ring);
    }
    context_.launcher.write_entries(context_, entries);
  }

  void read(const Pass& pass) override {
    const model::Policy policy = context_.policy();
    std::vector<kernels::RowsBuffer<Entry>::Row> rows;
    expected_.clear();
    origins_.clear();
    selections_.clear();
    for (const Stretch& step : pass.stretches) {
      const auto entries = context_.provenance.entries(step.request, context_.group);
      const auto digests = context_.provenance.digests(step.request);
      rows.push_back({step.row.table_row, Entry{0}, 0});
      for (const Position last : model::cells_of(policy, model::reads(policy, step.queries()))) {
        const int32_t entry = last.value / shape_.entry_tokens;
        const Position first{entry * shape_.entry_tokens};
        if (!model::is_on_rank(context_.config, context_.group, context_.rank, first)) continue;
        expected_.push_back(entries[entry]);
        origins_.push_back({step.request, first, digests[last.value]});
        ++rows.back().token_count;
      }
    }
    const int64_t count = std::ssize(expected_);
    launch(context_.device,
           kernels::GatherEntries{context_.tensor(context_.group), shape_.page_layout,
                                  context_.tables.table(context_.group), rows_.assign(rows),
                                  spoiled(codes_, count * kEntryChannels), spoiled(scales_, count),
                                  context_.errors});
    launch(context_.device,
           CheckEntries{device_expected_.assign(expected_), codes_.span(), scales_.span(),
                        device_code_values_.span(), context_.wrong});
    const std::vector<int32_t> full = model::groups_of_kind(context_.config, GroupKind::kFull);
    if (!full.empty()) select(pass, shape_.rides_on.value_or(full.front()));
  }

  void expect(const Evidence& evidence, TapeDevice& tape) override {
    if (selections_.empty()) return;
    std::vector<Slot> slots;
    for (Selection& selection : selections_) {
      selection.slots.resize(width());
      const std::vector<Slot> own = expected_slots(evidence, context_.rank, selection);
      slots.insert(slots.end(), own.begin(), own.end());
    }
    tape.expect<Slot>(slots_.span(), slots);
  }

  void collect(DeviceEvidence& evidence) override {
    if (selections_.empty()) return;
    const std::vector<Slot> slots = slots_.download();
    auto next = slots.begin();
    for (Selection& selection : selections_) {
      selection.slots.assign(next, next + width());
      next += width();
      evidence.selections.push_back(std::move(selection));
    }
  }

  WrongRead explain(kernels::Report report) override {
    const int32_t index = report.row;
    const auto [request, first, last] = origins_[index];
    const std::vector<uint8_t> codes =
        codes_.download(int64_t{index} * kEntryChannels, kEntryChannels);
    const float scale = scales_.download(index, 1)[0];
    const auto stored = [&](int32_t channel) { return code_values_[codes[channel]] * scale; };
    int32_t channel = 0;
    while (channel + 1 < kEntryChannels && accepts(expected_[index], channel, stored(channel)))
      ++channel;
    return {context_.group, request, first,
            absl::StrCat(kernels::to_float(expected_[index].values[channel]), " in channel ",
                         channel, ", closed by ", context_.provenance.origin_of(last)),
            scale == 0 ? "zeros, as if never written" : absl::StrCat(stored(channel))};
  }

 private:
  struct Origin {
    RequestId request;
    Position first;
    Digest last;
  };

  static constexpr int32_t kPicks = 4;

  int32_t width() const { return (kPicks + 1) * shape_.entry_tokens; }

  // Lets each row's last query pick its newest entry and a few others, some absent.
  void select(const Pass& pass, int32_t attention_group) {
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
      selections_.push_back({context_.group,
                             attention_group,
                             step.request,
                             queries.back(),
                             {picks.end() - kPicks, picks.end()}});
    }
    const kernels::TableView& table = context_.tables.table(attention_group);
    const int64_t size = std::ssize(queries) * width();
    launch(context_.device,
           kernels::ExpandTopK{queries_.assign(queries), picks_.assign(picks), kPicks,
                               shape_.entry_tokens, width(), tokens_.resize(size)});
    context_.launcher.top_k_to_slots(context_, {table,
                                                table.layout.page_tokens,
                                                table_rows_.assign(table_rows),
                                                tokens_.span(),
                                                width(),
                                                spoiled(slots_, size),
                                                {},
                                                context_.errors});
  }

  RunnerContext context_;
  const GroupConfig& shape_ = context_.config.groups[context_.group];
  const CodeValues& code_values_ = values_of_codes(shape_.fp8_format);
  std::vector<ExpectedEntry> expected_;
  std::vector<Origin> origins_;  // Of those.
  std::vector<Selection> selections_;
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

std::unique_ptr<GroupRunner> make_entry_runner(const RunnerContext& context) {
  return std::make_unique<EntryRunner>(context);
}

}  // namespace kvproof::properties
