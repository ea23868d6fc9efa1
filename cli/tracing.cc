// `kvproof trace`: serves the requests of a trace, and counts their hits.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "cli/checking.h"
#include "cli/geometry_flags.h"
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
  std::optional<search::Report> report;
};

// Keeps no request, so a trace of any length takes the memory of its pool.
Tally count_hits(const Flags& flags, const std::optional<Config>& layout) {
  Tally tally;
  properties::SerialServer server(layout ? *layout
                                         : plain_config(flags, kMaxModelLen, kMostBlocks));
  read_trace(flags.file, flags.limit, flags.hash_block_size, [&](const TracedRequest& request) {
    ++tally.requests;
    tally.input_tokens += request.prompt.size();
    server.serve(request);
  });
  tally.served = server.served();
  return tally;
}

Tally verify(const Flags& flags, const std::optional<Config>& layout, Console& console) {
  const auto requests = read_trace_file(flags.file, flags.limit, flags.hash_block_size);
  const auto [served, history] =
      serve_concurrently(layout ? *layout : fitted_config(flags, requests), requests);
  Tally tally{std::ssize(requests), 0, served, check_and_shrink(history, flags, console)};
  if (served.refused_requests == tally.requests) {
    tally.report->note_problem("no request was served, so no token ran");
  } else if (served.refused_requests > 0) {
    tally.report->not_checked.push_back(counted(served.refused_requests, "refused request"));
  }
  for (const TracedRequest& request : requests) tally.input_tokens += request.prompt.size();
  return tally;
}

}  // namespace

Exit trace(const Flags& flags, Console& console) {
  const std::optional<Config> layout =
      config_of(flags, {"--block-size", "--num-blocks", "--max-model-len"});
  const auto [requests, input_tokens, served, report] =
      flags.verify ? verify(flags, layout, console) : count_hits(flags, layout);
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
    if (report) object.update(to_json(*report, search::Detail::kBrief));
    print_json(object, console);
  } else {
    console.results << absl::StrFormat(
        "%s, %s, %s (%.1f%%), %.3f s in the manager\n", counted(requests, "request"),
        counted(input_tokens, "input token"), counted(served.hit_tokens, "hit token"),
        100.0 * static_cast<double>(served.hit_tokens) /
            static_cast<double>(std::max<int64_t>(input_tokens, 1)),
        served.manager_seconds);
    if (report) print_brief(*report, flags, console);
  }
  return report ? exit_of(*report) : Exit::kHolds;
}

}  // namespace kvproof::cli
