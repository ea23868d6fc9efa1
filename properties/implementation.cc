#include "properties/implementation.h"

#include "kernels/layouts.h"
#include "kvproof/manager.h"

namespace kvproof::properties {

Implementation shipped_implementation() { return {make_manager, kernels::table_layouts}; }

}  // namespace kvproof::properties
