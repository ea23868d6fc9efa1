// The header of a file that holds a case of a user's kernel or wiring.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files/json_input.h"

namespace kvproof::search {

// What `--set NAME=VALUE` gives a subject. Only the subject's binding knows what they mean.
using Settings = std::map<std::string, std::string>;

Settings read_settings(const std::optional<files::Field>& field);
// As in "kv_dtype=bfloat16, page_tokens=16".
std::string settings_words(const Settings& settings);

// What a case's file says of the subject that it is for.
struct Purpose {
  std::string contract;  // Of a kernel.
  bool is_wiring = false;
  Settings settings;
};
// Throws files::InputError.
Purpose purpose_of(std::string_view text, const std::string& name);

}  // namespace kvproof::search
