#include "properties/manager/aims.h"

#include "properties/manager/declaration.h"

namespace kvproof::managers {

search::Aims aims_of(const Declaration& declaration, bool schedules) {
  struct Situation {
    const char* name;
    bool applies;
    const char* needed_for = nullptr;
  };
  const bool reuses = declaration.reuses != Reuse::kNothing;
  const bool drafts = declaration.draft_tokens > 0;
  // Whether a manager copies blocks, say, it does not declare. That counts only once it is seen.
  const Situation situations[] = {
      {"a request decodes", true, "decoding"},
      {"a prefix is hit", reuses, "hits"},
      {"a hit is owed", reuses, "lost hits"},
      {"a block is given a new use", true, "eviction"},
      {"a draft is rejected", drafts, "drafts"},
      {"a request is forked", declaration.forks, "forks"},
      {"an event removes a block", declaration.events, "events"},
      {"a window leaves a block", has_group(declaration, GroupKind::kWindow), "windows that move"},
      {"a draft is accepted", drafts},
      {"a request finishes", true},
      {"a request is preempted", true},
      {"a request is aborted between steps", true},
      {"a scheduled request is aborted", declaration.aborts_scheduled},
      {"an executing request is aborted", declaration.aborts_executing},
      {"an admission is refused", !schedules},
      {"an extension is refused", !schedules},
      {"a preempted request hits its own output", declaration.reuses == Reuse::kComputedTokens},
      {"a hit ends inside a block",
       reuses && declaration.hit_alignment % declaration.groups[0].block_tokens != 0},
      {kRunsToItsEnd, true, "liveness"},
      {kLongContext, true, "long contexts"},
      {kLongestContext, true},
      {kManyRequests, true, "many requests"},
      {kHighBlock, true},
      {"an image is hit", declaration.images && reuses, "images"},
      {"a request is rewound", declaration.rewinds, "rewinds"},
      {"a request finishes with a step in flight", declaration.overlaps, "steps that overlap"},
      {"a transfer outlasts a step", declaration.transfers, "transfers"},
      {"a transfer fails", declaration.transfers_fail, "transfers that fail"},
      {"another engine's data is hit", declaration.remote, "data from another engine"},
      {kFirstStateIsRead, declaration.reads_first_state}};
  search::Aims aims{.left_out = declaration.not_checked};
  for (const auto& [name, applies, needed_for] : situations) {
    if (applies) aims.situations.emplace_back(name);
    if (applies && needed_for != nullptr) aims.needs.push_back({name, needed_for});
  }
  if (has_group(declaration, GroupKind::kSsm))
    aims.needs.push_back({kFirstStateIsRead, "states at position 0 (see reads_first_state)"});
  // A manager that promises no reuse may hit all the same.
  if (!reuses) {
    aims.needs.push_back({"a prefix is hit", "hits"});
    aims.left_out.emplace_back("lost hits");
  }
  return aims;
}

std::vector<std::string> undeclared_features(const Declaration& declaration) {
  std::vector<std::string> names;
  for (const auto& [name, is_declared] :
       {std::pair("drafts", declaration.draft_tokens > 0), std::pair("forks", declaration.forks),
        std::pair("salts", declaration.salts), std::pair("adapters", declaration.adapters),
        std::pair("events", declaration.events), std::pair("images", declaration.images),
        std::pair("rewinds", declaration.rewinds), std::pair("overlaps", declaration.overlaps),
        std::pair("transfers", declaration.transfers), std::pair("remote", declaration.remote),
        std::pair("aborts within a step",
                  declaration.aborts_scheduled || declaration.aborts_executing)}) {
    if (!is_declared) names.emplace_back(name);
  }
  return names;
}

}  // namespace kvproof::managers
