// The command that visits every state within small bounds.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/check_flags.h"
#include "cli/input.h"
#include "cli/report.h"
#include "properties/cache/explorer/built_in_spaces.h"
#include "properties/cache/explorer/explorer.h"
#include "properties/histories/config_file.h"
#include "properties/histories/presets.h"
#include "properties/search/reports/report_file.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using explorer::Coverage;
using explorer::Ending;
using explorer::Explored;
using explorer::Space;
using nlohmann::ordered_json;

void apply_bounds(const Flags& flags, Space& space) {
  Config& config = space.config;
  config.max_requests = flags.max_num_seqs.value_or(config.max_requests);
  config.max_model_len = flags.max_model_len.value_or(config.max_model_len);
  for (PoolConfig& pool : config.pools)
    pool.num_blocks = flags.num_blocks.value_or(pool.num_blocks);
  space.token_values = flags.token_values.value_or(space.token_values);
  for (const auto& [name, is_on] : explorer::kExtraNames) {
    if (!flags.features.empty()) space.extras.*is_on = std::ranges::count(flags.features, name) > 0;
  }
}

std::vector<Space> spaces_of(const Flags& flags) {
  const std::optional<Config> preset = properties::find_preset(flags.preset);
  std::vector<Space> spaces =
      !flags.config.empty()
          ? std::vector<Space>{{flags.config, properties::read_config_file(flags.config)}}
      : preset ? explorer::scaled_down(flags.preset, *preset)
               : explorer::default_spaces();
  for (Space& space : spaces) {
    apply_bounds(flags, space);
    if (const std::optional<std::string> flaw = explorer::flaw_of(space)) {
      throw InputError(
          StrCat(space.name, ": ", *flaw,
                 " (--max-num-seqs, --num-blocks, --max-model-len and --token-values set "
                 "the bounds)"));
    }
  }
  return spaces;
}

std::vector<std::string> feature_names(const Space& space) {
  const Config& config = space.config;
  std::vector<std::string> names;
  for (const auto& [name, is_on] : {std::pair("drafts", config.draft_tokens > 0),
                                    std::pair("partial_reuse", config.partial_reuse),
                                    std::pair("host_tier", config.has_host_tier()),
                                    std::pair("context_parallel", config.ranks > 1)}) {
    if (is_on) names.emplace_back(name);
  }
  for (const auto& [name, is_on] : explorer::kExtraNames) {
    if (space.extras.*is_on) names.emplace_back(name);
  }
  return names;
}

int32_t device_blocks(const Config& config) {
  int32_t blocks = 0;
  for (const PoolConfig& pool : config.pools) blocks += pool.blocks_in(Tier::kDevice);
  return blocks;
}

int64_t total(const Explored& explored, int64_t Coverage::* count) {
  int64_t sum = 0;
  for (const Coverage& coverage : explored.spaces) sum += coverage.*count;
  return sum;
}

// How far every space is covered, if not all are complete.
int32_t least_depth(const Explored& explored) {
  const auto order = [](const Coverage& one) { return std::pair(one.complete, one.depth); };
  return std::ranges::min(explored.spaces, {}, order).depth;
}

// The flag whose limit ended the search, or null.
const char* limit_of(Ending ending) {
  if (ending == Ending::kOutOfTime) return "--time";
  return ending == Ending::kOutOfStates ? "--max-states" : nullptr;
}

ordered_json bounds_json(const Space& space, const Coverage& coverage) {
  const Config& config = space.config;
  return {{"name", space.name},
          {"max_requests", config.max_requests},
          {"blocks", device_blocks(config)},
          {"block_tokens", config.block_tokens},
          {"max_model_len", config.max_model_len},
          {"token_values", space.token_values},
          {"features", feature_names(space)},
          {"states", coverage.states},
          {"transitions", coverage.transitions},
          {"device_runs", coverage.device_runs},
          {"depth", coverage.depth},
          {"complete", coverage.complete},
          {"config", properties::to_json(config)}};
}

ordered_json to_json(const std::vector<Space>& spaces, const Explored& explored,
                     const search::Report& report) {
  const char* limit = limit_of(explored.ending);
  ordered_json object = {{"states", total(explored, &Coverage::states)},
                         {"transitions", total(explored, &Coverage::transitions)},
                         {"device_runs", total(explored, &Coverage::device_runs)},
                         {"complete", explored.ending == Ending::kComplete},
                         {"gave_up_at", limit == nullptr ? ordered_json() : ordered_json(limit)},
                         {"seconds", report.seconds}};
  for (size_t at = 0; at < spaces.size(); ++at) {
    object["bounds"].push_back(bounds_json(spaces[at], explored.spaces[at]));
  }
  const ordered_json as_check = to_json(report, search::Detail::kBrief);
  object["reached"] = as_check.at("reached");
  object["failures"] = as_check.at("failures");
  for (ordered_json& failure : object["failures"]) {
    failure["bounds"] = spaces[explored.failed_space].name;
  }
  return object;
}

void print_bounds(const std::vector<Space>& spaces, const Explored& explored, std::ostream& out) {
  int width = 6;
  for (const Space& space : spaces) width = std::max(width, static_cast<int>(space.name.size()));
  out << absl::StrFormat(
      "  %-*s  %s\n", width, "bounds",
      "requests  blocks  block size  length  values     states  depth  complete  "
      "features");
  for (size_t at = 0; at < spaces.size(); ++at) {
    const Config& config = spaces[at].config;
    const Coverage& coverage = explored.spaces[at];
    const std::vector<std::string> features = feature_names(spaces[at]);
    out << absl::StrFormat(
        "  %-*s  %8d  %6d  %10d  %6d  %6d  %9s  %5d  %-8s  %s\n", width, spaces[at].name,
        config.max_requests, device_blocks(config), config.block_tokens, config.max_model_len,
        spaces[at].token_values, with_commas(coverage.states), coverage.depth,
        coverage.complete ? "yes" : "no", features.empty() ? "none" : absl::StrJoin(features, ","));
  }
}

std::string summary(const std::vector<Space>& spaces, const Explored& explored, double seconds) {
  const std::string counts = absl::StrFormat(
      "%s states and %s transitions, %.1f s", with_commas(total(explored, &Coverage::states)),
      with_commas(total(explored, &Coverage::transitions)), seconds);
  if (explored.ending == Ending::kComplete) return StrCat("OK  complete: ", counts);
  if (explored.ending == Ending::kFailure) {
    return StrCat("  in ", spaces[explored.failed_space].name, ", after ", counts);
  }
  return StrCat("UNDECIDED  gave up at ", limit_of(explored.ending), " after ", counts,
                "; no failure to depth ", least_depth(explored));
}

}  // namespace

Exit explore(const Flags& flags, Console& console) {
  explorer::Exploration exploration{
      .spaces = spaces_of(flags),
      .implementation = implementation_of(flags),
      .jobs = jobs_of(flags),
      .max_states = flags.max_states.value_or(explorer::kDefaultMaxStates)};
  if (flags.seconds) exploration.time = search::Seconds(*flags.seconds);
  Progress progress = console.progress();
  exploration.progress = [&](int64_t states, int32_t depth) {
    progress.show(StrCat(with_commas(states), " states, depth ", depth));
  };
  const Explored explored = explorer::explore(exploration);
  progress.erase();

  search::Report report{.seconds = progress.seconds()};
  for (size_t at = 0; at < properties::situations().size(); ++at)
    report.reached[properties::situations()[at]] = explored.reached.counts[at];
  if (explored.counterexample) add_counterexample(report, *explored.counterexample, flags, console);
  if (flags.json) {
    print_json(to_json(exploration.spaces, explored, report), console);
  } else {
    print_failure(report, console);
    console.results << summary(exploration.spaces, explored, report.seconds) << "\n";
    print_bounds(exploration.spaces, explored, console.results);
  }
  return limit_of(explored.ending) == nullptr ? exit_of(report) : Exit::kUndecided;
}

}  // namespace kvproof::cli
