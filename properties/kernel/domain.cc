#include "properties/kernel/domain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <iterator>

#include "properties/kernel/case_text.h"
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

constexpr int64_t kLargePoolElements = int64_t{1} << 32;
constexpr char kCheckedLaunches[] = "checked";
constexpr char kUncheckedLaunches[] = "unchecked";

// From the first to the last of its smallest pool. Zero without one.
int64_t pool_elements(const Case& call) {
  int64_t least = 0;
  for (const View& view : call.views) {
    const int64_t elements = view.is_pool ? view.shape[0] * view.strides[0] : 0;
    if (elements > 0 && (least == 0 || elements < least)) least = elements;
  }
  return least;
}

// The same scene with its blocks past 2^32 elements of each pool, as far as `max_slots` allows.
std::vector<Case> enlarged_calls(const KernelSubject& subject, Scene scene,
                                 const std::vector<Case>& calls) {
  const Contract& contract = find_contract(subject.contract);
  const int64_t block_elements = pool_elements(calls.front()) / scene.num_blocks();
  if (block_elements == 0) return {};
  Conventions conventions = subject.conventions;
  conventions.max_cache_bytes = kMostCacheBytes;
  const int64_t room = most_blocks(scene, contract, conventions) - scene.num_blocks();
  const int64_t first = std::min(kLargePoolElements / block_elements + 1, scene.first_block + room);
  if (first <= scene.first_block) return {};
  scene.first_block = static_cast<int32_t>(first);
  std::vector<Case> enlarged = cases_of(scene, contract, conventions, subject.poisoned_zones);
  for (Case& call : enlarged) call.is_enlarged = true;
  return enlarged;
}

Case call_of(const KernelSubject& subject, const Scene& scene, const Failure& failure) {
  std::vector<Case> calls =
      cases_of(scene, find_contract(subject.contract), subject.conventions, subject.poisoned_zones);
  if (failure.operations > std::ssize(calls))
    std::ranges::move(enlarged_calls(subject, scene, calls), std::back_inserter(calls));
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

  std::vector<std::string> remarks(const search::Counts& totals) const override {
    if (!totals.contains(kCheckedLaunches)) return {detector_words()};
    std::vector<std::string> lines = {
        detector_words(),
        StrCat("Triton launches: ", properties::with_commas(totals.at(kCheckedLaunches)),
               " with every access checked, ",
               properties::with_commas(totals.at(kUncheckedLaunches)), " unchecked")};
    if (conventions_.pad_slot == 0)
      lines.emplace_back("races are not looked for, as padding may write slot 0");
    // Without their counts, since a merged report keeps the lines that all shards have.
    for (const auto& [words, count] : totals) {
      if (words != kCheckedLaunches && words != kUncheckedLaunches) lines.push_back(words);
    }
    return lines;
  }

  Scene generate(uint64_t seed, int64_t index) override { return source_.scene_at(seed, index); }
  Scene mutate(Scene parent, uint64_t seed, int64_t index) const override {
    return source_.mutant_of(parent, seed, index);
  }

  search::Verdict run(const Scene& scene, const search::Trial& /*trial*/) override {
    const std::vector<Case> calls = calls_of(scene);
    search::Verdict verdict{.operations = 1};
    const bool is_checked_in_full = run_calls(calls, 0, verdict);
    if (verdict.failure) return {.operations = 1, .failure = std::move(verdict.failure)};
    verdict.has_checked = checks_something(scene, contract_, calls);
    search::raise_each(verdict.sizes, sizes_of(scene));
    for (const std::string& name : situations_of(scene, contract_, conventions_))
      verdict.reached[name] = 1;
    if (is_checked_in_full && subject_.enlarges_pools) {
      run_calls(enlarged_calls(subject_, scene, calls), std::ssize(calls), verdict);
      if (verdict.sizes.contains(search::kPoolElements) &&
          verdict.sizes.at(search::kPoolElements) > kLargePoolElements)
        verdict.reached["cache past 2^32 bytes"] = 1;
    }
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
  // Returns whether they launched Triton kernels, and the executor checked them all.
  bool run_calls(const std::vector<Case>& calls, int64_t number, search::Verdict& verdict) const {
    bool is_checked_in_full = true;
    for (const Case& call : calls) {
      search::note_operation(++number);
      const Observation observation = subject_.run(call);
      if (!observation.declined.empty()) {
        ++verdict.totals["no pool past 2^32 elements where " + observation.declined];
        return false;
      }
      const bool was_checked = observation.checked_launches > 0;
      verdict.failure = judge(call, observation, was_checked ? subject_.writer_of : nullptr);
      if (verdict.failure) {
        verdict.failure->operations = number;
        for (const auto line :
             absl::StrSplit(case_text(call, observation), '\n', absl::SkipEmpty()))
          verdict.failure->story.push_back({number, std::string(line)});
        return false;
      }
      is_checked_in_full &= was_checked && observation.unchecked_launches.empty();
      if (!was_checked && observation.unchecked_launches.empty()) continue;
      verdict.totals[kCheckedLaunches] += observation.checked_launches;
      int64_t& unchecked = verdict.totals[kUncheckedLaunches];
      for (const auto& [words, count] : observation.unchecked_launches) {
        unchecked += count;
        verdict.totals["unchecked: " + words] += count;
      }
      if (const int64_t elements = pool_elements(call); elements > 0)
        search::raise_to(verdict.sizes[search::kPoolElements], elements);
    }
    return is_checked_in_full;
  }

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
