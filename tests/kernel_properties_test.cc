// Each kernel alone agrees with the model on RapidCheck's inputs, and a mistake shrinks to a few
// numbers. kernels_test.cc does the same with the larger inputs of a campaign.
#include <nlohmann/json.hpp>

#include "properties/cache/per_kernel/differential.h"
#include "properties/histories/kernel_inputs/file.h"
#include "tests/generators.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using properties::KernelId;
using properties::KernelInput;

class KernelProperty : public OnDevice {
 protected:
  // The kernel must hold as it is. Returns the shrunk input on which it fails with the mistake.
  template <class Arguments>
  KernelInput holds_but_for(KernelId kernel, const std::function<void(Arguments&)>& mistake) {
    const auto check = [&](bool is_mistaken) {
      const properties::Run<Arguments> run = [&](kernels::Device& on, Arguments arguments) {
        if (is_mistaken) mistake(arguments);
        launch(on, arguments);
      };
      return refute(gen::kernel_input(kernel), [&](const KernelInput& input) {
        EXPECT_EQ(flaw_of(input), std::nullopt);
        return check_kernel(input, device(), run);
      });
    };
    if (const auto found = check(false))
      ADD_FAILURE() << found->why << "\n" << to_json(found->value);
    return check(true).value().value;
  }
};

TEST_P(KernelProperty, table_update) {
  const KernelInput input = holds_but_for<kernels::UpdateTables>(
      KernelId::kUpdateTables, [](auto& kernel) { kernel.updates.size /= 2; });
  EXPECT_EQ(input.updates.size(), 1);
}

TEST_P(KernelProperty, slot_mapping) {
  const KernelInput input = holds_but_for<kernels::MapSlots>(
      KernelId::kMapSlots, [](auto& kernel) { kernel.width /= 2; });
  EXPECT_EQ(std::ssize(properties::tokens_of(input.batch)) + input.spare, 1);
}

TEST_P(KernelProperty, kv_write) {
  const KernelInput input = holds_but_for<kernels::WriteKv>(
      KernelId::kWriteKv, [](auto& kernel) { kernel.layout.second.offset_bytes = 0; });
  EXPECT_EQ(input.batch.size(), 1);
}

TEST_P(KernelProperty, fp8_kv_write) {
  const KernelInput input = holds_but_for<kernels::WriteKvFp8>(
      KernelId::kWriteKvFp8, [](auto& kernel) { kernel.format = Fp8Format::kE4m3fn; });
  EXPECT_EQ(input.batch.size(), 1);
  EXPECT_EQ(input.fp8_format, Fp8Format::kE4m3fnuz);
}

TEST_P(KernelProperty, kv_gather) {
  const KernelInput input = holds_but_for<kernels::GatherKv>(
      KernelId::kGatherKv, [](auto& kernel) { kernel.layout.first.row_stride_bytes = 0; });
  EXPECT_EQ(input.batch.size(), 1);
}

TEST_P(KernelProperty, block_copy) {
  const KernelInput input = holds_but_for<kernels::CopyBlocks>(
      KernelId::kCopyBlocks, [](auto& kernel) { kernel.bytes = std::min(kernel.bytes, 4096); });
  EXPECT_EQ(input.copies.size(), 1);
  EXPECT_EQ(input.shape().state_bytes, 4100);
}

TEST_P(KernelProperty, entry_write) {
  const KernelInput input = holds_but_for<kernels::WriteEntries>(
      KernelId::kWriteEntries, [](auto& kernel) { kernel.limit /= 2; });
  EXPECT_EQ(input.batch.size(), 1);
}

TEST_P(KernelProperty, entry_gather) {
  const KernelInput input = holds_but_for<kernels::GatherEntries>(
      KernelId::kGatherEntries, [](auto& kernel) { kernel.cache.layout.page_rows = 0; });
  EXPECT_EQ(input.batch.size(), 1);
}

TEST_P(KernelProperty, top_k_expansion) {
  const KernelInput input = holds_but_for<kernels::ExpandTopK>(
      KernelId::kExpandTopK, [](auto& kernel) { --kernel.pick_count; });
  EXPECT_EQ(input.queries.size(), 1);
}

TEST_P(KernelProperty, top_k_translation) {
  const auto assume_dense = [](auto& kernel) {
    kernel.page_stride_rows = kernel.table.layout.page_tokens;
  };
  for (const KernelInput& input :
       {holds_but_for<kernels::TopKToSlots<int32_t>>(KernelId::kTopKToSlots32, assume_dense),
        holds_but_for<kernels::TopKToSlots<int64_t>>(KernelId::kTopKToSlots64, assume_dense)}) {
    ASSERT_EQ(input.selections.size(), 1);
    EXPECT_EQ(input.selections[0].tokens.size(), 1);
    EXPECT_EQ(input.stride_padding, 1);
  }
}

KVPROOF_TEST_ON_EVERY_BACKEND(KernelProperty);

}  // namespace
}  // namespace kvproof::tests
