#include "properties/manager/manager_target.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <stdexcept>

#include "base/files/shell_word.h"
#include "base/files/text_input.h"
#include "properties/manager/declaration.h"
#include "properties/manager/generator.h"
#include "properties/manager/history_file.h"
#include "properties/manager/shrinker.h"
#include "properties/picture/film.h"
#include "properties/search/rules.h"

namespace kvproof::campaigns {
namespace {

using absl::StrCat;
using managers::History;

// Which situations met in one history.
std::vector<uint64_t> marks_of(const Counts& reached) {
  std::vector<uint64_t> marks;
  for (auto one = reached.begin(); one != reached.end(); ++one) {
    for (auto other = reached.begin(); other != one; ++other)
      marks.push_back(std::hash<std::string>()(StrCat(other->first, "+", one->first)));
  }
  return marks;
}

Failure failure_of(History history, const ManagerHost::Answer& answer) {
  const managers::Verdict& verdict = answer.verdict;
  if (verdict.stop >= 0) history.operations.resize(verdict.stop);
  const int64_t operations = std::ssize(history.operations);
  std::string text = StrCat(search::headline(verdict.rule), "\n  within ", operations,
                            operations == 1 ? " operation" : " operations", "\n  ",
                            absl::StrReplaceAll(verdict.detail, {{"\n", "\n  "}}), "\n");
  if (!verdict.story.empty()) {
    absl::StrAppend(&text, "  history, with a pool of ", history.limits.num_blocks,
                    " blocks:", verdict.story, "\n");
  }
  return {.invariant = verdict.rule,
          .cause = StrCat(verdict.rule, answer.trouble.empty() ? "" : ": ", answer.trouble),
          .detail = verdict.detail,
          .text = std::move(text),
          .history = to_json_lines(history),
          .operations = operations};
}

// A story's lines have a label of six columns, which is blank but where an operation starts.
// Without one, the frames are the history's own lines.
void add_frames(const std::string& story, const std::string& history, picture::Film& film) {
  constexpr size_t kLabelColumns = 6;
  std::vector<picture::Frame> frames;
  files::for_each_line(story.empty() ? history : story, [&](int64_t number, std::string_view line) {
    if (number == 1 || line.size() < kLabelColumns + 2) return true;
    const std::string text(story.empty() ? line : line.substr(kLabelColumns + 2));
    if (frames.empty() || line.find_first_not_of(' ') < kLabelColumns) {
      frames.push_back({std::ssize(frames) + 1, text});
    } else {
      absl::StrAppend(&frames.back().result, text, "\n");
    }
    return true;
  });
  for (picture::Frame& frame : frames) film.add(std::move(frame));
}

class ManagerTarget final : public Target {
 public:
  ManagerTarget(std::string subject, uint64_t seed, std::unique_ptr<ManagerHost> host)
      : subject_(std::move(subject)), seed_(seed), host_(std::move(host)) {}

  Identity load() override {
    try {
      declaration_ = managers::completed(host_->load());
    } catch (const std::invalid_argument& error) {
      throw files::InputError(StrCat("--subject ", subject_, ": ", error.what()));
    }
    return {"python", subject_, StrCat("--subject ", files::shell_word(subject_))};
  }

  Verdict run(const Trial& trial, Seconds timeout) override {
    History history = trial.text ? managers::read_history_text(*trial.text, trial.name)
                                 : random_history(declaration_, seed_, *trial.index);
    ManagerHost::Answer answer = host_->run(to_json_lines(history), timeout);
    Counts& totals = answer.verdict.totals;
    Verdict verdict{totals[managers::kOperations], answer.verdict.reached,
                    marks_of(answer.verdict.reached)};
    if (answer.verdict.rule.empty()) {
      verdict.is_idle = totals[managers::kComputedTokens] == 0;
    } else {
      verdict.failure = failure_of(std::move(history), answer);
    }
    return verdict;
  }

  std::string generate(int64_t index) override {
    return to_json_lines(random_history(declaration_, seed_, index));
  }

  std::string mutate(const std::string& history, int64_t index) override {
    return to_json_lines(
        mutant_of(managers::read_history_text(history), seed_, index, declaration_));
  }

  // Such a manager shows only what each step was given, which is what its story tells.
  std::string picture(const std::string& history, const std::optional<Failure>& failure,
                      Seconds timeout) override {
    picture::Film film;
    film.subject = subject_;
    if (failure) {
      film.invariant = failure->invariant;
      film.statement =
          std::ranges::find(search::rules(), film.invariant, &search::Rule::id)->statement;
      film.detail = failure->detail;
    }
    const bool runs = !failure || !failure->is_hang();
    add_frames(runs ? host_->run(history, timeout).verdict.story : "", history, film);
    return to_html(film);
  }

  void shrink(const std::string& history, const FailsAfter& fails_after,
              const std::function<bool()>& has_time) override {
    managers::shrink(
        managers::read_history_text(history), declaration_,
        [&](const History& candidate) { return fails_after(to_json_lines(candidate)); }, has_time);
  }

  void interrupt() override { host_->interrupt(); }

 private:
  const std::string subject_;
  const uint64_t seed_;
  const std::unique_ptr<ManagerHost> host_;
  managers::Declaration declaration_;
};

}  // namespace

std::unique_ptr<Target> manager_target(const std::string& subject, uint64_t seed,
                                       std::unique_ptr<ManagerHost> host) {
  return std::make_unique<ManagerTarget>(subject, seed, std::move(host));
}

}  // namespace kvproof::campaigns
