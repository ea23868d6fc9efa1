#include "properties/engine/serving/story.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/overloaded.h"
#include "base/words.h"

namespace kvproof::engines {
namespace {

using absl::StrCat;

constexpr size_t kStepsAtEachEnd = 3;
constexpr size_t kMostLines = 60;

std::string answer_words(const Turn& turn) {
  return StrCat(", to sample ", properties::words(turn.output),
                turn.stops ? " and the stop token" : "");
}

std::string arrival_words(const Arrive& op) {
  std::string text = StrCat(
      "r", op.request, " arrives with prompt ", properties::words(op.turn.prompt), " (",
      properties::counted(op.turn.prompt.size(), "token"), ")", properties::scope_words(op.scope));
  for (const auto [position, tokens, id] : op.images) {
    absl::StrAppend(&text, ", image ", id, " at ", position, "..", position + tokens - 1);
  }
  return StrCat(text, op.priority != 0 ? StrCat(", priority ", op.priority) : "",
                op.is_random ? ", temperature 1" : "", op.streams ? ", streaming" : "",
                answer_words(op.turn));
}

std::string delay_words(const Delay& op) {
  std::vector<std::string> parts;
  const auto add = [&](const char* what, int32_t turns) {
    if (turns > 0) parts.push_back(StrCat(what, " take ", properties::counted(turns, "step")));
  };
  add("kernels", op.pace.kernels);
  add("copies to the host", op.pace.downloads);
  add("copies to a card", op.pace.uploads);
  add("threads", op.pace.threads);
  return StrCat("from now on", op.card ? StrCat(", on card ", *op.card, ",") : "", " ",
                parts.empty() ? "all work is quick" : absl::StrJoin(parts, ", "));
}

}  // namespace

std::string words(const Operation& operation) {
  return std::visit(
      properties::Overloaded{
          [](const Arrive& op) { return arrival_words(op); },
          [](const Extend& op) {
            return StrCat("r", op.request, " streams in ", properties::words(op.turn.prompt),
                          answer_words(op.turn));
          },
          [](const Abort& op) { return StrCat("r", op.request, " is aborted"); },
          [](const Reset& op) {
            return StrCat("the prefix cache is reset",
                          op.preempts ? ", with the running requests" : "");
          },
          [](const Pause&) { return std::string("the engine pauses and resumes"); },
          [](const Sleep&) { return std::string("the engine sleeps and wakes"); },
          [](const Idle&) { return std::string("another replica is busy"); },
          [](const Delay& op) { return delay_words(op); },
          [](const Fail&) { return std::string("the next transfer is to fail"); },
          [](const Wait& op) { return properties::counted(op.seconds, "second") + " pass"; },
          [](const auto&) { return std::string(); }},
      operation);
}

std::vector<search::StoryLine> story_of_wishes(const History& history, int64_t operations) {
  std::vector<search::StoryLine> story;
  for (int64_t at = 0; at < std::min(operations, std::ssize(history.operations)); ++at) {
    const Operation& operation = history.operations[at];
    const auto* step = std::get_if<Step>(&operation);
    const std::string text =
        step != nullptr ? properties::counted(step->count, "step") : words(operation);
    story.push_back({at + 1, text.empty() ? "steps, until all requests end" : text});
  }
  return story;
}

std::string story_lines(const std::vector<search::StoryLine>& story) {
  std::vector<std::string> lines;
  for (size_t first = 0, end = 0; first < story.size(); first = end) {
    while (end < story.size() && story[end].operation == story[first].operation) ++end;
    const bool is_long = end - first > 2 * kStepsAtEachEnd + 1;
    for (size_t at = first; at < end; ++at) {
      const bool is_shown = !is_long || at < first + kStepsAtEachEnd || at + kStepsAtEachEnd >= end;
      if (is_shown) lines.push_back(story[at].text);
      if (is_long && at == first + kStepsAtEachEnd) lines.emplace_back("...");
    }
  }
  const size_t hidden = lines.size() > kMostLines ? lines.size() - kMostLines : 0;
  std::string text =
      hidden == 0 ? "" : StrCat("    (", hidden, " earlier lines are in the picture)\n");
  for (size_t at = hidden; at < lines.size(); ++at) absl::StrAppend(&text, "    ", lines[at], "\n");
  return text;
}

}  // namespace kvproof::engines
