#include "properties/engine/serving/history_file.h"

#include <absl/strings/str_cat.h>

#include <nlohmann/json.hpp>

#include "base/files/token_lists.h"
#include "kvproof/config.h"

namespace kvproof::engines {
namespace {

using files::Field;
using files::Object;
using nlohmann::ordered_json;

constexpr int32_t kMostContextTokens = 1 << 16;
constexpr int32_t kMostSteps = 100'000;
constexpr int32_t kMostIds = 1 << 20;
constexpr int32_t kMostRanks = 64;
constexpr int32_t kMostDelayTurns = 1000;
constexpr int32_t kMostWaitSeconds = 1'000'000;

const std::vector<std::string>& side_names() {
  static const std::vector<std::string> names = {"both", "prefill", "decode"};
  return names;
}

Deployment read_deployment(const Field& field) {
  Object fields(field);
  Deployment deployment{.gpu = fields.get("gpu").text()};
  for (const Field& word : fields.get("command").items()) deployment.command.push_back(word.text());
  if (deployment.command.empty()) fields.get("command").fail("is empty");
  if (const auto environment = fields.find("environment")) {
    Object variables(*environment);
    for (const std::string& name : variables.keys()) {
      deployment.environment[name] = variables.get(name).text();
    }
  }
  fields.finish();
  return deployment;
}

Sizes read_sizes(const Field& field) {
  Object fields(field);
  const auto size = [&](const char* name, int32_t most) {
    const std::optional<Field> given = fields.find(name);
    return given ? given->int32(0, most) : 0;
  };
  const Sizes sizes{size("block_tokens", kMostContextTokens),
                    size("window_tokens", kMostContextTokens),
                    fields.get("max_model_len").int32(2, kMostContextTokens),
                    size("max_requests", kMaxRequests),
                    size("step_tokens", kMostContextTokens),
                    size("chunk_tokens", kMostContextTokens),
                    size("spare_blocks", kMostIds),
                    size("tensor_ranks", kMostRanks),
                    size("host_blocks", kMostContextTokens)};
  fields.finish();
  return sizes;
}

bool read_flag(Object& fields, const char* name) {
  const std::optional<Field> flag = fields.find(name);
  return flag && flag->boolean();
}

Tokens read_text_tokens(const Field& field, Token least) {
  Tokens tokens = files::read_tokens(field);
  if (!tokens.items().empty()) field.fail("has an item; list it under \"images\"");
  for (const auto [first, count] : tokens.runs()) {
    if (first >= least && count <= kVocabularySize - first) continue;
    field.fail(absl::StrCat("has a token that is not from ", least, " to ", kVocabularySize - 1));
  }
  return tokens;
}

Turn read_turn(Object& fields, int32_t max_model_len) {
  const Turn turn{read_text_tokens(fields.get("prompt"), 0),
                  read_text_tokens(fields.get("output"), kStopToken + 1),
                  read_flag(fields, "stops")};
  if (turn.prompt.empty()) fields.get("prompt").fail("has no token");
  if (turn.output_tokens() == 0) fields.get("output").fail("has no token");
  if (turn.prompt.size() + turn.output_tokens() > max_model_len) {
    fields.get("prompt").fail("with the output, it is longer than max_model_len");
  }
  return turn;
}

Arrive read_arrive(Object& fields, int64_t request, int32_t max_model_len) {
  Arrive arrive{request, read_turn(fields, max_model_len)};
  if (const auto salt = fields.find("salt")) arrive.scope.salt = salt->bits();
  if (const auto adapter = fields.find("adapter"))
    arrive.scope.adapter = adapter->int32(1, kMostIds);
  if (const auto priority = fields.find("priority")) arrive.priority = priority->int32(0);
  arrive.is_random = read_flag(fields, "random");
  arrive.streams = read_flag(fields, "streams");
  const std::optional<Field> images = fields.find("images");
  int32_t end = 0;
  for (const Field& item : images ? images->items() : std::vector<Field>()) {
    Object image(item);
    const int32_t position = image.get("position").int32(end, arrive.turn.prompt.size() - 1);
    const int32_t room = std::min(kMostImageTokens, arrive.turn.prompt.size() - position);
    arrive.images.push_back(
        {position, image.get("tokens").int32(1, room), image.get("id").int32(0, 255)});
    image.finish();
    end = position + arrive.images.back().tokens;
  }
  return arrive;
}

Delay read_delay(Object& fields) {
  const auto turns = [&](const char* name) {
    const std::optional<Field> given = fields.find(name);
    return given ? given->int32(0, kMostDelayTurns) : 0;
  };
  Delay delay{{turns("kernels"), turns("downloads"), turns("uploads"), turns("threads")}};
  if (const auto card = fields.find("card")) delay.card = card->int32(0, kMostRanks);
  return delay;
}

Operation read_operation(Object& fields, int32_t max_model_len) {
  static const std::vector<std::string> names = {"arrive", "extend", "step",  "abort",
                                                 "reset",  "pause",  "sleep", "drain",
                                                 "idle",   "delay",  "fail",  "wait"};
  const std::string& name = names[fields.get("op").choice(names)];
  if (name == "step") {
    const std::optional<Field> count = fields.find("count");
    const std::optional<Field> side = fields.find("side");
    return Step{count ? count->int32(1, kMostSteps) : 1,
                static_cast<Side>(side ? side->choice(side_names()) : 0)};
  }
  if (name == "idle") return Idle{};
  if (name == "delay") return read_delay(fields);
  if (name == "fail") return Fail{};
  if (name == "wait") return Wait{fields.get("seconds").int32(0, kMostWaitSeconds)};
  if (name == "reset") return Reset{read_flag(fields, "preempts")};
  if (name == "pause") return Pause{};
  if (name == "sleep") return Sleep{};
  if (name == "drain") return Drain{};
  const int64_t request = fields.get("request").int32(0);
  if (name == "arrive") return read_arrive(fields, request, max_model_len);
  if (name == "extend") return Extend{request, read_turn(fields, max_model_len)};
  return Abort{request};
}

void put_if_set(ordered_json& line, const char* name, const auto& value) {
  if (value) line[name] = value;
}

ordered_json line_of_turn(const char* name, int64_t request, const Turn& turn) {
  ordered_json line = {{"op", name},
                       {"request", request},
                       {"prompt", files::to_json(turn.prompt)},
                       {"output", files::to_json(turn.output)}};
  put_if_set(line, "stops", turn.stops);
  return line;
}

ordered_json line_of(const Arrive& op) {
  ordered_json line = line_of_turn("arrive", op.request, op.turn);
  if (op.scope.salt) line["salt"] = *op.scope.salt;
  if (op.scope.adapter) line["adapter"] = *op.scope.adapter;
  for (const auto [position, tokens, id] : op.images) {
    line["images"].push_back({{"position", position}, {"tokens", tokens}, {"id", id}});
  }
  put_if_set(line, "priority", op.priority);
  put_if_set(line, "random", op.is_random);
  put_if_set(line, "streams", op.streams);
  return line;
}

ordered_json line_of(const Step& op) {
  ordered_json line = {{"op", "step"}, {"count", op.count}};
  if (op.side != Side::kBoth) line["side"] = side_names()[static_cast<size_t>(op.side)];
  return line;
}

ordered_json line_of(const Delay& op) {
  ordered_json line = {{"op", "delay"}};
  put_if_set(line, "kernels", op.pace.kernels);
  put_if_set(line, "downloads", op.pace.downloads);
  put_if_set(line, "uploads", op.pace.uploads);
  put_if_set(line, "threads", op.pace.threads);
  if (op.card) line["card"] = *op.card;
  return line;
}

ordered_json line_of(const Extend& op) { return line_of_turn("extend", op.request, op.turn); }
ordered_json line_of(const Idle& /*op*/) { return {{"op", "idle"}}; }
ordered_json line_of(const Fail& /*op*/) { return {{"op", "fail"}}; }
ordered_json line_of(const Wait& op) { return {{"op", "wait"}, {"seconds", op.seconds}}; }
ordered_json line_of(const Abort& op) { return {{"op", "abort"}, {"request", op.request}}; }
ordered_json line_of(const Reset& op) { return {{"op", "reset"}, {"preempts", op.preempts}}; }
ordered_json line_of(const Pause& /*op*/) { return {{"op", "pause"}}; }
ordered_json line_of(const Sleep& /*op*/) { return {{"op", "sleep"}}; }
ordered_json line_of(const Drain& /*op*/) { return {{"op", "drain"}}; }

}  // namespace

History read_history_text(std::string_view text, const std::string& name) {
  std::optional<History> history;
  files::read_json_lines_text(name, text, [&](const Field& line) {
    Object fields(line);
    if (history) {
      history->operations.push_back(read_operation(fields, history->sizes.max_model_len));
    } else {
      const std::optional<Field> engine = fields.find("engine");
      if (!engine) line.fail("this history is not for an engine");
      files::check_version(fields.get("version"));
      history = {read_deployment(*engine), read_sizes(fields.get("sizes"))};
    }
    fields.finish();
    return true;
  });
  if (history) return std::move(*history);
  throw files::InputError(name + ":1: version: is missing; the file has no header line");
}

std::optional<Deployment> deployment_of(std::string_view text, const std::string& name) {
  std::optional<Deployment> deployment;
  files::read_json_lines_text(name, text, [&](const Field& line) {
    if (const auto engine = Object(line).find("engine")) deployment = read_deployment(*engine);
    return false;
  });
  return deployment;
}

std::string to_json_lines(const History& history) {
  const auto& [command, gpu, environment] = history.deployment;
  const Sizes& sizes = history.sizes;
  const ordered_json header = {
      {"version", files::kFormatVersion},
      {"engine", {{"command", command}, {"gpu", gpu}, {"environment", environment}}},
      {"sizes",
       {{"block_tokens", sizes.block_tokens},
        {"window_tokens", sizes.window_tokens},
        {"max_model_len", sizes.max_model_len},
        {"max_requests", sizes.max_requests},
        {"step_tokens", sizes.step_tokens},
        {"chunk_tokens", sizes.chunk_tokens},
        {"spare_blocks", sizes.spare_blocks},
        {"tensor_ranks", sizes.tensor_ranks},
        {"host_blocks", sizes.host_blocks}}}};
  std::string text = header.dump(-1, ' ', false, ordered_json::error_handler_t::replace) + "\n";
  for (const Operation& operation : history.operations) {
    text += std::visit([](const auto& op) { return line_of(op); }, operation).dump() + "\n";
  }
  return text;
}

}  // namespace kvproof::engines
