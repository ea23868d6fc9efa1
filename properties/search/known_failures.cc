#include "properties/search/known_failures.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "base/files/text_input.h"
#include "properties/search/rules.h"

namespace kvproof::search {
namespace {

bool covers(const std::string& line, const Failure& failure) {
  return line == failure.rule || line == failure.cause() || line == failure.name();
}

}  // namespace

KnownFailures KnownFailures::read(const std::string& file) {
  std::set<std::string> lines;
  files::for_each_line(files::read_text(file), [&](int64_t number, std::string_view whole) {
    // Reports show a cause in quotes, and editors paste spaces that do not break.
    std::string line = absl::StrReplaceAll(std::string(whole.substr(0, whole.find('#'))),
                                           {{"\"", ""}, {"\t", " "}, {"\u00A0", " "}});
    absl::RemoveExtraAsciiWhitespace(&line);
    if (line.empty()) return true;
    const std::string id = line.substr(0, std::min(line.find(": "), line.find(" @ ")));
    if (std::ranges::count(rules(), id, &Rule::id) == 0) {
      throw files::InputError(absl::StrCat(
          file, ":", number, ": expected a cause as a report gives it, such as \"MGR-4\" or ",
          "\"MGR-10: hang\", found \"", line.substr(0, 80), "\""));
    }
    lines.insert(line);
    return true;
  });
  return KnownFailures(std::move(lines));
}

bool KnownFailures::contains(const Failure& failure) const {
  return std::ranges::any_of(lines_,
                             [&](const std::string& line) { return covers(line, failure); });
}

std::vector<std::string> KnownFailures::notes_on(const Report& report) const {
  std::vector<std::string> notes;
  for (const std::string& line : lines_) {
    const auto count = std::ranges::count_if(
        report.findings, [&](const Finding& finding) { return covers(line, finding.failure); });
    if (count == 1) continue;
    notes.push_back(absl::StrCat(
        "the known failure \"", line, "\" ",
        count == 0 ? "was not seen"
                   : absl::StrCat("covers ", count, " findings, which may be different bugs; ",
                                  "list each by its whole name, so that a new one fails the run")));
  }
  return notes;
}

}  // namespace kvproof::search
