// The kernels of pooled entries and their ring.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "model/entries.h"
#include "properties/histories/entry_data.h"
#include "properties/kernel/elements.h"
#include "properties/kernel/stage.h"

namespace kvproof::contracts {
namespace {

using properties::RawToken;

int64_t entry_page_bytes(const Scene& scene) {
  return int64_t{scene.page_tokens} / scene.entry_tokens * kEntryBytes;
}

Tensor add_entry_cache(Stage& stage, Role role) {
  const Scene& scene = stage.scene;
  stage.config.pools[0].stride_bytes = {entry_block_bytes(scene, stage.conventions)};
  stage.add_number("page_tokens", scene.page_tokens);
  stage.add_number("entry_tokens", scene.entry_tokens);
  const int64_t entries = scene.page_tokens / scene.entry_tokens;
  const Tensor cache =
      stage.add_cache({"cache", role, Dtype::kUint8, {entries, kEntryBytes}}, kPagedGroup);
  cache.explain([entries](const Shape& index) {
    const int64_t byte = index[1] * kEntryBytes + index[2];
    const int64_t past_values = byte - entries * kEntryChannels;
    return past_values < 0 ? absl::StrCat("byte ", byte, " of the page, a value")
                           : absl::StrCat("the scale of the page's entry ", past_values / 4);
  });
  return cache;
}

// Where in the cache each of an entry's 132 bytes lies: its values, then its scale.
std::vector<Shape> entry_places(const Stage& stage, BlockId block, int32_t position) {
  std::vector<Shape> places;
  for (const auto [begin, count] :
       model::bytes_of(stage.config, kPagedGroup, block, Position{position})) {
    for (int64_t byte = 0; byte < count; ++byte) places.push_back({0, 0, begin.value + byte});
  }
  return places;
}

std::vector<Shape> entry_places(const Stage& stage, StepToken token) {
  const model::BlockList& blocks = stage.scene.rows[token.row].blocks;
  return entry_places(stage,
                      model::block_of(stage.config, kPagedGroup, blocks, Position{token.position}),
                      token.position);
}

Tensor add_ring(Stage& stage, Role role) {
  stage.add_number("ring_tokens", stage.scene.ring_tokens);
  const Shape block = {2, stage.scene.ring_tokens, kEntryChannels};
  return stage.add_cache({"ring", role, Dtype::kBfloat16, block}, kOwnGroup);
}

Shape ring_place(const Stage& stage, StepToken token, int64_t half) {
  const auto [block, row] =
      std::div(stage.slot_of(kOwnGroup, token).value, int64_t{stage.scene.ring_tokens});
  return {block, half, row};
}

void set_channels(const Tensor& tensor, const Shape& index,
                  const Bf16 (&channels)[kEntryChannels]) {
  std::memcpy(tensor.before(index, kEntryChannels).data(), channels, sizeof(channels));
  std::memcpy(tensor.after(index, kEntryChannels).data(), channels, sizeof(channels));
}

struct DrawnEntry {
  std::vector<RawToken> tokens;
  model::Channels values{};
  double largest = 0;
  double scale = 0;
};

// Draws again until rounding cannot change the scale, so that the scale compares exactly.
DrawnEntry draw_entry(const Stage& stage, int32_t row, int32_t entry, std::span<const float> bias) {
  const Conventions& conventions = stage.conventions;
  const double largest_code = conventions.fp8_format == Fp8Format::kE4m3fn ? 448 : 240;
  const double limit = conventions.fp8_limit > 0 ? conventions.fp8_limit : largest_code;
  for (uint64_t attempt = 0;; ++attempt) {
    DrawnEntry drawn;
    for (int32_t at = 0; at < stage.scene.entry_tokens; ++at) {
      const uint64_t digest = stage.draw(row, entry, attempt * kMaxEntryTokens + at);
      drawn.tokens.push_back(properties::raw_token(digest, 0, entry));
    }
    properties::ExpectedEntry expected = properties::expected_entry(drawn.tokens, bias);
    // A lone key always nearly fills its range, so one channel decides instead.
    if (drawn.tokens.size() == 1 && attempt > 0) {
      const double peak = expected.largest * (1 + static_cast<double>(attempt % 8) / 8);
      store(Dtype::kBfloat16, reinterpret_cast<uint8_t*>(drawn.tokens[0].key), peak);
      expected = properties::expected_entry(drawn.tokens, bias);
    }
    std::ranges::transform(expected.values, drawn.values.begin(), properties::value_of);
    drawn.largest = expected.largest;
    drawn.scale = model::entry_scale(drawn.values, limit);
    const double filled = drawn.largest / (drawn.scale * limit);
    if (0.52 < filled && filled < 0.96) return drawn;
  }
}

void expect_entry(const Stage& stage, const Tensor& cache, StepToken last,
                  const DrawnEntry& entry) {
  const Dtype fp8 = dtype_of(stage.conventions.fp8_format);
  const std::vector<Shape> places = entry_places(stage, last);
  for (size_t channel = 0; channel < kEntryChannels; ++channel) {
    const double code = entry.values[channel] / entry.scale;
    const double slack = properties::entry_tolerance(static_cast<float>(entry.values[channel]),
                                                     static_cast<float>(entry.largest)) /
                         entry.scale;
    store(fp8, cache.after(places[channel], 1).data(), code);
    cache.memory().leeways.push_back(
        {cache.view().offset_of(places[channel]), fp8, code - slack, code + slack});
  }
  store(Dtype::kFloat32, cache.after(places[kEntryChannels], 4).data(), entry.scale);
}

}  // namespace

int64_t entry_block_bytes(const Scene& scene, const Conventions& /*conventions*/) {
  return scene.pages_per_block * (entry_page_bytes(scene) + gap_bytes(scene));
}

int64_t ring_block_bytes(const Scene& scene, const Conventions& /*conventions*/) {
  return int64_t{4} * kEntryChannels * scene.ring_tokens + gap_bytes(scene);
}

int64_t entry_or_ring_block_bytes(const Scene& scene, const Conventions& conventions) {
  return std::max(entry_block_bytes(scene, conventions), ring_block_bytes(scene, conventions));
}

void pooled_write(Stage& stage) {
  const Scene& scene = stage.scene;
  const int32_t entry_tokens = scene.entry_tokens;
  const Tensor key = stage.add_token_data("key", Dtype::kBfloat16, {kEntryChannels});
  const Tensor gate = stage.add_token_data("gate", Dtype::kBfloat16, {kEntryChannels});
  const std::vector<float> biases = properties::gate_bias(entry_tokens);
  const Tensor bias =
      stage.add({"bias", Role::kInput, Dtype::kFloat32, {entry_tokens, kEntryChannels}});
  for (int64_t at = 0; at < std::ssize(biases); ++at) bias.set({0, at}, biases[at]);
  stage.add_batch();
  stage.add_slots("slots", kPagedGroup);
  const Tensor cache = add_entry_cache(stage, Role::kInPlace);
  const Tensor ring = add_ring(stage, Role::kInput);
  if (entry_tokens > 1) stage.add_slots("ring_slots", kOwnGroup);

  const model::Policy ring_policy{.entry_tokens = entry_tokens, .ring_tokens = scene.ring_tokens};
  DrawnEntry entry;
  for (int64_t at = 0; at < std::ssize(stage.tokens); ++at) {
    const StepToken token = stage.tokens[at];
    if (token.is_padding()) continue;
    const int32_t place = token.position % entry_tokens;
    if (place == 0 || token.position == scene.rows[token.row].first_position) {
      entry = draw_entry(stage, token.row, token.position / entry_tokens, biases);
      // Earlier steps have left the start of the entry in the ring.
      const model::Footprint left = model::reads(ring_policy, {Position{token.position}, 1});
      for (const auto [position] : model::cells_of(ring_policy, left)) {
        const RawToken& earlier = entry.tokens[position % entry_tokens];
        set_channels(ring, ring_place(stage, {token.row, position}, 0), earlier.key);
        set_channels(ring, ring_place(stage, {token.row, position}, 1), earlier.gate);
      }
    }
    set_channels(key, {at}, entry.tokens[place].key);
    set_channels(gate, {at}, entry.tokens[place].gate);
    if (model::closes_cell(scene.policy(), Position{token.position})) {
      expect_entry(stage, cache, token, entry);
    }
  }
  if (!stage.has_sink()) return;
  for (const Shape& place : entry_places(stage, BlockId{0}, 0)) cache.allow_anything(place, 1);
}

void ring_write(Stage& stage) {
  const Tensor halves[] = {stage.add_token_data("key", Dtype::kBfloat16, {kEntryChannels}),
                           stage.add_token_data("gate", Dtype::kBfloat16, {kEntryChannels})};
  stage.add_batch();
  stage.add_slots("slots", kOwnGroup);
  const Tensor ring = add_ring(stage, Role::kInPlace);
  for (const int64_t half : {0, 1}) {
    for (int64_t at = 0; at < std::ssize(stage.tokens); ++at) {
      if (stage.tokens[at].is_padding()) continue;
      const Shape place = ring_place(stage, stage.tokens[at], half);
      std::ranges::copy(halves[half].before({at}, kEntryChannels),
                        ring.after(place, kEntryChannels).begin());
    }
    if (stage.has_sink()) ring.allow_anything({0, half}, kEntryChannels);
  }
}

void pooled_gather(Stage& stage) {
  stage.add_table(kPagedGroup);
  const std::vector<StepToken> gathered = stage.add_gather_batch();
  const Tensor cache = add_entry_cache(stage, Role::kInput);
  const Tensor values = stage.add_output("values", Dtype::kUint8, gathered, {kEntryChannels});
  const Tensor scales = stage.add_output("scales", Dtype::kFloat32, gathered, {});
  for (int64_t at = 0; at < std::ssize(gathered); ++at) {
    const std::vector<Shape> places = entry_places(stage, gathered[at]);
    const std::span<uint8_t> codes = values.after({at}, kEntryChannels);
    for (size_t byte = 0; byte < codes.size(); ++byte)
      codes[byte] = cache.before(places[byte], 1)[0];
    std::ranges::copy(cache.before(places[kEntryChannels], 4), scales.after({at}, 1).begin());
  }
}

}  // namespace kvproof::contracts
