// What a reviewer is told of a rule, beside its statement. docs/invariants.md is made of these,
// and has the notation.
#pragma once

namespace kvproof::properties {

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

}  // namespace kvproof::properties
