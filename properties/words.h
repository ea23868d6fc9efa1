// How reports name things.
#pragma once

#include <string>

#include "kvproof/config.h"
#include "kvproof/operation.h"

namespace kvproof::properties {

std::string words(RequestId request);
std::string words(BlockId block);
std::string words(const Tokens& tokens);
std::string words(const Prefix& prefix);
std::string words(const Result& result);
// As in: step r0 [0..3], r1 [7]
std::string words(const Operation& operation);
// As in: group "index" (pooled)
std::string group_words(const Config& config, int32_t group);
// In quotes, with control characters escaped.
std::string quoted(const std::string& text);

// The place, and below it both sides.
std::string mismatch(const std::string& place, const std::string& expected,
                     const std::string& found);

}  // namespace kvproof::properties
