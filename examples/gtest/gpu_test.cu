// CUDA, and also HIP.
#include <gtest/gtest.h>
#include <kvproof/gpu_memory.h>

namespace {

__global__ void map_slots(const int32_t* table, int64_t row_stride, const int32_t* rows,
                          const int64_t* positions, int64_t page_tokens, int64_t* slots) {
  const int64_t row = rows[blockIdx.x];
  const int64_t position = positions[blockIdx.x];
  slots[blockIdx.x] = row < 0 ? -1
                              : table[row * row_stride + position / page_tokens] * page_tokens +
                                    position % page_tokens;
}

void launch(const kvproof::Arguments& in) {
  map_slots<<<in.size("slots"), 1>>>(in.data<int32_t>("block_table"), in.stride("block_table"),
                                     in.data<int32_t>("token_rows"), in.data<int64_t>("positions"),
                                     in.integer("page_tokens"), in.data<int64_t>("slots"));
}

TEST(SlotMapping, keeps_its_contract_on_the_gpu) {
  if (!kvproof::GpuMemory::is_available()) GTEST_SKIP() << "there is no GPU";
  kvproof::GpuMemory gpu;
  kvproof::KernelOptions options;
  options.memory = &gpu;
  const kvproof::KernelReport report = kvproof::check_kernel("slot_mapping", launch, {}, options);
  EXPECT_TRUE(report.passed()) << report.text;
}

}  // namespace
