#include "properties/search/report.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <system_error>

#include "base/files/saving.h"

namespace kvproof::search {

using absl::StrCat;

std::string Shard::text() const { return StrCat(number, "/", count); }

std::optional<Shard> Shard::parse(const std::string& text) {
  constexpr int32_t kMostShards = 100'000;
  const std::vector<std::string> parts = absl::StrSplit(text, '/');
  Shard shard;
  const bool is_read = parts.size() == 2 && absl::SimpleAtoi(parts[0], &shard.number) &&
                       absl::SimpleAtoi(parts[1], &shard.count);
  const bool fits = shard.count >= 1 && shard.count <= kMostShards && shard.number >= 0 &&
                    shard.number <= shard.count;
  return is_read && fits ? std::optional(shard) : std::nullopt;
}

Finding* Report::find(const Failure& failure) {
  const auto found = std::ranges::find(findings, failure.name(),
                                       [](const Finding& one) { return one.failure.name(); });
  return found == findings.end() ? nullptr : &*found;
}

const Finding* Report::new_finding() const {
  const auto found = std::ranges::find(findings, false, &Finding::is_known);
  return found == findings.end() ? nullptr : &*found;
}

void Report::note_problem(const std::string& problem) {
  if (std::ranges::count(problems, problem) == 0) problems.push_back(problem);
}

void save_finding(Finding& finding, const std::string& page, const std::string& folder,
                  Report& report) {
  finding.file.clear();
  finding.picture.clear();
  try {
    finding.file = files::save_history(folder, finding.failure.rule, finding.history);
    if (page.empty()) return;
    const std::string picture = std::filesystem::path(finding.file).replace_extension(".html");
    files::save(picture, page);
    finding.picture = picture;
  } catch (const std::system_error& error) {
    report.note_problem(error.what());
  }
}

}  // namespace kvproof::search
