#include "properties/manager/search.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <system_error>

#include "base/files/saving.h"
#include "base/words.h"
#include "properties/manager/declaration.h"
#include "properties/manager/generator.h"
#include "properties/manager/history_file.h"
#include "properties/manager/shrinker.h"
#include "properties/search/rules.h"

namespace kvproof::managers {
namespace {

using absl::StrAppend;
using absl::StrCat;
using properties::with_commas;

// A manager that has run nothing by then never will, and must not pass for it.
constexpr int64_t kMostIdleHistories = 20;
constexpr int32_t kMostPoolBlocks = 1 << 26;

void require_size(const char* option, int64_t value, int64_t least, int64_t most) {
  if (value == 0 || (value >= least && value <= most)) return;
  throw std::invalid_argument(
      StrCat(option, " must be from ", least, " to ", most, ", not ", value));
}

class Search {
 public:
  Search(const Subject& subject, const Options& options)
      : subject_(subject), declaration_(completed(subject.declaration)), options_(options) {
    require_size("context_tokens", options.context_tokens, 2, kMaxModelLen);
    require_size("live_requests", options.live_requests, 1, kMaxRequests);
    require_size("pool_blocks", options.pool_blocks, 64, kMostPoolBlocks);
  }

  Report run() {
    if (options_.replay.empty() ? passes_random() && passes_large() : passes_replay()) {
      report_.text = summary();
    }
    return report_;
  }

 private:
  bool passes_replay() {
    report_.file = options_.replay;
    return passes(read_history_file(options_.replay), properties::quoted(options_.replay));
  }

  bool passes_random() {
    const auto has_run = [&] { return totals_[kComputedTokens] > 0; };
    for (int64_t index = 0; options_.operations > 0; ++index) {
      if (has_run() && report_.operations >= options_.operations) break;
      if (!has_run() && index == kMostIdleHistories) {
        throw std::runtime_error(StrCat(subject_.name, " let no token run in ", index,
                                        " histories, so nothing was checked"));
      }
      const std::string label = StrCat("history ", index + 1, " of seed ", options_.seed);
      if (!passes(random_history(declaration_, options_.seed, index), label)) return false;
    }
    return true;
  }

  bool passes_large() {
    const auto passes_one = [&](auto make, int32_t size, const char* label) {
      return size == 0 || passes(make(declaration_, size), label);
    };
    return passes_one(longest_context, options_.context_tokens, "the longest context") &&
           passes_one(most_requests, options_.live_requests, "the most requests") &&
           passes_one(largest_pool, options_.pool_blocks, "the largest pool");
  }

  bool passes(History history, const std::string& label) {
    Verdict verdict = subject_.run(history);
    ++histories_;
    for (const auto& [situation, count] : verdict.reached) report_.reached[situation] += count;
    for (const auto& [name, count] : verdict.totals) {
      const bool is_peak =
          name == kLongestContext || name == kMostRunning || name == kBlocksWritten;
      totals_[name] = is_peak ? std::max(totals_[name], count) : totals_[name] + count;
    }
    report_.operations = totals_[kOperations];
    if (verdict.rule.empty()) return true;
    const int64_t first_seen = verdict.stop;
    if (options_.replay.empty()) history = shrunk(std::move(history), verdict);
    report_.rule = verdict.rule;
    report_.text = StrCat(
        search::headline(verdict.rule), "\n  ", subject_.name, ", ", label, ", at operation ",
        verdict.stop, first_seen > verdict.stop ? StrCat(" (shrunk from ", first_seen, ")") : "",
        "\n  ", absl::StrReplaceAll(verdict.detail, {{"\n", "\n  "}}));
    if (!verdict.story.empty()) {
      StrAppend(&report_.text, "\n  history, with a pool of ", history.limits.num_blocks,
                " blocks:", verdict.story);
    }
    if (options_.replay.empty() && !options_.out.empty()) save(history);
    return false;
  }

  History shrunk(History history, Verdict& verdict) const {
    const auto deadline = std::chrono::steady_clock::now() + options_.shrink_time;
    const FailsAfter fails_after = [&](const History& candidate) -> std::optional<int64_t> {
      Verdict again = subject_.run(candidate);
      if (again.rule != verdict.rule || again.call != verdict.call) return {};
      verdict = std::move(again);
      return verdict.stop;
    };
    history.operations.resize(verdict.stop);
    return shrink(std::move(history), declaration_, fails_after,
                  [&] { return std::chrono::steady_clock::now() < deadline; });
  }

  void save(const History& history) {
    const std::string text = to_json_lines(history);
    try {
      report_.file = files::save_history(options_.out, report_.rule, text);
      StrAppend(&report_.text, "\n  to run it again, set replay to ",
                properties::quoted(report_.file));
    } catch (const std::system_error& error) {
      StrAppend(&report_.text, "\n  ", error.what(), ". Here is the history:\n", text);
    }
  }

  std::string summary() {
    const auto total = [&](const char* name) { return with_commas(totals_[name]); };
    std::string text = StrCat(
        "ok  ", subject_.name, " passed ", total(kOperations), " operations in ",
        options_.replay.empty()
            ? StrCat(with_commas(histories_), " histories of seed ", options_.seed)
            : properties::quoted(options_.replay),
        "\n  at most: ", total(kLongestContext), " tokens in a context, ", total(kMostRunning),
        " running requests, ", total(kBlocksWritten), " blocks written");
    if (totals_[kPromisedTokens] > 0) {
      StrAppend(&text, "\n  it hit ", total(kKeptTokens), " of the ", total(kPromisedTokens),
                " tokens that it would have with no eviction");
    }
    const std::tuple<bool, const char*, const char*> needs[] = {
        {true, "a request decodes", "decoding"},
        {true, "a prefix is hit", "hits"},
        {true, "a hit is owed", "lost hits"},
        {true, "a block is given a new use", "eviction"},
        {declaration_.draft_tokens > 0, "a draft is rejected", "drafts"},
        {declaration_.forks, "a request is forked", "forks"},
        {declaration_.events, "an event removes a block", "events"}};
    for (const auto& [applies, situation, what] : needs) {
      if (applies && !report_.reached.contains(situation))
        StrAppend(&text, "\n  not checked: ", what);
    }
    return text;
  }

  const Subject& subject_;
  const Declaration declaration_;
  const Options& options_;
  Report report_;
  int64_t histories_ = 0;
  std::map<std::string, int64_t> totals_;
};

}  // namespace

Report search(const Subject& subject, const Options& options) {
  return Search(subject, options).run();
}

}  // namespace kvproof::managers
