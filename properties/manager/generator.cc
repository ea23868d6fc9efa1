#include "properties/manager/generator.h"

#include <algorithm>
#include <deque>

#include "properties/manager/declaration.h"

namespace kvproof::managers {
namespace {

class Generator {
 public:
  Generator(const Declaration& declaration, properties::Dice& dice, bool may_be_large)
      : declaration_(declaration),
        dice_(dice),
        block_(smallest_block_tokens(declaration)),
        may_be_large_(may_be_large) {}

  History generate() {
    const int32_t count = dice_.between(20, 120);
    const int32_t arrivals = dice_.between(15, 40);
    const int32_t preemptions = sometimes(5);
    const int32_t aborts = sometimes(5);
    const int32_t forks = declaration_.forks ? sometimes(12) : 0;
    const int32_t rewinds = declaration_.rewinds ? sometimes(15) : 0;
    choose_limits(count * arrivals / 100 + 4);
    while (std::ssize(history_.operations) < count) {
      if (recent_.empty() || dice_.percent(arrivals)) {
        arrive();
      } else if (dice_.percent(preemptions)) {
        add(Preempt{dice_.one_of(recent_)});
      } else if (dice_.percent(aborts)) {
        add(Abort{dice_.one_of(recent_)});
      } else if (dice_.percent(forks)) {
        const int64_t parent = dice_.one_of(recent_);
        add(Fork{parent, new_request(),
                 fresh(dice_.between(2, std::min(history_.limits.max_model_len, 8)))});
      } else if (rewinds > 0 && dice_.percent(rewinds)) {
        rewind();
      } else {
        step();
      }
    }
    if (dice_.percent(40)) {
      arrive();
      add(Finish{});
    }
    return history_;
  }

 private:
  // All that a request will have had.
  struct Script {
    Tokens tokens;
    Scope scope;
    std::vector<Image> images;
    int64_t request = 0;
  };

  // Each history does without some things, so that others get deep.
  int32_t sometimes(int32_t percent) { return dice_.percent(60) ? percent : 0; }
  bool is_large() { return may_be_large_ && dice_.percent(10); }
  void add(Operation operation) { history_.operations.push_back(std::move(operation)); }

  void choose_limits(int32_t requests) {
    const int32_t period = period_tokens(declaration_);
    int32_t longest = std::max(period, 2) * dice_.between(2, 6) + dice_.between(0, block_);
    constexpr int32_t kMostLongerTokens = 2048;
    if (is_large()) longest = std::max(longest, std::min(8 * longest, kMostLongerTokens));
    for (const Group& group : declaration_.groups) {
      const int32_t past_window =
          group.window_tokens + group.sink_tokens + group.ring_tokens + 3 * period;
      if (dice_.percent(80)) longest = std::max(longest, past_window);
    }
    Limits& limits = history_.limits;
    limits.max_model_len = longest + declaration_.draft_tokens;
    limits.max_requests = dice_.between(2, is_large() ? 20 : 6);
    const auto need = static_cast<int32_t>(blocks_for(declaration_, limits.max_model_len));
    const int32_t spare = dice_.percent(80) ? dice_.between(0, dice_.one_of({need / 2, 2 * need}))
                                            : std::min(need * 3, (1 << 20) / requests) * requests;
    limits.num_blocks = 1 + need + spare;
    const int32_t least =
        std::max(declaration_.chunk_alignment, limits.max_requests + 2 * declaration_.draft_tokens);
    // Smaller chunks than an eighth would leave a long request no time to finish.
    limits.max_step_tokens =
        std::max(least, dice_.percent(50) ? 2 * longest : dice_.between(longest / 8, longest));
  }

  // Most mistakes are at the edges of blocks.
  int32_t length_up_to(int32_t most) {
    const int32_t any = dice_.between(0, most);
    if (dice_.percent(40)) return any;
    const int32_t unit = dice_.one_of({block_, period_tokens(declaration_)});
    return std::clamp((any + unit / 2) / unit * unit + dice_.between(-2, 2), 0, most);
  }

  // Few runs, so that the same block turns up under different parents.
  Tokens fresh(int32_t count) { return Tokens(TokenRun{100 * dice_.between(0, 3), count}); }

  Scope any_scope() {
    const auto any = [&](bool is_declared) {
      const auto value = static_cast<uint64_t>(dice_.between(0, 2));
      return is_declared && value > 0 ? std::optional(value) : std::nullopt;
    };
    const std::optional<uint64_t> salt = any(declaration_.salts);
    return {salt, any(declaration_.adapters)};
  }

  int64_t new_request() {
    // Otherwise requests that never get their turn would pile up.
    if (std::ssize(recent_) > history_.limits.max_requests + 3) {
      add(Abort{recent_.front()});
      recent_.pop_front();
    }
    recent_.push_back(next_request_);
    return next_request_++;
  }

  // All the tokens of a request that follows an earlier one for a while, and then may branch off.
  Tokens variation_of(const Tokens& earlier) {
    const int32_t shared = dice_.percent(40) ? earlier.size() : length_up_to(earlier.size());
    Tokens tokens = earlier.slice(0, shared);
    if (shared < earlier.size() && dice_.percent(60)) {
      tokens.append(TokenRun{earlier.slice(shared, shared + 1).flatten()[0] ^ 1, 1});
      tokens.append(earlier.slice(shared + 1, earlier.size()));
    }
    return tokens;
  }

  void arrive() {
    const int32_t longest = history_.limits.max_model_len;
    Script script{.scope = dice_.percent(30) ? any_scope() : Scope{}};
    if (!scripts_.empty() && dice_.percent(80)) {
      const Script& earlier = dice_.percent(40) ? scripts_.back() : dice_.one_of(scripts_);
      script = {variation_of(earlier.tokens), dice_.percent(85) ? earlier.scope : any_scope(),
                earlier.images};
    }
    while (script.tokens.size() < longest) script.tokens.append(fresh(1 + length_up_to(longest)));
    const int32_t prompt = std::max(length_up_to(decodes_long_ ? longest / 3 : longest - 1), 1);
    const int32_t most = dice_.percent(60) ? 4 : std::min(2 * block_ + 4, 16);
    const int32_t output = decodes_long_ ? dice_.between(4, 24) : dice_.between(1, most);
    script.tokens = script.tokens.slice(0, std::min(prompt + output, longest));
    if (declaration_.images) vary_images(script.images, prompt);
    const bool is_remote = declaration_.remote && dice_.percent(40);
    script.request = new_request();
    add(Arrive{script.request, script.tokens.slice(0, prompt), script.tokens.slice(prompt, longest),
               script.scope, dice_.between(0, 2), script.images,
               is_remote ? dice_.one_of({prompt, prompt - 1, length_up_to(prompt)}) : 0});
    scripts_.push_back(std::move(script));
  }

  void vary_images(std::vector<Image>& images, int32_t prompt) {
    std::erase_if(images, [&](const Image& one) { return one.position + one.tokens > prompt; });
    if (!images.empty() && dice_.percent(30))
      images[dice_.between(0, std::ssize(images) - 1)].id ^= 1U;
    const int32_t end = images.empty() ? 0 : images.back().position + images.back().tokens;
    if (end == prompt || dice_.percent(60)) return;
    const int32_t position = end + length_up_to(prompt - end - 1);
    const int32_t tokens = dice_.between(1, std::min(prompt - position, 3 * block_));
    // One image always has the same size.
    images.push_back({position, tokens, static_cast<uint64_t>(2 * tokens)});
  }

  // Both the old script and the new one may come again, and hit what the request left of them.
  void rewind() {
    const int32_t recent = std::min<int32_t>(std::ssize(scripts_), 4);
    Script script = scripts_[scripts_.size() - dice_.between(1, recent)];
    const int32_t longest = history_.limits.max_model_len;
    const int32_t kept = std::max(length_up_to(std::min(script.tokens.size(), longest - 1)), 1);
    const Tokens added =
        fresh(dice_.percent(25) ? 0 : length_up_to(std::min(longest - kept - 1, 3 * block_)));
    const Tokens output = fresh(std::min(dice_.between(1, 6), longest - kept - added.size()));
    add(Rewind{script.request, kept, added, output});
    script.tokens = script.tokens.slice(0, kept);
    script.tokens.append(added);
    script.tokens.append(output);
    scripts_.push_back(std::move(script));
  }

  void step() {
    Step step = random_step(declaration_, dice_);
    step.preempts = dice_.percent(80);
    for (int32_t rows = dice_.percent(35) ? dice_.between(1, 6) : 0; rows > 0; --rows) {
      step.rows.push_back({dice_.one_of(recent_)});
      if (dice_.percent(50)) step.rows.back().most_tokens = 1 + length_up_to(3 * block_);
    }
    if (declaration_.aborts_scheduled && dice_.percent(8))
      step.abort_scheduled = dice_.one_of(recent_);
    if (declaration_.aborts_executing && dice_.percent(8))
      step.abort_executing = dice_.one_of(recent_);
    add(std::move(step));
  }

  const Declaration& declaration_;
  properties::Dice& dice_;
  const int32_t block_;
  const bool may_be_large_;
  // Only requests that outgrow their admission make a scheduler preempt.
  const bool decodes_long_ = dice_.percent(35);
  History history_;
  std::vector<Script> scripts_;
  std::deque<int64_t> recent_;
  int64_t next_request_ = 0;
};

}  // namespace

Step random_step(const Declaration& declaration, properties::Dice& dice) {
  Step step{.drafts = dice.percent(75) ? dice.between(0, declaration.draft_tokens) : 0};
  step.right_drafts = dice.between(0, step.drafts);
  if (!declaration.transfers) return step;
  step.store_steps = dice.one_of({0, 1, 2, 4, kMostTransferSteps});
  step.load_steps = dice.one_of({0, 0, 1, 2, 4, kMostTransferSteps});
  if (declaration.transfers_fail && dice.percent(15)) step.failing = dice.between(1, 4);
  return step;
}

History random_history(const Declaration& declaration, uint64_t seed, uint64_t index) {
  constexpr uint64_t kRound = 24;
  properties::Dice dice(rc::Random(rc::Random::Key{seed, index, 3, 0}));
  // The first few are small and mixed, as their failures shrink best.
  if (index < kRound / 2) return Generator(declaration, dice, false).generate();
  if (time_for_large_history(index)) return large_history(declaration, dice, index);
  if (index % kRound == 14) return lookalikes(declaration, dice, index / kRound);
  if (index % (declaration.transfers ? 3 : 12) == 1) return returning_prompts(declaration, dice);
  // These are short, so they take less than half the time.
  if (index % 3 != 0) return under_pressure(declaration, dice);
  return Generator(declaration, dice, true).generate();
}

}  // namespace kvproof::managers
