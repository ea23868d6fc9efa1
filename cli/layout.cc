// The command that shows a deployment's geometry.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/words.h"
#include "cli/engine_layout.h"
#include "cli/engines.h"
#include "cli/geometry_flags.h"
#include "cli/report.h"
#include "kernels/layouts.h"
#include "model/addresses.h"
#include "properties/histories/config_file.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using nlohmann::ordered_json;

ordered_json describe_group(const proofs::Layout& layout, const GroupConfig& group) {
  // The table is as wide as its cells make it, even where they are not pages.
  Config by_cell = *layout.config;
  by_cell.groups = {group};
  if (group.entry_tokens > 1)
    by_cell.groups[0].page_tokens = layout.cell_tokens.value_or(group.page_tokens);
  const kernels::TableLayout table = kernels::table_layouts(by_cell)[0];
  const int64_t page_bytes = model::page_bytes(group);
  ordered_json object = {{"name", group.name},
                         {"kind", name_of(group.kind)},
                         {"layers", group.layers},
                         {"page_tokens", is_paged(group) ? group.page_tokens : table.page_tokens},
                         {"table_columns", table.columns},
                         {"page_bytes", page_bytes},
                         {"pool", group.pool},
                         {"tensor", group.tensor},
                         {"stride_bytes", by_cell.pools[group.pool].stride_bytes[group.tensor]},
                         {"bytes_per_token", 0.0}};
  if (is_paged(group))
    object["bytes_per_token"] = static_cast<double>(page_bytes) / group.page_tokens;
  if (group.kind == GroupKind::kWindow) object["window_tokens"] = group.window_tokens;
  if (group.chunk_tokens > 0) object["chunk_tokens"] = group.chunk_tokens;
  if (has_entries(group.kind)) object["entry_tokens"] = group.entry_tokens;
  return object;
}

ordered_json layout_json(const proofs::Layout& layout) {
  const Config& config = *layout.config;
  ordered_json object = {{"block_tokens", config.block_tokens},
                         {"max_model_len", config.max_model_len},
                         {"max_requests", config.max_requests}};
  double bytes_per_token = 0;
  for (const GroupConfig& group : config.groups) {
    object["groups"].push_back(describe_group(layout, group));
    bytes_per_token += group.layers * object["groups"].back()["bytes_per_token"].get<double>();
  }
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    object["pools"].push_back({{"num_blocks", config.pools[pool].num_blocks},
                               {"block_bytes", block_bytes(config, pool)}});
  }
  object["bytes_per_token"] = bytes_per_token;
  return object;
}

std::string number(const ordered_json& value) {
  const double exact = value;
  const auto whole = static_cast<int64_t>(exact);
  return static_cast<double>(whole) == exact ? with_commas(whole) : absl::StrFormat("%.2f", exact);
}

void print_table(const ordered_json& layout, std::ostream& out) {
  out << "blocks of " << number(layout["block_tokens"]) << " tokens; up to "
      << number(layout["max_requests"]) << " requests of " << number(layout["max_model_len"])
      << " tokens\n\n";
  static constexpr char kRow[] = "%-12s %-17s %6s %11s %8s %11s %12s %11s %11s\n";
  out << absl::StrFormat(kRow, "group", "kind", "layers", "page tokens", "columns", "page bytes",
                         "block stride", "bytes/token", "pool.tensor");
  for (const ordered_json& group : layout["groups"]) {
    const std::string name = properties::quoted(group["name"]);
    std::string kind = group["kind"];
    if (group.contains("chunk_tokens")) {
      kind = StrCat("chunks of ", number(group["chunk_tokens"]));
    } else if (group.contains("window_tokens")) {
      absl::StrAppend(&kind, " ", number(group["window_tokens"]));
    }
    if (group.contains("entry_tokens"))
      absl::StrAppend(&kind, " by ", number(group["entry_tokens"]));
    out << absl::StrFormat(kRow, name.substr(1, name.size() - 2), kind, number(group["layers"]),
                           kind == "ssm" ? "-" : number(group["page_tokens"]),
                           number(group["table_columns"]), number(group["page_bytes"]),
                           number(group["stride_bytes"]),
                           group["bytes_per_token"] == 0 ? "-" : number(group["bytes_per_token"]),
                           StrCat(number(group["pool"]), ".", number(group["tensor"])));
  }
  out << "\nSizes above are of one layer on one rank. In all layers, a token takes "
      << number(layout["bytes_per_token"]) << " bytes.\n";
  for (size_t at = 0; at < layout["pools"].size(); ++at) {
    const ordered_json& pool = layout["pools"][at];
    out << absl::StrFormat(
        "Pool %d has %s blocks of %s bytes (%.1f GiB).\n", at, number(pool["num_blocks"]),
        number(pool["block_bytes"]),
        pool["num_blocks"].get<double>() * pool["block_bytes"].get<double>() / 0x1p30);
  }
}

Exit layout_of_engine(const Flags& flags, Console& console) {
  const ordered_json answer = ask_engine(flags, "layout");
  if (flags.as_config && answer.at("config").is_null()) {
    throw InputError("--as-config: no group of this layout is of a kind that a config can have");
  }
  if (flags.as_config || flags.json) {
    print_json(answer.at(flags.as_config ? "config" : "layout"), console);
  } else {
    console.results << answer.at("text").get<std::string>();
  }
  for (const std::string group : flags.as_config ? answer.at("left_out") : ordered_json::array()) {
    console.notes << "kvproof: left out: " << group << "\n";
  }
  return Exit::kHolds;
}

}  // namespace

Exit layout(const Flags& flags, Console& console) {
  if (flags.subject.is_engine()) return layout_of_engine(flags, console);
  const proofs::Layout described = layout_of(flags, {});
  if (!described.config) throw InputError("name a layout with --model, --preset or --config");
  if (flags.as_config) {
    ordered_json file = {{"version", kFormatVersion}};
    file.update(properties::to_json(config_of(flags, {}).value()));
    print_json(file, console);
    return Exit::kHolds;
  }
  ordered_json object = layout_json(described);
  if (flags.read_model)
    object.update({{"family", flags.read_model->family}, {"traits", flags.read_model->traits}});
  flags.json ? print_json(object, console) : print_table(object, console.results);
  if (const std::optional<std::string> flaw = flaw_of(described)) {
    console.notes << "kvproof: this layout is wrong, as `kvproof prove` will show. " << *flaw
                  << "\n";
  }
  return Exit::kHolds;
}

}  // namespace kvproof::cli
