// What a campaign fuzzes. The campaign sees histories only as text, and so runs kvproof's own
// implementation and a user's manager alike.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kvproof::campaigns {

using Seconds = std::chrono::duration<double>;
using Counts = std::map<std::string, int64_t>;

// One history to run.
struct Trial {
  std::optional<int64_t> index;     // Its place among the seed's. None for a stored one.
  std::optional<std::string> text;  // Without it, the one that the seed has there.
  std::string name = "a history";   // For errors in the text.
};

struct Failure {
  std::string invariant;
  // The invariant, and for an exception, a crash or a hang, what kind, as in "RUN-1: hang".
  std::string cause;
  std::string detail;
  std::string text;     // For people.
  std::string history;  // Up to the operation that fails.
  int64_t operations = 0;

  bool is_hang() const { return cause.ends_with(": hang"); }
};

struct Verdict {
  int64_t operations = 0;
  Counts reached;
  // Hashes of what else sets this history apart. There must be only so many different ones.
  std::vector<uint64_t> marks;
  std::optional<Failure> failure;
  bool is_idle = false;  // The subject refused everything.
};

struct Identity {
  std::string backend;
  std::string device;
  std::string replay_flags;  // What `replay` needs besides the file, as words of a shell.
  std::vector<std::string> situations;  // Those that are listed even if never reached.
};

// After how many operations a history fails for the cause that matters, if it does.
using FailsAfter = std::function<std::optional<int64_t>(const std::string& history)>;

// Each job has one. Its subject runs in another process, so that a crash or hang is a verdict.
// What is thrown ends the campaign.
class Target {
 public:
  virtual ~Target() = default;

  // The first call, and the one that may take long.
  virtual Identity load() = 0;
  virtual Verdict run(const Trial& trial, Seconds timeout) = 0;
  virtual std::string generate(int64_t index) = 0;
  virtual std::string mutate(const std::string& history, int64_t index) = 0;
  // A page that shows the history up to its failure, if it has one.
  virtual std::string picture(const std::string& history, const std::optional<Failure>& failure,
                              Seconds timeout) = 0;
  // The last history that fails is the result.
  virtual void shrink(const std::string& history, const FailsAfter& fails_after,
                      const std::function<bool()>& has_time) = 0;
  // From any thread. Makes the call that is under way return or throw soon, and every later one.
  virtual void interrupt() = 0;
};

}  // namespace kvproof::campaigns
