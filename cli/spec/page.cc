#include "cli/spec/page.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "cli/spec/entries.h"

namespace kvproof::spec {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr char kOpening[] =
#include "spec/opening.md.inc"
    ;
constexpr char kAssertions[] =
#include "spec/assertions.md.inc"
    ;

// The written parts name a rule as [ID].
std::string with_links(const std::string& text, const std::vector<Entry>& all) {
  std::vector<std::pair<std::string, std::string>> links;
  links.reserve(all.size());
  for (const Entry& entry : all) {
    links.emplace_back(StrCat("[", entry.id, "]"),
                       StrCat("[", entry.id, "](#", absl::AsciiStrToLower(entry.id), ")"));
  }
  return absl::StrReplaceAll(text, links);
}

// A source ends in owner/repository#number.
std::string bug_link(const properties::Bug& bug) {
  const std::string source = bug.source;
  const std::string thread = source.substr(source.rfind(' ') + 1);
  return StrCat("[", source, "](https://github.com/",
                absl::StrReplaceAll(thread, {{"#", "/issues/"}}), ") (`", bug.name, "`)");
}

std::string section_of(const Entry& entry) {
  std::string statement = entry.statement;
  statement[0] = absl::ascii_toupper(statement[0]);
  std::string text = absl::StrFormat(
      "\n### %s\n\n**%s.**\n\n```text\n%s\n```\n\n%s\n\n- Checked by [`%s`](../%s), at the %s "
      "level: %s.\n",
      entry.id, statement, entry.explanation.formula, entry.explanation.why, entry.source.function,
      entry.source.file, std::string(entry.level), entry.assurance());
  if (!entry.obligations().empty())
    StrAppend(&text, "- Obligations: `", absl::StrJoin(entry.obligations(), "`, `"), "`.\n");
  std::vector<std::string> reported;
  for (const properties::Bug* bug : entry.bugs) {
    if (bug->likeness != properties::Likeness::kMadeUp) reported.push_back(bug_link(*bug));
  }
  if (!reported.empty()) StrAppend(&text, "- Broken by ", absl::StrJoin(reported, ", "), ".\n");
  if (*entry.explanation.example != '\0')
    StrAppend(&text,
              "- A violation: ", absl::StrReplaceAll(entry.explanation.example, {{"*", "\\*"}}),
              "\n");
  return text;
}

}  // namespace

std::string markdown_page() {
  const std::vector<Entry> all = entries();
  std::string page = with_links(kOpening, all);
  for (const bool is_of_the_cache : {true, false}) {
    page += is_of_the_cache ? "\n## The cache\n" : "\n## Your own code\n";
    for (const Entry& entry : all) {
      if (entry.is_of_the_cache() == is_of_the_cache) page += section_of(entry);
    }
  }
  return StrCat(page, "\n", with_links(kAssertions, all));
}

}  // namespace kvproof::spec
