// Causal attention over a paged cache, with inputs under which one wrong token shows.
//
// With random values a token is lost in the mean of all others. Here every score lies within 1/2 of
// zero, so that tokens weigh about the same, and a value is zero but for two positive channels. An
// output channel then sums few tokens and nothing cancels, so its tolerance can be relative.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "properties/kernel/elements.h"
#include "properties/kernel/stage.h"

namespace kvproof::contracts {
namespace {

// What no query attends to is large enough to show under any weight that is not zero.
constexpr double kLoudValue = 1024;
constexpr int64_t kQueryChannels = 4;

struct Peak {
  int64_t channel = 0;
  double size = 0;
};

class Attention {
 public:
  explicit Attention(Stage& stage) : stage_(stage), scene_(stage.scene) {}

  void build(double unowned_key, double unowned_value) {
    const Dtype dtype = stage_.conventions.kv_dtype;
    const Shape heads = {int64_t{scene_.kv_heads} * scene_.queries_per_kv_head, scene_.head_size};
    const Tensor query = stage_.add_token_data("query", dtype, heads);
    stage_.add_table(kPagedGroup);
    stage_.add_batch();
    add_page_lists();
    stage_.add_number("window_tokens", scene_.window_tokens);
    stage_.add_number("softmax_scale", scale_);
    fill(stage_.add_kv_cache(Role::kInput, dtype, unowned_key, unowned_value));
    const Tensor out = stage_.add_output("out", dtype, stage_.tokens, heads);
    for (int64_t at = 0; at < std::ssize(stage_.tokens); ++at) {
      for (int64_t head = 0; head < heads[0]; ++head) {
        if (stage_.tokens[at].is_padding()) {
          out.allow_anything({at, head}, scene_.head_size);
        } else {
          attend(query, out, at, head);
        }
      }
    }
  }

 private:
  // The table once more, as FlashInfer takes it.
  void add_page_lists() {
    std::vector<int64_t> starts = {0};
    std::vector<int64_t> pages;
    std::vector<int64_t> last_lengths;
    for (const Row& row : scene_.rows) {
      const std::vector<int64_t> cells = stage_.cells(kPagedGroup, row);
      const int32_t count = (row.end() + scene_.page_tokens - 1) / scene_.page_tokens;
      pages.insert(pages.end(), cells.begin(), cells.begin() + count);
      starts.push_back(std::ssize(pages));
      last_lengths.push_back(row.end() - std::max(count - 1, 0) * scene_.page_tokens);
    }
    const Dtype dtype = stage_.conventions.index_dtype;
    stage_.add_list("kv_indptr", dtype, starts, 0);
    stage_.add_list("kv_indices", dtype, pages, 0);
    stage_.add_list("kv_last_page_len", dtype, last_lengths, 1);
  }

  // Data follows from block, position and head, so rows that share a block agree on it.
  uint64_t token_bits(const Row& row, int32_t position, int64_t head) const {
    const int32_t block = row.blocks[position / scene_.block_tokens()].value - scene_.first_block;
    return stage_.draw(block, position, head);
  }

  // In [-1, 1).
  double key(uint64_t token, int64_t channel) const {
    return sample_value(stage_.draw(token, channel)) / 8;
  }

  // Neighbours differ in the first channel, and tokens of different requests mostly in the second.
  std::array<Peak, 2> value(uint64_t token, int32_t position) const {
    const int64_t first = position % scene_.head_size;
    const auto distance = static_cast<int64_t>(1 + token / 64 % (scene_.head_size - 1));
    return {{{first, 1 + static_cast<double>(token % 8) / 8},
             {(first + distance) % scene_.head_size, 1 + static_cast<double>(token / 8 % 8) / 8}}};
  }

  // What a request owns but has left behind its window is loud, though never NaN.
  void fill(const KvCache& cache) const {
    for (const bool attended : {false, true}) {
      for (int32_t index = 0; index < std::ssize(scene_.rows); ++index) {
        const Row& row = scene_.rows[index];
        const model::Footprint read = model::reads(scene_.policy(), row.queries());
        for (int32_t at = 0; at < row.end(); ++at) {
          if (read.contains(Position{at}) != attended) continue;
          const Slot slot = stage_.slot_of(kPagedGroup, {index, at});
          for (int64_t head = 0; head < scene_.kv_heads && slot != kNoSlot; ++head) {
            const uint64_t token = token_bits(row, at, head);
            Shape place = cache.index(slot.value, head);
            for (; place[3] < scene_.head_size; ++place[3]) {
              cache.keys.set(place, key(token, place[3]));
              cache.values.set(place, attended ? 0 : kLoudValue);
            }
            for (const auto [channel, size] : value(token, at)) {
              cache.values.set(cache.index(slot.value, head, channel), size);
            }
          }
        }
      }
    }
  }

  void attend(const Tensor& query, const Tensor& out, int64_t at, int64_t head) const {
    const auto [index, position] = stage_.tokens[at];
    const double size = std::exp2(std::floor(std::log2(0.5 / kQueryChannels / scale_)));
    std::map<int64_t, double> channels;
    for (int64_t pick = 0; pick < kQueryChannels; ++pick) {
      const uint64_t bits = stage_.draw(position, head, pick + kQueryChannels * index);
      channels[static_cast<int64_t>(bits / 2 % scene_.head_size)] = bits % 2 == 0 ? size : -size;
    }
    std::vector<double> sums(scene_.head_size);
    double weights = 0;
    const model::Policy policy = scene_.policy();
    const model::Footprint read = model::reads(policy, {Position{position}, 1});
    for (const auto [seen] : model::cells_of(policy, read)) {
      const uint64_t token =
          token_bits(scene_.rows[index], seen, head / scene_.queries_per_kv_head);
      double score = 0;
      for (const auto& [channel, factor] : channels) score += factor * key(token, channel);
      const double weight = std::exp(score * scale_);
      weights += weight;
      for (const auto [channel, amount] : value(token, seen)) sums[channel] += weight * amount;
    }
    // Four roundings to bfloat16, or four truncations to float16 or TF32.
    const double tolerance = stage_.conventions.kv_dtype == Dtype::kBfloat16 ? 0x1p-6 : 0x1p-8;
    for (Shape place = {at, head, 0}; place[2] < scene_.head_size; ++place[2]) {
      query.set(place, channels.contains(place[2]) ? channels[place[2]] : 0);
      const double mean = sums[place[2]] / weights;
      out.expect(place, mean);
      out.allow(place, mean * (1 - tolerance) - 1e-6, mean * (1 + tolerance) + 1e-6);
    }
  }

  Stage& stage_;
  const Scene& scene_;
  double scale_ = 1 / std::sqrt(scene_.head_size);
};

}  // namespace

// A joint cache has one poison for both halves, so there unowned keys are loud too.
void paged_attention(Stage& stage) { Attention(stage).build(0, kLoudValue); }

void paged_attention_beside_other_data(Stage& stage) {
  const double other = stage.conventions.unowned_nans ? NAN : -32 * kLoudValue;
  Attention(stage).build(other, other);
}

}  // namespace kvproof::contracts
