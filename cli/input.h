// What every reader of a user's file needs.
#pragma once

#include "base/files/json_input.h"

namespace kvproof::cli {

using files::check_version;
using files::Dialect;
using files::Field;
using files::InputError;
using files::kFormatVersion;
using files::Object;
using files::read_json;
using files::read_json_lines;
using files::read_json_text;

}  // namespace kvproof::cli
