#include "kvproof/check_manager.h"

#include "properties/manager/declaration.h"
#include "properties/manager/search.h"

namespace kvproof {

managers::Report check_manager(const managers::Factory& factory, const managers::Options& options) {
  const auto run = [&](const managers::History& history) { return run_history(factory, history); };
  return search({"the manager", factory(managers::kFirstLimits)->declaration(), run}, options);
}

}  // namespace kvproof
