// Request traces: those of Mooncake, Qwen-Bailian, AIPerf, Dynamo and kv-cache-tester.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "properties/cache/workload.h"

namespace kvproof::cli {

// What the user says of a trace. Where a field is empty, the file decides.
struct TraceReading {
  std::optional<int64_t> limit;
  std::optional<int32_t> id_tokens;  // The tokens that one hash id stands for.
  std::optional<bool> has_deltas;    // Whether a session's later rows hold only their new tokens.
  std::optional<bool> shares_ids;    // Whether ids mean the same in every conversation and file.
};

// Makes tokens that agree where the hash ids do, and returns warnings. The path is a file, a folder
// of them, or "-" for standard input. Both throw InputError.
std::vector<std::string> read_trace(const std::string& path, const TraceReading& reading,
                                    const std::function<void(properties::TracedRequest)>& take);
std::vector<properties::TracedRequest> read_trace_file(const std::string& file,
                                                       std::optional<int64_t> limit,
                                                       std::optional<int32_t> id_tokens);

}  // namespace kvproof::cli
