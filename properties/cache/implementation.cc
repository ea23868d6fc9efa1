#include "properties/cache/implementation.h"

#include "kernels/layouts.h"
#include "kernels/pooled.h"
#include "kernels/top_k.h"
#include "kvproof/manager.h"
#include "properties/cache/group_runners.h"

namespace kvproof::properties {

void Launcher::write_kv(const RunnerContext& context, const kernels::WriteKv& kernel) const {
  launch(context.device, kernel);
}

void Launcher::gather_kv(const RunnerContext& context, const kernels::GatherKv& kernel) const {
  launch(context.device, kernel);
}

void Launcher::write_entries(const RunnerContext& context,
                             const kernels::WriteEntries& kernel) const {
  launch(context.device, kernel);
}

void Launcher::top_k_to_slots(const RunnerContext& context,
                              const kernels::TopKToSlots<int64_t>& kernel) const {
  launch(context.device, kernel);
}

Implementation shipped_implementation() { return {make_manager, kernels::table_layouts}; }

}  // namespace kvproof::properties
