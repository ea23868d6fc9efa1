#include "properties/cache/per_kernel/cases.h"

#include <absl/strings/str_cat.h>

#include <array>

#include "properties/cache/per_kernel/differential.h"

namespace kvproof::properties {
namespace {

template <class Kernel>
Violation check_shipped(const KernelInput& input, kernels::Device& device) {
  const Run<Kernel> run = [](kernels::Device& on, const Kernel& kernel) { launch(on, kernel); };
  try {
    return check_kernel(input, device, run);
  } catch (const kernels::AccessError& error) {
    return error.what();
  }
}

// In the order of KernelId.
constexpr std::array kChecks = {check_shipped<kernels::UpdateTables>,
                                check_shipped<kernels::MapSlots>,
                                check_shipped<kernels::WriteKv>,
                                check_shipped<kernels::WriteKvFp8>,
                                check_shipped<kernels::GatherKv>,
                                check_shipped<kernels::CopyBlocks>,
                                check_shipped<kernels::WriteEntries>,
                                check_shipped<kernels::GatherEntries>,
                                check_shipped<kernels::ExpandTopK>,
                                check_shipped<kernels::TopKToSlots<int32_t>>,
                                check_shipped<kernels::TopKToSlots<int64_t>>};

}  // namespace

Violation kernels_agree(const KernelInput& input, kernels::Device& device) {
  const Violation violation = kChecks.at(static_cast<size_t>(input.kernel))(input, device);
  if (!violation) return {};
  return absl::StrCat(traits_of(input.kernel).name, ", ", *violation);
}

}  // namespace kvproof::properties
