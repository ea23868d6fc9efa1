#include "proofs/prover.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <numeric>

#include "proofs/lemmas.h"
#include "proofs/solver.h"

namespace kvproof::proofs {
namespace {

using absl::StrCat;

// One obligation in one case.
struct Task {
  const Obligation* obligation;
  const Case* subject;
  size_t case_number;
};

Fact is_at_most(const Term& variable, int64_t size) {
  return -size <= variable && variable <= size;
}

uint64_t size_of(int64_t value) { return value < 0 ? -static_cast<uint64_t>(value) : value; }

bool is_smaller(const Counterexample& a, const Counterexample& b) {
  const auto size = [](const auto& named) { return size_of(named.second); };
  return std::ranges::lexicographical_compare(a.values, b.values, {}, size, size);
}

class Worker {
 public:
  // Saved queries start with the name.
  Worker(const Effort& effort, std::string name)
      : effort_(effort), solver_(effort.poll), name_(std::move(name)) {}

  Finding decide(const std::vector<Goal>& goals) {
    Finding finding{nullptr, Status::kProved, std::ssize(goals)};
    if (!all_hold_at_once(goals)) {
      for (const Goal& goal : goals) decide(goal, &goal - goals.data(), finding);
    }
    if (finding.status == Status::kProved && !every_claim_is_reached(goals)) {
      finding.status = Status::kUnknown;
      finding.doubt = "its premises could not be shown to hold for anything";
    }
    return finding;
  }

 private:
  // Where the sizes are known, one query without hints usually settles all goals.
  bool all_hold_at_once(const std::vector<Goal>& goals) {
    Fact any_fails = false;
    for (const Goal& goal : goals) {
      const Fact is_reached =
          std::accumulate(goal.premises.begin(), goal.premises.end(), Fact(true),
                          [](const Fact& a, const Fact& b) { return a && b; });
      any_fails = any_fails || (is_reached && !goal.claim);
    }
    const auto timeout = std::min(effort_.timeout, std::chrono::milliseconds(200));
    if (solver_.solve({&any_fails, 1}, Products::kOpaque, timeout) != Answer::kImpossible)
      return false;
    save("all", "unsat means that every goal is proved");
    return true;
  }

  void decide(const Goal& goal, int64_t number, Finding& finding) {
    if (goal.claim.is(true)) return;
    std::vector<Fact> failure = goal.premises;
    failure.push_back(!goal.claim);
    std::vector<Fact> hinted = hints_for(goal);
    hinted.insert(hinted.end(), failure.begin(), failure.end());
    Answer answer = solver_.solve(hinted, Products::kOpaque, effort_.timeout);
    if (answer == Answer::kUnknown) answer = search(goal, failure);
    save(StrCat(number), "unsat means that the goal is proved");
    if (answer == Answer::kImpossible) return;
    if (answer == Answer::kUnknown) {
      finding.status = std::max(finding.status, Status::kUnknown);
      finding.doubt = "the solver gave up or ran out of time";
      return;
    }
    finding.status = Status::kRefuted;
    Counterexample found = smallest(goal, failure);
    if (!finding.counterexample || is_smaller(found, *finding.counterexample)) {
      finding.counterexample = std::move(found);
    }
  }

  // A claim whose premises cannot hold proves nothing. It is enough that one path can reach the
  // claim.
  bool every_claim_is_reached(const std::vector<Goal>& goals) {
    std::map<std::string, bool> reached;
    for (const Goal& goal : goals) {
      if (goal.is_arithmetic || reached[goal.failure.text]) continue;
      if (search(goal, goal.premises) != Answer::kPossible) continue;
      reached[goal.failure.text] = true;
      save(StrCat(&goal - goals.data(), ".premises"), "sat means that they can hold");
    }
    return !reached.empty() && std::ranges::all_of(reached, [](auto& one) { return one.second; });
  }

  // Where products of variables hide a solution, one is often found among small numbers.
  Answer search(const Goal& goal, const std::vector<Fact>& facts) {
    constexpr int64_t kSmall = 4096;
    std::vector<Fact> small = facts;
    for (const Term& variable : goal.variables) small.push_back(is_at_most(variable, kSmall));
    const Answer answer = solver_.solve(small, Products::kExact, effort_.timeout / 4);
    return answer == Answer::kPossible ? answer
                                       : solver_.solve(facts, Products::kExact, effort_.timeout);
  }

  // The solver holds a solution of `facts`.
  Counterexample smallest(const Goal& goal, std::vector<Fact> facts) {
    Counterexample best = read_solution(goal);
    const auto start = std::chrono::steady_clock::now();
    for (size_t at = 0; at < goal.variables.size(); ++at) {
      const Term& variable = goal.variables[at];
      // Doubles the bound until it suffices, as most variables end up tiny; then bisects.
      for (uint64_t least = 0; least < size_of(best.values[at].second);) {
        if (std::chrono::steady_clock::now() - start > effort_.timeout) return best;
        const uint64_t half = (size_of(best.values[at].second) - 1 - least) / 2;
        const auto bound = static_cast<int64_t>(least + std::min(least, half));
        facts.push_back(is_at_most(variable, bound));
        if (solver_.solve(facts, Products::kExact, effort_.timeout / 10) == Answer::kPossible) {
          best = read_solution(goal);
        } else {
          least = bound + 1;
        }
        facts.pop_back();
      }
      facts.push_back(variable == best.values[at].second);
    }
    return best;
  }

  Counterexample read_solution(const Goal& goal) {
    Counterexample found{.failure = fill_in(goal.failure), .fix = fill_in(goal.fix)};
    for (const Term& variable : goal.variables) {
      found.values.emplace_back(variable.node->name, std::stoll(solver_.value_of(variable)));
    }
    return found;
  }

  std::string fill_in(const Words& words) {
    std::string text = words.text;
    for (const Term& term : words.terms) text.replace(text.find("{}"), 2, solver_.value_of(term));
    return text;
  }

  void save(const std::string& suffix, const char* meaning) {
    if (!effort_.save_query) return;
    effort_.save_query(StrCat(name_, ".", suffix, ".smt2"),
                       StrCat("; ", meaning, "\n", solver_.last_query()));
  }

  const Effort& effort_;
  Solver solver_;
  std::string name_;
};

// Each task has its own solver, so its result does not depend on the thread's earlier tasks.
Finding decide(const Task& task, const Code& code, const Effort& effort) {
  const Obligation& obligation = *task.obligation;
  const std::vector<Goal> goals = Proof::unfold([&](Proof& proof) {
    if (obligation.of_code != nullptr) return obligation.of_code(proof, code);
    obligation.of_geometry(Geometry(proof, *task.subject, code));
  });
  Finding finding = Worker(effort, StrCat(obligation.id, ".", task.case_number)).decide(goals);
  finding.obligation = &obligation;
  if (finding.counterexample && obligation.of_geometry != nullptr) {
    finding.counterexample->subject = task.subject->name;
    finding.counterexample->other_subjects = task.subject->twins;
  }
  if (finding.status == Status::kUnknown) {
    absl::StrAppend(&finding.doubt, " (", task.subject->name, ")");
  }
  return finding;
}

void merge(Finding& all, Finding one) {
  all.goals += one.goals;
  if (one.counterexample && all.counterexample) {
    Counterexample& kept = *all.counterexample;
    Counterexample& other = *one.counterexample;
    if (is_smaller(other, kept)) std::swap(other, kept);
    kept.other_subjects.push_back(other.subject);
    std::ranges::move(other.other_subjects, std::back_inserter(kept.other_subjects));
  }
  if (one.status <= all.status) return;
  one.goals = all.goals;
  all = std::move(one);
}

}  // namespace

const char* name_of(Status status) {
  return status == Status::kProved ? "proved" : status == Status::kRefuted ? "refuted" : "unknown";
}

Finding decide(const std::vector<Goal>& goals, const Effort& effort) {
  return Worker(effort, "goals").decide(goals);
}

std::vector<Finding> prove(std::span<const Obligation> list, const Layout& layout, const Code& code,
                           const Effort& effort) {
  const std::vector<Case> cases = cases_of(layout);
  std::vector<Task> tasks;
  for (const Obligation& obligation : list) {
    for (size_t number = 0; number < cases.size(); ++number) {
      if (!obligation.applies(cases[number])) continue;
      tasks.push_back({&obligation, &cases[number], number});
      if (obligation.of_code != nullptr) break;
    }
  }

  std::vector<Finding> results(tasks.size());
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  int64_t done = 0;
  const auto work = [&] {
    for (size_t at = next++; at < tasks.size(); at = next++) {
      results[at] = decide(tasks[at], code, effort);
      const std::lock_guard lock(mutex);
      if (effort.progress) effort.progress(++done, std::ssize(tasks));
    }
  };
  std::vector<std::future<void>> workers(effort.jobs);
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();

  std::vector<Finding> findings;
  for (Finding& result : results) {
    if (findings.empty() || findings.back().obligation != result.obligation) {
      findings.push_back({result.obligation});
    }
    merge(findings.back(), std::move(result));
  }
  return findings;
}

}  // namespace kvproof::proofs
