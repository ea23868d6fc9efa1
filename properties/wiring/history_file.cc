#include "properties/wiring/history_file.h"

#include <nlohmann/json.hpp>

#include "properties/histories/history_file.h"

namespace kvproof::wiring {
namespace {

History read_header(files::Object& fields, const Shape& shape) {
  constexpr int32_t kMostBlocks = 1 << 25;
  const std::optional<files::Field> wiring = fields.find("wiring");
  if (!wiring) fields.field().fail("this is not a history of wiring, whose header has that field");
  files::check_version(fields.get("version"));
  search::read_settings(fields.find("settings"));
  files::Object sizes(*wiring);
  const int32_t blocks = sizes.get("usable_blocks").int32(1, kMostBlocks);
  const int32_t requests = sizes.get("max_requests").int32(1, kMaxRequests);
  const std::optional<files::Field> partial_reuse = sizes.find("partial_reuse");
  sizes.finish();
  try {
    History history{config_of(shape, blocks, requests)};
    history.config.partial_reuse = partial_reuse && partial_reuse->boolean();
    return history;
  } catch (const std::invalid_argument& error) {
    wiring->fail(error.what());
  }
}

}  // namespace

History read_history_text(std::string_view text, const std::string& name, const Shape& shape) {
  std::optional<History> history;
  files::read_json_lines_text(name, text, [&](const files::Field& line) {
    files::Object fields(line);
    if (history) {
      history->operations.push_back(properties::read_operation(fields));
    } else {
      history = read_header(fields, shape);
    }
    fields.finish();
    return true;
  });
  if (!history)
    throw files::InputError(name + ":1: version: is missing; the file has no header line");
  return std::move(*history);
}

std::string to_json_lines(const History& history, const search::Settings& settings) {
  using nlohmann::ordered_json;
  const PoolConfig& pool = history.config.pools[0];
  ordered_json header = {{"version", files::kFormatVersion},
                         {"wiring",
                          {{"usable_blocks", pool.num_blocks - pool.first_block},
                           {"max_requests", history.config.max_requests}}},
                         {"settings", settings}};
  if (history.config.partial_reuse) header["wiring"]["partial_reuse"] = true;
  std::string text = header.dump(-1, ' ', false, ordered_json::error_handler_t::replace) + "\n";
  for (const Operation& operation : history.operations) text += properties::to_json_line(operation);
  return text;
}

}  // namespace kvproof::wiring
