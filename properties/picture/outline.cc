#include "properties/picture/outline.h"

#include <vector>

#include "base/files/text_input.h"
#include "properties/picture/film.h"
#include "properties/search/rules.h"

namespace kvproof::picture {

std::string outline(const std::string& subject, std::string_view case_text,
                    const std::optional<search::Failure>& failure) {
  Film film;
  film.subject = subject;
  std::vector<search::StoryLine> story;
  if (failure) {
    film.invariant = failure->rule;
    film.statement = search::rule_of(failure->rule).statement;
    film.detail = failure->detail;
    story = failure->story;
  }
  if (story.empty()) {
    files::for_each_line(case_text, [&](int64_t number, std::string_view line) {
      if (number > 1 && !line.empty()) story.push_back({number, std::string(line)});
      return true;
    });
  }
  std::vector<Frame> frames;
  for (size_t at = 0; at < story.size(); ++at) {
    if (at == 0 || story[at].operation != story[at - 1].operation) {
      frames.push_back({std::ssize(frames) + 1, story[at].text});
    } else {
      frames.back().result += story[at].text + "\n";
    }
  }
  for (Frame& frame : frames) film.add(std::move(frame));
  return to_html(film);
}

}  // namespace kvproof::picture
