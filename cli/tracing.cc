// `kvproof trace`: serves the requests of a trace, and counts their hits.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/files/saving.h"
#include "cli/checking.h"
#include "cli/geometry_flags.h"
#include "cli/hit_curve.h"
#include "cli/input.h"
#include "cli/trace_file.h"
#include "properties/search/reports/report_file.h"

namespace kvproof::cli {
namespace {

using properties::counted;
using properties::Served;
using properties::TracedRequest;

constexpr int32_t kPlainBlockTokens = 16;
constexpr int32_t kMostBlocks = std::numeric_limits<int32_t>::max();

// One full-attention group. The flags overrule both sizes.
Config plain_config(const Flags& flags, int32_t max_model_len, int32_t blocks) {
  constexpr int32_t kTokenBytes = 16;
  const int32_t block_tokens = flags.block_size.value_or(kPlainBlockTokens);
  return {
      .block_tokens = block_tokens,
      .max_model_len = flags.max_model_len.value_or(max_model_len),
      .max_requests = 16,
      .pools = {{.num_blocks = flags.num_blocks.value_or(blocks),
                 .stride_bytes = {int64_t{kTokenBytes} * block_tokens}}},
      .groups = {{.name = "attention", .page_tokens = block_tokens, .latent_bytes = kTokenBytes}}};
}

// A check backs its pool and tables with memory, so they are just large enough.
Config fitted_config(const Flags& flags, std::span<const TracedRequest> requests) {
  constexpr int32_t kSpareTokens = 64;  // For the decode steps.
  int32_t longest = 0;
  int64_t blocks = 0;
  for (const TracedRequest& request : requests) {
    longest = std::max(longest, request.prompt.size());
    blocks +=
        (request.prompt.size() + kSpareTokens) / flags.block_size.value_or(kPlainBlockTokens) + 1;
  }
  return plain_config(flags, std::min(longest + kSpareTokens, kMaxModelLen),
                      static_cast<int32_t>(std::min<int64_t>(blocks, kMostBlocks)));
}

struct Tally {
  int64_t requests = 0;
  int64_t input_tokens = 0;
  Served served;
  std::vector<std::string> warnings;
  std::optional<search::Report> report;
  std::optional<HitCurve> curve;
};

Tally read_requests(const Flags& flags, Console& console,
                    const std::function<void(TracedRequest)>& take) {
  const TraceReading reading{flags.limit, flags.hash_block_size, flags.has_session_deltas,
                             flags.shares_hash_ids};
  Progress progress = console.progress();
  Tally tally;
  tally.warnings = read_trace(flags.file, reading, [&](TracedRequest request) {
    ++tally.requests;
    tally.input_tokens += request.prompt.size();
    take(std::move(request));
    if (progress.is_due()) {
      progress.show(counted(tally.requests, "request") + ", " +
                    counted(tally.input_tokens, "input token"));
    }
  });
  return tally;
}

// Keeps no request, so a trace of any length takes the memory of its pool.
Tally count_hits(const Flags& flags, const Config& config, Console& console) {
  properties::SerialServer server(config);
  Tally tally =
      read_requests(flags, console, [&](const TracedRequest& request) { server.serve(request); });
  tally.served = server.served();
  return tally;
}

Config with_pools_of(int32_t blocks, Config config) {
  for (PoolConfig& pool : config.pools) pool.num_blocks = blocks;
  return config;
}

// Windows and states make a small pool's content no subset of a larger one's, so each size gets a
// run of its own. Only one pool is held at a time.
Tally sweep_pools(const Flags& flags, const Config& config, Console& console) {
  std::vector<int32_t> sizes = flags.pool_sizes;
  std::ranges::sort(sizes);
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  for (const int32_t blocks : sizes) {
    const absl::Status status = validate(with_pools_of(blocks, config));
    if (!status.ok()) throw InputError("--pool-sizes: " + std::string(status.message()));
  }
  std::vector<TracedRequest> requests;
  int32_t longest = 0;
  Tally tally = read_requests(flags, console, [&](TracedRequest request) {
    longest = std::max(longest, request.prompt.size());
    requests.push_back(std::move(request));
  });
  Progress progress = console.progress();
  const auto serve = [&](const Config& sized) {
    properties::SerialServer server(sized);
    for (const TracedRequest& request : requests) {
      server.serve(request);
      if (!progress.is_due()) continue;
      progress.show(absl::StrFormat("%s: request %d of %d",
                                    counted(sized.pools[0].num_blocks, "block"),
                                    &request - requests.data() + 1, requests.size()));
    }
    return server.served();
  };
  tally.served = serve(config);
  int32_t most = kMostBlocks;
  while (most > 1 && !validate(with_pools_of(most, config)).ok()) most /= 2;
  const bool is_unlimited = std::ranges::all_of(
      config.pools, [&](const PoolConfig& pool) { return pool.num_blocks >= most; });
  const Served unlimited = is_unlimited ? tally.served : serve(with_pools_of(most, config));

  HitCurve curve{tally.input_tokens, config.block_tokens, unlimited.hit_tokens};
  for (const int32_t blocks : sizes)
    curve.points.push_back({blocks, serve(with_pools_of(blocks, config))});
  const uint32_t longest_blocks = std::clamp(longest / config.block_tokens, 1, most);
  for (int64_t size = std::bit_floor(longest_blocks); sizes.empty() && size <= most; size *= 2) {
    const auto blocks = static_cast<int32_t>(size);
    const Served served = serve(with_pools_of(blocks, config));
    curve.points.push_back({blocks, served});
    if (served.hit_tokens >= unlimited.hit_tokens &&
        served.refused_requests <= unlimited.refused_requests) {
      break;
    }
  }
  tally.curve = std::move(curve);
  return tally;
}

Tally verify(const Flags& flags, const std::optional<Config>& layout, Console& console) {
  std::vector<TracedRequest> requests;
  Tally tally = read_requests(
      flags, console, [&](TracedRequest request) { requests.push_back(std::move(request)); });
  const auto [served, history] =
      serve_concurrently(layout ? *layout : fitted_config(flags, requests), requests);
  tally.served = served;
  tally.report = check_and_shrink(history, flags, console);
  if (served.refused_requests == tally.requests) {
    tally.report->note_problem("no request was served, so no token ran");
  } else if (served.refused_requests > 0) {
    tally.report->not_checked.push_back(counted(served.refused_requests, "refused request"));
  }
  return tally;
}

Tally serve_trace(const Flags& flags, Console& console) {
  const std::optional<Config> layout =
      config_of(flags, {"--block-size", "--num-blocks", "--max-model-len"});
  if (flags.verify) return verify(flags, layout, console);
  const Config config = layout ? *layout : plain_config(flags, kMaxModelLen, kMostBlocks);
  const bool sweeps = flags.sweep || !flags.pool_sizes.empty() || !flags.plot.empty();
  return sweeps ? sweep_pools(flags, config, console) : count_hits(flags, config, console);
}

void add_curve(const HitCurve& curve, nlohmann::ordered_json& object) {
  object["unlimited_hit_tokens"] = curve.unlimited_hit_tokens;
  for (const auto& [blocks, served] : curve.points) {
    object["sweep"].push_back({{"num_blocks", blocks},
                               {"hit_tokens", served.hit_tokens},
                               {"refused_requests", served.refused_requests}});
  }
}

}  // namespace

Exit trace(const Flags& flags, Console& console) {
  const auto [requests, input_tokens, served, warnings, report, curve] =
      serve_trace(flags, console);
  for (const std::string& warning : warnings)
    console.notes << "kvproof: warning: " << warning << "\n";
  if (served.refused_requests > 0) {
    console.notes << "kvproof: " << with_commas(served.refused_requests)
                  << " of the requests are longer than max_model_len or do not fit a pool; they "
                     "hit nothing\n";
  }
  if (flags.json) {
    nlohmann::ordered_json object = {{"requests", requests},
                                     {"input_tokens", input_tokens},
                                     {"hit_tokens", served.hit_tokens},
                                     {"refused_requests", served.refused_requests},
                                     {"manager_seconds", served.manager_seconds}};
    object["warnings"] = warnings;
    if (curve) add_curve(*curve, object);
    if (report) object.update(to_json(*report, search::Detail::kBrief));
    print_json(object, console);
  } else {
    console.results << absl::StrFormat(
        "%s, %s, %s (%.1f%%), %.3f s in the manager\n", counted(requests, "request"),
        counted(input_tokens, "input token"), counted(served.hit_tokens, "hit token"),
        hit_percent(served.hit_tokens, input_tokens), served.manager_seconds);
    if (curve) console.results << "\n" << table_of(*curve);
    if (report) print_brief(*report, flags, console);
  }
  if (curve && !flags.plot.empty()) {
    files::save(flags.plot, svg_of(*curve));
    console.notes << "kvproof: the plot is in " << flags.plot << "\n";
  }
  return report ? exit_of(*report) : Exit::kHolds;
}

}  // namespace kvproof::cli
