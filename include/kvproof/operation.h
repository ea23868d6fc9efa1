// What can be asked of a cache manager, and what it answers. docs/rules.md has the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/tokens.h"
#include "kvproof/units.h"

namespace kvproof {

inline constexpr int32_t kDefaultPriority = 35;
inline constexpr int32_t kMaxPriority = 100;
inline constexpr int32_t kMaxUnsettledSteps = 16;

// Asks how many tokens of a prompt are cached, up to `limit`.
struct Probe {
  Tokens prompt;
  Scope scope;
  int32_t limit = kMaxModelLen;

  friend bool operator==(const Probe&, const Probe&) = default;
};

// Starts a suspended request whose history is the cached part of the prompt.
struct Create {
  RequestId request;
  Probe match;
  // The priority of the blocks that the request publishes. The lowest is evicted first.
  int32_t priority = kDefaultPriority;

  friend bool operator==(const Create&, const Create&) = default;
};

struct Resume {
  RequestId request;

  friend bool operator==(const Resume&, const Resume&) = default;
};

struct Suspend {
  RequestId request;

  friend bool operator==(const Suspend&, const Suspend&) = default;
};

struct Resize {
  RequestId request;
  int32_t capacity_tokens = 0;

  friend bool operator==(const Resize&, const Resize&) = default;
};

// The tokens that one request computes next. Without a request the row is padding, and only the
// number of its tokens matters.
struct StepRow {
  std::optional<RequestId> request;
  Tokens tokens;
  // How many of the last tokens are drafts, which await `accept`.
  int32_t draft_tokens = 0;

  friend bool operator==(const StepRow&, const StepRow&) = default;
};

// Schedules a batch and, unless `settles` is off, settles it at once.
struct Step {
  std::vector<StepRow> rows;
  bool settles = true;

  friend bool operator==(const Step&, const Step&) = default;
};

// Declares the oldest scheduled step finished.
struct Settle {
  friend bool operator==(const Settle&, const Settle&) = default;
};

// Publishes the whole blocks among the request's first `length_tokens`.
struct Commit {
  RequestId request;
  int32_t length_tokens = 0;
  // Also stops committing.
  bool final = false;

  friend bool operator==(const Commit&, const Commit&) = default;
};

struct StopCommitting {
  RequestId request;

  friend bool operator==(const StopCommitting&, const StopCommitting&) = default;
};

struct Close {
  RequestId request;

  friend bool operator==(const Close&, const Close&) = default;
};

// Keeps the first `draft_tokens` of the request's drafts, and rejects the rest.
struct Accept {
  RequestId request;
  int32_t draft_tokens = 0;

  friend bool operator==(const Accept&, const Accept&) = default;
};

// Starts an active request with the history of another.
struct Fork {
  RequestId request;
  RequestId child;

  friend bool operator==(const Fork&, const Fork&) = default;
};

// Brings a suspended request's blocks back from the host, ahead of its `resume`.
struct Prefetch {
  RequestId request;

  friend bool operator==(const Prefetch&, const Prefetch&) = default;
};

// For tests: lets `after` more table rows and device blocks be allocated, and fails the next one.
struct FailAllocation {
  int32_t after = 0;

  friend bool operator==(const FailAllocation&, const FailAllocation&) = default;
};

// Later versions add alternatives at the end.
using Operation = std::variant<Create, Probe, Resume, Suspend, Resize, Step, Settle, Commit,
                               StopCommitting, Close, Accept, Fork, Prefetch, FailAllocation>;

enum class Outcome : uint8_t {
  kOk,
  kOutOfMemory,         // Refused; nothing changed.
  kBrokenPrecondition,  // Refused; nothing changed.
  kFailedCheck,         // A check of the manager's own failed. It answers this from now on.
};

struct Result {
  Outcome outcome = Outcome::kOk;
  // Of `create` and `probe`.
  int32_t hit_tokens = 0;
  // Static text: why it was refused, or the id of the invariant that failed.
  std::string_view detail;

  bool ok() const { return outcome == Outcome::kOk; }

  static Result hit(int32_t tokens) { return {Outcome::kOk, tokens, {}}; }
  static Result out_of_memory(std::string_view why) { return {Outcome::kOutOfMemory, 0, why}; }
  static Result broken_precondition(std::string_view why) {
    return {Outcome::kBrokenPrecondition, 0, why};
  }
};

}  // namespace kvproof
