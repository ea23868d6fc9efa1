// Apart from the list of faults, since these take long to compile.
#include "properties/faults/rules.h"

#include "impl/cache_manager_inl.h"

namespace kvproof::impl {

template class BasicCacheManager<properties::NoExemptionForBadOrdinal>;
template class BasicCacheManager<properties::PruneOnOwnGroupAlone>;
template class BasicCacheManager<properties::CommitUnderOrphan>;
template class BasicCacheManager<properties::CleanUpOnFinalCommitAlone>;

}  // namespace kvproof::impl
