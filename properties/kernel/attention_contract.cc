// Attention over a paged cache, with inputs under which one wrong token shows.
//
// With random values a token is lost in the mean of all others. Here every score lies within 1/2 of
// zero, so that tokens weigh about the same, and a value is zero but for two positive channels. An
// output channel then sums few tokens and nothing cancels, so its tolerance can be relative.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "properties/kernel/attention_blame.h"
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

// Distinct tokens up to the query, in no order, with -1 among them. There is at least one.
std::vector<int32_t> topk_list(const Stage& stage, int32_t query) {
  std::vector<int32_t> list(stage.scene.topk_width, -1);
  const int32_t count = std::min(query + 1, stage.scene.topk_width);
  const int32_t step = (query + 1) / count;
  const uint64_t absent_percent = stage.draw(query, 0, 5) % 3 * 30;
  for (int32_t at = 0; at < std::ssize(list); ++at) {
    const uint64_t bits = stage.draw(query, at, 6);
    if (at == 0 || (at < count && bits % 100 >= absent_percent))
      list[at] = query - at * step - static_cast<int32_t>(bits / 100 % step);
    std::swap(list[at], list[stage.draw(query, at, 7) % (at + 1)]);
  }
  return list;
}

class Attention {
 public:
  Attention(Stage& stage, bool is_mla, bool is_sparse)
      : stage_(stage), scene_(stage.scene), is_mla_(is_mla), is_sparse_(is_sparse) {}

  void build() {
    const Dtype dtype = stage_.conventions.kv_dtype;
    const Tensor query = stage_.add_token_data("query", dtype, {heads_, key_size_});
    stage_.add_table(kPagedGroup);
    stage_.add_batch();
    add_kv_lists(stage_);
    if (is_sparse_) add_topk_lists();
    if (is_mla_) stage_.add_number("latent_size", scene_.latent_size);
    if (stage_.contract.kind == GroupKind::kWindow)
      stage_.add_number("window_tokens", scene_.window_tokens);
    stage_.add_number("softmax_scale", scale_);
    // One memory has one poison, so where keys and values share it, unowned keys are loud too.
    const double other = stage_.conventions.unowned_nans ? NAN : -32 * kLoudValue;
    const double loud = stage_.is_twin ? other : kLoudValue;
    const KvCache cache =
        is_mla_ ? stage_.add_mla_cache(Role::kInput, loud)
                : stage_.add_kv_cache(Role::kInput, dtype, stage_.is_twin ? other : 0, loud);
    fill(cache);
    const Tensor out = stage_.add_output("out", dtype, stage_.tokens, {heads_, value_size_});
    if (stage_.contract.extra == Extra::kRanks)
      lse_ = stage_.add_output("lse", Dtype::kFloat32, stage_.tokens, {heads_});
    std::vector<std::vector<int32_t>> seen;
    for (const StepToken token : stage_.tokens) {
      const int64_t at = std::ssize(seen);
      seen.push_back(seen_by(token));
      for (int64_t head = 0; head < heads_; ++head) {
        seen.back().empty() ? expect_nothing(out, at, head)
                            : attend(query, out, at, head, seen.back());
      }
    }
    out.blame(attention_blame({scene_, stage_.config, stage_.rank, stage_.tokens, std::move(seen),
                               query.view(), cache.keys.view(), cache.values.view(), cache.axes,
                               stage_.spare_slot(), heads_ / kv_heads_, value_size_, scale_,
                               tolerance_}));
  }

 private:
  void add_topk_lists() {
    const Shape shape = {std::ssize(stage_.tokens), scene_.topk_width};
    const Conventions& conventions = stage_.conventions;
    const Tensor tokens =
        stage_.add({"tokens", Role::kInput, conventions.index_dtype, shape, 0, 0});
    const Tensor slots = stage_.add({"topk_slots", Role::kInput, conventions.slot_dtype, shape, 0,
                                     static_cast<double>(stage_.spare_slot().value)});
    for (int64_t at = 0; at < shape[0]; ++at) {
      const StepToken query = stage_.tokens[at];
      const std::vector<int32_t> list = topk_list(stage_, query.position);
      for (int64_t column = 0; column < shape[1]; ++column) {
        const int32_t token = query.is_padding() ? -1 : list[column];
        const int64_t slot = token < 0 ? -1 : stage_.slot_of(kPagedGroup, {query.row, token}).value;
        tokens.set({at, column}, token);
        slots.set({at, column}, static_cast<double>(slot));
      }
    }
  }

  // The positions that a query attends to on this rank.
  std::vector<int32_t> seen_by(StepToken query) const {
    std::vector<int32_t> seen;
    if (query.is_padding()) return seen;
    if (is_sparse_) {
      seen = topk_list(stage_, query.position);
      std::erase(seen, -1);
      return seen;
    }
    const model::Policy policy = scene_.policy();
    const model::Footprint read = model::reads(policy, {Position{query.position}, 1});
    for (const Position key : model::cells_of(policy, read)) {
      if (model::is_on_rank(stage_.config, kPagedGroup, stage_.rank, key))
        seen.push_back(key.value);
    }
    return seen;
  }

  // Data follows from block, position and head, so rows that share a block agree on it.
  uint64_t token_bits(const Row& row, int32_t position, int64_t head) const {
    const int32_t block = row.blocks[position / scene_.block_tokens()].value - scene_.first_block;
    return stage_.draw(block, position, head);
  }

  // In [-1, 1), unless it is a channel of the value too.
  double key(uint64_t token, int32_t position, int64_t channel) const {
    if (!is_mla_ || channel >= value_size_) return sample_value(stage_.draw(token, channel)) / 8;
    for (const Peak peak : value(token, position)) {
      if (peak.channel == channel) return peak.size;
    }
    return 0;
  }

  // Neighbours differ in the first channel, and tokens of different requests mostly in the second.
  std::array<Peak, 2> value(uint64_t token, int32_t position) const {
    const int64_t first = position / scene_.ranks % value_size_;
    const auto distance = static_cast<int64_t>(1 + token / 64 % (value_size_ - 1));
    return {{{first, 1 + static_cast<double>(token % 8) / 8},
             {(first + distance) % value_size_, 1 + static_cast<double>(token / 8 % 8) / 8}}};
  }

  void fill_token(const KvCache& cache, Slot slot, StepToken at, double background) const {
    for (int64_t head = 0; head < kv_heads_; ++head) {
      const uint64_t token = token_bits(scene_.rows[at.row], at.position, head);
      Shape place = cache.index(slot.value, head);
      for (int64_t& channel = place.back(); channel < std::max(key_size_, value_size_); ++channel) {
        if (channel < key_size_) cache.keys.set(place, key(token, at.position, channel));
        if (channel < value_size_) cache.values.set(place, background);
      }
      for (const auto [channel, size] : value(token, at.position))
        cache.values.set(cache.index(slot.value, head, channel), size);
    }
  }

  // What a request has left behind its window is loud, though never NaN. So are the first slots
  // past its end, which keep their peaks so that a failure can tell them apart.
  void fill(const KvCache& cache) const {
    std::set<Slot> filled = {kNoSlot};
    for (const bool attended : {true, false}) {
      for (int32_t index = 0; index < std::ssize(scene_.rows); ++index) {
        const Row& row = scene_.rows[index];
        const model::Footprint read = model::reads(scene_.policy(), row.queries());
        const int32_t end = stage_.is_twin ? row.end() : told_end(scene_, row);
        for (int32_t at = 0; at < end; ++at) {
          if ((at < row.end() && read.contains(Position{at})) != attended) continue;
          const Slot slot = stage_.slot_of(kPagedGroup, {index, at});
          if (filled.insert(slot).second)
            fill_token(cache, slot, {index, at}, attended ? 0 : kLoudValue);
        }
      }
    }
  }

  // A rank that has none of a query's tokens must get no weight when the ranks are merged.
  void expect_nothing(const Tensor& out, int64_t at, int64_t head) const {
    out.allow_anything({at, head}, value_size_);
    if (!lse_) return;
    if (stage_.tokens[at].is_padding()) return lse_->allow_anything({at, head}, 1);
    lse_->expect({at, head}, -HUGE_VAL);
    lse_->allow({at, head}, -HUGE_VAL, -1e4);
  }

  void attend(const Tensor& query, const Tensor& out, int64_t at, int64_t head,
              const std::vector<int32_t>& positions) const {
    const auto [index, position] = stage_.tokens[at];
    const double size = std::exp2(std::floor(std::log2(0.5 / kQueryChannels / scale_)));
    std::map<int64_t, double> channels;
    for (int64_t pick = 0; pick < kQueryChannels; ++pick) {
      const uint64_t bits = stage_.draw(position, head, pick + kQueryChannels * index);
      channels[static_cast<int64_t>(bits / 2 % key_size_)] = bits % 2 == 0 ? size : -size;
    }
    std::vector<double> sums(value_size_);
    double weights = 0;
    for (const int32_t seen : positions) {
      const uint64_t token = token_bits(scene_.rows[index], seen, head / (heads_ / kv_heads_));
      double score = 0;
      for (const auto& [channel, factor] : channels) score += factor * key(token, seen, channel);
      const double weight = std::exp(score * scale_);
      weights += weight;
      for (const auto [channel, amount] : value(token, seen)) sums[channel] += weight * amount;
    }
    for (Shape place = {at, head, 0}; place[2] < key_size_; ++place[2])
      query.set(place, channels.contains(place[2]) ? channels[place[2]] : 0);
    for (Shape place = {at, head, 0}; place[2] < value_size_; ++place[2]) {
      const double mean = sums[place[2]] / weights;
      out.expect(place, mean);
      out.allow(place, mean * (1 - tolerance_) - 1e-6, mean * (1 + tolerance_) + 1e-6);
    }
    if (!lse_) return;
    lse_->expect({at, head}, std::log(weights));
    lse_->allow({at, head}, std::log(weights) - tolerance_, std::log(weights) + tolerance_);
  }

  Stage& stage_;
  const Scene& scene_;
  bool is_mla_;
  bool is_sparse_;
  int64_t heads_ = int64_t{scene_.kv_heads} * scene_.queries_per_kv_head;
  int64_t kv_heads_ = is_mla_ ? 1 : scene_.kv_heads;
  int64_t key_size_ = is_mla_ ? scene_.latent_size + scene_.rope_size : scene_.head_size;
  int64_t value_size_ = is_mla_ ? scene_.latent_size : scene_.value_size();
  double scale_ = 1 / std::sqrt(scene_.head_size);
  // Four roundings to bfloat16, or four truncations to float16 or TF32.
  double tolerance_ = stage_.conventions.kv_dtype == Dtype::kBfloat16 ? 0x1p-6 : 0x1p-8;
  std::optional<Tensor> lse_;
};

}  // namespace

void paged_attention(Stage& stage) { Attention(stage, false, false).build(); }
void mla_attention(Stage& stage) { Attention(stage, true, false).build(); }
void sparse_attention(Stage& stage) { Attention(stage, false, true).build(); }
void sparse_mla_attention(Stage& stage) { Attention(stage, true, true).build(); }

}  // namespace kvproof::contracts
