#include "impl/cache_manager_inl.h"

namespace kvproof::impl {

template class BasicCacheManager<SoundRules>;

}  // namespace kvproof::impl
