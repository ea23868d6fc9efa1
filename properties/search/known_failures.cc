#include "properties/search/known_failures.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "base/files/text_input.h"

namespace kvproof::campaigns {

KnownFailures::KnownFailures(const std::string& file, const std::set<std::string>& invariant_ids) {
  files::for_each_line(files::read_text(file), [&](int64_t number, std::string_view whole) {
    // Reports show a cause in quotes, and editors paste spaces that do not break.
    std::string line = absl::StrReplaceAll(std::string(whole.substr(0, whole.find('#'))),
                                           {{"\"", ""}, {"\t", " "}, {"\u00A0", " "}});
    absl::RemoveExtraAsciiWhitespace(&line);
    if (line.empty()) return true;
    const std::string id = line.substr(0, line.find(": "));
    if (!invariant_ids.contains(id)) {
      throw files::InputError(absl::StrCat(
          file, ":", number, ": expected a cause as a report gives it, such as \"MGR-4\" or ",
          "\"MGR-10: hang\", found \"", line.substr(0, 80), "\""));
    }
    lines_.insert(line);
    return true;
  });
}

bool KnownFailures::contains(const Failure& failure) const {
  return lines_.contains(failure.cause) || lines_.contains(failure.invariant);
}

std::vector<std::string> KnownFailures::unseen(const Report& report) const {
  std::set<std::string> left = lines_;
  for (const Group& group : report.groups) {
    left.erase(group.shortest.cause);
    left.erase(group.shortest.invariant);
  }
  return {left.begin(), left.end()};
}

}  // namespace kvproof::campaigns
