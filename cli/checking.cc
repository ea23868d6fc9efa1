// The commands that run histories: check, replay and trace.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "campaigns/signals.h"
#include "cli/check_flags.h"
#include "cli/geometry_flags.h"
#include "cli/history_file.h"
#include "cli/input.h"
#include "cli/report.h"
#include "cli/trace_file.h"
#include "properties/words.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using kernels::Backend;
using properties::Checker;
using properties::History;

constexpr int32_t kDefaultTraceBlockTokens = 16;

Backend backend_of(const Flags& flags) {
  return flags.backend ? *flags.backend : kernels::best_backend();
}

Report empty_report(const kernels::Device& device, bool both_lane_counts) {
  return {name_of(device.backend()), describe(device, both_lane_counts)};
}

Exit conclude(const Report& report, const Flags& flags, Console& console) {
  flags.json ? print_json(to_json(report), console) : print(report, flags, console);
  return report.exit();
}

properties::Findings check_one(const History& history, const Flags& flags, kernels::Device& device,
                               Progress& progress, std::ostream* results_of_operations) {
  const auto observe = [&](const Operation& operation, const Checker& checker) {
    if (results_of_operations != nullptr) {
      *results_of_operations << absl::StrFormat("%6d  %s -> %s\n", checker.operations(),
                                                properties::words(operation),
                                                properties::words(checker.last_result()));
    } else {
      progress.show(StrCat("operation ", with_commas(checker.operations()), " of ",
                           with_commas(std::ssize(history.operations))));
    }
    return true;
  };
  const properties::Verdict verdict =
      check_history(history, implementation_of(flags), device, observe);
  progress.erase();
  properties::Findings findings{1, verdict.operations, verdict.reached};
  if (verdict.failure) findings.counterexample = {history, *verdict.failure};
  return findings;
}

// One full-attention group, with room for every block of the trace unless the flags say otherwise.
Config plain_config(const Flags& flags, std::span<const properties::TracedRequest> requests) {
  constexpr int32_t kTokenBytes = 16;
  constexpr int32_t kSpareTokens = 64;  // For the decode steps of --verify.
  const int32_t block_tokens = flags.block_size.value_or(kDefaultTraceBlockTokens);
  int32_t longest = 0;
  int64_t blocks = 0;
  for (const properties::TracedRequest& request : requests) {
    longest = std::max(longest, request.prompt.size());
    blocks += (request.prompt.size() + kSpareTokens) / block_tokens + 1;
  }
  blocks = std::min<int64_t>(blocks, std::numeric_limits<int32_t>::max());
  return {
      .block_tokens = block_tokens,
      .max_model_len = flags.max_model_len.value_or(std::min(longest + kSpareTokens, kMaxModelLen)),
      .max_requests = 16,
      .pools = {{.num_blocks = flags.num_blocks.value_or(static_cast<int32_t>(blocks)),
                 .stride_bytes = {int64_t{kTokenBytes} * block_tokens}}},
      .groups = {{.name = "attention", .page_tokens = block_tokens, .latent_bytes = kTokenBytes}}};
}

Report verify(const History& history, const Flags& flags, Console& console) {
  const auto device = kernels::open_device(backend_of(flags));
  Report report = empty_report(*device, false);
  Progress progress(console);
  report.findings = check_one(history, flags, *device, progress, nullptr);
  if (auto& found = report.findings.counterexample) {
    found = shrink_failure(history, found->failure, implementation_of(flags), *device,
                           properties::Campaign{}.shrink_time);
  }
  report.seconds = progress.seconds();
  save_counterexample(report, flags, console);
  return report;
}

}  // namespace

Exit check(const Flags& flags, Console& console) {
  const bool is_campaign = flags.keep_going || flags.shard || flags.timeout_seconds ||
                           !(flags.corpus + flags.junit + flags.known + flags.subject).empty();
  if (is_campaign) return run_campaign(flags, console);
  const std::optional<Config> layout = config_of(flags, {});
  properties::Campaign campaign{.seed = seed_of(flags),
                                .layout = layout,
                                .features = features_of(flags, layout),
                                .implementation = implementation_of(flags),
                                .backend = backend_of(flags),
                                .jobs = jobs_of(flags),
                                .histories = flags.histories,
                                .operations = flags.operations,
                                .time = time_of(flags),
                                .shrink_time = properties::Seconds(flags.shrink_seconds)};
  const campaigns::StopSignals signals;
  campaign.is_stopped = [] { return campaigns::StopSignals::received() != nullptr; };
  Report report = empty_report(*kernels::open_device(campaign.backend), true);
  report.seed = campaign.seed;
  // Said first, so that a run which is killed can be repeated.
  console.notes << "checking on " << report.backend << ", seed " << campaign.seed << "\n"
                << std::flush;

  Progress progress(console);
  campaign.progress = [&](int64_t histories, int64_t operations) {
    progress.show(
        StrCat(with_commas(operations), " operations in ", with_commas(histories), " histories"));
  };
  report.findings = properties::run_campaign(campaign);
  report.stopped_by = campaigns::StopSignals::received();
  report.seconds = progress.seconds();
  progress.erase();
  save_counterexample(report, flags, console);
  return conclude(report, flags, console);
}

Exit replay(const Flags& flags, Console& console) {
  if (flags.timeout_seconds || !flags.subject.empty()) return replay_in_worker(flags, console);
  const History history = read_history_file(flags.file);
  const Backend backend = backend_of(flags);
  const auto device = kernels::open_device(backend);
  Report report = empty_report(*device, true);
  report.file = flags.file;
  Progress progress(console);
  std::ostream& results = flags.json ? console.notes : console.results;
  report.findings =
      check_one(history, flags, *device, progress, flags.verbose ? &results : nullptr);
  if (backend == Backend::kCpu && !report.findings.counterexample) {
    report.findings =
        check_one(history, flags, *kernels::open_device(backend, 64), progress, nullptr);
  }
  report.seconds = progress.seconds();
  return conclude(report, flags, console);
}

Exit trace(const Flags& flags, Console& console) {
  const std::optional<Config> layout =
      config_of(flags, {"--block-size", "--num-blocks", "--max-model-len"});
  const auto requests = read_trace_file(flags.file, flags.limit, flags.hash_block_size);
  const Config config = layout ? *layout : plain_config(flags, requests);
  const auto [served, history] = flags.verify
                                     ? serve_concurrently(config, requests)
                                     : properties::Schedule{serve_one_by_one(config, requests)};
  int64_t input_tokens = 0;
  for (const properties::TracedRequest& request : requests) input_tokens += request.prompt.size();
  if (served.refused_requests > 0) {
    console.notes << "kvproof: " << with_commas(served.refused_requests)
                  << " of the requests are longer than max_model_len or do not fit a pool; they "
                     "hit nothing\n";
  }
  const std::optional<Report> report =
      flags.verify ? std::optional(verify(history, flags, console)) : std::nullopt;

  if (flags.json) {
    nlohmann::ordered_json object = {{"requests", requests.size()},
                                     {"input_tokens", input_tokens},
                                     {"hit_tokens", served.hit_tokens},
                                     {"refused_requests", served.refused_requests},
                                     {"manager_seconds", served.manager_seconds}};
    if (report) object.update(to_json(*report));
    print_json(object, console);
  } else {
    console.results << absl::StrFormat(
        "%s requests, %s input tokens, %s hit tokens (%.1f%%), %.3f s in the manager\n",
        with_commas(std::ssize(requests)), with_commas(input_tokens),
        with_commas(served.hit_tokens),
        100.0 * static_cast<double>(served.hit_tokens) /
            static_cast<double>(std::max<int64_t>(input_tokens, 1)),
        served.manager_seconds);
    if (report) print(*report, flags, console);
  }
  return report ? report->exit() : Exit::kHolds;
}

}  // namespace kvproof::cli
