// What happened in a history, for the reader of a failure.
#pragma once

#include <string>
#include <vector>

#include "properties/engine/serving/history.h"
#include "properties/search/failure.h"

namespace kvproof::engines {

// Empty for one that only steps.
std::string words(const Operation& operation);

// Of the operations alone, for a run that left no story.
std::vector<search::StoryLine> story_of_wishes(const History& history, int64_t operations);

// Whole lines. Of a long run of steps, only the ends are shown.
std::string story_lines(const std::vector<search::StoryLine>& story);

}  // namespace kvproof::engines
