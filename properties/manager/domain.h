// A user's cache manager as a domain of the search.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "kvproof/check_manager.h"
#include "properties/search/domain.h"

namespace kvproof::managers {

struct Subject {
  std::string name;
  Factory factory;
  // Builds the one manager that is only asked for its declaration. What it throws is no failure.
  Factory first_factory = factory;
  std::string backend = "c++";
  std::vector<std::string> replay_flags;
  // As in Options.
  int32_t context_tokens = 0;
  int32_t live_requests = 0;
  int32_t pool_blocks = 0;
};

// Throws std::invalid_argument for a size that is out of range.
std::shared_ptr<search::AnyDomain> manager_domain(Subject subject);

}  // namespace kvproof::managers
