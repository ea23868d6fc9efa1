#include "kvproof/check_manager.h"

#include "managers/declaration.h"
#include "managers/search.h"

namespace kvproof {

managers::Report check_manager(const managers::Factory& factory, const managers::Options& options) {
  const auto run = [&](const managers::History& history) { return run_history(factory, history); };
  return search({"the manager", factory(managers::kFirstLimits)->declaration(), run}, options);
}

}  // namespace kvproof
