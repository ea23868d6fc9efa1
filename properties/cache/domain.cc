#include "properties/cache/domain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "properties/cache/recorder.h"
#include "properties/histories/config_file.h"
#include "properties/histories/generator.h"
#include "properties/histories/history_file.h"
#include "properties/histories/mutants.h"
#include "properties/histories/shrinker.h"
#include "properties/search/errors.h"
#include "properties/search/search.h"
#include "properties/search/whereabouts.h"

namespace kvproof::properties {
namespace {

constexpr char kRunsToItsEnd[] = "RUN-1";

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

search::Identity identity_of(const CacheSubject& subject) {
  std::vector<std::string> settings;
  if (subject.layout) {
    const size_t digest = std::hash<std::string>()(to_json(*subject.layout).dump());
    settings.push_back(absl::StrFormat("layout %08x", static_cast<uint32_t>(digest)));
  }
  if (subject.features) {
    std::string& names =
        settings.emplace_back(subject.features->none() ? "no features" : "features");
    for (size_t at = 0; at < kFeatureCount; ++at) {
      if ((*subject.features)[at]) absl::StrAppend(&names, " ", kFeatureNames[at]);
    }
  }
  return {.subject = subject.fault.empty() ? "kvproof" : "kvproof with " + subject.fault,
          .settings = absl::StrJoin(settings, ", "),
          .trouble_rule = kRunsToItsEnd,
          .idle_words = "no operation ran",
          // A GPU may have to compile the kernels first.
          .load_time = search::Seconds(900),
          .has_film = true};
}

void note_sizes(const Checker& checker, search::Counts& sizes) {
  if (checker.last_commands().batch.empty()) return;
  int64_t step_tokens = 0;
  int64_t requests = 0;
  for (const BatchRow& row : checker.last_commands().batch) {
    step_tokens += row.token_count;
    requests += row.token_count > 0 ? 1 : 0;
    search::raise_to(sizes[search::kContextTokens], row.first_position.value + row.token_count);
  }
  search::raise_to(sizes[search::kStepTokens], step_tokens);
  search::raise_to(sizes[search::kLiveRequests], requests);
}

// After an illegal address, a GPU fails every call until the process ends.
bool is_lost(kernels::Device& device) {
  try {
    device.release(device.allocate(1));
    return false;
  } catch (const kernels::DeviceError&) {
    return true;
  }
}

class CacheDomain final : public search::Domain<History> {
 public:
  explicit CacheDomain(CacheSubject subject)
      : Domain(identity_of(subject)), subject_(std::move(subject)) {}

  search::Profile load() override {
    try {
      const kernels::Backend backend =
          subject_.backend ? *subject_.backend : kernels::best_backend();
      devices_.clear();
      devices_.push_back(kernels::open_device(backend, 32));
      if (backend != kernels::Backend::kCpu || !subject_.tries_both_lane_counts)
        return {name_of(backend), devices_[0]->description()};
      devices_.push_back(kernels::open_device(backend, 64));
      return {name_of(backend), "32 and 64 lanes per warp"};
    } catch (const kernels::DeviceError& error) {
      throw search::Undecided(error.what());
    }
  }

  void adopt(const search::Profile& profile) override { backend_ = profile.backend; }

  search::Aims aims() const override {
    search::Aims aims{.situations = situations(), .replay_flags = {"--backend", backend_}};
    if (!subject_.fault.empty())
      aims.replay_flags.insert(aims.replay_flags.end(), {"--fault", subject_.fault});
    for (size_t at = 0; at < kFeatureCount; ++at)
      aims.needs.push_back({kFeatureNames[at], kFeatureNames[at], subject_.asked_features[at]});
    return aims;
  }

  History generate(uint64_t seed, int64_t index) override {
    return generate_history(seed, index, subject_.layout, subject_.features);
  }

  History mutate(History parent, uint64_t seed, int64_t index) const override {
    return mutant_of(std::move(parent), seed, index, subject_.features);
  }

  search::Verdict run(const History& history, const search::Trial& trial) override {
    search::Verdict verdict;
    for (size_t at = 0; at < devices_.size() && !verdict.failure; ++at) {
      if (!trial.index || *trial.index % devices_.size() == at)
        verdict = run_on(*devices_[at], history, trial);
    }
    return verdict;
  }

  History up_to(History history, const Failure& failure) const override {
    history.operations.resize(failure.operations);
    return history;
  }

  // Unless it is a race, it is seen sooner and more plainly with nothing queued.
  std::optional<History> plainer(const History& history) const override {
    if (history.queue.depth == 0) return {};
    return History{history.config, history.operations};
  }

  History shrink(History history, const FailsAfter& fails_after,
                 const search::HasTime& has_time) const override {
    return properties::shrink(std::move(history), fails_after, has_time);
  }

  History read(std::string_view text, const std::string& name) const override {
    return read_history_text(text, name);
  }
  std::string write(const History& history) const override { return to_json_lines(history); }
  std::string describe(const History& history, const Failure& failure,
                       const search::Provenance& provenance) const override {
    return properties::describe({history, failure}, provenance);
  }

  std::string outline(std::string_view text, const std::optional<Failure>& failure,
                      const std::string& title) const override {
    return page_of(picture::list_operations(case_of(text), failure), title);
  }

  std::string film(std::string_view text, const std::optional<Failure>& failure,
                   const std::string& title) override {
    const History history = case_of(text);
    picture::Film film;
    for (const auto& device : devices_) {
      film = picture::record(history, failure, subject_.implementation, *device);
      if (!failure || !film.differences.empty()) break;
    }
    return page_of(std::move(film), title);
  }

 private:
  static std::string page_of(picture::Film film, const std::string& title) {
    film.subject = title;
    return to_html(film);
  }

  search::Verdict run_on(kernels::Device& device, const History& history,
                         const search::Trial& trial) const {
    const search::Clock::time_point start = search::Clock::now();
    const int64_t count = std::ssize(history.operations);
    search::Verdict verdict;
    Marks marks;
    int64_t under_way = std::min<int64_t>(count, 1);
    const auto observe = [&](const Operation& operation, const Checker& checker) {
      search::note_operation(under_way = std::min(checker.operations() + 1, count));
      note_sizes(checker, verdict.sizes);
      if (subject_.wants_marks) marks.observe(checker.reached(), history.config);
      if (subject_.observer && &device == devices_[0].get()) subject_.observer(operation, checker);
      return !trial.time_left || search::Clock::now() - start < *trial.time_left;
    };
    search::note_operation(under_way);
    try {
      Verdict checked = check_history(history, subject_.implementation, device, observe);
      verdict.operations = checked.operations;
      verdict.failure = std::move(checked.failure);
      for (size_t at = 0; at < situations().size(); ++at) {
        if (const int64_t times = checked.reached.counts[at])
          verdict.reached[situations()[at]] = times;
      }
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      const bool is_fatal = is_lost(device);
      // Such as a card that is full.
      if (!is_fatal && dynamic_cast<const kernels::DeviceError*>(&error) != nullptr)
        throw search::Undecided(error.what());
      verdict.failure = {kRunsToItsEnd, absl::StrCat("it threw: ", error.what()),
                         under_way,     "",
                         "exception",   is_fatal};
    }
    // A header alone may hold input for the kernels.
    verdict.has_checked = verdict.failure ? verdict.failure->operations > 1
                                          : count > 0 || !history.kernel_inputs.empty();
    verdict.marks.assign(marks.all.begin(), marks.all.end());
    return verdict;
  }

  const CacheSubject subject_;
  std::string backend_;
  std::vector<std::unique_ptr<kernels::Device>> devices_;
};

}  // namespace

std::shared_ptr<search::AnyDomain> cache_domain(CacheSubject subject) {
  return std::make_shared<CacheDomain>(std::move(subject));
}

Hunt hunt(const CacheSubject& subject, const search::Plan& plan, int32_t jobs) {
  std::vector<search::Job> all;
  while (std::ssize(all) < jobs) all.emplace_back(cache_domain(subject));
  auto [report, error] = search::run(plan, all);
  if (error) std::rethrow_exception(error);
  Hunt result{std::move(report)};
  if (const search::Finding* finding = result.report.new_finding())
    result.counterexample = {read_history_text(finding->history), finding->failure};
  return result;
}

}  // namespace kvproof::properties
