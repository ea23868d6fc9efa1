// An engine's own tables, slots and cache as a domain of the search.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "properties/search/domain.h"
#include "properties/search/settings.h"
#include "properties/wiring/plan.h"

namespace kvproof::wiring {

struct Subject {
  // Is told of each step before it runs, by its index.
  using Begin = std::function<void(size_t step)>;

  std::string name;
  Shape shape;
  // Serves the plan through a new pipeline. The failure's `operations` are left to the domain.
  std::function<std::optional<search::Failure>(const Plan&, const Begin&)> run;
  search::Settings settings;
  std::vector<std::string> replay_flags;
  // The names of the optional methods that its pipelines have: "copy" and "attended".
  std::function<std::vector<std::string>()> methods;
};

// After the random histories, it adds one request of `max_model_len` tokens. Throws
// std::invalid_argument for a shape that no cache has.
std::shared_ptr<search::AnyDomain> wiring_domain(Subject subject);

}  // namespace kvproof::wiring
