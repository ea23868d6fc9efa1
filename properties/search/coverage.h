// A pass is a claim. This works out what a run covered, and whether that is enough to pass.
#pragma once

#include "properties/search/plan.h"

namespace kvproof::search {

// Lists what was not checked. If the run was whole, it also lists its shortfalls and notes its
// gaps.
void judge_coverage(Report& report, const Aims& aims, const Identity& identity, const Plan& plan,
                    bool was_whole);

// Unless there is a new failure, each shortfall is a problem, and so is having checked nothing.
void note_gaps(Report& report, const std::string& idle_words);

// Of the shards of a campaign, one runs the domain's extras.
inline bool runs_extras(const Plan& plan) { return !plan.given && plan.shard.remainder() == 0; }

}  // namespace kvproof::search
