#include "properties/histories/history_file.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/files/token_lists.h"
#include "base/words.h"
#include "properties/histories/config_file.h"
#include "properties/histories/kernel_inputs/file.h"
#include "properties/histories/kernel_inputs/generator.h"

namespace kvproof::properties {
namespace {

using files::check_version;
using files::Field;
using files::InputError;
using files::kFormatVersion;
using files::kMostTokens;
using files::Object;
using files::read_tokens;
using nlohmann::ordered_json;

constexpr int32_t kMostPaddingTokens = 1 << 16;

RequestId read_request(const Field& field) {
  return RequestId{field.integer(0, std::numeric_limits<int64_t>::max())};
}

Probe read_probe(Object& fields) {
  Probe probe;
  if (const auto prompt = fields.find("prompt")) probe.prompt = read_tokens(*prompt);
  if (const auto salt = fields.find("salt")) probe.scope.salt = salt->bits();
  if (const auto adapter = fields.find("adapter")) probe.scope.adapter = adapter->bits();
  if (const auto limit = fields.find("limit")) probe.limit = limit->int32();
  return probe;
}

Step read_step(const Field& rows, bool settles) {
  Step step{.settles = settles};
  int32_t tokens = 0;
  for (const Field& row : rows.items()) {
    Object fields(row);
    if (const auto padding = fields.find("padding")) {
      step.rows.push_back({{}, Tokens(TokenRun{0, padding->int32(0, kMostPaddingTokens)})});
    } else {
      step.rows.push_back({read_request(fields.get("request")), read_tokens(fields.get("tokens"))});
      if (const auto drafts = fields.find("draft_tokens"))
        step.rows.back().draft_tokens = drafts->int32();
    }
    fields.finish();
    tokens += step.rows.back().tokens.size();
    if (tokens > kMostTokens) rows.fail(absl::StrCat("have more than ", kMostTokens, " tokens"));
  }
  return step;
}

Queueing read_queue(const Field& field) {
  Object fields(field);
  Queueing queue{fields.get("depth").int32(0, kMostQueuedOperations)};
  if (const auto order = fields.find("order")) queue.order = order->bits();
  fields.finish();
  return queue;
}

std::vector<KernelInput> read_kernel_inputs(Object& header) {
  std::vector<KernelInput> inputs;
  if (const auto seed = header.find("kernel_seed")) inputs = random_kernel_inputs(seed->bits());
  if (const auto list = header.find("kernel_inputs")) {
    for (const Field& item : list->items()) inputs.push_back(read_kernel_input(item));
  }
  return inputs;
}

ordered_json with_probe(ordered_json line, const Probe& probe) {
  if (!probe.prompt.empty()) line["prompt"] = files::to_json(probe.prompt);
  if (probe.scope.salt) line["salt"] = *probe.scope.salt;
  if (probe.scope.adapter) line["adapter"] = *probe.scope.adapter;
  if (probe.limit != Probe{}.limit) line["limit"] = probe.limit;
  return line;
}

ordered_json to_json(const Step& step) {
  ordered_json rows = ordered_json::array();
  for (const auto& [request, tokens, drafts] : step.rows) {
    rows.push_back(
        request ? ordered_json{{"request", request->value}, {"tokens", files::to_json(tokens)}}
                : ordered_json{{"padding", tokens.size()}});
    if (request && drafts != 0) rows.back()["draft_tokens"] = drafts;
  }
  return {{"op", step.settles ? "step" : "schedule"}, {"rows", rows}};
}

ordered_json to_json(const Operation& operation) {
  const auto on = [](const char* name, RequestId id) {
    return ordered_json{{"op", name}, {"request", id.value}};
  };
  return std::visit(
      Overloaded{[&](const Create& op) {
                   ordered_json line = with_probe(on("create", op.request), op.match);
                   if (op.priority != kDefaultPriority) line["priority"] = op.priority;
                   return line;
                 },
                 [&](const Resize& op) {
                   ordered_json line = on("resize", op.request);
                   line["capacity_tokens"] = op.capacity_tokens;
                   return line;
                 },
                 [&](const Commit& op) {
                   ordered_json line = on("commit", op.request);
                   line["length_tokens"] = op.length_tokens;
                   if (op.final) line["final"] = true;
                   return line;
                 },
                 [&](const Accept& op) {
                   ordered_json line = on("accept", op.request);
                   line["draft_tokens"] = op.draft_tokens;
                   return line;
                 },
                 [&](const Fork& op) {
                   ordered_json line = on("fork", op.request);
                   line["child"] = op.child.value;
                   return line;
                 },
                 [](const FailAllocation& op) {
                   return ordered_json{{"op", "fail_allocation"}, {"after", op.after}};
                 },
                 [&](const Prefetch& op) { return on("prefetch", op.request); },
                 [](const Probe& op) { return with_probe({{"op", "probe"}}, op); },
                 [](const Step& op) { return to_json(op); },
                 [](const Settle& /*op*/) { return ordered_json{{"op", "settle"}}; },
                 [&](const Resume& op) { return on("resume", op.request); },
                 [&](const Suspend& op) { return on("suspend", op.request); },
                 [&](const StopCommitting& op) { return on("stop_committing", op.request); },
                 [&](const Close& op) { return on("close", op.request); }},
      operation);
}

}  // namespace

Operation read_operation(Object& fields) {
  static const std::vector<std::string> names = {
      "create", "probe",    "resume", "suspend",  "resize",
      "step",   "schedule", "settle", "commit",   "stop_committing",
      "close",  "accept",   "fork",   "prefetch", "fail_allocation"};
  const std::string& name = names[fields.get("op").choice(names)];
  if (name == "probe") return read_probe(fields);
  if (name == "step" || name == "schedule") return read_step(fields.get("rows"), name == "step");
  if (name == "settle") return Settle{};
  if (name == "fail_allocation") return FailAllocation{fields.get("after").int32()};
  const RequestId request = read_request(fields.get("request"));
  if (name == "create") {
    const std::optional<Field> priority = fields.find("priority");
    return Create{request, read_probe(fields), priority ? priority->int32() : kDefaultPriority};
  }
  if (name == "commit") {
    const std::optional<Field> final = fields.find("final");
    return Commit{request, fields.get("length_tokens").int32(), final && final->boolean()};
  }
  if (name == "resize") return Resize{request, fields.get("capacity_tokens").int32()};
  if (name == "accept") return Accept{request, fields.get("draft_tokens").int32()};
  if (name == "fork") return Fork{request, read_request(fields.get("child"))};
  if (name == "prefetch") return Prefetch{request};
  if (name == "resume") return Resume{request};
  if (name == "suspend") return Suspend{request};
  if (name == "stop_committing") return StopCommitting{request};
  return Close{request};
}

History read_history_file(const std::string& file) {
  return read_history_text(files::read_text(file), file);
}

History read_history_text(std::string_view text, const std::string& name) {
  std::optional<History> history;
  files::read_json_lines_text(name, text, [&](const Field& line) {
    Object fields(line);
    if (!history && std::ranges::count(fields.keys(), "limits") > 0) {
      line.fail(
          "this history is for a manager of yours; give --subject, or give it to check_manager as "
          "`replay`");
    }
    if (history) {
      history->operations.push_back(read_operation(fields));
    } else {
      check_version(fields.get("version"));
      history = {read_config(fields.get("config"))};
      if (const auto queue = fields.find("queue")) history->queue = read_queue(*queue);
      history->kernel_inputs = read_kernel_inputs(fields);
    }
    fields.finish();
    return true;
  });
  if (!history) throw InputError(name + ":1: version: is missing; the file has no header line");
  return *history;
}

std::string to_json_line(const Operation& operation) { return to_json(operation).dump() + "\n"; }

std::string to_json_lines(const History& history) {
  ordered_json header = {{"version", kFormatVersion},
                         {"config", properties::to_json(history.config)}};
  const auto [depth, order] = history.queue;
  if (history.queue != Queueing{}) header["queue"] = {{"depth", depth}, {"order", order}};
  for (const KernelInput& input : history.kernel_inputs) {
    header["kernel_inputs"].push_back(properties::to_json(input));
  }
  std::string text = header.dump() + "\n";
  for (const Operation& operation : history.operations) text += to_json_line(operation);
  return text;
}

}  // namespace kvproof::properties
