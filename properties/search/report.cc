#include "properties/search/report.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <system_error>

#include "base/files/saving.h"
#include "base/files/shell_word.h"

namespace kvproof::campaigns {

using absl::StrAppend;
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

Group* Report::find(const std::string& cause) {
  const auto found =
      std::ranges::find_if(groups, [&](const Group& one) { return one.shortest.cause == cause; });
  return found == groups.end() ? nullptr : &*found;
}

bool Report::has_new_failure() const { return !std::ranges::all_of(groups, &Group::is_known); }

void Report::note_problem(const std::string& problem) {
  if (std::ranges::count(problems, problem) == 0) problems.push_back(problem);
}

void save_failure(Group& group, const std::string& page, const std::string& folder,
                  Report& report) {
  group.file.clear();
  group.picture.clear();
  try {
    group.file = files::save_history(folder, group.shortest.invariant, group.shortest.history);
    if (page.empty()) return;
    const std::string picture = std::filesystem::path(group.file).replace_extension(".html");
    files::save(picture, page);
    group.picture = picture;
  } catch (const std::system_error& error) {
    report.note_problem(error.what());
  }
}

std::string replay_flags(const Identity& identity, const Failure& failure, Seconds timeout) {
  return StrCat(identity.replay_flags,
                failure.cause == failure.invariant ? "" : StrCat(" --timeout ", timeout.count()));
}

std::string words(const Group& group) {
  std::string text =
      StrCat(group.shortest.text, "  cause \"", group.shortest.cause, "\", ",
             group.is_known ? "known, " : "", "seen ",
             group.count == 1 ? "once" : StrCat(group.count, " times"), "; this is ", group.origin);
  if (group.file.empty()) {
    StrAppend(&text, "\n  it is not saved, so here it is:\n", group.shortest.history);
  } else {
    StrAppend(&text, "\n  replay: kvproof replay ", files::shell_word(group.file), " ",
              group.replay_flags, "\n");
  }
  if (!group.picture.empty()) StrAppend(&text, "  picture: ", group.picture, "\n");
  return text;
}

}  // namespace kvproof::campaigns
