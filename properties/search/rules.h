// The one table of rules, for every kind of subject. An id never changes its meaning.
// docs/invariants.md is made from this table, and has the notation.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kvproof::search {

struct Explanation {
  const char* formula;
  const char* why;
  const char* proved_by = "";  // The ids of obligations, with spaces between.
  const char* example = "";    // Of a violation, where no history on our own cache shows one.
};

// The function that checks a rule.
struct SourcePlace {
  const char* file;
  const char* function;
};

struct Rule {
  const char* id;
  // A rule of kvproof's own cache is "internal" if the manager checks it itself, "contract" if it
  // holds for any correct cache, and "refinement" if it compares the manager with the model. Any
  // other rule has the kind of its subject here.
  std::string_view level;
  const char* statement;
  Explanation explanation;
  SourcePlace source;

  bool is_of_the_cache() const {
    return level == "internal" || level == "contract" || level == "refinement";
  }
};

std::span<const Rule> rules();
// Throws std::logic_error if there is none.
const Rule& rule_of(std::string_view id);

// The first line of a failure.
std::string headline(std::string_view id);

}  // namespace kvproof::search
