// Tokens in JSON: a list of numbers, runs and items.
#pragma once

#include "base/files/json_input.h"
#include "kvproof/tokens.h"
#include "kvproof/units.h"

namespace kvproof::files {

// In a prompt, and in all rows of a step. Above any max_model_len, so that refusals can be written.
inline constexpr int32_t kMostTokens = 2 * kMaxModelLen;

Tokens read_tokens(const Field& field);
nlohmann::ordered_json to_json(const Tokens& tokens);

}  // namespace kvproof::files
