#include "properties/search/reports/merge.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <system_error>

#include "base/files/saving.h"
#include "base/files/text_input.h"
#include "properties/search/corpus.h"
#include "properties/search/reports/report_file.h"

namespace kvproof::campaigns {
namespace {

using absl::StrCat;
using files::InputError;

void add_group(Report& sum, const Group& group) {
  Group* same = sum.find(group.shortest.cause);
  if (same == nullptr) return sum.groups.push_back(group);
  const int64_t count = same->count + group.count;
  const bool is_known = same->is_known && group.is_known;
  if (group.shortest.operations < same->shortest.operations) *same = group;
  same->count = count;
  same->is_known = is_known;
}

void add(Report& sum, const Report& one) {
  if (sum.seed != one.seed) sum.seed.reset();
  sum.histories += one.histories;
  sum.operations += one.operations;
  sum.seconds = std::max(sum.seconds, one.seconds);
  sum.corpus.replayed += one.corpus.replayed;
  sum.corpus.mutated += one.corpus.mutated;
  sum.corpus.added += one.corpus.added;
  for (const auto& [situation, count] : one.reached) sum.reached[situation] += count;
  for (const Group& group : one.groups) add_group(sum, group);
  for (const std::string& problem : one.problems)
    sum.note_problem(StrCat("shard ", one.shard->text(), ": ", problem));
}

void note_missing(Report& sum, const std::set<int32_t>& numbers, int32_t count) {
  constexpr size_t kMostNamed = 20;
  const int32_t first = numbers.contains(0) ? 0 : 1;
  std::vector<int32_t> missing;
  for (int32_t number = first; number < first + count; ++number) {
    if (!numbers.contains(number)) missing.push_back(number);
  }
  if (missing.empty()) return;
  const size_t total = missing.size();
  missing.resize(std::min(total, kMostNamed));
  sum.note_problem(StrCat("no report from ", total, " of the ", count, " shards: ",
                          absl::StrJoin(missing, ", "), total > kMostNamed ? " and more" : ""));
}

}  // namespace

ShardFiles find_shard_files(const std::vector<std::string>& paths) {
  ShardFiles found;
  for (const std::string& path : paths) {
    std::error_code left_to_the_reader;
    if (!std::filesystem::is_directory(path, left_to_the_reader)) {
      found.reports.push_back(path);
      continue;
    }
    std::ranges::move(files_below(path, is_report_file_name), std::back_inserter(found.reports));
    std::ranges::move(files_below(path, is_history_file_name), std::back_inserter(found.histories));
  }
  if (found.reports.empty()) {
    throw InputError(StrCat(absl::StrJoin(paths, ", "),
                            ": no report*.json is there; a campaign writes one under its --out"));
  }
  return found;
}

Report merge_reports(const std::vector<std::string>& report_files) {
  const Report first = read_report_file(report_files.at(0));
  Report sum{.subject = first.subject, .seed = first.seed};
  std::map<std::pair<uint64_t, int32_t>, std::string> file_of_shard;
  std::set<int32_t> numbers;
  std::set<std::string> backends;
  std::set<std::string> devices;
  for (const std::string& file : report_files) {
    Report one = read_report_file(file);
    if (one.subject != first.subject || one.shard->count != first.shard->count) {
      throw InputError(StrCat(file, ": is shard ", one.shard->text(), " of ", one.subject, ", but ",
                              report_files[0], " is shard ", first.shard->text(), " of ",
                              first.subject));
    }
    const auto [earlier, is_new] =
        file_of_shard.try_emplace({*one.seed, one.shard->remainder()}, file);
    if (!is_new) {
      if (to_json_text(read_report_file(earlier->second)) == to_json_text(one)) continue;
      throw InputError(StrCat(file, ": is another run of the same seed and shard as ",
                              earlier->second, ", and would count its histories twice"));
    }
    // Wherever the shard wrote it, a picture is now beside its report.
    for (Group& group : one.groups) {
      if (!group.picture.empty())
        group.picture = std::filesystem::path(file).replace_filename(
            std::filesystem::path(group.picture).filename());
    }
    add(sum, one);
    numbers.insert(one.shard->number);
    if (!one.backend.empty()) backends.insert(one.backend);
    if (!one.device.empty()) devices.insert(one.device);
  }
  sum.backend = absl::StrJoin(backends, ", ");
  sum.device = absl::StrJoin(devices, ", ");
  note_missing(sum, numbers, first.shard->count);
  return sum;
}

void join_corpus(const std::vector<std::string>& history_files, const std::string& corpus,
                 Report& report) {
  try {
    for (const std::string& file : history_files) {
      const std::string text = files::read_text(file);
      const std::filesystem::path name = std::filesystem::path(file).filename();
      const std::filesystem::path copy = corpus / name;
      if (!std::filesystem::exists(copy)) {
        files::save(copy, text);
      } else if (files::read_text(copy) != text) {
        // Two people may give their own histories one name.
        files::save_history(corpus, name.stem().string(), text);
      }
    }
  } catch (const std::system_error& error) {
    report.note_problem(error.what());
  }
}

}  // namespace kvproof::campaigns
