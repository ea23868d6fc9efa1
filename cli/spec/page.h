#pragma once

#include <string>

namespace kvproof::spec {

// The whole of docs/invariants.md.
std::string markdown_page();

}  // namespace kvproof::spec
