// Gathers what an inspection finds, and puts it into words.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "base/words.h"
#include "properties/engine/dump_step.h"
#include "properties/search/rules.h"

namespace kvproof::contracts {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr size_t kMostShownFindings = 12;

std::string finding_words(const DumpFinding& finding, const char* verdict) {
  std::vector<std::string> place;
  if (!finding.group.empty()) place.push_back("group " + properties::quoted(finding.group));
  if (finding.request) place.push_back(StrCat("request ", *finding.request));
  if (finding.position) place.push_back(StrCat("position ", *finding.position));
  if (finding.count > 1) place.push_back(StrCat("and ", finding.count - 1, " more"));
  return StrCat(verdict, "  ", finding.rule, "  ", search::rule_of(finding.rule).statement, "\n  ",
                absl::StrJoin(place, ", "), place.empty() ? "" : "\n    ",
                absl::StrReplaceAll(finding.detail, {{"\n", "\n    "}}), "\n");
}

// One mistake tends to show in every request, and must not crowd out another.
std::string list_words(const std::vector<DumpFinding>& findings, const char* verdict,
                       const char* noun) {
  std::string all;
  std::map<std::pair<std::string, std::string>, size_t> alike;
  size_t shown = 0;
  for (const DumpFinding& finding : findings) {
    if (++alike[{finding.rule, finding.group}] > 2 || shown == kMostShownFindings) continue;
    all += finding_words(finding, verdict);
    ++shown;
  }
  if (shown < findings.size())
    StrAppend(&all, "and ", findings.size() - shown, " more ", noun, "\n");
  return all;
}

std::string cells_words(const DumpGroup& group) {
  if (group.ring_tokens > 0) return StrCat("rings of ", group.ring_tokens, " tokens");
  if (!group.state_mode) return StrCat("pages of ", group.page_tokens, " tokens");
  if (group.state_mode == StateMode::kNone) return "states, one for each request";
  return StrCat("states in mode ", group.state_mode == StateMode::kAll ? "all" : "align", ", ",
                group.page_tokens, " tokens to a column");
}

}  // namespace

void DumpFindings::add(DumpFinding finding, const std::function<std::string()>& detail) {
  const auto [known, is_new] =
      known_.try_emplace({finding.rule, finding.group, finding.request}, all.size());
  if (!is_new) {
    all[known->second].count += finding.count;
    return;
  }
  finding.detail = detail();
  all.push_back(std::move(finding));
}

std::string group_words(const DumpGroup& group) {
  const auto if_set = [](const char* before, int64_t size, const char* after = "") {
    return size > 0 ? StrCat(before, size, after) : "";
  };
  return StrCat("group ", properties::quoted(group.name), ": ",
                group.indptr ? "an indptr table of " + properties::counted(group.rows, "row")
                             : StrCat("a table of ", group.rows, " x ", group.columns),
                group.is_context_only ? " without this step's tokens, " : ", ",
                if_set("", group.pages.value_or(0), " "), cells_words(group),
                group.entry_tokens > 1 ? StrCat(", ", group.entry_tokens, " to an entry") : "",
                if_set(", a window of ", group.window_tokens),
                if_set(", chunks of ", group.chunk_tokens),
                if_set(", ", group.sink_tokens, " sinks"),
                if_set(", ", group.state_mode ? group.draft_tokens : 0, " more for drafts"),
                group.ranks > 1 ? StrCat(", rank ", group.rank, " of ", group.ranks,
                                         " with an interleave of ", group.interleave_tokens)
                                : "",
                group.null_block < 0 ? ", no null block" : "");
}

std::string Inspection::text() const {
  std::string all = list_words(findings, "FAILED", "findings");
  all += list_words(warnings, "WARNING", "warnings");
  if (findings.empty()) {
    all += !undecided.empty() ? StrCat("UNDECIDED  ", undecided, "\n")
           : warnings.empty() ? "ok  nothing is wrong that this step can show\n"
                              : "ok  nothing is certainly wrong, but see above\n";
  }
  if (!readings.empty()) all += "the step is healthy if one of these is true of your server:\n";
  for (const auto& reading : readings) {
    StrAppend(&all, "  --set ", absl::StrJoin(reading, " --set ", absl::PairFormatter("=")), "\n");
  }
  return StrCat(all, "read as:\n  ", absl::StrJoin(groups, "\n  "), "\nnot checked:\n  ",
                absl::StrJoin(unchecked, "\n  "), "\n");
}

}  // namespace kvproof::contracts
