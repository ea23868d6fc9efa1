#include "properties/picture/outline.h"

#include <algorithm>
#include <vector>

#include "base/files/text_input.h"
#include "properties/search/messages.h"
#include "properties/search/rules.h"

namespace kvproof::picture {
namespace {

std::string text_of(const search::Timeline& timeline) {
  nlohmann::json all = {{"works", timeline.works}};
  for (const search::StoryLine& turn : timeline.turns) all["turns"].push_back(turn.text);
  return all.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void set_verdict(Film& film, const search::Failure& failure) {
  film.invariant = failure.rule;
  film.statement = search::rule_of(failure.rule).statement;
  film.detail = failure.detail;
}

std::string outline(const std::string& subject, std::string_view case_text,
                    const std::optional<search::Failure>& failure) {
  Film film;
  film.subject = subject;
  std::vector<search::StoryLine> story;
  if (failure) {
    set_verdict(film, *failure);
    story = failure->story;
  }
  if (story.empty()) {
    files::for_each_line(case_text, [&](int64_t number, std::string_view line) {
      if (number > 1 && !line.empty()) story.push_back({number, std::string(line)});
      return true;
    });
  }
  const bool has_timeline = failure && !failure->timeline.works.empty();
  if (has_timeline) film.start_with("timeline", text_of(failure->timeline));
  std::vector<Frame> frames;
  for (size_t at = 0; at < story.size(); ++at) {
    if (at == 0 || story[at].operation != story[at - 1].operation) {
      frames.push_back({std::ssize(frames) + 1, story[at].text});
      if (!has_timeline) continue;
      const auto& turns = failure->timeline.turns;
      const auto end =
          std::ranges::upper_bound(turns, story[at].operation, {}, &search::StoryLine::operation);
      frames.back().changes["turn"] = std::to_string(end - turns.begin() - 1);
    } else {
      frames.back().result += story[at].text + "\n";
    }
  }
  // The last operation may have nothing to tell.
  if (has_timeline && !frames.empty())
    frames.back().changes["turn"] = std::to_string(failure->timeline.turns.size() - 1);
  for (Frame& frame : frames) film.add(std::move(frame));
  return to_html(film);
}

}  // namespace kvproof::picture
