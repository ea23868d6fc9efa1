// Tests your own cache manager, whatever its allocation and eviction policy. docs/your-manager.md
// has the protocol.
//
//   const kvproof::managers::Report report = kvproof::check_manager(make_adapter);
//   EXPECT_TRUE(report.passed()) << report.text;
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/tokens.h"

namespace kvproof::managers {

// What one manager is built for. Each history draws its own.
struct Limits {
  int32_t num_blocks = 0;  // Every pool has the ids below this, the null block's among them.
  int32_t max_requests = 0;
  int32_t max_model_len = 0;
  int32_t max_step_tokens = 0;

  friend bool operator==(const Limits&, const Limits&) = default;
};

struct Group {
  std::string name;
  GroupKind kind = GroupKind::kFull;
  int32_t block_tokens = 0;   // An ssm or ring group may leave it out.
  int32_t window_tokens = 0;  // With the token that attends.
  int32_t sink_tokens = 0;
  int32_t pool = 0;
  int32_t entry_tokens = 0;  // Of a pooled group, and of the ring from which its entries are made.
  int32_t ring_tokens = 0;
  // A drafter's own cache. Each cell also depends on the token after it.
  bool drafter = false;
};

// The prefixes that a manager is sure to find again, until it has had to evict.
enum class Reuse : uint8_t {
  kNothing,
  kFinishedPrompts,  // Promises nothing if a group is not `full`.
  kComputedTokens,   // From the next step on. With an ssm group, only up to where a step ended.
  kCheckpoints,      // From the next step on, those that `checkpoints` names.
};

struct Declaration {
  std::vector<Group> groups;
  int32_t null_block = -1;
  // A chunk ends on a multiple of this, or with the request's last token.
  int32_t chunk_alignment = 1;
  // A request may always be aborted between steps. These allow it once it is in the batch, which
  // then runs without it, and while the batch runs with it.
  bool aborts_scheduled = false;
  bool aborts_executing = false;

  Reuse reuses = Reuse::kFinishedPrompts;
  int32_t hit_alignment = 0;  // By default, the least multiple of every block size.
  int32_t hold_back_tokens = 0;

  int32_t draft_tokens = 0;
  bool forks = false;
  bool salts = false;
  bool adapters = false;
  bool events = false;
  // What the adapter leaves out of its manager. A pass lists each.
  std::vector<std::string> not_checked = {};

  int32_t vocabulary = 0;  // Every token is below this, if it is set.
  bool images = false;
  bool rewinds = false;
  bool overlaps = false;  // A step is scheduled before the one before it is committed.
  bool transfers = false;
  bool transfers_fail = false;
  bool remote = false;  // A request may arrive with tokens that another engine has computed.
  // A step reads the source of a state even at position 0, where it must hold zeros.
  bool reads_first_state = false;
};

// So many placeholder tokens stand for it.
struct Image {
  int32_t position = 0;
  int32_t tokens = 0;
  uint64_t id = 0;

  friend bool operator==(const Image&, const Image&) = default;
};

// It stays at one address, and up to date, until it is freed.
struct Request {
  int64_t id = 0;
  Scope scope;
  int32_t priority = 0;       // For a scheduler that has a use for one.
  std::vector<Token> tokens;  // The prompt, and all that was sampled since.
  int32_t prompt_tokens = 0;
  int32_t computed_tokens = 0;
  std::vector<Token> drafts;  // Guesses at what follows `tokens`, for this step.
  bool is_finished = false;   // Its last token has been sampled.
  std::vector<Image> images = {};
  int32_t remote_tokens = 0;     // Another engine has computed so many.
  int32_t in_flight_tokens = 0;  // Scheduled and not yet committed, drafts included.
  // What clients call the adapter. Other weights may be loaded under the same name.
  std::string adapter_name = {};
};

enum class Ending : uint8_t { kFinished, kPreempted, kAborted };

// Where one step finds and leaves a request's SSM state.
struct States {
  int32_t source = -1;               // Negative to start from zeros.
  std::map<int32_t, int32_t> saves;  // The state after so many tokens goes into that block.
};

struct Copy {
  int32_t pool = 0;
  int32_t source = -1;  // A negative one zeroes the destination.
  int32_t destination = 0;
};

// Beside the pools of the groups.
inline constexpr int32_t kHostPool = -1;
inline constexpr int32_t kRemotePool = -2;  // Another engine. Its blocks are a request's ordinals.

// What a transfer waits for.
enum class Follows : uint8_t { kEarlierSteps, kThisStep, kNothing };

// Copies that run beside the steps, and land some steps later.
struct Transfer {
  int64_t id = 0;
  std::vector<int32_t> sources;
  std::vector<int32_t> destinations;
  int32_t source_pool = 0;
  int32_t destination_pool = 0;
  Follows follows = Follows::kEarlierSteps;
  // With another engine: it is about this group's data for the request's first `tokens`.
  int64_t request = 0;
  int32_t group = 0;
  int32_t tokens = 0;
};

// About a block of the first group.
struct Event {
  bool is_stored = true;  // Otherwise it is removed, and only its key matters.
  uint64_t key = 0;
  std::optional<uint64_t> parent;
  std::vector<Token> tokens;
};

// Derive from ManagerAdapter or SchedulerAdapter.
class Adapter {
 public:
  virtual ~Adapter() = default;

  virtual Declaration declaration() const = 0;
  // For each group, the block of each ordinal. That of an ssm group is not read.
  virtual std::vector<std::vector<int32_t>> tables(const Request& request) = 0;
  // Those that no request holds, cached or not.
  virtual int64_t free_blocks(int32_t pool) = 0;
  virtual void free(const Request& request, Ending ending) = 0;

  virtual void begin_step() {}
  // Those asked for since the last step. They run in order, before this one.
  virtual std::vector<Copy> copies() { return {}; }
  // The step has run, and rejected drafts no longer count as computed.
  virtual void commit(const Request& /*request*/) {}
  virtual void end_step() {}
  // Lets a failure name a block that has leaked or is free too soon.
  virtual std::optional<std::vector<int32_t>> free_list(int32_t /*pool*/) { return {}; }

  // Each of these is needed only for what is declared.
  virtual States states(const Request& /*request*/, int32_t /*group*/, int32_t /*end*/) {
    throw std::logic_error("an ssm group needs states()");
  }
  // Returns whether the child now runs, with the parent's computed tokens.
  virtual bool fork(const Request& /*parent*/, const Request& /*child*/) {
    throw std::logic_error("forks need fork()");
  }
  // Those since the last call.
  virtual std::vector<Event> events() { throw std::logic_error("events need events()"); }
};

// An adapter also derives from each of these three that its declaration needs.

class Checkpointer {
 public:
  virtual ~Checkpointer() = default;

  // After `commit`: the lengths of this request that can now be hit.
  virtual std::vector<int32_t> checkpoints(const Request& request) = 0;
};

class Rewinder {
 public:
  virtual ~Rewinder() = default;

  // The request's tokens have changed after the first `kept`. Returns how many stay computed.
  virtual int32_t rewind(const Request& request, int32_t kept) = 0;
};

class Connector {
 public:
  virtual ~Connector() = default;

  // Those started since the last call.
  virtual std::vector<Transfer> transfers() = 0;
  virtual void transferred(int64_t id, bool succeeded) = 0;
  // The transfers that must land before this step runs.
  virtual std::vector<int64_t> awaited() { return {}; }
  // Lets a leak in the host's pool show.
  virtual int64_t free_host_blocks() { return 0; }
};

// kvproof chooses each batch.
class ManagerAdapter : public Adapter {
 public:
  // Returns the tokens that are cached, or nothing to refuse. `extend` is the next call.
  virtual std::optional<int32_t> admit(const Request& request) = 0;
  // Makes room for the positions below `end`, or refuses.
  virtual bool extend(const Request& request, int32_t end) = 0;
  // A request is aborted while it waits, after a preemption or, with transfers, after a refusal.
  virtual void drop(const Request& /*request*/) {}
};

// The engine's scheduler chooses each batch.
class SchedulerAdapter : public Adapter {
 public:
  struct Row {
    int64_t request = 0;
    int32_t start = 0;  // For a request that was waiting, its hit.
    int32_t end = 0;
  };
  struct Batch {
    std::vector<Row> rows;
    std::vector<int64_t> preempted;  // These wait again, and are not freed.
  };

  virtual void add(const Request& request) = 0;
  virtual Batch schedule() = 0;
};

using Factory = std::function<std::unique_ptr<Adapter>(const Limits&)>;

struct Options {
  int64_t operations = 20'000;  // Admissions, extensions, forks and releases.
  uint64_t seed = 0;
  // Each of these that is set adds one history of that size.
  int32_t context_tokens = 0;
  int32_t live_requests = 0;
  int32_t pool_blocks = 0;
  std::chrono::milliseconds shrink_time{60'000};
  std::string out = "failures";  // The folder for a history that fails. Empty for none.
  std::string replay;            // A history to run in place of all others.
  // With one, the manager runs in a forked process, where a crash, or an operation that takes this
  // long, is a failure like any other. The caller must have neither threads nor a GPU context.
  std::chrono::milliseconds timeout{0};
};

struct Report {
  std::string rule;  // The id of the one that is broken, if any.
  std::string text;  // For people.
  std::string file;  // Of the history that fails.
  int64_t operations = 0;
  std::map<std::string, int64_t> reached;  // How often each situation arose.
  // No rule is broken, but the run checked nothing, or did not reach a size that it was asked for.
  bool is_undecided = false;

  bool passed() const { return rule.empty() && !is_undecided; }
};

}  // namespace kvproof::managers

namespace kvproof {

// An exception from the adapter is a failure. Throws std::invalid_argument for a wrong declaration
// or option, and std::runtime_error for a `replay` that cannot be read or a manager that never
// lets a token run.
managers::Report check_manager(const managers::Factory& factory,
                               const managers::Options& options = {});

}  // namespace kvproof
