// Request traces in the Mooncake format, which Qwen-Bailian's share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "properties/workload.h"

namespace kvproof::cli {

// Makes tokens that agree exactly where the hash ids do. `id_tokens` is the tokens that one id
// stands for; without it, the lines must all fit 512, or all fit 16. Throws InputError.
std::vector<properties::TracedRequest> read_trace_file(const std::string& file,
                                                       std::optional<int64_t> limit,
                                                       std::optional<int32_t> id_tokens);

}  // namespace kvproof::cli
