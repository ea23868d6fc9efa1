#include "properties/cache/explorer/alphabet.h"

#include <algorithm>
#include <utility>

namespace kvproof::explorer {
namespace {

constexpr int32_t kLowPriority = 0;
constexpr int32_t kMostAllocationsBeforeFailure = 1;

Tokens zeros(int32_t count) {
  Tokens tokens;
  tokens.append(std::vector<Token>(count));
  return tokens;
}

class Builder {
 public:
  explicit Builder(const Space& space) : space_(space) {
    for (int32_t length = 1; length <= longest_; ++length) {
      std::vector<Tokens> longer;
      for (const Tokens& start : sequences_.back()) {
        for (Token token = 0; token < space.token_values; ++token) {
          longer.emplace_back(start).append(TokenRun{token, 1});
        }
      }
      sequences_.push_back(std::move(longer));
    }
  }

  std::vector<Letter> build() && {
    add_creates();
    add_probes();
    for (RequestId id{0}; id < spare_; ++id.value) {
      add_request_operations(id);
      add_steps(id, true);
      if (space_.extras.overlap) add_steps(id, false);
    }
    add(Settle{});
    for (int32_t after = 0; after <= kMostAllocationsBeforeFailure; ++after) {
      if (space_.extras.injected_failure) add(FailAllocation{after});
    }
    return std::move(letters_);
  }

 private:
  void start_family() { ++family_; }
  void add_to_family(Operation operation) { letters_.push_back({std::move(operation), family_}); }
  void add(Operation operation) {
    start_family();
    add_to_family(std::move(operation));
  }

  void add_creates() {
    for (const int32_t priority : {kDefaultPriority, kLowPriority}) {
      if (priority == kLowPriority && !space_.extras.priorities) continue;
      start_family();
      for (RequestId id{0}; id < spare_; ++id.value) {
        // The first with each hit is the one that runs, and should have tokens past that hit.
        for (int32_t length = longest_; length >= 0; --length) {
          for (const Tokens& prompt : sequences_[length]) {
            add_to_family(Create{id, {prompt}, priority});
          }
        }
      }
    }
    add(Create{spare_});
    add(Create{RequestId{0}, {zeros(longest_ + 1)}});
    add(Create{RequestId{0}, {}, kMaxPriority + 1});
  }

  void add_probes() {
    for (int32_t limit = 0; limit <= longest_; ++limit) {
      for (Tokens prompt : sequences_[limit]) {
        prompt.append(zeros(longest_ - limit));
        add(Probe{prompt, {}, limit});
      }
    }
    add(Probe{{}, {}, -1});
  }

  void add_request_operations(RequestId id) {
    add(Resume{id});
    add(Suspend{id});
    add(StopCommitting{id});
    add(Close{id});
    if (space_.config.has_host_tier()) add(Prefetch{id});
    for (int32_t length = -1; length <= longest_ + 1; ++length) {
      add(Resize{id, length});
      add(Commit{id, length});
      add(Commit{id, length, true});
    }
    for (int32_t count = -1; count <= space_.config.draft_tokens + 1; ++count) {
      add(Accept{id, count});
    }
    start_family();
    for (RequestId child{0}; space_.extras.forks && child <= spare_; ++child.value) {
      add_to_family(Fork{id, child});
    }
  }

  void add_steps(RequestId id, bool settles) {
    const int32_t most_drafts = space_.config.draft_tokens;
    for (int32_t length = 1; length <= longest_; ++length) {
      for (int32_t drafts = 0; drafts <= std::min(length - 1, most_drafts); ++drafts) {
        start_family();
        for (const Tokens& tokens : sequences_[length]) {
          add_to_family(Step{{{id, tokens, drafts}}, settles});
        }
      }
    }
    for (RequestId other{0}; other < spare_; ++other.value) {
      start_family();
      for (const Tokens& first : sequences_[1]) {
        for (const Tokens& second : sequences_[1]) {
          add_to_family(Step{{{id, first}, {other, second}}, settles});
        }
      }
    }
    add(Step{{{id, zeros(longest_ + 1)}}, settles});
    add(Step{{{id, zeros(1), 1}}, settles});
    add(Step{{{id, zeros(most_drafts + 2), most_drafts + 1}}, settles});
    if (settles) add(Step{{{std::nullopt, zeros(1)}, {id, {}}}});
  }

  const Space& space_;
  const int32_t longest_ = space_.config.max_model_len;
  const RequestId spare_{space_.config.max_requests};  // One more than there are table rows.
  std::vector<std::vector<Tokens>> sequences_ = {{Tokens()}};  // By length.
  std::vector<Letter> letters_;
  int32_t family_ = 0;
};

}  // namespace

std::vector<Letter> alphabet_of(const Space& space) { return Builder(space).build(); }

bool is_within_bounds(const model::Cache& cache, const Operation& operation) {
  // The spare id is only there to be refused.
  const int32_t rows = cache.config.max_requests;
  const auto may_open = [&](RequestId id) {
    return id.value < rows || std::ssize(cache.requests) == rows;
  };
  if (const auto* create = std::get_if<Create>(&operation)) return may_open(create->request);
  if (const auto* fork = std::get_if<Fork>(&operation)) return may_open(fork->child);
  const auto* step = std::get_if<Step>(&operation);
  return step == nullptr || step->settles || std::ssize(cache.unsettled_steps) < kMostStepsInFlight;
}

}  // namespace kvproof::explorer
