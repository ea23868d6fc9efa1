#include "properties/kernel/domain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/mix.h"
#include "properties/kernel/case_text.h"
#include "properties/kernel/forked_call.h"
#include "properties/kernel/further_calls.h"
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

const char* idle_words(const Contract& contract) {
  if (contract.is_blind()) return "the subject wrote no number to any slot that it was given";
  if (contract.build == attention_metadata) return "the subject took no output that had a value";
  return contract.kind == GroupKind::kPooled ? "no entry was completed"
                                             : "there was nothing to write";
}

// With what the contract implies.
KernelSubject settled(KernelSubject subject) {
  const Contract& contract = find_contract(subject.contract);
  subject.conventions.decode_only |= contract.extra == Extra::kDecodes;
  // A kernel for an older contract may rely on the sizes that the first release drew.
  std::vector<int32_t>& sizes = subject.conventions.page_tokens;
  if (subject.adds_page_sizes && !contract.is_of_first_release())
    sizes.insert(sizes.end(), {3, 12, 48});
  return subject;
}

search::Identity identity_of(const KernelSubject& subject) {
  return {.subject = StrCat(subject.contract, ": ", subject.name),
          .settings = search::settings_words(subject.settings),
          .nouns = {"case", ""},
          .trouble_rule = kTakesEveryInput,
          .idle_words = idle_words(find_contract(subject.contract))};
}

search::Counts sizes_of(const Scene& scene) {
  search::Counts sizes = {{search::kStepTokens, scene.step_tokens()}};
  for (const Row& row : scene.rows) {
    search::raise_to(sizes[search::kContextTokens], row.end());
    sizes[search::kLiveRequests] += row.is_padding ? 0 : 1;
  }
  return sizes;
}

constexpr char kGuardedCalls[] = "guarded";
constexpr char kCheckedLaunches[] = "checked";
constexpr char kUncheckedLaunches[] = "unchecked";

// What the calls of one scene have shown so far.
struct SceneRun {
  search::Verdict verdict{.operations = 1};
  FirstCall first;
  std::set<std::string> asked;
  bool has_launches = false;       // Of Triton kernels,
  bool is_checked_in_full = true;  // all of which the executor checked.

  void fail(Failure failure, int64_t number, const Case& call, const Observation& observation) {
    failure.operations = number;
    for (const auto line : absl::StrSplit(case_text(call, observation), '\n', absl::SkipEmpty()))
      failure.story.push_back({number, std::string(line)});
    verdict.failure = std::move(failure);
  }
};

// As against one that a wrong index causes.
bool is_refusal(const std::optional<Failure>& trouble) {
  constexpr std::string_view kKinds[] = {
      "AssertionError", "NotImplementedError",         "ValueError",
      "RuntimeError",   "CompileTimeAssertionFailure", "exception"};
  return trouble && !trouble->is_fatal && std::ranges::count(kKinds, trouble->trouble) > 0;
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
    std::vector<std::string> lines = {detector_words(totals.contains(kGuardedCalls))};
    if (totals.contains(kCheckedLaunches)) {
      lines.push_back(
          StrCat("Triton launches: ", properties::with_commas(totals.at(kCheckedLaunches)),
                 " with every access checked, ",
                 properties::with_commas(totals.at(kUncheckedLaunches)), " unchecked"));
      if (conventions_.pad_slot == 0 && !conventions_.keeps_slot_zero)
        lines.emplace_back("races are not looked for, as padding may write slot 0");
    }
    // Without their counts, since a merged report keeps the lines that all shards have.
    for (const auto& [words, count] : totals) {
      if (words != kCheckedLaunches && words != kUncheckedLaunches && words != kGuardedCalls)
        lines.push_back(words);
    }
    return lines;
  }

  Scene generate(uint64_t seed, int64_t index) override { return source_.scene_at(seed, index); }
  Scene mutate(Scene parent, uint64_t seed, int64_t index) const override {
    return source_.mutant_of(parent, seed, index);
  }

  search::Verdict run(const Scene& scene, const search::Trial& /*trial*/) override {
    const std::vector<Case> calls = calls_of(scene);
    SceneRun run;
    search::Verdict& verdict = run.verdict;
    const auto start = search::Clock::now();
    if (!run_calls(calls, 0, run)) return {.operations = 1, .failure = std::move(verdict.failure)};
    const search::Seconds spent = search::Clock::now() - start;
    verdict.has_checked = has_checked(scene, calls, run);
    search::raise_each(verdict.sizes, sizes_of(scene));
    for (const std::string& name : situations_of(scene, contract_, conventions_))
      verdict.reached[name] = 1;
    const int64_t count = std::ssize(calls);
    // Only some scenes pay for each of the calls that take long to set up.
    const uint64_t turn = properties::mix(scene.seed, 2) % 8;
    const bool is_on_host = subject_.run_guarded && !run.has_launches;
    if (subject_.enlarges_pools && run.is_checked_in_full) {
      run_calls(enlarged_calls(subject_, scene, calls.front(), false), count, run);
    } else if (subject_.enlarges_pools && is_on_host && turn == 0) {
      run_enlarged_in_a_fork(scene, count + 1, search::Seconds(2) + 10 * spent, run);
    }
    if (!verdict.failure) run_with_a_window(scene, 2 * count, run);
    if (!verdict.failure && is_on_host && turn > 3)
      run_guarded(scene, turn == 4, 3 * count + 1, run);
    if (verdict.sizes.contains(search::kPoolElements) &&
        verdict.sizes.at(search::kPoolElements) > kLargePoolElements)
      verdict.reached["cache past 2^32 bytes"] = 1;
    verdict.marks = search::marks_of_pairs(verdict.reached);
    return std::move(verdict);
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
    std::string call = failure.story.empty()
                           ? case_text(numbered_call(subject_, scene, failure.operations), {})
                           : "";
    for (const search::StoryLine& line : failure.story) call += line.text + "\n";
    return StrCat(search::headline(failure.rule), "\n  ", contract_.name, ": ", contract_.statement,
                  "\n  ", subject_.name, ", ", provenance.words(), "\n",
                  search::detail_lines(failure), call, "  ",
                  detector_words(failure.trouble == kStrayAccess), "\n");
  }

  std::string outline(std::string_view text, const std::optional<Failure>& failure,
                      const std::string& title) const override {
    return picture::outline(title, text, failure);
  }

 private:
  // Returns whether it was run, and passed.
  bool take(const Case& call, Observation observation, int64_t number, SceneRun& run) const {
    search::Verdict& verdict = run.verdict;
    if (!observation.declined.empty()) {
      ++verdict.totals["no pool past 2^32 elements where " + observation.declined];
      return false;
    }
    const bool was_checked = observation.checked_launches > 0;
    if (std::optional<Failure> failure =
            judge(call, observation, run.first, was_checked ? subject_.writer_of : nullptr)) {
      run.fail(std::move(*failure), number, call, observation);
      return false;
    }
    if (number == 1) {
      run.first = {&call, std::move(observation.segments)};
      run.asked = std::move(observation.asked);
    }
    const bool has_launches = was_checked || !observation.unchecked_launches.empty();
    run.has_launches |= has_launches;
    run.is_checked_in_full &= was_checked && observation.unchecked_launches.empty();
    if (const int64_t elements = pool_elements(call);
        elements > 0 && (has_launches || call.is_enlarged))
      search::raise_to(verdict.sizes[search::kPoolElements], elements);
    if (!has_launches) return true;
    verdict.totals[kCheckedLaunches] += observation.checked_launches;
    int64_t& unchecked = verdict.totals[kUncheckedLaunches];
    for (const auto& [words, count] : observation.unchecked_launches) {
      unchecked += count;
      verdict.totals["unchecked: " + words] += count;
    }
    return true;
  }

  bool run_calls(const std::vector<Case>& calls, int64_t number, SceneRun& run) const {
    for (const Case& call : calls) {
      search::note_operation(++number);
      if (!take(call, subject_.run(call), number, run)) return false;
    }
    return true;
  }

  bool has_checked(const Scene& scene, const std::vector<Case>& calls, const SceneRun& run) const {
    if (contract_.is_blind()) return run.first.has_written();
    const auto is_taken = [&](const View& view) {
      return view.is_optional && view.elements() > 0 && run.asked.contains(view.name);
    };
    return checks_something(scene, contract_, calls) &&
           (contract_.build != attention_metadata || std::ranges::any_of(calls[0].views, is_taken));
  }

  // Only a subject that takes the window can be expected to keep to it, and it may still refuse.
  void run_with_a_window(const Scene& scene, int64_t number, SceneRun& run) const {
    if (!subject_.adds_windows || !run.asked.contains("window_tokens")) return;
    const Scene windowed = with_a_window(scene);
    const auto has_moved = [&](const Row& row) {
      return !row.is_padding && row.token_count > 0 && windowed.window_start(row.end() - 1) > 0;
    };
    if (std::ranges::none_of(windowed.rows, has_moved)) return;
    for (const Case& call : calls_of(windowed)) {
      search::note_operation(++number);
      Observation observation = subject_.run(call);
      if (is_refusal(observation.trouble)) {
        ++run.verdict.totals["no window where it raises " + observation.trouble->trouble];
        return;
      }
      if (!take(call, std::move(observation), number, run)) return;
    }
    run.verdict.reached["window has moved"] = 1;
  }

  void run_guarded(const Scene& scene, bool guard_before, int64_t number, SceneRun& run) const {
    const Case call = guarded_call(subject_, scene);
    GuardWatch watch;
    if (!watch.is_on()) return;
    search::note_operation(number);
    subject_.run_guarded(call, guard_before, watch);
    ++run.verdict.totals[kGuardedCalls];
    if (const std::optional<Byte> byte = watch.first_touched())
      run.fail(stray_access(call, *byte), number, call, {.asked = run.asked});
  }

  void run_enlarged_in_a_fork(const Scene& scene, int64_t number, search::Seconds limit,
                              SceneRun& run) {
    const Case& small = *run.first.call;
    const std::vector<Case> calls = enlarged_calls(subject_, scene, small, true);
    if (calls.empty()) return;
    search::note_operation(number);
    // Threads and GPU contexts do not survive a fork, which is no fault of the subject's.
    if (!has_tried_a_fork_) {
      has_tried_a_fork_ = true;
      const Observation seen = run_forked(subject_, small, limit);
      if (!seen.declined.empty() || judge(small, seen, run.first))
        no_fork_ = "it does not work in a forked process";
    }
    Observation seen{.declined = no_fork_};
    if (no_fork_.empty()) seen = run_forked(subject_, calls.front(), limit);
    no_fork_ = seen.declined;
    take(calls.front(), std::move(seen), number, run);
  }

  std::vector<Case> calls_of(const Scene& scene) const {
    return cases_of(scene, contract_, conventions_, subject_.poisoned_zones);
  }
  std::string detector_words(bool has_guarded) const {
    return "stray accesses looked for with: " +
           (has_guarded ? "poisoned zones, and guard pages in half of the cases"
                        : subject_.detectors);
  }

  const KernelSubject subject_;
  const Contract& contract_ = find_contract(subject_.contract);
  const Conventions& conventions_ = subject_.conventions;
  SceneSource source_{contract_, conventions_};
  bool has_tried_a_fork_ = false;
  std::string no_fork_;  // Why no further one is tried.
};

}  // namespace

std::shared_ptr<search::AnyDomain> kernel_domain(KernelSubject subject) {
  return std::make_shared<KernelDomain>(settled(std::move(subject)));
}

std::vector<Case> failing_calls(KernelSubject subject, std::string_view text,
                                const Failure& failure) {
  subject = settled(std::move(subject));
  const Contract& contract = find_contract(subject.contract);
  const Scene scene = read_scene_text(text, "a case", contract, subject.conventions);
  std::vector<Case> calls;
  if (contract.is_blind() && failure.operations > 1 && failure.trouble != kStrayAccess)
    calls.push_back(numbered_call(subject, scene, 1));
  calls.push_back(numbered_call(subject, scene, failure.operations));
  return calls;
}

}  // namespace kvproof::contracts
