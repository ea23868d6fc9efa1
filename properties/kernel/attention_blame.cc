// Starts from the right tokens, and adds or drops one at a time while that brings the output nearer
// to the one that was found. It names tokens only if they then explain every channel.
#include "properties/kernel/attention_blame.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <utility>

#include "properties/kernel/elements.h"

namespace kvproof::contracts {
namespace {

constexpr int32_t kMostChanges = 16;
constexpr int32_t kMostNamed = 4;

struct Suspect {
  StepToken token;  // Padding stands for all memory that no row owns.
  Slot slot;
  double weight = 0;
  std::vector<double> value;
  int32_t due = 0;   // How often it should count,
  int32_t read = 0;  // and how often it seems to.
};

std::vector<double> channels_at(const Dtype dtype, const uint8_t* bytes, int64_t count) {
  std::vector<double> channels(count);
  for (int64_t at = 0; at < count; ++at) channels[at] = load(dtype, bytes + at * size_of(dtype));
  return channels;
}

// Those of the query's own row come first, so that they win a tie.
std::vector<Suspect> suspects_of(const AttentionFacts& facts, const Case& call, int64_t at,
                                 int64_t head) {
  const auto channels = [&](const View& view, const Shape& index, int64_t count) {
    return channels_at(view.dtype, call.memories[view.memory].before(view.offset_of(index)), count);
  };
  const std::vector<double> query = channels(facts.query, {at, head}, facts.query.shape[2]);
  const std::set<int32_t> due(facts.seen[at].begin(), facts.seen[at].end());
  const int32_t own = facts.tokens[at].row;
  std::set<Slot> known = {kNoSlot};
  std::vector<Suspect> suspects;
  const auto add = [&](StepToken token, Slot slot) {
    if (!known.insert(slot).second) return;
    const Shape place = facts.axes.index(slot.value, head / facts.queries_per_kv_head);
    const std::vector<double> key = channels(facts.keys, place, std::ssize(query));
    double score = 0;
    for (size_t channel = 0; channel < key.size(); ++channel)
      score += query[channel] * key[channel];
    const int32_t count = token.row == own && due.contains(token.position) ? 1 : 0;
    suspects.push_back({token, slot, std::exp(std::min(score * facts.scale, 40.0)),
                        channels(facts.values, place, facts.value_size), count, count});
  };
  const auto rows = static_cast<int32_t>(facts.scene.rows.size());
  for (int32_t index = 0; index < rows; ++index) {
    const int32_t number = (own + index) % rows;
    const Row& row = facts.scene.rows[number];
    for (Position position{0}; position.value < told_end(facts.scene, row); ++position.value) {
      add({number, position.value},
          model::slot_on_rank(facts.config, kPagedGroup, facts.rank, row.blocks, position));
    }
    if (index == 0) add({}, facts.spare_slot);
  }
  return suspects;
}

class TokenFit {
 public:
  TokenFit(std::vector<Suspect>& suspects, std::vector<double> found)
      : suspects_(suspects), found_(std::move(found)) {
    sum_up();
  }

  // Returns whether the suspects, as they are now read, explain what was found.
  bool fit(double tolerance) {
    for (int32_t changes = 0; changes < kMostChanges && improve(); ++changes) {
      bool fits = true;
      for (size_t at = 0; at < found_.size(); ++at) {
        const double mean = sums_[at] / weights_;
        fits &= std::abs(mean - found_[at]) <= 2 * tolerance * std::abs(mean) + 1e-6;
      }
      if (fits) return true;
    }
    return false;
  }

 private:
  void sum_up() {
    weights_ = 0;
    sums_.assign(found_.size(), 0);
    for (const Suspect& one : suspects_) {
      if (one.read == 0) continue;
      weights_ += one.read * one.weight;
      for (size_t at = 0; at < sums_.size(); ++at)
        sums_[at] += one.read * one.weight * one.value[at];
    }
  }

  // Relative, or the rounding of a loud channel would drown the peaks.
  double error_with(const Suspect& one, int32_t change) const {
    const double weights = weights_ + change * one.weight;
    if (weights < 1e-9) return HUGE_VAL;
    double error = 0;
    for (size_t at = 0; at < sums_.size(); ++at) {
      const double mean = (sums_[at] + change * one.weight * one.value[at]) / weights;
      const double gap = (mean - found_[at]) / (std::abs(mean) + std::abs(found_[at]) + 1e-4);
      error += gap * gap;
    }
    return error;
  }

  bool improve() {
    double least = error_with(suspects_.front(), 0);
    std::pair<Suspect*, int32_t> best;
    for (Suspect& one : suspects_) {
      for (const int32_t change : {-1, 1}) {
        const double error = one.read + change < 0 ? HUGE_VAL : error_with(one, change);
        if (!(error < least)) continue;
        least = error;
        best = {&one, change};
      }
    }
    if (best.first == nullptr) return false;
    best.first->read += best.second;
    sum_up();
    return true;
  }

  std::vector<Suspect>& suspects_;
  std::vector<double> found_;
  std::vector<double> sums_;
  double weights_ = 0;
};

std::string suspect_words(const AttentionFacts& facts, const Suspect& one, StepToken query) {
  if (one.token.is_padding()) return "it wrongly read memory that no row owns";
  const auto [row, position] = one.token;
  const char* why = one.read < one.due                        ? ""
                    : one.due > 0                             ? ", more than once"
                    : row != query.row                        ? ", which is another request's"
                    : position >= facts.scene.rows[row].end() ? ", which is past the row's end"
                    : position > query.position               ? ", which is after the query"
                    : position < facts.scene.window_start(query.position)
                        ? ", which is behind the window"
                        : ", which is not listed";
  return absl::StrCat(one.read < one.due ? "it missed" : "it wrongly read", " row ", row,
                      ", position ", position, " (slot ", one.slot.value, ")", why);
}

std::string blame_words(const AttentionFacts& facts, const Case& call, const Shape& index,
                        const uint8_t* element) {
  const Dtype dtype = facts.query.dtype;
  std::vector<double> found =
      channels_at(dtype, element - index[2] * size_of(dtype), facts.value_size);
  if (!std::ranges::all_of(found, [](double value) { return std::isfinite(value); })) return "";
  // No mean of tokens that are attended to is as large.
  const bool is_loud = std::ranges::any_of(found, [](double one) { return std::abs(one) > 2; });
  std::vector<Suspect> suspects = suspects_of(facts, call, index[0], index[1]);
  if (!TokenFit(suspects, std::move(found)).fit(facts.tolerance)) {
    return is_loud
               ? "\nso large a value comes from memory that no query of the row attends to"
               : "\nno few tokens explain this, so look at the heads, the scale and the strides";
  }
  std::erase_if(suspects, [](const Suspect& one) { return one.read == one.due; });
  std::string text;
  for (int64_t at = 0; at < std::min<int64_t>(std::ssize(suspects), kMostNamed); ++at)
    absl::StrAppend(&text, "\n", suspect_words(facts, suspects[at], facts.tokens[index[0]]));
  if (std::ssize(suspects) > kMostNamed)
    absl::StrAppend(&text, "\nand ", suspects.size() - kMostNamed, " more");
  return text;
}

}  // namespace

int32_t told_end(const Scene& scene, const Row& row) {
  return std::min(row.end() + 4 * scene.ranks, scene.blocks_for(row.end()) * scene.block_tokens());
}

Case::Blame attention_blame(AttentionFacts facts) {
  return [kept = std::make_shared<AttentionFacts>(std::move(facts))](
             const Case& call, const Shape& index, const uint8_t* element) {
    return blame_words(*kept, call, index, element);
  };
}

}  // namespace kvproof::contracts
