#include "properties/wiring/domain.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <span>

#include "properties/histories/mutants.h"
#include "properties/histories/shrinker.h"
#include "properties/picture/outline.h"
#include "properties/search/report_text.h"
#include "properties/search/rules.h"
#include "properties/search/whereabouts.h"
#include "properties/wiring/history_file.h"

namespace kvproof::wiring {
namespace {

using search::Failure;

// What the subject was declared to be, and what it turned out to offer.
struct Facts : Shape {
  bool can_copy = false;
  bool tells_attended = false;

  bool is_ring() const { return policy.ring_tokens > 0; }
};

struct Situation {
  const char* name;
  bool (*applies)(const Facts&);
  bool (*is_reached)(const Shape&, const PlannedStep&, const PlannedRow&);
};

constexpr auto kAlways = [](const Facts&) { return true; };
constexpr auto kWithDrafts = [](const Facts& facts) { return facts.draft_tokens > 0; };
constexpr const char* kRewritten = "rejected draft is written again";
constexpr const char* kForked = "fork";
constexpr const char* kPartialHit = "hit ends inside a block";

constexpr Situation kSituations[] = {
    {"decode", kAlways,
     [](auto&, auto&, auto& row) { return row.first() > 0 && row.batch.token_count == 1; }},
    {"chunked prefill", kAlways,
     [](auto&, auto&, auto& row) { return row.first() > 0 && row.batch.token_count > 1; }},
    {"chunk crosses a block", kAlways,
     [](auto& shape, auto&, auto& row) {
       return row.first() % shape.block_tokens + row.batch.token_count > shape.block_tokens;
     }},
    {"several rows", kAlways, [](auto&, auto& step, auto&) { return step.rows.size() > 1; }},
    {"batch and table differ in order", kAlways,
     [](auto&, auto& step, auto& row) { return row.batch.table_row != &row - step.rows.data(); }},
    {"prefix hit", kAlways, [](auto&, auto&, auto& row) { return row.hit_tokens > 0; }},
    {"released block", [](const Facts& facts) { return facts.policy.window_tokens > 0; },
     [](auto&, auto&, auto& row) { return row.blocks[0][0] == kNoBlock; }},
    {"ring wraps", [](const Facts& facts) { return facts.is_ring(); },
     [](auto& shape, auto&, auto& row) {
       return row.end() - row.hit_tokens > shape.policy.ring_tokens;
     }},
    {kForked, [](const Facts& facts) { return facts.can_copy; },
     [](auto&, auto&, auto& row) { return row.is_forked; }},
    {kPartialHit,
     [](const Facts& facts) {
       return facts.can_copy && !facts.is_ring() && facts.block_tokens > 1;
     },
     [](auto& shape, auto&, auto& row) { return row.hit_tokens % shape.block_tokens != 0; }},
    {kRewritten, kWithDrafts,
     [](auto&, auto&, auto& row) { return row.first() < row.written_tokens; }},
    {"drafts cross a block", kWithDrafts,
     [](auto& shape, auto&, auto& row) {
       return (row.end() - 1) % shape.block_tokens < row.batch.draft_tokens;
     }},
    {"a rank has no token of a row",
     [](const Facts& facts) { return facts.ranks > 1 && !facts.is_ring(); },
     [](auto& shape, auto&, auto& row) {
       const int32_t run = shape.interleave_tokens;
       return (row.end() - 1) / run - row.first() / run + 1 < shape.ranks;
     }}};

void add_features(const Facts& facts, search::Aims& aims) {
  if (facts.can_copy) {
    aims.needs.push_back({kForked, "forks"});
    if (std::ranges::count(aims.situations, kPartialHit) > 0) {
      aims.needs.push_back({kPartialHit, "partial reuse"});
    }
  } else {
    aims.left_out.push_back(absl::StrCat(facts.is_ring() ? "forks" : "forks and partial reuse",
                                         " (no method copy(source, destination))"));
  }
  if (!facts.tells_attended && !facts.is_ring()) {
    aims.left_out.emplace_back("a reader that reads too far (no method attended(step, row))");
  }
  if (facts.draft_tokens > 0) {
    aims.needs.push_back({kRewritten, "rejected drafts", true});
  } else {
    aims.left_out.emplace_back("drafts (draft_tokens is not declared)");
  }
  if (facts.ranks == 1) aims.left_out.emplace_back("several ranks (ranks is not declared)");
}

// Of steps that held.
search::Verdict coverage_of(std::span<const PlannedStep> steps, const Facts& facts) {
  search::Verdict verdict{.operations = std::ssize(steps)};
  for (const PlannedStep& step : steps) {
    search::raise_to(verdict.sizes[search::kLiveRequests], std::ssize(step.rows));
    for (const PlannedRow& row : step.rows) {
      verdict.has_checked = verdict.has_checked || !readable(facts, row).empty();
      search::raise_to(verdict.sizes[search::kContextTokens], row.end());
      for (const auto& [name, applies, is_reached] : kSituations) {
        if (applies(facts) && is_reached(facts, step, row)) ++verdict.reached[name];
      }
    }
  }
  verdict.marks = search::marks_of_pairs(verdict.reached);
  return verdict;
}

class WiringDomain final : public search::Domain<History> {
 public:
  explicit WiringDomain(Subject subject)
      : Domain({.subject = subject.name,
                .settings = search::settings_words(subject.settings),
                .nouns = {"history", "step"},
                .trouble_rule = "WIRE-3",
                .idle_words = "nothing was read back"}),
        subject_(std::move(subject)),
        facts_{subject_.shape} {
    config_of(subject_.shape, 1, 1);
  }

  search::Profile load() override {
    return {"python", subject_.name, absl::StrJoin(subject_.methods(), " ")};
  }
  void adopt(const search::Profile& profile) override {
    facts_.can_copy = absl::StrContains(profile.declaration, "copy");
    facts_.tells_attended = absl::StrContains(profile.declaration, "attended");
  }

  search::Aims aims() const override {
    const int32_t tokens = subject_.shape.max_model_len;
    search::Aims aims{.extras = {{"the longest request", search::kContextTokens, tokens, tokens}},
                      .replay_flags = subject_.replay_flags};
    for (const Situation& situation : kSituations) {
      if (situation.applies(facts_)) aims.situations.emplace_back(situation.name);
    }
    add_features(facts_, aims);
    return aims;
  }

  History generate(uint64_t seed, int64_t index) override {
    return random_history(subject_.shape, facts_.can_copy, seed, index);
  }
  History extra(const search::Extra& /*extra*/) const override {
    return longest_request(subject_.shape);
  }
  History mutate(History parent, uint64_t seed, int64_t index) const override {
    return properties::mutant_of(std::move(parent), seed, index,
                                 properties::Features().set(properties::kForks, facts_.can_copy));
  }

  search::Verdict run(const History& history, const search::Trial& /*trial*/) override {
    const Plan plan = plan_of(history);
    if (plan.steps.empty()) return {};
    // A pipeline is built only for a step, so a failure to build it is one of the first.
    size_t under_way = 0;
    const auto begin = [&](size_t step) {
      search::note_operation(plan.steps.at(under_way = step).operations);
    };
    begin(0);
    std::optional<Failure> failure = subject_.run(plan, begin);
    if (!failure) return coverage_of(plan.steps, facts_);
    search::Verdict verdict = coverage_of(std::span(plan.steps).first(under_way), facts_);
    ++verdict.operations;
    failure->operations = plan.steps[under_way].operations;
    verdict.failure = std::move(failure);
    return verdict;
  }

  History up_to(History history, const Failure& failure) const override {
    history.operations.resize(failure.operations);
    return history;
  }

  // The subject's sizes are its own, so only operations shrink.
  History shrink(History history, const properties::FailsAfter& fails_after,
                 const search::HasTime& has_time) const override {
    return properties::shrink(
        history,
        [&](const History& candidate) {
          return candidate.config == history.config ? fails_after(candidate) : std::nullopt;
        },
        has_time);
  }

  History read(std::string_view text, const std::string& name) const override {
    return read_history_text(text, name, subject_.shape);
  }
  std::string write(const History& history) const override {
    return to_json_lines(history, subject_.settings);
  }

  std::string size_words(const History& history, const Failure& failure) const override {
    return properties::counted(std::ssize(plan_of(up_to(history, failure)).steps), "step");
  }

  std::string describe(const History& history, const Failure& failure,
                       const search::Provenance& provenance) const override {
    const Plan plan = plan_of(up_to(history, failure));
    return absl::StrCat(search::headline(failure.rule), "\n  ", subject_.name, ", ",
                        provenance.source, ", at step ", plan.steps.size(),
                        provenance.shrinking.empty() ? "" : " (" + provenance.shrinking + ")", "\n",
                        search::detail_lines(failure), plan_lines(plan));
  }

  std::string outline(std::string_view text, const std::optional<Failure>& failure,
                      const std::string& title) const override {
    return picture::outline(title, text, failure);
  }

 private:
  const Subject subject_;
  Facts facts_;
};

}  // namespace

std::shared_ptr<search::AnyDomain> wiring_domain(Subject subject) {
  return std::make_shared<WiringDomain>(std::move(subject));
}

}  // namespace kvproof::wiring
