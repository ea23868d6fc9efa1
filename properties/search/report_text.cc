#include "properties/search/report_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "base/files/shell_word.h"

namespace kvproof::search {
namespace {

using absl::StrAppend;
using absl::StrCat;
using properties::counted;

std::string size_line(const Counts& sizes) {
  constexpr std::array<const char*, 3> kWords[] = {{kContextTokens, "token", " in a context"},
                                                   {kStepTokens, "token", " in a step"},
                                                   {kLiveRequests, "running request", ""},
                                                   {kWrittenBlocks, "block", " written"},
                                                   {kPoolElements, "element", " in a pool"}};
  std::vector<std::string> parts;
  for (const auto& [key, noun, rest] : kWords) {
    if (sizes.contains(key)) parts.push_back(counted(sizes.at(key), noun) + rest);
  }
  return parts.empty() ? "" : StrCat("  at most: ", absl::StrJoin(parts, ", "), "\n");
}

std::string situation_lines(const Counts& reached, bool lists_all) {
  constexpr size_t kMostNamed = 4;
  if (reached.empty()) return "";
  std::vector<std::string> missed;
  for (const auto& [name, count] : reached) {
    if (count == 0) missed.push_back(properties::quoted(name));
  }
  std::string text = StrCat("  reached ", reached.size() - missed.size(), " of ",
                            counted(std::ssize(reached), "situation"));
  if (lists_all) {
    for (const auto& [name, count] : reached)
      absl::StrAppendFormat(&text, "\n  %12s  %s", properties::with_commas(count), name);
  } else if (!missed.empty()) {
    const size_t named = std::min(missed.size(), kMostNamed);
    StrAppend(&text, "; not ", absl::StrJoin(missed.begin(), missed.begin() + named, ", "),
              named < missed.size() ? StrCat(" and ", missed.size() - named, " more") : "");
  }
  return text + "\n";
}

}  // namespace

std::string detail_lines(const Failure& failure) {
  return StrCat("  ", absl::StrReplaceAll(failure.detail, {{"\n", "\n  "}}), "\n");
}

std::string shrunk_from(const Failure& failure, const Provenance& provenance) {
  return provenance.unshrunk_operations > failure.operations
             ? StrCat(" (shrunk from ", provenance.unshrunk_operations, ")")
             : "";
}

std::string replay_lines(const Finding& finding) {
  if (finding.file.empty()) return "  it is not saved, so here it is:\n" + finding.history;
  return StrCat("  replay: kvproof replay ", files::shell_word(finding.file), " ",
                files::shell_words(finding.replay_flags), "\n");
}

std::string finding_lines(const Finding& finding) {
  return StrCat(finding.text, "  cause \"", finding.failure.name(), "\", ",
                finding.is_known ? "known, " : "", "seen ",
                finding.count == 1 ? "once" : counted(finding.count, "time"), "; this is ",
                finding.origin, "\n", replay_lines(finding),
                finding.picture.empty() ? "" : StrCat("  picture: ", finding.picture, "\n"));
}

std::string count_words(const Report& report) {
  const auto& [of_case, of_operation] = report.nouns;
  return StrCat(of_operation.empty() ? "" : counted(report.operations, of_operation) + " in ",
                counted(report.histories, of_case));
}

std::string coverage_lines(const Report& report, bool lists_situations) {
  std::string text = size_line(report.sizes) + situation_lines(report.reached, lists_situations);
  for (const std::string& remark : report.remarks) StrAppend(&text, "  ", remark, "\n");
  for (const std::string& what : report.not_checked)
    StrAppend(&text, "  not checked: ", what, "\n");
  return text;
}

}  // namespace kvproof::search
