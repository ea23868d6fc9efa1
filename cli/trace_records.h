// The objects of a trace file, be they one a line, over many lines, or in one list.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>

#include "cli/input.h"

namespace kvproof::cli {

// Only the keys that some format gives a meaning are kept, so the others cost no memory. In place
// of a list of hash ids stand its begin and end in `ids`.
struct TraceRecord {
  Field value;
  const std::deque<uint64_t>& ids;
};

// Goes on until `take` returns false. Throws InputError.
void read_trace_records(const std::string& file,
                        const std::function<bool(const TraceRecord&)>& take);

inline constexpr const char* kNoPrefixData =
    "it says nothing of which prompts share a prefix, so no hits can be counted";

}  // namespace kvproof::cli
