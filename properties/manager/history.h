// What clients and a scheduler want of a manager. It does not depend on the manager's answers: what
// cannot be done when its turn comes is passed over, so every part of a history is one too.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "kvproof/check_manager.h"

namespace kvproof::managers {

struct Arrive {
  int64_t request = 0;
  Tokens prompt;
  Tokens output;  // What sampling will give. The request finishes with the last.
  Scope scope;
  int32_t priority = 0;
  std::vector<Image> images = {};  // Ascending, apart, and within the prompt.
  int32_t remote_tokens = 0;

  friend bool operator==(const Arrive&, const Arrive&) = default;
};

struct Step {
  struct Row {
    int64_t request = 0;
    int32_t most_tokens = kMaxModelLen;

    friend bool operator==(const Row&, const Row&) = default;
  };

  // Who is offered a place, in order. Without any, the running requests and then the waiting ones.
  std::vector<Row> rows;
  // Each decoding request proposes so many, of which the first `right_drafts` will be accepted.
  int32_t drafts = 0;
  int32_t right_drafts = 0;
  // Whether a refused extension is tried again at the cost of the youngest request.
  bool preempts = true;
  std::optional<int64_t> abort_scheduled;
  std::optional<int64_t> abort_executing;
  // For how many steps the transfers that start now are under way: from the pools, and into them.
  int32_t store_steps = 0;
  int32_t load_steps = 0;
  int32_t failing = 0;  // Which of those fails, counted from 1 and round again.

  friend bool operator==(const Step&, const Step&) = default;
};

struct Preempt {
  int64_t request = 0;

  friend bool operator==(const Preempt&, const Preempt&) = default;
};

struct Abort {
  int64_t request = 0;

  friend bool operator==(const Abort&, const Abort&) = default;
};

// A decoding request gets a sibling, which goes on differently from the last sampled token.
struct Fork {
  int64_t request = 0;
  int64_t child = 0;
  Tokens output;

  friend bool operator==(const Fork&, const Fork&) = default;
};

// A request keeps its first tokens, and goes on differently.
struct Rewind {
  int64_t request = 0;
  int32_t kept = 0;
  Tokens prompt;  // What follows those. May be empty.
  Tokens output;

  friend bool operator==(const Rewind&, const Rewind&) = default;
};

// Steps run until every request has ended.
struct Finish {
  friend bool operator==(const Finish&, const Finish&) = default;
};

using Operation = std::variant<Arrive, Step, Preempt, Abort, Fork, Rewind, Finish>;

inline constexpr int32_t kMostTransferSteps = 8;

struct History {
  Limits limits;
  std::vector<Operation> operations;

  friend bool operator==(const History&, const History&) = default;
};

}  // namespace kvproof::managers
