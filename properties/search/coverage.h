// A pass is a claim. This works out what a run covered, and whether that is enough to pass.
#pragma once

#include "properties/search/plan.h"

namespace kvproof::search {

// Lists what was not checked. If the run was whole and has no new failure, it also notes as
// problems that it checked nothing, or did not reach what it was asked for.
void judge_coverage(Report& report, const Aims& aims, const Identity& identity, const Plan& plan,
                    bool was_whole);

// That part of the above which needs only the counts.
void note_if_nothing_held(Report& report, const std::string& idle_words);

// Of the shards of a campaign, one runs the domain's extras.
inline bool runs_extras(const Plan& plan) { return !plan.given && plan.shard.remainder() == 0; }

}  // namespace kvproof::search
