#include "properties/manager/generator.h"

#include <algorithm>
#include <deque>

#include "properties/manager/declaration.h"
#include "properties/search/dice.h"

namespace kvproof::managers {
namespace {

class Generator {
 public:
  Generator(const Declaration& declaration, const rc::Random& random)
      : declaration_(declaration), dice_(random), block_(smallest_block_tokens(declaration)) {}

  History generate() {
    const int32_t count = dice_.between(20, 120);
    const int32_t arrivals = dice_.between(15, 40);
    const int32_t preemptions = sometimes(5);
    const int32_t aborts = sometimes(5);
    const int32_t forks = declaration_.forks ? sometimes(12) : 0;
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
      } else {
        step();
      }
    }
    return history_;
  }

 private:
  // Each history does without some things, so that others get deep.
  int32_t sometimes(int32_t percent) { return dice_.percent(60) ? percent : 0; }
  void add(Operation operation) { history_.operations.push_back(std::move(operation)); }

  void choose_limits(int32_t requests) {
    const int32_t period = period_tokens(declaration_);
    int32_t longest = std::max(period, 2) * dice_.between(2, 6) + dice_.between(0, block_);
    for (const Group& group : declaration_.groups) {
      const int32_t past_window = group.window_tokens + group.sink_tokens + 3 * period;
      if (dice_.percent(80)) longest = std::max(longest, past_window);
    }
    Limits& limits = history_.limits;
    limits.max_model_len = longest + declaration_.draft_tokens;
    limits.max_requests = dice_.between(2, 6);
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
    Prefix script{{}, dice_.percent(30) ? any_scope() : Scope{}};
    if (!scripts_.empty() && dice_.percent(80)) {
      const Prefix& earlier = dice_.percent(40) ? scripts_.back() : dice_.one_of(scripts_);
      script = {variation_of(earlier.tokens), dice_.percent(85) ? earlier.scope : any_scope()};
    }
    while (script.tokens.size() < longest) script.tokens.append(fresh(1 + length_up_to(longest)));
    const int32_t prompt = std::max(length_up_to(decodes_long_ ? longest / 3 : longest - 1), 1);
    const int32_t most = dice_.percent(60) ? 4 : std::min(2 * block_ + 4, 16);
    const int32_t output = decodes_long_ ? dice_.between(4, 24) : dice_.between(1, most);
    script.tokens = script.tokens.slice(0, std::min(prompt + output, longest));
    const int64_t request = new_request();
    add(Arrive{request, script.tokens.slice(0, prompt), script.tokens.slice(prompt, longest),
               script.scope, dice_.between(0, 2)});
    scripts_.push_back(std::move(script));
  }

  void step() {
    Step step{.drafts = dice_.percent(75) ? dice_.between(0, declaration_.draft_tokens) : 0};
    step.right_drafts = dice_.between(0, step.drafts);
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
  properties::Dice dice_;
  const int32_t block_;
  // Only requests that outgrow their admission make a scheduler preempt.
  const bool decodes_long_ = dice_.percent(35);
  History history_;
  std::vector<Prefix> scripts_;
  std::deque<int64_t> recent_;
  int64_t next_request_ = 0;
};

}  // namespace

History random_history(const Declaration& declaration, uint64_t seed, uint64_t index) {
  return Generator(declaration, rc::Random(rc::Random::Key{seed, index, 3, 0})).generate();
}

}  // namespace kvproof::managers
