#include "bench/kernel_cases.h"

#include <algorithm>
#include <numeric>

#include "bench/plain_copy.h"
#include "kernels/gather_entries.h"
#include "kernels/layouts.h"
#include "kernels/pooled.h"
#include "kernels/tables.h"
#include "kernels/top_k.h"
#include "properties/histories/presets.h"

namespace kvproof::bench {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace): all of them are timed.

constexpr int32_t kLatents = 0;
constexpr int32_t kEntries = 1;
constexpr int32_t kRing = 2;
constexpr int32_t kContextTokens = 32'768;
constexpr int32_t kBlockBytes = 65'536;
constexpr int32_t kMovedBlocks = 4096;

Config glm() { return *properties::find_preset("glm-5.3-flash"); }

template <class Kernel>
Work launching(Stage& stage, const Kernel& kernel, int64_t bytes = 0) {
  return {[&stage, kernel] { launch(stage.device(), kernel); }, bytes};
}

// Every row is full. Blocks repeat only once the pool is used up.
TableView table_of(Stage& stage, const Config& config, int32_t group) {
  const TableLayout layout = table_layouts(config, 0)[group];
  const std::vector<int32_t> blocks = stage.shuffled(config.pools[0].num_blocks - 1);
  std::vector<PageIndex> cells(static_cast<size_t>(layout.rows) * layout.columns);
  for (int32_t cell = 0; cell < std::ssize(cells); ++cell) {
    const int32_t block = blocks[cell / layout.pages_per_block % blocks.size()] + 1;
    cells[cell] = PageIndex{block * layout.pages_per_block + cell % layout.pages_per_block};
  }
  return {layout, stage.upload(cells)};
}

TensorView tensor_of(Stage& stage, const Config& config, int32_t group) {
  const TensorLayout layout = tensor_layout(config, group);
  const int64_t pages = layout.pages.end.value - layout.pages.first.value;
  return {layout, stage.noise(pages * layout.page_stride_bytes)};
}

template <class Index>
RowsView<Index> rows_of(Stage& stage, const std::vector<int32_t>& table_rows, int32_t length,
                        const std::function<int32_t()>& first) {
  std::vector<int32_t> starts(table_rows.size() + 1);
  std::vector<Index> firsts;
  for (int32_t row = 0; row < std::ssize(table_rows); ++row) {
    starts[row + 1] = starts[row] + length;
    firsts.emplace_back(first());
  }
  return {stage.upload(starts), stage.upload(table_rows), stage.upload(firsts)};
}

MapSlots slot_mapping(Stage& stage, const BatchView& batch, int32_t tokens) {
  const Config config = glm();
  std::vector<TableView> tables(config.groups.size());
  for (int32_t group = 0; group < config.group_count(); ++group) {
    tables[group] = table_of(stage, config, group);
  }
  return {stage.upload(tables), batch, tokens, stage.noise<Slot>(tokens * std::ssize(tables)),
          stage.errors()[0]};
}

Work preparation(Stage& stage, int32_t rows, int32_t length) {
  const auto first = [&] { return kContextTokens - length - narrow(stage.random()() % 640); };
  const BatchView batch = rows_of<Position>(stage, stage.shuffled(rows), length, first);
  return launching(stage, slot_mapping(stage, batch, rows * length));
}

Work pooled_gather(Stage& stage, int32_t rows) {
  constexpr int32_t kRowEntries = 65'536;
  const Config config = glm();
  const int64_t entries = int64_t{rows} * kRowEntries;
  return launching(
      stage,
      GatherEntries{tensor_of(stage, config, kEntries), PageLayout::kLinear,
                    table_of(stage, config, kEntries),
                    rows_of<Entry>(stage, stage.shuffled(rows), kRowEntries, [] { return 0; }),
                    stage.noise(entries * kEntryChannels), stage.noise<float>(entries),
                    stage.errors()[0]},
      2 * entries * (kEntryChannels + 4));
}

// Each query of a chunk lists 2,048 random tokens, and up to three of its open entry.
Work top_k(Stage& stage, int32_t queries) {
  constexpr int32_t kWidth = 2176;
  constexpr int32_t kPicked = 2048;
  std::vector<Position> tokens(int64_t{queries} * kWidth, Position{-1});
  std::vector<int32_t> table_rows(queries);
  for (int32_t query = 0; query < queries; ++query) {
    Position* row = &tokens[int64_t{query} * kWidth];
    for (int32_t column = 0; column < kPicked + query % 4; ++column) {
      row[column].value = narrow(stage.random()() % kContextTokens);
    }
    table_rows[query] = query / 8192;
  }
  const TableView table = table_of(stage, glm(), kLatents);
  return launching(stage,
                   TopKToSlots<int32_t>{table, table.layout.page_tokens, stage.upload(table_rows),
                                        stage.upload(tokens), kWidth,
                                        stage.noise<SlotOf<int32_t>>(std::ssize(tokens)),
                                        stage.noise<int32_t>(queries), stage.errors()[0]},
                   8 * std::ssize(tokens));
}

// Eight heads of 128 in bf16, in pages of 16.
Work kv_write(Stage& stage, int32_t tokens) {
  constexpr int32_t kPageTokens = 16;
  constexpr int32_t kPartBytes = 8 * 256;
  const int32_t pages = 2 * tokens / kPageTokens;
  const std::vector<int32_t> order = stage.shuffled(pages);
  std::vector<Slot> slots(tokens);
  for (int32_t token = 0; token < tokens; ++token) {
    slots[token].value = order[token / kPageTokens] * kPageTokens + token % kPageTokens;
  }
  const TensorLayout layout{
      kPageTokens, 2 * kPageTokens * kPartBytes, {PageIndex{0}, PageIndex{pages}}};
  const int64_t part_bytes = int64_t{tokens} * kPartBytes;
  return launching(
      stage,
      WriteKv{{layout, stage.noise(int64_t{pages} * layout.page_stride_bytes)},
              kv_layout({.page_tokens = kPageTokens, .kv_heads = 8, .head_bytes = 256}),
              stage.upload(slots),
              {stage.noise(part_bytes), stage.noise(part_bytes)},
              stage.errors()[0]},
      4 * part_bytes);
}

Work pooled_write(Stage& stage) {
  constexpr int32_t kRows = 16;
  constexpr int32_t kTokens = kRows * 512;
  const Config config = glm();
  const BatchView batch =
      rows_of<Position>(stage, stage.shuffled(kRows), kTokens / kRows, [] { return 1280; });
  const MapSlots mapping = slot_mapping(stage, batch, kTokens);
  launch(stage.device(), mapping);
  std::normal_distribution<float> normal;
  std::vector<Bf16> raw(size_t{2} * kTokens * kEntryChannels);
  std::vector<float> bias(size_t{4} * kEntryChannels);
  for (Bf16& value : raw) value = to_bf16(normal(stage.random()));
  for (float& value : bias) value = normal(stage.random());
  const Bf16* keys = stage.upload(raw).data;
  const int64_t half = std::ssize(raw) / 2;
  return launching(
      stage, WriteEntries{.cache = tensor_of(stage, config, kEntries),
                          .limit = 448,
                          .entry_tokens = 4,
                          .batch = batch,
                          .slots = {&mapping.slots.data[widen(kEntries) * kTokens], kTokens},
                          .inputs = {{keys, half}, {keys + half, half}},
                          .bias = stage.upload(bias),
                          .ring = tensor_of(stage, config, kRing),
                          .ring_slots = {&mapping.slots.data[widen(kRing) * kTokens], kTokens},
                          .errors = stage.errors()[0]});
}

Work block_copy(Stage& stage, Tier from, Tier to) {
  const auto pool = [&](Tier tier) {
    return TensorView{{1, kBlockBytes, {PageIndex{0}, PageIndex{2 * kMovedBlocks}}},
                      stage.noise(int64_t{2} * kMovedBlocks * kBlockBytes, tier)};
  };
  const std::vector<int32_t> blocks = stage.shuffled(2 * kMovedBlocks);
  std::vector<BlockPair> pairs(kMovedBlocks);
  for (int32_t at = 0; at < kMovedBlocks; ++at) {
    pairs[at] = {BlockId{blocks[at]}, BlockId{blocks[kMovedBlocks + at]}};
  }
  const TensorView source = pool(from);
  return launching(stage,
                   CopyBlocks{source, from == to ? source : pool(to), stage.upload(pairs),
                              kBlockBytes, stage.errors()[0]},
                   int64_t{from == to ? 2 : 1} * kMovedBlocks * kBlockBytes);
}

Work memcpy_of(Stage& stage, Tier from, Tier to, int64_t bytes) {
  const Span<uint8_t> source = stage.noise(bytes, from);
  const Span<uint8_t> destination = stage.noise(bytes, to);
  return {[=, &stage] { stage.device().copy(destination.data, source.data, bytes); },
          from == to ? 2 * bytes : bytes};
}

Work plain_copy(Stage& stage, int64_t bytes) {
  return launching(stage, PlainCopy{stage.noise(bytes), stage.noise(bytes)}, 2 * bytes);
}

template <class Prepare, class... Sizes>
KernelCase one(const char* name, Prepare prepare, Sizes... sizes) {
  return {name, [=](Stage& stage) { return prepare(stage, sizes...); }};
}

}  // namespace

std::vector<int32_t> Stage::shuffled(int32_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::shuffle(numbers, random_);
  return numbers;
}

uint8_t* Stage::noise_bytes(int64_t bytes, Tier tier) {
  // Repeated beyond this, which no cache can notice.
  std::vector<uint64_t> words(std::min<int64_t>(bytes / 8 + 1, 1 << 20));
  std::ranges::generate(words, std::ref(random_));
  const int64_t piece = 8 * std::ssize(words);
  const uint8_t* source = reinterpret_cast<uint8_t*>(upload(words).data);
  uint8_t* memory = buffers_.emplace_back(device_, bytes, tier).span().data;
  for (int64_t at = 0; at < bytes; at += piece) {
    device_.copy(memory + at, source, std::min(piece, bytes - at));
  }
  return memory;
}

std::vector<KernelCase> kernel_cases() {
  constexpr Tier kDevice = Tier::kDevice;
  constexpr Tier kHost = Tier::kHost;
  constexpr int64_t kGibibyte = int64_t{1} << 30U;
  constexpr int64_t kMovedBytes = int64_t{kMovedBlocks} * kBlockBytes;
  return {one("decode_preparation", preparation, 256, 1),
          one("prefill_preparation", preparation, 1, 8192),
          one("pooled_gather", pooled_gather, 2),
          one("top_k", top_k, 8192),
          one("kv_write", kv_write, 8192),
          one("pooled_write", pooled_write),
          one("large_pooled_gather", pooled_gather, 32),
          one("large_kv_write", kv_write, 65'536),
          one("large_top_k", top_k, 32'768),
          one("large_block_copy", block_copy, kDevice, kDevice),
          one("offload", block_copy, kDevice, kHost),
          one("onboard", block_copy, kHost, kDevice),
          one("memcpy", memcpy_of, kDevice, kDevice, kGibibyte),
          one("plain_copy", plain_copy, kGibibyte),
          one("memcpy_to_host", memcpy_of, kDevice, kHost, kMovedBytes),
          one("memcpy_from_host", memcpy_of, kHost, kDevice, kMovedBytes)};
}

}  // namespace kvproof::bench
