// The kernels that move keys, values and states.
#include <algorithm>
#include <array>
#include <map>

#include "properties/kernel/elements.h"
#include "properties/kernel/stage.h"

namespace kvproof::contracts {
namespace {

// A page has `rows` runs of channels for each token. With inner strides this is an upper bound.
int64_t paged_bytes(const Scene& scene, const Conventions& conventions, int64_t rows,
                    int64_t row_bytes) {
  const int64_t token_bytes = rows * (row_bytes + 3 * inner_gap_bytes(scene, conventions));
  const int64_t gaps = conventions.flat_slots ? scene.page_tokens : 1;
  return scene.pages_per_block * (scene.page_tokens * token_bytes + gaps * gap_bytes(scene));
}

int64_t head_block_bytes(const Scene& scene, const Conventions& conventions,
                         int64_t element_bytes) {
  const int64_t halves = conventions.joint_kv ? 2 : 1;
  const int64_t channels = conventions.packed_kv ? scene.head_size + scene.value_size()
                                                 : std::max(scene.head_size, scene.value_size());
  return paged_bytes(scene, conventions, halves * scene.kv_heads, channels * element_bytes);
}

// Makes some elements too large for every FP8 format, or for some.
void add_outliers(const Stage& stage, const Tensor& input) {
  constexpr std::array<double, 4> kSizes = {30, 480, 1024, 61440};
  const Shape shape = input.view().shape;
  for (int64_t at = 0; at < shape[0]; ++at) {
    const uint64_t bits = stage.draw(stage.tokens[at].position, input.view().memory, 3);
    const auto place = static_cast<int64_t>(bits / 8 % (shape[1] * shape[2]));
    input.set({at, place / shape[2], place % shape[2]},
              bits % 2 == 0 ? kSizes[bits / 2 % 4] : -kSizes[bits / 2 % 4]);
  }
}

int64_t state_bytes(const Scene& scene) { return int64_t{4} * scene.page_tokens * scene.head_size; }

void expect_copy(const Tensor& to, const Shape& to_index, const Tensor& from,
                 const Shape& from_index, int64_t elements) {
  if (elements == 0) return;
  std::ranges::copy(from.before(from_index, elements), to.after(to_index, elements).begin());
}

// Calls `expect(cache, place, input, index)` for the key and the value of each head that is stored.
template <class Expect>
void write_heads(Stage& stage, Dtype cache_dtype, const Expect& expect) {
  const Scene& scene = stage.scene;
  const Dtype dtype = stage.conventions.kv_dtype;
  const Tensor key = stage.add_token_data("key", dtype, {scene.kv_heads, scene.head_size});
  const Tensor value = stage.add_token_data("value", dtype, {scene.kv_heads, scene.value_size()});
  if (cache_dtype != dtype && stage.conventions.fp8_overflow) {
    add_outliers(stage, key);
    add_outliers(stage, value);
  }
  stage.add_slots("slots", kPagedGroup);
  const KvCache cache = stage.add_kv_cache(Role::kInPlace, cache_dtype);
  for (int64_t head = 0; head < scene.kv_heads; ++head) {
    for (int64_t at = 0; at < std::ssize(stage.tokens); ++at) {
      const Slot slot = stage.slot_of(kPagedGroup, stage.tokens[at]);
      if (slot == kNoSlot) continue;
      expect(cache.keys, cache.index(slot.value, head), key, {at, head, 0});
      expect(cache.values, cache.index(slot.value, head), value, {at, head, 0});
    }
    if (!stage.has_sink()) continue;
    cache.keys.allow_anything(cache.index(0, head), scene.head_size);
    cache.values.allow_anything(cache.index(0, head), scene.value_size());
  }
}

Tensor add_blocks(Stage& stage, const std::string& name, Role role, int64_t more_gap_bytes) {
  return stage.add_cache({name, role, Dtype::kUint8, {state_bytes(stage.scene)}, more_gap_bytes},
                         kOwnGroup);
}

void copy_blocks(Stage& stage, const Tensor& from, const Tensor& to) {
  std::vector<int64_t> sources;
  std::vector<int64_t> destinations;
  for (const Row& row : stage.scene.rows) {
    if (row.end() == 0) continue;
    sources.push_back(row.blocks[0].value);
    destinations.push_back(row.own_block.value);
    expect_copy(to, {destinations.back()}, from, {sources.back()}, state_bytes(stage.scene));
  }
  stage.add_list("sources", stage.conventions.index_dtype, sources, 0);
  stage.add_list("destinations", stage.conventions.index_dtype, destinations,
                 static_cast<double>(sources[0]));
}

}  // namespace

int64_t kv_block_bytes(const Scene& scene, const Conventions& conventions) {
  return head_block_bytes(scene, conventions, size_of(conventions.kv_dtype));
}

int64_t fp8_block_bytes(const Scene& scene, const Conventions& conventions) {
  return head_block_bytes(scene, conventions, 1);
}

int64_t mla_block_bytes(const Scene& scene, const Conventions& conventions) {
  return paged_bytes(scene, conventions, 1,
                     (scene.latent_size + scene.rope_size) * size_of(conventions.kv_dtype));
}

int64_t state_block_bytes(const Scene& scene, const Conventions& /*conventions*/) {
  return state_bytes(scene) + 2 * gap_bytes(scene);
}

void kv_write(Stage& stage) {
  write_heads(
      stage, stage.conventions.kv_dtype,
      [&](const Tensor& cache, const Shape& place, const Tensor& input, const Shape& index) {
        expect_copy(cache, place, input, index, input.view().shape[2]);
      });
}

void kv_write_fp8(Stage& stage) {
  constexpr std::array<double, 4> kScales = {0.0625, 0.75, 1.5, 2};
  const double key_scale = kScales[stage.draw(0) % 4];
  const double value_scale = kScales[(stage.draw(0) + 1) % 4];
  stage.add({"key_scale", Role::kInput, Dtype::kFloat32, {1}, 0, 1}).set({0}, key_scale);
  stage.add({"value_scale", Role::kInput, Dtype::kFloat32, {1}, 0, 1}).set({0}, value_scale);

  const Dtype fp8 =
      stage.conventions.fp8_e5m2 ? Dtype::kFloat8E5m2 : dtype_of(stage.conventions.fp8_format);
  std::map<double, uint8_t> known_codes;
  const auto code_of = [&](double value) {
    const auto [known, is_new] = known_codes.try_emplace(value);
    if (is_new) store(fp8, &known->second, value);
    return &known->second;
  };
  // A quotient near a tie may round either way, as kernels divide in different precisions.
  constexpr double kSlack = 1.0 / 128;
  write_heads(stage, fp8, [&](const Tensor& cache, Shape place, const Tensor& input, Shape index) {
    const double scale = input.view().name == "key" ? key_scale : value_scale;
    for (; index[2] < input.view().shape[2]; ++index[2], ++place.back()) {
      const double exact = input.get(index) / scale;
      const double slack = std::abs(exact) * kSlack;
      cache.after(place, 1)[0] = *code_of(exact);
      cache.allow(place, load(fp8, code_of(exact - slack)), load(fp8, code_of(exact + slack)));
    }
  });
}

void kv_gather(Stage& stage) {
  const Scene& scene = stage.scene;
  const Dtype dtype = stage.conventions.kv_dtype;
  stage.add_table(kPagedGroup);
  const std::vector<StepToken> gathered = stage.add_gather_batch();
  const KvCache cache = stage.add_kv_cache(Role::kInput, dtype);
  const Tensor key = stage.add_output("key", dtype, gathered, {scene.kv_heads, scene.head_size});
  const Tensor value =
      stage.add_output("value", dtype, gathered, {scene.kv_heads, scene.value_size()});
  for (int64_t at = 0; at < std::ssize(gathered); ++at) {
    const int64_t slot = stage.slot_of(kPagedGroup, gathered[at]).value;
    for (int64_t head = 0; head < scene.kv_heads; ++head) {
      expect_copy(key, {at, head}, cache.keys, cache.index(slot, head), scene.head_size);
      expect_copy(value, {at, head}, cache.values, cache.index(slot, head), scene.value_size());
    }
  }
}

void mla_write(Stage& stage) {
  const Scene& scene = stage.scene;
  const Dtype dtype = stage.conventions.kv_dtype;
  const Tensor latent = stage.add_token_data("latent", dtype, {scene.latent_size});
  const Tensor rope = stage.add_token_data("rope", dtype, {scene.rope_size});
  stage.add_slots("slots", kPagedGroup);
  const KvCache cache = stage.add_mla_cache(Role::kInPlace);
  for (int64_t at = 0; at < std::ssize(stage.tokens); ++at) {
    const Slot slot = stage.slot_of(kPagedGroup, stage.tokens[at]);
    if (slot == kNoSlot) continue;
    expect_copy(cache.keys, cache.index(slot.value, 0), latent, {at}, scene.latent_size);
    expect_copy(cache.keys, cache.index(slot.value, 0, scene.latent_size), rope, {at},
                scene.rope_size);
  }
  if (stage.has_sink()) cache.keys.allow_anything({0}, scene.latent_size + scene.rope_size);
}

void mla_gather(Stage& stage) {
  stage.add_table(kPagedGroup);
  const std::vector<StepToken> gathered = stage.add_gather_batch();
  const KvCache cache = stage.add_mla_cache(Role::kInput);
  const int64_t width = cache.keys.view().shape.back();
  const Tensor out = stage.add_output("out", stage.conventions.kv_dtype, gathered, {width});
  for (int64_t at = 0; at < std::ssize(gathered); ++at) {
    const int64_t slot = stage.slot_of(kPagedGroup, gathered[at]).value;
    expect_copy(out, {at}, cache.keys, cache.index(slot, 0), width);
  }
}

// Each request starts from a copy of its first block, which others may share.
void block_copy(Stage& stage) {
  const Tensor cache = add_blocks(stage, "cache", Role::kInPlace, 0);
  copy_blocks(stage, cache, cache);
}

// A host's blocks are often packed where the device's are padded, so the strides differ.
void block_transfer(Stage& stage) {
  const Tensor from = add_blocks(stage, "source_cache", Role::kInput, gap_bytes(stage.scene));
  copy_blocks(stage, from, add_blocks(stage, "destination_cache", Role::kInPlace, 0));
}

}  // namespace kvproof::contracts
