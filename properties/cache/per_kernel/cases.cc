#include "properties/cache/per_kernel/cases.h"

#include <absl/strings/str_cat.h>

#include "properties/cache/per_kernel/differential.h"

namespace kvproof::properties {
namespace {

template <class Kernel>
Violation check_one_case(Dice& dice, kernels::Device& device) {
  const Run<Kernel> run = [](kernels::Device& on, const Kernel& kernel) { launch(on, kernel); };
  try {
    return check_kernel(dice, device, run);
  } catch (const kernels::AccessError& error) {
    return error.what();
  }
}

struct KernelCheck {
  const char* kernel;
  Violation (*check)(Dice&, kernels::Device&);
};

// A stored seed keeps its cases as long as new kernels go last.
constexpr KernelCheck kChecks[] = {
    {"UpdateTables", check_one_case<kernels::UpdateTables>},
    {"MapSlots", check_one_case<kernels::MapSlots>},
    {"WriteKv", check_one_case<kernels::WriteKv>},
    {"WriteKvFp8", check_one_case<kernels::WriteKvFp8>},
    {"GatherKv", check_one_case<kernels::GatherKv>},
    {"CopyBlocks", check_one_case<kernels::CopyBlocks>},
    {"WriteEntries", check_one_case<kernels::WriteEntries>},
    {"GatherEntries", check_one_case<kernels::GatherEntries>},
    {"ExpandTopK", check_one_case<kernels::ExpandTopK>},
    {"TopKToSlots<int32_t>", check_one_case<kernels::TopKToSlots<int32_t>>},
    {"TopKToSlots<int64_t>", check_one_case<kernels::TopKToSlots<int64_t>>}};

}  // namespace

Violation kernels_agree(uint64_t seed, kernels::Device& device) {
  rc::Random random(rc::Random::Key{seed});
  for (const auto& [kernel, check] : kChecks) {
    Dice dice(random.split());
    if (const Violation violation = check(dice, device)) {
      return absl::StrCat(kernel, ", ", *violation);
    }
  }
  return {};
}

}  // namespace kvproof::properties
