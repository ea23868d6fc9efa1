// A domain is a kind of subject. It makes cases, runs them on its subject, and offers smaller ones.
// The search does all else, and sees a case only as the text of its file.
//
// With a worker there are two copies of a domain. Only the worker's copy touches the subject, in
// `load`, `run`, `run_together` and `film`.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/words.h"
#include "properties/search/verdict.h"

namespace kvproof::search {

// What a domain's reports count, in the singular.
struct Nouns {
  std::string of_case = "history";
  std::string of_operation = "operation";  // Empty if a case is one operation.

  friend bool operator==(const Nouns&, const Nouns&) = default;
};

// What is known before the subject is loaded.
struct Identity {
  std::string subject;
  std::string settings;  // Two shards of one campaign have the same.
  Nouns nouns;
  std::string trouble_rule;  // The one that a crash or a hang breaks.
  std::string idle_words = "no token ran";
  // If so many cases check nothing, none ever will. Zero where that does not follow.
  int64_t most_idle_cases = 0;
  // Loading may take this long, or as long as the time-out if that is more.
  Seconds load_time{10};
  bool has_film = false;
  bool may_take_threads = false;  // Its profile may say so.
};

// Of a subject that is a whole engine.
struct EngineName {
  std::string name;
  std::string version;

  friend bool operator==(const EngineName&, const EngineName&) = default;
};

// What loading tells of the subject.
struct Profile {
  std::string backend;
  std::string device;
  std::string declaration;  // In the domain's own form.
  std::optional<EngineName> engine = {};
  int32_t most_together = 1;  // The cases that are worth giving to `run_together`, for each thread.
  // Processes take turns at a GPU. So all jobs but one are left out, and that one gets a thread for
  // each.
  bool takes_threads = false;
};

// A case that no seed makes, and the size that it is there to reach.
struct Extra {
  std::string label;  // As in "the longest context".
  std::string size;   // A key of `Verdict::sizes`.
  int64_t asked = 0;
  int64_t least = 0;  // Anything below this is no pass.
};

// What a run is meant to cover.
struct Aims {
  struct Need {
    std::string situation;
    std::string what;       // Is listed as not checked unless that situation is reached.
    bool is_asked = false;  // Then a run that does not reach it is no pass.
  };

  std::vector<std::string> situations;  // All that apply to this subject.
  std::vector<Need> needs;
  std::vector<std::string> left_out;  // What no case can check, with the reason.
  std::vector<Extra> extras;
  std::vector<std::string> replay_flags;  // What `kvproof replay` needs besides the file.
};

// Where a failure comes from.
struct Provenance {
  std::string source;               // As in "history 7 of seed 1".
  int64_t unshrunk_operations = 0;  // Zero if it was not shrunk.
  std::string shrinking;            // As in "shrunk from 90 operations", or empty.
  bool is_flaky = false;            // It did not fail alike when it was run again.

  std::string words() const { return shrinking.empty() ? source : source + ", " + shrinking; }
};

using HasTime = std::function<bool()>;
// After how many operations a case fails in the way that matters, if it does.
template <class Case>
using FailsAfter = std::function<std::optional<int64_t>(const Case&)>;

// A text that is no case of the domain throws files::InputError.
class AnyDomain {
 public:
  explicit AnyDomain(Identity identity) : identity_(std::move(identity)) {}
  virtual ~AnyDomain() = default;

  const Identity& identity() const { return identity_; }

  virtual Profile load() = 0;
  // Both copies are given what `load` returned, before any call below but `check_text`.
  virtual void adopt(const Profile& /*profile*/) {}
  virtual Aims aims() const = 0;
  // Lines for a pass to add, from the sums of `Verdict::totals`.
  virtual std::vector<std::string> remarks(const Counts& /*totals*/) const { return {}; }

  virtual void check_text(std::string_view text, const std::string& name) const = 0;
  virtual Verdict run_trial(const Trial& trial) = 0;
  // The verdicts of the first few trials, and of at least one. Only the last may be a failure.
  virtual std::vector<Verdict> run_together(std::span<const Trial> trials, int32_t threads);
  virtual std::string text_of(const Trial& trial) = 0;
  virtual std::string extra_text(const Extra& extra) const = 0;
  virtual std::string mutated_text(std::string_view text, uint64_t seed, int64_t index) const = 0;

  // Without what follows the failure.
  virtual std::string text_up_to(std::string_view text, const Failure& failure) const = 0;
  virtual std::optional<std::string> plainer_text(std::string_view text) const = 0;
  virtual std::string shrunk_text(std::string_view text, const FailsAfter<std::string>& fails_after,
                                  const HasTime& has_time) const = 0;

  virtual std::string size_of_text(std::string_view text, const Failure& failure) const = 0;
  // Whole lines, from the rule's headline on.
  virtual std::string describe_text(std::string_view text, const Failure& failure,
                                    const Provenance& provenance) const = 0;
  // A page that steps through the case, for which the subject is not run.
  virtual std::string outline(std::string_view text, const std::optional<Failure>& failure,
                              const std::string& title) const = 0;
  // A page that also shows the subject's state, if the identity says that there is one.
  virtual std::string film(std::string_view text, const std::optional<Failure>& failure,
                           const std::string& title) {
    return outline(text, failure, title);
  }

 private:
  Identity identity_;
};

// What a kind of subject derives from.
template <class Case>
class Domain : public AnyDomain {
 public:
  using AnyDomain::AnyDomain;

  virtual Case generate(uint64_t seed, int64_t index) = 0;
  virtual Case extra(const Extra& /*extra*/) const { return {}; }
  virtual Case mutate(Case parent, uint64_t seed, int64_t index) const = 0;
  // An exception of the subject's is a failure. Before each operation, it calls `note_operation`.
  virtual Verdict run(const Case& one, const Trial& trial) = 0;

  virtual Case up_to(Case one, const Failure& failure) const = 0;
  // The same with some machinery taken out, which is worth showing even if it breaks another rule.
  virtual std::optional<Case> plainer(const Case& /*one*/) const { return {}; }
  // `one` fails, and so must the result, as the last candidate did that failed.
  virtual Case shrink(Case one, const FailsAfter<Case>& fails_after,
                      const HasTime& has_time) const = 0;

  virtual Case read(std::string_view text, const std::string& name) const = 0;
  virtual std::string write(const Case& one) const = 0;
  virtual std::string size_words(const Case& /*one*/, const Failure& failure) const {
    return properties::counted(failure.operations, "operation");
  }
  virtual std::string describe(const Case& one, const Failure& failure,
                               const Provenance& provenance) const = 0;

  void check_text(std::string_view text, const std::string& name) const final { read(text, name); }
  Verdict run_trial(const Trial& trial) final { return run(case_of(trial), trial); }
  std::string text_of(const Trial& trial) final {
    return trial.text ? *trial.text : write(case_of(trial));
  }
  std::string extra_text(const Extra& which) const final { return write(extra(which)); }
  std::string mutated_text(std::string_view text, uint64_t seed, int64_t index) const final {
    return write(mutate(case_of(text), seed, index));
  }
  std::string text_up_to(std::string_view text, const Failure& failure) const final {
    return write(up_to(case_of(text), failure));
  }
  std::optional<std::string> plainer_text(std::string_view text) const final {
    const std::optional<Case> plain = plainer(case_of(text));
    return plain ? std::optional(write(*plain)) : std::nullopt;
  }
  std::string shrunk_text(std::string_view text, const FailsAfter<std::string>& fails_after,
                          const HasTime& has_time) const final {
    const auto fails = [&](const Case& candidate) { return fails_after(write(candidate)); };
    return write(shrink(case_of(text), fails, has_time));
  }
  std::string size_of_text(std::string_view text, const Failure& failure) const final {
    return size_words(case_of(text), failure);
  }
  std::string describe_text(std::string_view text, const Failure& failure,
                            const Provenance& provenance) const final {
    return describe(case_of(text), failure, provenance);
  }

 protected:
  Case case_of(std::string_view text) const { return read(text, "a " + identity().nouns.of_case); }
  Case case_of(const Trial& trial) {
    return trial.text ? case_of(*trial.text) : generate(trial.seed, trial.index.value());
  }
};

}  // namespace kvproof::search
