#include "properties/manager/domain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>

#include "properties/manager/aims.h"
#include "properties/manager/declaration.h"
#include "properties/manager/generator.h"
#include "properties/manager/history_file.h"
#include "properties/manager/serve.h"
#include "properties/manager/server.h"
#include "properties/manager/shrinker.h"
#include "properties/picture/outline.h"
#include "properties/search/report_text.h"
#include "properties/search/rules.h"

namespace kvproof::managers {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Group, name, kind, block_tokens, window_tokens, sink_tokens,
                                   pool, entry_tokens, ring_tokens, drafter)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Declaration, groups, null_block, chunk_alignment,
                                   aborts_scheduled, aborts_executing, reuses, hit_alignment,
                                   hold_back_tokens, draft_tokens, forks, salts, adapters, events,
                                   not_checked, vocabulary, images, rewinds, overlaps, transfers,
                                   transfers_fail, remote, reads_first_state)

namespace {

using absl::StrCat;
using search::Failure;

constexpr int32_t kMostPoolBlocks = 1 << 26;

std::vector<search::Extra> extras_of(const Subject& subject) {
  std::vector<search::Extra> extras;
  const auto add = [&](const search::Extra& extra, int64_t least, int64_t most) {
    if (extra.asked == 0) return;
    if (extra.asked < least || extra.asked > most) {
      throw std::invalid_argument(
          StrCat(extra.size, " must be from ", least, " to ", most, ", not ", extra.asked));
    }
    extras.push_back(extra);
  };
  const int64_t tokens = subject.context_tokens;
  const int64_t requests = subject.live_requests;
  const int64_t blocks = subject.pool_blocks;
  // A request's last token is sampled and never computed, and a manager may keep some blocks back.
  add({"the longest context", search::kContextTokens, tokens, tokens - 1}, 2, kMaxModelLen);
  add({"the most requests", search::kLiveRequests, requests, requests}, 1, kMaxRequests);
  add({"the largest pool", search::kPoolBlocks, blocks, blocks * 9 / 10}, 64, kMostPoolBlocks);
  return extras;
}

search::Identity identity_of(const Subject& subject) {
  const auto setting = [](std::string* out, const search::Extra& extra) {
    absl::StrAppend(out, extra.size, "=", extra.asked);
  };
  return {.subject = subject.name,
          .settings = absl::StrJoin(extras_of(subject), ", ", setting),
          .trouble_rule = kTakesEveryCall,
          .most_idle_cases = 20,
          .has_film = true};
}

class ManagerDomain final : public search::Domain<History> {
 public:
  explicit ManagerDomain(Subject subject)
      : Domain(identity_of(subject)), subject_(std::move(subject)) {}

  search::Profile load() override {
    search::note_call("factory");
    const std::unique_ptr<Adapter> adapter = subject_.first_factory(kFirstLimits);
    const nlohmann::json declared = {completed(adapter->declaration()),
                                     dynamic_cast<SchedulerAdapter*>(adapter.get()) != nullptr};
    std::string bytes;
    nlohmann::json::to_cbor(declared, bytes);
    return {subject_.backend, subject_.name, bytes};
  }

  void adopt(const search::Profile& profile) override {
    const auto declared = nlohmann::json::from_cbor(profile.declaration);
    declaration_ = declared.at(0);
    schedules_ = declared.at(1);
  }

  search::Aims aims() const override {
    search::Aims aims = aims_of(declaration_, schedules_);
    aims.extras = extras_of(subject_);
    aims.replay_flags = subject_.replay_flags;
    return aims;
  }

  std::vector<std::string> remarks(const search::Counts& totals) const override {
    std::vector<std::string> lines;
    const auto total = [&](const char* name) {
      return totals.contains(name) ? totals.at(name) : 0;
    };
    if (total(kPromisedTokens) > 0) {
      lines.push_back(StrCat("it hit ", properties::with_commas(total(kKeptTokens)), " of the ",
                             properties::counted(total(kPromisedTokens), "token"),
                             " that it would have with no eviction"));
    }
    if (const auto names = undeclared_features(declaration_); !names.empty())
      lines.push_back("not declared, and so not tried: " + absl::StrJoin(names, ", "));
    return lines;
  }

  History generate(uint64_t seed, int64_t index) override {
    return random_history(declaration_, seed, index);
  }

  History extra(const search::Extra& extra) const override {
    const auto make = extra.size == search::kContextTokens  ? longest_context
                      : extra.size == search::kLiveRequests ? most_requests
                                                            : largest_pool;
    return make(declaration_, static_cast<int32_t>(extra.asked));
  }

  History mutate(History parent, uint64_t seed, int64_t index) const override {
    return mutant_of(std::move(parent), seed, index, declaration_);
  }

  search::Verdict run(const History& history, const search::Trial& trial) override {
    const auto most_time =
        trial.index && !trial.text ? time_for_large_history(*trial.index) : std::nullopt;
    search::Verdict verdict = serve(subject_.factory, history, {most_time});
    // Or it would use up the budget of the small ones.
    constexpr int64_t kMostCountedOperations = 100;
    if (most_time) verdict.operations = std::min(verdict.operations, kMostCountedOperations);
    verdict.marks = search::marks_of_pairs(verdict.reached);
    return verdict;
  }

  History up_to(History history, const Failure& failure) const override {
    history.operations.resize(failure.operations);
    return history;
  }

  History shrink(History history, const FailsAfter& fails_after,
                 const search::HasTime& has_time) const override {
    // A failure that needs a large size stays large, and each try is slow.
    constexpr int32_t kLargeBlocks = 1000;
    constexpr search::Seconds kTimeWhileLarge{3};
    const search::Clock::time_point start = search::Clock::now();
    int32_t blocks = history.limits.num_blocks;
    const auto noting = [&](const History& candidate) {
      const std::optional<int64_t> operations = fails_after(candidate);
      if (operations) blocks = candidate.limits.num_blocks;
      return operations;
    };
    return managers::shrink(std::move(history), declaration_, noting, [&] {
      return has_time() &&
             (blocks < kLargeBlocks || search::Clock::now() - start < kTimeWhileLarge);
    });
  }

  History read(std::string_view text, const std::string& name) const override {
    return read_history_text(text, name);
  }
  std::string write(const History& history) const override { return to_json_lines(history); }

  std::string describe(const History& history, const Failure& failure,
                       const search::Provenance& provenance) const override {
    const std::vector<search::StoryLine> story =
        failure.story.empty() ? Story::of_wishes(history, failure.operations) : failure.story;
    return StrCat(
        search::headline(failure.rule), "\n  ", subject_.name, ", ", provenance.source,
        ", at operation ", failure.operations, search::shrunk_from(failure, provenance), "\n",
        search::detail_lines(failure),
        story.empty()
            ? ""
            : StrCat("  history, with a pool of ",
                     properties::counted(history.limits.num_blocks, "block"),
                     failure.story.empty() ? " (only what its last operations ask for)" : "", ":\n",
                     story_lines(story)));
  }

  std::string outline(std::string_view text, const std::optional<Failure>& failure,
                      const std::string& title) const override {
    return picture::outline(title, text, failure);
  }

  std::string film(std::string_view text, const std::optional<Failure>& failure,
                   const std::string& title) override {
    // Only a run that outlived its failure has a story.
    if (failure && !failure->trouble.empty() && failure->story.empty())
      return outline(text, failure, title);
    const History history = case_of(text);
    Recorder recorder(declaration_, history.limits);
    serve(subject_.factory, history, {.recorder = &recorder});
    recorder.film.subject = title;
    if (failure) picture::set_verdict(recorder.film, *failure);
    return picture::to_html(recorder.film);
  }

 private:
  const Subject subject_;
  Declaration declaration_;
  bool schedules_ = false;
};

}  // namespace

std::shared_ptr<search::AnyDomain> manager_domain(Subject subject) {
  return std::make_shared<ManagerDomain>(std::move(subject));
}

}  // namespace kvproof::managers
