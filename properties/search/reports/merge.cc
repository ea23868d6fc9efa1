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
#include "properties/search/coverage.h"
#include "properties/search/reports/report_file.h"

namespace kvproof::search {
namespace {

using absl::StrCat;
using files::InputError;

struct ShardReport {
  std::string file;
  Report report;
};

void add_finding(Report& sum, const Finding& finding) {
  Finding* same = sum.find(finding.failure);
  if (same == nullptr) return sum.findings.push_back(finding);
  const int64_t count = same->count + finding.count;
  const bool is_known = same->is_known && finding.is_known;
  const auto length = [](const Finding& one) {
    return std::pair(one.failure.operations, one.history.size());
  };
  if (length(finding) < length(*same)) *same = finding;
  same->count = count;
  same->is_known = is_known;
}

void keep_common(std::vector<std::string>& lines, const std::vector<std::string>& others) {
  std::erase_if(lines, [&](const auto& line) { return std::ranges::count(others, line) == 0; });
}

void add(Report& sum, ShardReport& shard) {
  Report& one = shard.report;
  // The first release let such a shard pass.
  if (one.histories == 0) note_gaps(one, Identity{}.idle_words);
  if (sum.seed != one.seed) sum.seed.reset();
  sum.histories += one.histories;
  sum.checked += one.checked;
  sum.operations += one.operations;
  sum.seconds = std::max(sum.seconds, one.seconds);
  sum.corpus.replayed += one.corpus.replayed;
  sum.corpus.mutated += one.corpus.mutated;
  sum.corpus.added += one.corpus.added;
  add_each(sum.reached, one.reached);
  raise_each(sum.sizes, one.sizes);
  keep_common(sum.not_checked, one.not_checked);
  keep_common(sum.remarks, one.remarks);
  for (Finding& finding : one.findings) {
    // Wherever the shard wrote it, a picture is now beside its report.
    if (!finding.picture.empty()) {
      finding.picture = std::filesystem::path(shard.file)
                            .replace_filename(std::filesystem::path(finding.picture).filename());
    }
    add_finding(sum, finding);
  }
  const std::string label = StrCat("shard ", one.shard->text(), ": ");
  for (const std::string& problem : one.problems) sum.note_problem(label + problem);
  for (const std::string& shortfall : one.shortfalls) sum.shortfalls.push_back(label + shortfall);
}

void require_one_campaign(const ShardReport& first, const ShardReport& other) {
  const Report& a = first.report;
  const Report& b = other.report;
  if (a.subject != b.subject || a.shard->count != b.shard->count) {
    throw InputError(StrCat(other.file, ": is shard ", b.shard->text(), " of ", b.subject, ", but ",
                            first.file, " is shard ", a.shard->text(), " of ", a.subject));
  }
  if (a.run && b.run && a.run->settings != b.run->settings) {
    const auto words = [](const Run& run) { return run.settings.empty() ? "none" : run.settings; };
    throw InputError(StrCat(other.file, ": has other settings (", words(*b.run), ") than ",
                            first.file, " (", words(*a.run), ")"));
  }
}

// Each run once, and as it was last written.
std::vector<ShardReport> read_shards(const std::vector<std::string>& files) {
  std::vector<ShardReport> shards;
  std::map<std::pair<uint64_t, int32_t>, size_t> places;
  std::optional<ShardReport> model;
  for (const std::string& file : files) {
    ShardReport one{file, read_report_file(file)};
    const Report& report = one.report;
    if (model) require_one_campaign(*model, one);
    if (!model || (!model->report.run && report.run)) model = one;
    const auto [place, is_new] =
        places.try_emplace({*report.seed, report.shard->remainder()}, shards.size());
    if (is_new) {
      shards.push_back(std::move(one));
      continue;
    }
    ShardReport& earlier = shards[place->second];
    if (report.run ? report.run != earlier.report.run : report != earlier.report) {
      throw InputError(StrCat(file, ": is another run of the same seed and shard as ", earlier.file,
                              ", and would count its histories twice"));
    }
    if (report.seconds > earlier.report.seconds) earlier = std::move(one);
  }
  return shards;
}

// Nothing, if none is.
std::string missing_words(const std::set<int32_t>& numbers, int32_t count) {
  constexpr size_t kMostNamed = 20;
  const int32_t first = numbers.contains(0) ? 0 : 1;
  std::vector<int32_t> missing;
  for (int32_t number = first; number < first + count; ++number) {
    if (!numbers.contains(number)) missing.push_back(number);
  }
  if (missing.empty()) return "";
  const size_t total = missing.size();
  missing.resize(std::min(total, kMostNamed));
  return StrCat("no report from ", total, " of the ", count,
                " shards: ", absl::StrJoin(missing, ", "), total > kMostNamed ? " and more" : "");
}

// An old report must not stand in for a shard that did not run. The shards of a campaign share its
// seed, unless each drew its own; then only the time tells campaigns apart.
void note_missing(Report& sum, const std::vector<ShardReport>& shards) {
  constexpr int64_t kNightSeconds = int64_t{20} * 3600;
  int64_t latest = 0;
  for (const auto& [file, report] : shards) raise_to(latest, report.run ? report.run->started : 0);
  std::map<std::optional<uint64_t>, std::set<int32_t>> numbers_by_seed;
  for (const auto& [file, report] : shards) {
    const bool is_drawn = !report.run || report.run->is_seed_drawn;
    numbers_by_seed[is_drawn ? std::nullopt : report.seed].insert(report.shard->number);
    if (!report.run || latest - report.run->started < kNightSeconds) continue;
    const std::string words = StrCat(file, " started ", (latest - report.run->started) / 3600,
                                     " hours before the last shard");
    if (is_drawn && report.shard->count > 1) {
      sum.note_problem(words + "; remove it, or give all shards one --seed");
    } else {
      sum.remarks.push_back(words);
    }
  }
  for (const auto& [seed, numbers] : numbers_by_seed) {
    const std::string words = missing_words(numbers, shards[0].report.shard->count);
    if (words.empty()) continue;
    sum.note_problem(numbers_by_seed.size() == 1 ? words
                     : seed                      ? StrCat("of seed ", *seed, ", ", words)
                                                 : "of those without --seed, " + words);
  }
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

Report merge_reports(const std::vector<std::string>& report_files,
                     const std::optional<KnownFailures>& known) {
  std::vector<ShardReport> shards = read_shards(report_files);
  const Report& first = shards.at(0).report;
  Report sum{.subject = first.subject,
             .nouns = first.nouns,
             .engine = first.engine,
             .seed = first.seed,
             .not_checked = first.not_checked,
             .remarks = first.remarks};
  std::set<std::string> backends;
  std::set<std::string> devices;
  for (ShardReport& shard : shards) {
    for (Finding& finding : shard.report.findings)
      finding.is_known = known ? known->contains(finding.failure) : finding.is_known;
    add(sum, shard);
    if (!shard.report.backend.empty()) backends.insert(shard.report.backend);
    if (!shard.report.device.empty()) devices.insert(shard.report.device);
  }
  sum.backend = absl::StrJoin(backends, ", ");
  sum.device = absl::StrJoin(devices, ", ");
  note_missing(sum, shards);
  // The shards have not said so if their failures have become known since.
  note_gaps(sum, Identity{}.idle_words);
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

}  // namespace kvproof::search
