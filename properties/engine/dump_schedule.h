// What a scheduler decided for one step, which is all that vLLM's crash log tells.
#pragma once

#include "properties/engine/dump.h"

namespace kvproof::contracts {

struct ScheduledRequest {
  std::string id;
  // A running request has only the blocks that this step adds to its rows.
  bool has_whole_rows = false;
  std::vector<std::vector<int64_t>> blocks;  // By group. Empty if it gets none.
  int64_t computed_tokens = 0;
  std::optional<int64_t> step_tokens;
};

struct Schedule {
  std::vector<ScheduledRequest> requests;
  std::optional<int64_t> total_tokens;  // Only if every request is known.
  bool is_cut_short = false;
  bool has_connector = false;
  std::optional<int64_t> block_tokens;
  std::string block_tokens_source;
  std::optional<int64_t> max_model_len;
  std::optional<int64_t> ranks;
  std::optional<int64_t> draft_tokens;
};

// `facts` are keys of a dump. With several groups, those are named 0, 1 and so on. Throws as the
// other `inspect` does.
Inspection inspect(const Schedule& schedule, DumpArrays facts);

}  // namespace kvproof::contracts
