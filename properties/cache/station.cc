#include "properties/cache/station.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <set>

#include "base/mix.h"
#include "properties/cache/tapes/taped_checks.h"
#include "properties/search/errors.h"
#include "properties/search/whereabouts.h"

namespace kvproof::properties {
namespace {

// A tape has no real streams or pinned memory, and the player has its own copy of each kernel. So
// one history in so many gets launches of its own too.
constexpr uint64_t kHistoriesPerUntapedOne = 100;

// Which situations one operation reached together, and with which kinds of groups.
class Marks {
 public:
  void observe(const Reached& reached, const Config& config) {
    std::vector<uint64_t> now;
    for (size_t at = 0; at < reached.counts.size(); ++at) {
      if (reached.counts[at] == before_.counts[at]) continue;
      // Those that are pairs already would give far too many.
      if (situations()[at].find('+') == std::string::npos) now.push_back(at);
    }
    before_ = reached;
    for (size_t at = 0; at < now.size(); ++at) {
      const uint64_t base = now[at] << 16U;
      for (size_t other = 0; other < at; ++other) all.insert(base + now[other]);
      for (const GroupConfig& group : config.groups)
        all.insert(base + situations().size() + static_cast<uint64_t>(group.kind));
    }
  }

  std::set<uint64_t> all;

 private:
  Reached before_;
};

// What one run of a history has covered.
class Coverage {
 public:
  Coverage(const History& history, const search::Trial& trial, bool wants_marks)
      : history_(history), trial_(trial), wants_marks_(wants_marks) {}

  // Returns whether there is time for more.
  bool observe(const Checker& checker) {
    int64_t step_tokens = 0;
    int64_t requests = 0;
    for (const BatchRow& row : checker.last_commands().batch) {
      step_tokens += row.token_count;
      requests += row.token_count > 0 ? 1 : 0;
      search::raise_to(context_tokens_, row.first_position.value + row.token_count);
    }
    search::raise_to(step_tokens_, step_tokens);
    search::raise_to(live_requests_, requests);
    if (wants_marks_) marks_.observe(checker.reached(), history_.config);
    return !trial_.time_left || search::Clock::now() - start_ < *trial_.time_left;
  }

  search::Verdict verdict(Verdict checked) const {
    search::Verdict verdict{.operations = checked.operations,
                            .marks = {marks_.all.begin(), marks_.all.end()},
                            .failure = std::move(checked.failure)};
    for (size_t at = 0; at < situations().size(); ++at) {
      if (const int64_t times = checked.reached.counts[at])
        verdict.reached[situations()[at]] = times;
    }
    if (checked.unswept_moves > 0) verdict.totals[kUnsweptMoves] = checked.unswept_moves;
    if (context_tokens_ >= 0) {
      verdict.sizes = {{search::kContextTokens, context_tokens_},
                       {search::kStepTokens, step_tokens_},
                       {search::kLiveRequests, live_requests_}};
    }
    // A header alone may hold input for the kernels.
    verdict.has_checked = verdict.failure
                              ? verdict.failure->operations > 1
                              : !history_.operations.empty() || !history_.kernel_inputs.empty();
    return verdict;
  }

 private:
  const History& history_;
  const search::Trial& trial_;
  bool wants_marks_;
  search::Clock::time_point start_ = search::Clock::now();
  Marks marks_;
  int64_t context_tokens_ = -1;  // Until there is a batch.
  int64_t step_tokens_ = 0;
  int64_t live_requests_ = 0;
};

// After an illegal address, a GPU fails every call until the process ends.
bool is_lost(kernels::Device& device) {
  try {
    device.release(device.allocate(1));
    return false;
  } catch (const kernels::DeviceError&) {
    return true;
  }
}

// Turns an exception of the subject's into a failure at the operation that is then under way.
std::optional<Failure> or_thrown(kernels::Device& device, const int64_t& under_way,
                                 const std::function<std::optional<Failure>()>& check) {
  try {
    return check();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    const bool is_fatal = is_lost(device);
    // Such as a card that is full.
    if (!is_fatal && dynamic_cast<const kernels::DeviceError*>(&error) != nullptr)
      throw search::Undecided(error.what());
    return Failure{kRunsToItsEnd, absl::StrCat("it threw: ", error.what()),
                   under_way,     "",
                   "exception",   is_fatal};
  }
}

}  // namespace

Station::Station(const CacheSubject& subject, kernels::Backend backend)
    : subject_(subject), plays_tapes_(subject.plays_tapes || backend != kernels::Backend::kCpu) {
  devices_.push_back(kernels::open_device(backend, 32));
  if (!plays_tapes_ && subject.tries_both_lane_counts)
    devices_.push_back(kernels::open_device(backend, 64));
}

Deck& Station::deck() {
  if (deck_ == nullptr) deck_ = std::make_unique<Deck>(*devices_[0]);
  return *deck_;
}

search::Verdict Station::run_on(kernels::Device& device, const History& history,
                                const search::Trial& trial, bool tapes_too) {
  const int64_t count = std::ssize(history.operations);
  Coverage coverage(history, trial, subject_.wants_marks);
  int64_t under_way = std::min<int64_t>(count, 1);
  const auto observe = [&](const Operation& operation, const Checker& checker) {
    search::note_operation(under_way = std::min(checker.operations() + 1, count));
    if (subject_.observer && &device == devices_[0].get()) subject_.observer(operation, checker);
    return coverage.observe(checker);
  };
  search::note_operation(under_way);
  Verdict checked;
  checked.failure = or_thrown(device, under_way, [&] {
    checked = check_history(history, subject_.implementation, device, observe);
    // A tape has the order of the streams that the history asks for, which a GPU does not take.
    return checked.failure || !tapes_too || checked.operations < count
               ? checked.failure
               : check_on_tape(history, subject_.implementation, deck());
  });
  return coverage.verdict(std::move(checked));
}

search::Verdict Station::run(const History& history, const search::Trial& trial) {
  search::Verdict verdict;
  for (size_t at = 0; at < devices_.size() && !verdict.failure; ++at) {
    if (!trial.index || *trial.index % devices_.size() == at)
      verdict = run_on(*devices_[at], history, trial, plays_tapes_);
  }
  return verdict;
}

std::optional<search::Verdict> Station::tape(const History& history, const search::Trial& trial) {
  search::note_operation(0);
  if (mix(trial.seed, trial.index.value_or(0)) % kHistoriesPerUntapedOne == 0 ||
      or_thrown(*devices_[0], 0, [&] { return check_kernel_inputs(history, *devices_[0]); })) {
    return {};
  }
  Coverage coverage(history, trial, subject_.wants_marks);
  const auto observe = [&](const Operation& /*operation*/, const Checker& checker) {
    return coverage.observe(checker);
  };
  std::optional<Verdict> checked = put_on_tape(history, subject_.implementation, deck(), observe);
  if (!checked) return {};
  search::Verdict verdict = coverage.verdict(std::move(*checked));
  verdict.totals[kOnlyOnTape] = 1;
  return verdict;
}

std::vector<search::Verdict> Station::run_on_tapes(std::span<const search::Trial> trials,
                                                   const HistoryOf& history_of) {
  std::vector<std::optional<search::Verdict>> taped;
  while (taped.size() < trials.size() && deck().has_room())
    taped.push_back(tape(history_of(trials[taped.size()]), trials[taped.size()]));
  std::vector<bool> alarms;
  if (std::optional<Failure> thrown = or_thrown(*devices_[0], 0, [&] {
        alarms = deck().play_and_eject();
        return std::nullopt;
      })) {
    return {{.failure = std::move(thrown)}};
  }

  std::vector<search::Verdict> verdicts;
  std::optional<size_t> unexplained;
  auto alarm = alarms.begin();
  for (std::optional<search::Verdict>& verdict : taped) {
    search::Trial trial = trials[verdicts.size()];
    const bool is_suspect = verdict && *alarm++;
    if (is_suspect) trial.time_left.reset();
    if (!verdict || is_suspect)
      verdict = run_on(*devices_[0], history_of(trial), trial, is_suspect);
    if (is_suspect && !unexplained) unexplained = verdicts.size();
    if (!verdicts.emplace_back(std::move(*verdict)).failure) continue;
    // A wild write of this tape may be what set an earlier alarm.
    if (is_suspect) return verdicts;
    break;
  }
  if (!unexplained) return verdicts;
  verdicts.resize(*unexplained + 1);
  verdicts.back().failure = {kRunsToItsEnd,
                             "it failed in a launch with other histories, and passes alone",
                             verdicts.back().operations};
  return verdicts;
}

}  // namespace kvproof::properties
