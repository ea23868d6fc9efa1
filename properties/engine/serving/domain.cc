#include "properties/engine/serving/domain.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "properties/engine/serving/aims.h"
#include "properties/engine/serving/generator.h"
#include "properties/engine/serving/history_file.h"
#include "properties/engine/serving/rules.h"
#include "properties/engine/serving/shrinker.h"
#include "properties/engine/serving/sight.h"
#include "properties/engine/serving/story.h"
#include "properties/picture/outline.h"
#include "properties/search/report_text.h"
#include "properties/search/rules.h"

namespace kvproof::engines {
namespace {

using absl::StrCat;
using search::Failure;

// Few deployments see these, and a fault in one shows in many places. A failure that needs one has
// it as its place, so that it can be known without hiding any other.
struct Rarity {
  const char* words;
  bool (*take_out)(Operation&);
};

constexpr Rarity kRarities[] = {
    {"streaming input",
     [](Operation& operation) {
       auto* arrive = std::get_if<Arrive>(&operation);
       return arrive != nullptr && std::exchange(arrive->streams, false);
     }},
    {"a reset of running requests",
     [](Operation& operation) {
       auto* reset = std::get_if<Reset>(&operation);
       return reset != nullptr && std::exchange(reset->preempts, false);
     }},
    {"a failed transfer",
     [](Operation& operation) {
       const bool fails = std::holds_alternative<Fail>(operation);
       if (fails) operation = Wait{0};
       return fails;
     }},
    {"a time-out",
     [](Operation& operation) {
       auto* wait = std::get_if<Wait>(&operation);
       return wait != nullptr && std::exchange(wait->seconds, 0) > 0;
     }},
};

// A clash has both its sides for its place.
bool names_its_cause(const Failure& failure) {
  return search::rule_of(failure.rule).level == "device" ||
         absl::StrContains(failure.place, kWindowIsOneShort) ||
         absl::StrContains(failure.place, kWindowIsByIndex);
}

search::Identity identity_of(const Subject& subject) {
  const auto& [command, gpu, environment] = subject.deployment;
  return {.subject = subject.name,
          .settings = StrCat(absl::StrJoin(command, " "), ", gpu=", gpu, ", ",
                             absl::StrJoin(environment, ", ", absl::PairFormatter("="))),
          .nouns = {.of_operation = "step"},
          .trouble_rule = kRaisesNothing,
          .load_time = search::Seconds(600)};
}

class EngineDomain final : public search::Domain<History> {
 public:
  explicit EngineDomain(Subject subject)
      : Domain(identity_of(subject)), subject_(std::move(subject)) {}

  search::Profile load() override {
    const std::string declared = subject_.load();
    const Declaration declaration = nlohmann::json::parse(declared);
    return {StrCat(subject_.engine, " ", declaration.version), subject_.deployment.gpu, declared,
            search::EngineName{subject_.engine, declaration.version}};
  }

  void adopt(const search::Profile& profile) override {
    declaration_ = nlohmann::json::parse(profile.declaration);
  }

  search::Aims aims() const override {
    search::Aims aims = aims_of(declaration_);
    aims.replay_flags = subject_.replay_flags;
    return aims;
  }

  std::vector<std::string> remarks(const search::Counts& totals) const override {
    std::vector<std::string> lines = declaration_.remarks;
    for (const auto& [key, count] : totals) {
      const std::string histories = properties::counted(count, "history");
      if (absl::string_view rest = key; absl::ConsumePrefix(&rest, kDraftFaults)) {
        lines.push_back(StrCat("harms only drafts, and so only speed: ", rest, ", in ", histories,
                               "; --strict-drafts shows one"));
      } else if (absl::ConsumePrefix(&rest, kRefusedSizes)) {
        lines.push_back(StrCat("the engine refused the sizes of ", histories, ": ", rest));
      } else if (absl::ConsumePrefix(&rest, kUncheckedKernel)) {
        lines.push_back(StrCat("ran in Triton's interpreter, with no access checked: ", rest));
      }
    }
    return lines;
  }

  History generate(uint64_t seed, int64_t index) override {
    return as_deployed(random_history(declaration_, seed, index));
  }

  History mutate(History parent, uint64_t seed, int64_t index) const override {
    return as_deployed(mutant_of(std::move(parent), declaration_, seed, index));
  }

  search::Verdict run(const History& history, const search::Trial& /*trial*/) override {
    search::Verdict verdict = subject_.run(write(history));
    const bool may_be_rare = verdict.failure && !names_its_cause(*verdict.failure);
    History plainer = may_be_rare ? up_to(history, *verdict.failure) : History();
    for (const Rarity& rarity : kRarities) {
      if (!may_be_rare || !needs(rarity, plainer, *verdict.failure)) continue;
      verdict.failure->place = rarity.words;
      break;
    }
    verdict.marks = search::marks_of_pairs(verdict.reached);
    return verdict;
  }

  History up_to(History history, const Failure& failure) const override {
    history.operations.resize(failure.operations);
    return as_deployed(std::move(history));
  }

  History shrink(History history, const search::FailsAfter<History>& fails_after,
                 const search::HasTime& has_time) const override {
    return engines::shrink(std::move(history), fails_after, has_time);
  }

  History read(std::string_view text, const std::string& name) const override {
    return read_history_text(text, name);
  }
  std::string write(const History& history) const override { return to_json_lines(history); }

  std::string describe(const History& history, const Failure& failure,
                       const search::Provenance& provenance) const override {
    return StrCat(search::headline(failure.rule), "\n  ", subject_.engine, " ",
                  declaration_.version, " on ", subject_.deployment.gpu, ", ", provenance.words(),
                  "\n", search::detail_lines(failure), "  history:\n",
                  story_lines(failure.story.empty() ? story_of_wishes(history, failure.operations)
                                                    : failure.story));
  }

  std::string outline(std::string_view text, const std::optional<Failure>& failure,
                      const std::string& title) const override {
    return picture::outline(title, text, failure);
  }

 private:
  // It stays taken out, since either of two may be enough for the failure.
  bool needs(const Rarity& rarity, History& history, const Failure& failure) const {
    bool has_it = false;
    for (Operation& operation : history.operations) has_it |= rarity.take_out(operation);
    if (!has_it) return false;
    const std::optional<Failure> without = subject_.run(write(history)).failure;
    return !without || without->name() != failure.name();
  }

  // A corpus may come from another deployment.
  History as_deployed(History history) const {
    history.deployment = subject_.deployment;
    return history;
  }

  const Subject subject_;
  Declaration declaration_;
};

}  // namespace

std::shared_ptr<search::AnyDomain> engine_domain(Subject subject) {
  return std::make_shared<EngineDomain>(std::move(subject));
}

}  // namespace kvproof::engines
