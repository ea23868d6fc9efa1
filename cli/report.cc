#include "cli/report.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>
#include <system_error>

#include "base/files/saving.h"
#include "base/words.h"
#include "properties/histories/history_file.h"
#include "properties/search/rules.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using nlohmann::ordered_json;
using properties::situations;

constexpr int64_t kMostListedOperations = 20;

// What the operations alone do not show.
std::string feature_words(const properties::History& history) {
  const Config& config = history.config;
  int64_t host_blocks = 0;
  for (const PoolConfig& pool : config.pools) host_blocks += pool.host_blocks;
  return StrCat(
      config.partial_reuse ? ", partial reuse" : "",
      host_blocks == 0 ? "" : StrCat(", a host tier of ", host_blocks),
      config.ranks == 1
          ? ""
          : StrCat(", ", config.ranks, " ranks with an interleave of ", config.interleave_tokens),
      history.queue.depth == 0 ? "" : StrCat(", work queued in order ", history.queue.order));
}

}  // namespace

std::string describe(const kernels::Device& device, bool both_lane_counts) {
  const bool is_cpu = device.backend() == kernels::Backend::kCpu;
  return is_cpu && both_lane_counts ? "32 and 64 lanes per warp" : device.description();
}

std::string describe(const properties::Counterexample& found) {
  std::ostringstream out;
  const auto& [history, failure, unshrunk] = found;
  const int64_t count = std::ssize(history.operations);
  out << search::headline(failure.rule) << "\n";
  if (failure.operations > 0) {
    out << "  at operation " << failure.operations << " of " << count
        << (unshrunk > count ? StrCat(" (shrunk from ", unshrunk, ")") : "") << ": "
        << properties::words(history.operations[failure.operations - 1]) << "\n";
  }
  out << "  " << absl::StrReplaceAll(failure.detail, {{"\n", "\n  "}}) << "\n";
  if (failure.operations > 0 && failure.operations <= kMostListedOperations) {
    std::vector<std::string> groups(history.config.groups.size());
    for (int32_t at = 0; at < std::ssize(groups); ++at)
      groups[at] = properties::group_words(history.config, at);
    out << "  history, with " << history.config.block_tokens << "-token blocks and "
        << absl::StrJoin(groups, ", ") << feature_words(history) << ":\n";
    for (int64_t at = 0; at < failure.operations; ++at) {
      out << absl::StrFormat("  %4d  %s\n", at + 1, properties::words(history.operations[at]));
    }
  }
  return out.str();
}

void print_situations(const std::vector<std::pair<std::string, int64_t>>& counts, bool verbose,
                      std::ostream& out) {
  const auto missed =
      std::ranges::count_if(counts, [](const auto& one) { return one.second == 0; });
  out << "  reached " << std::ssize(counts) - missed << " of " << counts.size() << " situations"
      << (verbose || missed == 0 ? "" : " (--verbose lists them)") << "\n";
  if (!verbose) return;
  for (const auto& [name, count] : counts)
    out << absl::StrFormat("  %12s  %s\n", with_commas(count), name);
}

void save_counterexample(Report& report, const Flags& flags, Console& console) {
  if (!report.findings.counterexample) return;
  const std::string text = to_json_lines(report.findings.counterexample->history);
  try {
    report.file =
        files::save_history(flags.out, report.findings.counterexample->failure.rule, text);
  } catch (const std::system_error& error) {
    console.notes << "kvproof: " << error.what() << ". Here is the history:\n" << text;
  }
}

Exit save_picture(const std::string& page, Exit exit, const Flags& flags, Console& console) {
  try {
    files::save(flags.html, page);
    console.notes << "kvproof: the picture is in " << flags.html << "\n";
    return exit;
  } catch (const std::system_error& error) {
    console.notes << "kvproof: " << error.what() << "\n";
    return exit == Exit::kHolds ? Exit::kUndecided : exit;
  }
}

std::string subject_name(const std::string& fault) {
  return fault.empty() ? "kvproof" : StrCat("kvproof with ", fault);
}

ordered_json to_json(const Report& report) {
  const properties::Findings& findings = report.findings;
  ordered_json object = {{"backend", report.backend}, {"device", report.device}};
  if (report.seed) object["seed"] = *report.seed;
  object["complete"] = report.stopped_by == nullptr;
  object["histories"] = findings.histories;
  object["operations"] = findings.operations;
  object["seconds"] = report.seconds;
  for (size_t at = 0; at < situations().size(); ++at)
    object["reached"][situations()[at]] = findings.reached.counts[at];
  object["failures"] = ordered_json::array();
  if (const auto& found = findings.counterexample) {
    object["failures"].push_back(
        {{"invariant", found->failure.rule},
         {"operations", found->failure.operations},
         {"file", report.file.empty() ? ordered_json() : ordered_json(report.file)},
         {"detail", found->failure.detail}});
  }
  return object;
}

void print_counterexample(const Report& report, const Flags& flags, std::ostream& out) {
  if (!report.findings.counterexample) return;
  out << describe(*report.findings.counterexample);
  if (report.file.empty()) return;
  out << "  replay: kvproof replay " << shell_word(report.file) << " --backend " << report.backend
      << (flags.fault.empty() ? "" : " --fault " + flags.fault) << "\n";
}

void print(const Report& report, const Flags& flags, Console& console) {
  const properties::Findings& findings = report.findings;
  std::ostream& out = console.results;
  print_counterexample(report, flags, out);
  if (report.stopped_by != nullptr) out << "INCOMPLETE  stopped by " << report.stopped_by << "\n";
  out << (report.exit() == Exit::kHolds ? "OK  " : "  after ") << with_commas(findings.operations)
      << " operations in " << with_commas(findings.histories)
      << (findings.histories == 1 ? " history, " : " histories, ")
      << absl::StrFormat("%.1f s, on %s (%s)", report.seconds, report.backend, report.device)
      << (report.seed ? StrCat(", seed ", *report.seed) : "") << "\n";
  if (findings.counterexample) return;
  std::vector<std::pair<std::string, int64_t>> counts(situations().size());
  for (size_t at = 0; at < counts.size(); ++at)
    counts[at] = {situations()[at], findings.reached.counts[at]};
  print_situations(counts, flags.verbose, out);
}

void print_json(const ordered_json& value, Console& console) {
  // A file's name need not be UTF-8.
  console.results << value.dump(2, ' ', false, ordered_json::error_handler_t::replace) << "\n";
}

double Progress::seconds() const {
  return properties::Seconds(std::chrono::steady_clock::now() - start_).count();
}

void Progress::show(const std::string& text) {
  if (!console_.shows_progress || seconds() - shown_at_ < 0.1) return;
  shown_at_ = seconds();
  console_.notes << absl::StrFormat("\r%5.0f s  %s\x1b[K", shown_at_, text) << std::flush;
}

void Progress::erase() {
  if (std::exchange(shown_at_, 0) > 0) console_.notes << "\r\x1b[K" << std::flush;
}

}  // namespace kvproof::cli
