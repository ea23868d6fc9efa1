#include "properties/search/settings.h"

#include <absl/strings/str_join.h>

namespace kvproof::search {

Settings read_settings(const std::optional<files::Field>& field) {
  Settings settings;
  if (!field) return settings;
  files::Object fields(*field);
  for (const std::string& name : fields.keys()) settings[name] = fields.get(name).text();
  return settings;
}

std::string settings_words(const Settings& settings) {
  return absl::StrJoin(settings, ", ", absl::PairFormatter("="));
}

Purpose purpose_of(std::string_view text, const std::string& name) {
  Purpose purpose;
  files::read_json_lines_text(name, text, [&](const files::Field& line) {
    files::Object fields(line);
    if (const auto contract = fields.find("contract")) purpose.contract = contract->text();
    purpose.is_wiring = fields.find("wiring").has_value();
    purpose.settings = read_settings(fields.find("settings"));
    return false;
  });
  return purpose;
}

}  // namespace kvproof::search
