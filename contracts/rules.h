// The rules for an engine's own code: its kernels, wiring and manager, and one step of its server.
// An id never changes its meaning.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "properties/explanation.h"

namespace kvproof::contracts {

struct Rule {
  const char* id;
  const char* level;
  const char* statement;
  properties::Explanation explanation;
  properties::SourcePlace source;
};

std::span<const Rule> rules();

// The first line of a failure.
std::string headline(std::string_view id);

}  // namespace kvproof::contracts
