#include "properties/manager/story.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "base/overloaded.h"
#include "base/words.h"

namespace kvproof::managers {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string table_words(std::span<const int32_t> table) {
  constexpr size_t kShownAtEachEnd = 4;
  if (table.size() <= 2 * kShownAtEachEnd) return StrCat("[", absl::StrJoin(table, " "), "]");
  return StrCat("[", absl::StrJoin(table.first(kShownAtEachEnd), " "), " ... ",
                absl::StrJoin(table.last(kShownAtEachEnd), " "), "]");
}

}  // namespace

std::vector<search::StoryLine> Story::of_wishes(const History& history, int64_t operations) {
  Story story(History{});
  int32_t steps = 0;
  for (const Operation& operation : std::span(history.operations).first(operations)) {
    story.begin(story.operation_ + 1);
    story.is_told_ = story.operation_ > operations - kMostToldOperations;
    std::visit(
        properties::Overloaded{
            [&](const Arrive& op) { story.tell_arrival(op); },
            [&](const Step&) { story.tell("step ", ++steps); },
            [&](const Preempt& op) { story.tell("r", op.request, " is preempted"); },
            [&](const Abort& op) { story.tell("r", op.request, " is aborted"); },
            [&](const Fork& op) { story.tell("r", op.request, " forks r", op.child); },
            [&](const Rewind& op) { story.tell("r", op.request, " keeps ", op.kept, " tokens"); },
            [&](const Finish&) { story.tell("steps until every request has ended"); }},
        operation);
  }
  return story.lines_;
}

void Story::add_line(const std::string& line) {
  if (lines_.size() > kMostLines) return;
  lines_.push_back({operation_, lines_.size() == kMostLines ? "..." : line});
}

std::string story_lines(const std::vector<search::StoryLine>& story) {
  std::string text;
  for (size_t at = 0; at < story.size(); ++at) {
    const int64_t operation = story[at].operation;
    const bool is_first = at == 0 || operation != story[at - 1].operation;
    const std::string label = operation == 0 ? "end" : StrCat(operation);
    absl::StrAppendFormat(&text, "  %4s  %s\n", is_first ? label : "", story[at].text);
  }
  return text;
}

void Story::tell_arrival(const Arrive& arrive) {
  if (!is_told_) return;
  std::string more;
  for (const auto [position, tokens, id] : arrive.images)
    StrAppend(&more, ", image ", id, " at ", position, "..", position + tokens - 1);
  if (arrive.remote_tokens > 0)
    StrAppend(&more, ", ", arrive.remote_tokens, " tokens computed elsewhere");
  tell("r", arrive.request, " arrives with prompt ", properties::words(arrive.prompt),
       properties::scope_words(arrive.scope), more,
       arrive.priority != 0 ? StrCat(", priority ", arrive.priority) : "", ", to sample ",
       properties::words(arrive.output));
}

void Story::tell_row(const Row& row, const Worker::Placement& placement,
                     const Declaration& declaration) {
  if (!is_told_) return;
  const int32_t drafts = row.end - row.certain_tokens;
  std::string line = StrCat(
      "  ", row.live->name(),
      row.is_new && row.start > 0 ? StrCat(" hits ", row.start, " and") : "", " computes ",
      row.start, "..", row.end - 1,
      drafts > 0 ? StrCat(" (", drafts, " drafts, ", row.end - row.kept_end, " wrong)") : "");
  for (size_t group = 0; group < declaration.groups.size(); ++group) {
    StrAppend(&line, group == 0 ? ": " : "; ");
    if (declaration.groups[group].kind != GroupKind::kSsm) {
      StrAppend(&line, "blocks ", table_words(placement.tables[group]));
      continue;
    }
    const States& states = placement.states[group];
    std::vector<int32_t> blocks;
    blocks.reserve(states.saves.size());
    for (const auto& [length, block] : states.saves) blocks.push_back(block);
    StrAppend(&line, "state ", row.start > 0 ? StrCat("from ", states.source, " ") : "", "to ",
              table_words(blocks));
  }
  add_line(line);
}

}  // namespace kvproof::managers
