// Each kernel alone against its reference in the model.
#pragma once

#include <functional>

#include "kernels/device.h"
#include "kernels/gather_entries.h"
#include "kernels/pooled.h"
#include "kernels/tables.h"
#include "kernels/top_k.h"
#include "properties/cache/evidence.h"
#include "properties/histories/kernel_inputs/input.h"

namespace kvproof::properties {

// Runs the kernel under test on these arguments.
template <class Arguments>
using Run = std::function<void(kernels::Device&, const Arguments&)>;

// Each compares the outputs, the error word and all other cache memory. The input must be for that
// kernel, and have no flaw.
Violation check_kernel(const KernelInput&, kernels::Device&, const Run<kernels::UpdateTables>&);
Violation check_kernel(const KernelInput&, kernels::Device&, const Run<kernels::MapSlots>&);
Violation check_kernel(const KernelInput&, kernels::Device&, const Run<kernels::ExpandTopK>&);
Violation check_kernel(const KernelInput&, kernels::Device&,
                       const Run<kernels::TopKToSlots<int32_t>>&);
Violation check_kernel(const KernelInput&, kernels::Device&,
                       const Run<kernels::TopKToSlots<int64_t>>&);

Violation check_kernel(const KernelInput&, kernels::Device&, const Run<kernels::WriteKv>&);
Violation check_kernel(const KernelInput&, kernels::Device&, const Run<kernels::WriteKvFp8>&);
Violation check_kernel(const KernelInput&, kernels::Device&, const Run<kernels::GatherKv>&);
Violation check_kernel(const KernelInput&, kernels::Device&, const Run<kernels::CopyBlocks>&);

Violation check_kernel(const KernelInput&, kernels::Device&, const Run<kernels::WriteEntries>&);
Violation check_kernel(const KernelInput&, kernels::Device&, const Run<kernels::GatherEntries>&);

}  // namespace kvproof::properties
