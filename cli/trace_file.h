// Request traces in the Mooncake format, which Qwen-Bailian's share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "properties/cache/workload.h"

namespace kvproof::cli {

// Makes tokens that agree where the hash ids do. `id_tokens` is the tokens that one id stands for;
// without it, the lines must all fit 512, or all fit 16. The file "-" is standard input. Both
// throw InputError.
void read_trace(const std::string& file, std::optional<int64_t> limit,
                std::optional<int32_t> id_tokens,
                const std::function<void(const properties::TracedRequest&)>& take);
std::vector<properties::TracedRequest> read_trace_file(const std::string& file,
                                                       std::optional<int64_t> limit,
                                                       std::optional<int32_t> id_tokens);

}  // namespace kvproof::cli
