#include "kvproof/check_manager.h"

#include "properties/manager/domain.h"
#include "properties/search/library.h"

namespace kvproof {

managers::Report check_manager(const managers::Factory& factory, const managers::Options& options) {
  const search::Conclusion found =
      search::conclude(managers::manager_domain({.name = "the manager",
                                                 .factory = factory,
                                                 .context_tokens = options.context_tokens,
                                                 .live_requests = options.live_requests,
                                                 .pool_blocks = options.pool_blocks}),
                       options.timeout,
                       {.seed = options.seed,
                        .operations = options.operations,
                        .shrink_time = options.shrink_time,
                        .out = options.out},
                       options.replay);
  const bool is_replay = !options.replay.empty();
  return {found.rule(),     found.text,    is_replay ? options.replay : found.file(),
          found.operations, found.reached, found.is_undecided};
}

}  // namespace kvproof
