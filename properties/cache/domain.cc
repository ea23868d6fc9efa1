#include "properties/cache/domain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "properties/cache/recorder.h"
#include "properties/cache/station.h"
#include "properties/histories/config_file.h"
#include "properties/histories/generator.h"
#include "properties/histories/history_file.h"
#include "properties/histories/mutants.h"
#include "properties/histories/shrinker.h"
#include "properties/search/errors.h"
#include "properties/search/search.h"
#include "properties/search/together.h"

namespace kvproof::properties {
namespace {

// On the cpu it only spares messages. On a GPU it is enough for several launches in each thread.
constexpr int32_t kMostHistoriesTogether = 32;
constexpr int32_t kMostTapedHistoriesTogether = 256;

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
          .has_film = true,
          .may_take_threads = true};
}

class CacheDomain final : public search::Domain<History> {
 public:
  explicit CacheDomain(CacheSubject subject)
      : Domain(identity_of(subject)), subject_(std::move(subject)) {}

  search::Profile load() override {
    try {
      const kernels::Backend backend =
          subject_.backend ? *subject_.backend : kernels::best_backend();
      stations_.clear();
      const Station& station =
          *stations_.emplace_back(std::make_unique<Station>(subject_, backend));
      return {.backend = name_of(backend),
              .device = station.devices().size() > 1 ? "32 and 64 lanes per warp"
                                                     : station.devices()[0]->description(),
              .most_together = subject_.observer       ? 1
                               : station.plays_tapes() ? kMostTapedHistoriesTogether
                                                       : kMostHistoriesTogether,
              .takes_threads = station.plays_tapes()};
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

  std::vector<std::string> remarks(const search::Counts& totals) const override {
    std::vector<std::string> lines;
    if (totals.contains(kOnlyOnTape)) {
      lines.push_back(counted(totals.at(kOnlyOnTape), "history") +
                      " ran on tapes, many in a launch, and the rest with launches of their own");
    }
    if (totals.contains(kUnsweptMoves)) {
      lines.push_back("the tree was large, so after " +
                      counted(totals.at(kUnsweptMoves), "operation") +
                      " it and the pools were left for a later sweep");
    }
    return lines;
  }

  search::Verdict run(const History& history, const search::Trial& trial) override {
    return stations_[0]->run(history, trial);
  }

  std::vector<search::Verdict> run_together(std::span<const search::Trial> trials,
                                            int32_t threads) override {
    if (!stations_[0]->plays_tapes()) return Domain::run_together(trials, threads);
    const kernels::Backend backend = stations_[0]->devices()[0]->backend();
    stations_.resize(std::max<size_t>(stations_.size(), threads));
    const auto history_of = [&](const search::Trial& trial) { return case_of(trial); };
    return search::share_out(trials, threads, kMostTapes,
                             [&](int32_t thread, std::span<const search::Trial> some) {
                               std::unique_ptr<Station>& station = stations_[thread];
                               try {
                                 if (station == nullptr)
                                   station = std::make_unique<Station>(subject_, backend);
                                 return station->run_on_tapes(some, history_of);
                               } catch (const kernels::DeviceError& error) {
                                 throw search::Undecided(error.what());
                               }
                             });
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
    for (const auto& device : stations_[0]->devices()) {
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

  const CacheSubject subject_;
  std::string backend_;
  std::vector<std::unique_ptr<Station>> stations_;  // By thread.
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
