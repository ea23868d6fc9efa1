#include "properties/kernel/domain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "properties/kernel/case_text.h"
#include "properties/kernel/judge.h"
#include "properties/kernel/scene_file.h"
#include "properties/kernel/scene_shrinker.h"
#include "properties/kernel/scene_source.h"
#include "properties/kernel/situations.h"
#include "properties/picture/outline.h"
#include "properties/search/report_text.h"
#include "properties/search/rules.h"
#include "properties/search/whereabouts.h"

namespace kvproof::contracts {
namespace {

using absl::StrCat;
using search::Failure;

search::Identity identity_of(const KernelSubject& subject) {
  const bool is_pooled = find_contract(subject.contract).kind == GroupKind::kPooled;
  return {.subject = StrCat(subject.contract, ": ", subject.name),
          .settings = search::settings_words(subject.settings),
          .nouns = {"case", ""},
          .trouble_rule = kTakesEveryInput,
          .idle_words = is_pooled ? "no entry was completed" : "there was nothing to write"};
}

search::Counts sizes_of(const Scene& scene) {
  search::Counts sizes = {{search::kStepTokens, scene.step_tokens()}};
  for (const Row& row : scene.rows) {
    search::raise_to(sizes[search::kContextTokens], row.end());
    sizes[search::kLiveRequests] += row.is_padding ? 0 : 1;
  }
  return sizes;
}

Case call_of(const KernelSubject& subject, const Scene& scene, const Failure& failure) {
  std::vector<Case> calls =
      cases_of(scene, find_contract(subject.contract), subject.conventions, subject.poisoned_zones);
  return std::move(calls[std::clamp<int64_t>(failure.operations, 1, std::ssize(calls)) - 1]);
}

class KernelDomain final : public search::Domain<Scene> {
 public:
  explicit KernelDomain(KernelSubject subject)
      : Domain(identity_of(subject)), subject_(std::move(subject)) {}

  search::Profile load() override { return subject_.load(); }

  search::Aims aims() const override {
    search::Aims aims = aims_of(contract_, conventions_);
    aims.replay_flags = subject_.replay_flags;
    return aims;
  }

  std::vector<std::string> remarks(const search::Counts& /*totals*/) const override {
    return {detector_words()};
  }

  Scene generate(uint64_t seed, int64_t index) override { return source_.scene_at(seed, index); }
  Scene mutate(Scene parent, uint64_t seed, int64_t index) const override {
    return source_.mutant_of(parent, seed, index);
  }

  search::Verdict run(const Scene& scene, const search::Trial& /*trial*/) override {
    const std::vector<Case> calls = calls_of(scene);
    for (int64_t number = 1; number <= std::ssize(calls); ++number) {
      search::note_operation(number);
      const Case& call = calls[number - 1];
      const Observation observation = subject_.run(call);
      std::optional<Failure> failure = judge(call, observation);
      if (!failure) continue;
      failure->operations = number;
      for (const auto line : absl::StrSplit(case_text(call, observation), '\n', absl::SkipEmpty()))
        failure->story.push_back({number, std::string(line)});
      return {.operations = 1, .failure = std::move(failure)};
    }
    search::Verdict verdict{.operations = 1,
                            .has_checked = checks_something(scene, contract_, calls),
                            .sizes = sizes_of(scene)};
    for (const std::string& name : situations_of(scene, contract_, conventions_))
      verdict.reached[name] = 1;
    verdict.marks = search::marks_of_pairs(verdict.reached);
    return verdict;
  }

  Scene up_to(Scene scene, const Failure& /*failure*/) const override { return scene; }

  Scene shrink(Scene scene, const search::FailsAfter<Scene>& fails_after,
               const search::HasTime& has_time) const override {
    std::vector<Case> failing = calls_of(scene);
    return contracts::shrink(std::move(scene), conventions_, [&](const Scene& candidate) {
      if (!has_time() || !is_legal(candidate, contract_, conventions_)) return false;
      std::vector<Case> calls = calls_of(candidate);
      // Much of a scene means nothing to any one kernel, and a run may cost a restart.
      if (calls != failing && !fails_after(candidate)) return false;
      failing = std::move(calls);
      return true;
    });
  }

  Scene read(std::string_view text, const std::string& name) const override {
    return read_scene_text(text, name, contract_, conventions_);
  }
  std::string write(const Scene& scene) const override {
    return to_json_lines(scene, contract_, subject_.settings);
  }

  std::string size_words(const Scene& scene, const Failure& /*failure*/) const override {
    return StrCat(properties::counted(std::ssize(scene.rows), "row"), " and ",
                  properties::counted(scene.step_tokens(), "token"));
  }

  std::string describe(const Scene& scene, const Failure& failure,
                       const search::Provenance& provenance) const override {
    std::string call =
        failure.story.empty() ? case_text(call_of(subject_, scene, failure), {}) : "";
    for (const search::StoryLine& line : failure.story) call += line.text + "\n";
    return StrCat(search::headline(failure.rule), "\n  ", contract_.name, ": ", contract_.statement,
                  "\n  ", subject_.name, ", ", provenance.words(), "\n",
                  search::detail_lines(failure), call, "  ", detector_words(), "\n");
  }

  std::string outline(std::string_view text, const std::optional<Failure>& failure,
                      const std::string& title) const override {
    return picture::outline(title, text, failure);
  }

 private:
  std::vector<Case> calls_of(const Scene& scene) const {
    return cases_of(scene, contract_, conventions_, subject_.poisoned_zones);
  }
  std::string detector_words() const {
    return "stray accesses looked for with: " + subject_.detectors;
  }

  const KernelSubject subject_;
  const Contract& contract_ = find_contract(subject_.contract);
  const Conventions& conventions_ = subject_.conventions;
  SceneSource source_{contract_, conventions_};
};

}  // namespace

std::shared_ptr<search::AnyDomain> kernel_domain(KernelSubject subject) {
  return std::make_shared<KernelDomain>(std::move(subject));
}

Case failing_call(const KernelSubject& subject, std::string_view text, const Failure& failure) {
  const Contract& contract = find_contract(subject.contract);
  return call_of(subject, read_scene_text(text, "a case", contract, subject.conventions), failure);
}

}  // namespace kvproof::contracts
