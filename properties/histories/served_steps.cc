#include "properties/histories/served_steps.h"

#include <map>
#include <utility>

#include "properties/cache/implementation.h"

namespace kvproof::contracts {

std::vector<ServedStep> served_steps(const properties::History& history) {
  const Config& config = history.config;
  const std::unique_ptr<Subject> manager =
      properties::shipped_implementation().make_manager(config);
  std::map<RequestId, ServedRow> requests;
  std::vector<ServedStep> steps;
  int64_t operations = 0;
  for (const Operation& operation : history.operations) {
    ++operations;
    const auto* step = std::get_if<Step>(&operation);
    // Settling releases blocks that the step still reads.
    const CacheView before = step == nullptr ? CacheView{} : manager->view();
    const Result result = manager->apply(operation);
    if (!result.ok()) continue;
    if (const auto* create = std::get_if<Create>(&operation)) {
      const Prefix hit{create->match.prompt.slice(0, result.hit_tokens), create->match.scope};
      requests[create->request] = {{}, create->request, hit, result.hit_tokens};
    }
    if (const auto* fork = std::get_if<Fork>(&operation)) {
      (requests[fork->child] = requests.at(fork->request)).request = fork->child;
    }
    if (step == nullptr) continue;
    ServedStep& served = steps.emplace_back(ServedStep{operations});
    for (const auto& [id, tokens, drafts] : step->rows) {
      if (id) requests.at(*id).prefix.tokens.append(tokens);
      ServedRow row = id ? requests.at(*id) : ServedRow{};
      row.batch = manager->commands().batch[served.rows.size()];
      for (int32_t group = 0; id && group < config.group_count(); ++group) {
        row.blocks.push_back(model::locked_blocks(config, group, before.requests.at(*id)));
      }
      served.rows.push_back(std::move(row));
    }
  }
  return steps;
}

}  // namespace kvproof::contracts
