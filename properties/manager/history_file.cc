#include "properties/manager/history_file.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/files/token_lists.h"

namespace kvproof::managers {
namespace {

using files::Field;
using files::Object;
using nlohmann::ordered_json;

int64_t read_id(const Field& field) {
  return field.integer(0, std::numeric_limits<int64_t>::max());
}

Tokens read_some_tokens(const Field& field, int32_t most, bool may_be_empty = false) {
  Tokens tokens = files::read_tokens(field);
  if (tokens.empty() && !may_be_empty) field.fail("has no token");
  if (tokens.size() > most) field.fail("makes the request longer than max_model_len");
  if (!tokens.items().empty()) field.fail("has an item, which a manager's history cannot have");
  return tokens;
}

Limits read_limits(const Field& field) {
  Object fields(field);
  const Limits limits{fields.get("num_blocks").int32(1),
                      fields.get("max_requests").int32(1, kMaxRequests),
                      fields.get("max_model_len").int32(2, kMaxModelLen),
                      fields.get("max_step_tokens").int32(1, kMaxModelLen)};
  fields.finish();
  return limits;
}

std::vector<Image> read_images(const Field& field, int32_t prompt_tokens) {
  std::vector<Image> images;
  int32_t end = 0;
  for (const Field& item : field.items()) {
    Object image(item);
    const int32_t position = image.get("position").int32(end, prompt_tokens - 1);
    images.push_back(
        {position, image.get("tokens").int32(1, prompt_tokens - position), image.get("id").bits()});
    image.finish();
    end = position + images.back().tokens;
  }
  return images;
}

Arrive read_arrive(Object& fields, int64_t request, int32_t max_model_len) {
  Arrive arrive{request, read_some_tokens(fields.get("prompt"), max_model_len)};
  arrive.output = read_some_tokens(fields.get("output"), max_model_len - arrive.prompt.size());
  if (const auto salt = fields.find("salt")) arrive.scope.salt = salt->bits();
  if (const auto adapter = fields.find("adapter")) arrive.scope.adapter = adapter->bits();
  if (const auto priority = fields.find("priority")) arrive.priority = priority->int32(0);
  const int32_t length = arrive.prompt.size();
  if (const auto images = fields.find("images")) arrive.images = read_images(*images, length);
  if (const auto remote = fields.find("remote_tokens"))
    arrive.remote_tokens = remote->int32(0, length);
  return arrive;
}

Step read_step(Object& fields) {
  Step step;
  if (const auto rows = fields.find("rows")) {
    for (const Field& item : rows->items()) {
      Object row(item);
      step.rows.push_back({read_id(row.get("request"))});
      if (const auto most = row.find("most_tokens")) step.rows.back().most_tokens = most->int32(1);
      row.finish();
    }
  }
  if (const auto drafts = fields.find("drafts")) step.drafts = drafts->int32(0, kMaxDraftTokens);
  if (const auto right = fields.find("right_drafts"))
    step.right_drafts = right->int32(0, step.drafts);
  if (const auto preempts = fields.find("preempts")) step.preempts = preempts->boolean();
  if (const auto id = fields.find("abort_scheduled")) step.abort_scheduled = read_id(*id);
  if (const auto id = fields.find("abort_executing")) step.abort_executing = read_id(*id);
  if (const auto steps = fields.find("store_steps"))
    step.store_steps = steps->int32(0, kMostTransferSteps);
  if (const auto steps = fields.find("load_steps"))
    step.load_steps = steps->int32(0, kMostTransferSteps);
  if (const auto failing = fields.find("failing")) step.failing = failing->int32(0);
  return step;
}

Operation read_operation(Object& fields, int32_t max_model_len) {
  static const std::vector<std::string> names = {"arrive", "step",   "preempt", "abort",
                                                 "fork",   "rewind", "finish"};
  const std::string& name = names[fields.get("op").choice(names)];
  if (name == "step") return read_step(fields);
  if (name == "finish") return Finish{};
  const int64_t request = read_id(fields.get("request"));
  if (name == "rewind") {
    return Rewind{request, fields.get("kept").int32(1, max_model_len),
                  read_some_tokens(fields.get("prompt"), max_model_len, true),
                  read_some_tokens(fields.get("output"), max_model_len)};
  }
  if (name == "arrive") return read_arrive(fields, request, max_model_len);
  if (name == "preempt") return Preempt{request};
  if (name == "abort") return Abort{request};
  return Fork{request, read_id(fields.get("child")),
              read_some_tokens(fields.get("output"), max_model_len)};
}

bool read_line(const Field& line, std::optional<History>& history) {
  Object fields(line);
  if (history) {
    history->operations.push_back(read_operation(fields, history->limits.max_model_len));
  } else {
    if (std::ranges::count(fields.keys(), "config") > 0) {
      line.fail(
          "this history is for kvproof's own manager; run `kvproof replay` on it, without "
          "--subject");
    }
    files::check_version(fields.get("version"));
    history = {read_limits(fields.get("limits"))};
  }
  fields.finish();
  return true;
}

ordered_json line_of(const Arrive& op) {
  ordered_json line = {{"op", "arrive"},
                       {"request", op.request},
                       {"prompt", files::to_json(op.prompt)},
                       {"output", files::to_json(op.output)}};
  if (op.scope.salt) line["salt"] = *op.scope.salt;
  if (op.scope.adapter) line["adapter"] = *op.scope.adapter;
  if (op.priority != 0) line["priority"] = op.priority;
  for (const auto [position, tokens, id] : op.images)
    line["images"].push_back({{"position", position}, {"tokens", tokens}, {"id", id}});
  if (op.remote_tokens != 0) line["remote_tokens"] = op.remote_tokens;
  return line;
}

ordered_json line_of(const Step& op) {
  ordered_json line = {{"op", "step"}};
  for (const auto [request, most_tokens] : op.rows) {
    line["rows"].push_back({{"request", request}});
    if (most_tokens != Step::Row{}.most_tokens) line["rows"].back()["most_tokens"] = most_tokens;
  }
  if (op.drafts != 0) line["drafts"] = op.drafts;
  if (op.right_drafts != 0) line["right_drafts"] = op.right_drafts;
  if (!op.preempts) line["preempts"] = false;
  if (op.abort_scheduled) line["abort_scheduled"] = *op.abort_scheduled;
  if (op.abort_executing) line["abort_executing"] = *op.abort_executing;
  if (op.store_steps != 0) line["store_steps"] = op.store_steps;
  if (op.load_steps != 0) line["load_steps"] = op.load_steps;
  if (op.failing != 0) line["failing"] = op.failing;
  return line;
}

ordered_json line_of(const Preempt& op) { return {{"op", "preempt"}, {"request", op.request}}; }
ordered_json line_of(const Abort& op) { return {{"op", "abort"}, {"request", op.request}}; }

ordered_json line_of(const Fork& op) {
  return {{"op", "fork"},
          {"request", op.request},
          {"child", op.child},
          {"output", files::to_json(op.output)}};
}

ordered_json line_of(const Rewind& op) {
  return {{"op", "rewind"},
          {"request", op.request},
          {"kept", op.kept},
          {"prompt", files::to_json(op.prompt)},
          {"output", files::to_json(op.output)}};
}

ordered_json line_of(const Finish& /*op*/) { return {{"op", "finish"}}; }

History with_header(std::optional<History> history, const std::string& name) {
  if (history) return std::move(*history);
  throw files::InputError(name + ":1: version: is missing; the file has no header line");
}

}  // namespace

History read_history_file(const std::string& file) {
  return read_history_text(files::read_text(file), file);
}

History read_history_text(std::string_view text, const std::string& name) {
  std::optional<History> history;
  files::read_json_lines_text(name, text,
                              [&](const Field& line) { return read_line(line, history); });
  return with_header(std::move(history), name);
}

std::string to_json_lines(const History& history) {
  const auto [num_blocks, max_requests, max_model_len, max_step_tokens] = history.limits;
  const ordered_json limits = {{"num_blocks", num_blocks},
                               {"max_requests", max_requests},
                               {"max_model_len", max_model_len},
                               {"max_step_tokens", max_step_tokens}};
  std::string text =
      ordered_json{{"version", files::kFormatVersion}, {"limits", limits}}.dump() + "\n";
  for (const Operation& operation : history.operations) {
    text += std::visit([](const auto& op) { return line_of(op); }, operation).dump() + "\n";
  }
  return text;
}

}  // namespace kvproof::managers
