// Each token of an operation's step in each group, with the blocks that the model writes it
// through.
#pragma once

#include <cstdint>
#include <optional>

#include "model/addresses.h"
#include "model/attention.h"
#include "properties/cache/evidence.h"

namespace kvproof::properties {

struct StepToken {
  int32_t group = 0;
  std::optional<RequestId> request;  // None for padding, which has no blocks.
  const model::BlockList& blocks;
  Position position;
  // Whether the step leaves its cell written. A later token may replace a state or a ring's row.
  bool is_kept = false;
  size_t index = 0;  // In [group, token of the batch].
};

// The batch must have been checked against the step.
template <class Visit>
void for_each_step_token(const Evidence& evidence, Visit visit) {
  const Step* step = evidence.step();
  size_t index = 0;
  for (int32_t group = 0; step != nullptr && group < evidence.config.group_count(); ++group) {
    for (size_t at = 0; at < step->rows.size(); ++at) {
      const std::optional<RequestId> request = step->rows[at].request;
      const auto [table_row, first, count, drafts] = evidence.commands.batch[at];
      const model::BlockList own =
          request
              ? model::locked_blocks(evidence.config, group, evidence.before.requests.at(*request))
              : model::BlockList();
      const model::Footprint written =
          model::writes(model::policy_of(evidence.config, group), {first, count, drafts});
      for (int32_t after = count - 1; after >= 0; --after) {
        const Position position{first.value + count - 1 - after};
        const auto through = [&](const model::BlockList& blocks) {
          visit(StepToken{group, request, blocks, position, written.contains(position), index++});
        };
        after >= drafts
            ? through(own)
            : through(model::blocks_to_write(evidence.config, group, own, drafts, after));
      }
    }
  }
}

}  // namespace kvproof::properties
