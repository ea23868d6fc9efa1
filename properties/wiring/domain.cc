#include "properties/wiring/domain.h"

#include <absl/strings/str_cat.h>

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

struct Situation {
  const char* name;
  bool (*applies)(const model::Policy&);
  bool (*is_reached)(const Shape&, const ServedStep&, const ServedRow&);
};

constexpr auto kAlways = [](const model::Policy&) { return true; };

constexpr Situation kSituations[] = {
    {"decode", kAlways,
     [](auto&, auto&, auto& row) {
       return row.batch.first_position.value > 0 && row.batch.token_count == 1;
     }},
    {"chunked prefill", kAlways,
     [](auto&, auto&, auto& row) {
       return row.batch.first_position.value > 0 && row.batch.token_count > 1;
     }},
    {"chunk crosses a block", kAlways,
     [](auto& shape, auto&, auto& row) {
       return row.batch.first_position.value % shape.block_tokens + row.batch.token_count >
              shape.block_tokens;
     }},
    {"several rows", kAlways, [](auto&, auto& step, auto&) { return step.rows.size() > 1; }},
    {"batch and table differ in order", kAlways,
     [](auto&, auto& step, auto& row) { return row.batch.table_row != &row - step.rows.data(); }},
    {"prefix hit", kAlways, [](auto&, auto&, auto& row) { return row.hit_tokens > 0; }},
    {"released block", [](const model::Policy& policy) { return policy.window_tokens > 0; },
     [](auto&, auto&, auto& row) { return row.blocks[0][0] == kNoBlock; }},
    {"ring wraps", [](const model::Policy& policy) { return policy.ring_tokens > 0; },
     [](auto& shape, auto&, auto& row) {
       return row.batch.first_position.value + row.batch.token_count - row.hit_tokens >
              shape.policy.ring_tokens;
     }}};

// Of steps that held.
search::Verdict coverage_of(std::span<const ServedStep> steps, const Shape& shape) {
  search::Verdict verdict{.operations = std::ssize(steps)};
  for (const ServedStep& step : steps) {
    search::raise_to(verdict.sizes[search::kLiveRequests], std::ssize(step.rows));
    for (const ServedRow& row : step.rows) {
      verdict.has_checked = verdict.has_checked || !readable(shape, row).empty();
      search::raise_to(verdict.sizes[search::kContextTokens],
                       row.batch.first_position.value + row.batch.token_count);
      for (const auto& [name, applies, is_reached] : kSituations) {
        if (applies(shape.policy) && is_reached(shape, step, row)) ++verdict.reached[name];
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
        subject_(std::move(subject)) {
    config_of(subject_.shape, 1, 1);
  }

  search::Profile load() override { return {"python", subject_.name}; }

  search::Aims aims() const override {
    const int32_t tokens = subject_.shape.max_model_len;
    search::Aims aims{.extras = {{"the longest request", search::kContextTokens, tokens, tokens}},
                      .replay_flags = subject_.replay_flags};
    for (const Situation& situation : kSituations) {
      if (situation.applies(subject_.shape.policy)) aims.situations.emplace_back(situation.name);
    }
    return aims;
  }

  History generate(uint64_t seed, int64_t index) override {
    return random_history(subject_.shape, seed, index);
  }
  History extra(const search::Extra& /*extra*/) const override {
    return longest_request(subject_.shape);
  }
  History mutate(History parent, uint64_t seed, int64_t index) const override {
    return properties::mutant_of(std::move(parent), seed, index, properties::Features());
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
    if (!failure) return coverage_of(plan.steps, subject_.shape);
    search::Verdict verdict = coverage_of(std::span(plan.steps).first(under_way), subject_.shape);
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
};

}  // namespace

std::shared_ptr<search::AnyDomain> wiring_domain(Subject subject) {
  return std::make_shared<WiringDomain>(std::move(subject));
}

}  // namespace kvproof::wiring
