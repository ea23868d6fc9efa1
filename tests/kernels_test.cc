// Every kernel agrees with the model; and a kernel with one mistake would not.
#include "kernels/cpu_device.h"
#include "properties/cache/campaign.h"
#include "properties/cache/per_kernel/differential.h"
#include "properties/histories/generator.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace): all of them are tested.

class Kernel : public OnDevice {
 protected:
  // The first violation, when the kernel runs on arguments changed by `mistake`.
  template <class Arguments>
  std::string search(std::function<void(Arguments&)> mistake = [](Arguments&) {}) {
    const properties::Run<Arguments> subject = [&](Device& on, Arguments arguments) {
      mistake(arguments);
      // Through a graph, which shows that no kernel waits for the host or makes it wait.
      on.capture([&] { launch(on, arguments); })->launch();
    };
    for (uint64_t index = 0; index < 300; ++index) {
      properties::Dice dice(rc::Random(rc::Random::Key{index}));
      if (const properties::Violation violation = check_kernel(dice, device(), subject)) {
        return "case " + std::to_string(index) + ": " + *violation;
      }
    }
    return "holds";
  }

  // Sends a kernel's reports elsewhere.
  template <class Arguments>
  std::string search_when_silenced() {
    const ErrorWords elsewhere(device());
    return search<Arguments>([&](Arguments& kernel) { kernel.errors = elsewhere[0]; });
  }
};

TEST_P(Kernel, table_update_expands_each_block_into_its_pages) {
  EXPECT_EQ(search<UpdateTables>(), "holds");
  EXPECT_THAT(search<UpdateTables>([](auto& kernel) { kernel.updates.size /= 2; }),
              HasSubstr("the table of"));
  EXPECT_THAT(search_when_silenced<UpdateTables>(), HasSubstr("the error word"));
}

TEST_P(Kernel, slot_mapping_gives_each_token_its_own_slot) {
  EXPECT_EQ(search<MapSlots>(), "holds");
  EXPECT_THAT(search<MapSlots>([](auto& kernel) { kernel.width /= 2; }), HasSubstr("slots["));
  EXPECT_THAT(search<MapSlots>([](auto& kernel) { kernel.draft_tokens = {}; }),
              HasSubstr("slots["));
  EXPECT_THAT(search_when_silenced<MapSlots>(), HasSubstr("the error word"));
}

TEST_P(Kernel, kv_write_changes_only_the_bytes_of_its_slots) {
  EXPECT_EQ(search<WriteKv>(), "holds");
  EXPECT_THAT(search<WriteKv>([](auto& kernel) { kernel.layout.second.offset_bytes = 0; }),
              HasSubstr("the memory of"));
  EXPECT_THAT(search_when_silenced<WriteKv>(), HasSubstr("the error word"));
}

TEST_P(Kernel, fp8_kv_write_stores_the_nearest_code) {
  EXPECT_EQ(search<WriteKvFp8>(), "holds");
  EXPECT_THAT(search<WriteKvFp8>([](auto& kernel) { kernel.format = Fp8Format::kE4m3fn; }),
              HasSubstr("the memory of"));
  EXPECT_THAT(search<WriteKvFp8>([](auto& kernel) { kernel.scales.first.size = 1; }),
              HasSubstr("the memory of"));
}

TEST_P(Kernel, kv_gather_copies_each_token_and_leaves_padding_alone) {
  EXPECT_EQ(search<GatherKv>(), "holds");
  EXPECT_THAT(search<GatherKv>([](auto& kernel) { kernel.layout.first.row_stride_bytes = 0; }),
              HasSubstr("the first output"));
  EXPECT_THAT(search_when_silenced<GatherKv>(), HasSubstr("the error word"));
}

TEST_P(Kernel, block_copy_copies_or_zeroes_whole_states) {
  EXPECT_EQ(search<CopyBlocks>(), "holds");
  EXPECT_THAT(search<CopyBlocks>([](auto& kernel) { kernel.bytes = std::min(kernel.bytes, 4096); }),
              HasSubstr("the memory of"));
  EXPECT_THAT(search_when_silenced<CopyBlocks>(), HasSubstr("the error word"));
}

TEST_P(Kernel, entry_is_the_pooled_transformed_and_quantized_tokens) {
  EXPECT_EQ(search<WriteEntries>(), "holds");
  EXPECT_THAT(search<WriteEntries>([](auto& kernel) { kernel.page_layout = PageLayout::kLinear; }),
              HasSubstr("channel"));
  EXPECT_THAT(search<WriteEntries>([](auto& kernel) { kernel.format = Fp8Format::kE4m3fn; }),
              HasSubstr("channel"));
  EXPECT_THAT(
      search<WriteEntries>([](auto& kernel) { kernel.inputs.second = kernel.inputs.first; }),
      HasSubstr("entry"));
  EXPECT_THAT(search<WriteEntries>([](auto& kernel) { kernel.limit /= 2; }), HasSubstr("scale"));
  EXPECT_THAT(search_when_silenced<WriteEntries>(), HasSubstr("the error word"));
}

TEST_P(Kernel, ring_keeps_the_last_tokens_at_its_real_stride) {
  const auto assume_dense = [](WriteEntries& kernel) {  // As in vllm-project/vllm#57477.
    kernel.ring.layout.page_stride_bytes = 2 * kRingRowBytes * kernel.ring.layout.page_rows;
  };
  EXPECT_THAT(search<WriteEntries>(assume_dense),
              testing::AnyOf(HasSubstr("the memory of"), HasSubstr("entry")));
}

TEST_P(Kernel, entry_gather_copies_values_and_scales) {
  EXPECT_EQ(search<GatherEntries>(), "holds");
  EXPECT_THAT(search<GatherEntries>([](auto& kernel) { kernel.page_layout = PageLayout::kLinear; }),
              HasSubstr("values["));
  EXPECT_THAT(search<GatherEntries>([](auto& kernel) { kernel.cache.layout.page_rows = 0; }),
              HasSubstr("scales["));
}

TEST_P(Kernel, top_k_expands_to_picked_entries_and_the_open_one) {
  EXPECT_EQ(search<ExpandTopK>(), "holds");
  EXPECT_THAT(search<ExpandTopK>([](auto& kernel) { --kernel.pick_count; }), HasSubstr("tokens["));
}

TEST_P(Kernel, top_k_translates_through_the_requests_own_row) {
  using Narrow = TopKToSlots<int32_t>;
  EXPECT_EQ(search<Narrow>(), "holds");
  EXPECT_EQ(search<TopKToSlots<int64_t>>(), "holds");
  EXPECT_THAT(search<Narrow>(
                  [](auto& kernel) { kernel.page_stride_rows = kernel.table.layout.page_tokens; }),
              HasSubstr("slots["));
  EXPECT_THAT(search<Narrow>([](auto& kernel) { kernel.counts = {}; }),
              testing::AnyOf(HasSubstr("slots["), HasSubstr("counts[")));
  EXPECT_THAT(search<Narrow>([](auto& kernel) { kernel.table.layout.shard.interleave_tokens = 1; }),
              HasSubstr("slots["));
  EXPECT_THAT(search_when_silenced<Narrow>(), HasSubstr("the error word"));
}

TEST_P(Kernel, graph_runs_its_work_when_launched_and_takes_no_wait) {
  Buffer<uint8_t> bytes(device(), 4);
  const auto graph = device().capture([&] { bytes.fill_bytes(7); });
  EXPECT_EQ(bytes.download()[0], 0);
  graph->launch();
  EXPECT_EQ(bytes.download()[0], 7);
  if (device().backend() == Backend::kCpu) return;
  EXPECT_THROW(device().capture([&] { bytes.download(); }), DeviceError);
}

KVPROOF_TEST_ON_EVERY_BACKEND(Kernel);

// Loses every report of a kernel, which no history of a correct manager would notice.
class SilentDevice final : public CpuDevice {
 public:
  using CpuDevice::CpuDevice;

  void download(void* to, const void* from, int64_t bytes) override {
    CpuDevice::download(to, from, bytes);
    // The high half of an error word is the complement of a small row.
    auto* word = static_cast<uint8_t*>(to);
    if (bytes == sizeof(uint64_t) && word[7] == 0xFF && word[0] != 0xFF)
      std::fill_n(word, bytes, 0);
  }
};

TEST(CpuDeviceDeathTest, tells_pinned_memory_from_its_own) {
  CpuDevice device(32);
  EXPECT_DEATH(device.release(device.allocate_pinned(8)), "pinned memory");
  EXPECT_DEATH(device.release_pinned(device.allocate(8)), "pinned memory");
}

TEST(KernelSeed, is_given_to_histories_of_both_lane_counts) {
  std::array<int32_t, 2> seeds{};
  for (uint64_t index = 0; index < 100; ++index) {
    if (properties::generate_history(1, index, {}).kernel_seed) ++seeds[index % 2];
  }
  EXPECT_THAT(seeds, testing::Each(testing::Gt(0)));
}

TEST(KernelSeed, shows_a_missing_guard_and_shrinks_to_no_operations) {
  const properties::Implementation shipped = properties::shipped_implementation();
  properties::History history{preset("tiny-full"), {Create{kA}, Resume{kA}, Resize{kA, 4}}};
  SilentDevice silent(32);
  EXPECT_EQ(verdict_of(check_history(history, shipped, silent).failure), "ok");

  history.kernel_seed = 1;
  const std::optional<properties::Failure> failure =
      check_history(history, shipped, silent).failure;
  ASSERT_THAT(verdict_of(failure),
              testing::AllOf(testing::StartsWith("MODEL-7: "), HasSubstr("the error word")));
  const properties::History shrunk =
      shrink_failure(history, *failure, shipped, silent, properties::Seconds(3600)).history;
  EXPECT_TRUE(shrunk.operations.empty());
  EXPECT_EQ(verdict_of(check_history(shrunk, shipped, silent).failure), verdict_of(failure));
  CpuDevice sound(32);
  EXPECT_EQ(verdict_of(check_history(shrunk, shipped, sound).failure), "ok");
}

// Copies between 16-byte blocks on the cpu backend.
std::string access_error(int64_t bytes, const std::vector<BlockPair>& copies, int32_t stride = 16) {
  CpuDevice device(32);
  const Buffer<uint8_t> memory(device, bytes);
  const Buffer<BlockPair> list(device, copies);
  const ErrorWords errors(device);
  const TensorView tensor{{1, stride, {PageIndex{0}, PageIndex{4}}}, memory.span()};
  try {
    launch(device, CopyBlocks{tensor, tensor, list.span(), 16, errors[0]});
  } catch (const AccessError& error) {
    return error.what();
  }
  return "none";
}

TEST(CpuBackend, reports_an_access_outside_its_buffer) {
  EXPECT_EQ(access_error(64, {{BlockId{0}, BlockId{3}}}), "none");
  EXPECT_EQ(access_error(60, {{BlockId{0}, BlockId{3}}}),
            "a kernel touches 16 bytes at offset 48 of 60");
  EXPECT_THAT(access_error(60, {{BlockId{3}, BlockId{0}}}), HasSubstr("at offset 48 of 60"));
}

TEST(CpuBackend, reports_a_misaligned_access) {
  EXPECT_THAT(access_error(64, {{BlockId{0}, BlockId{1}}}, 18), HasSubstr("not aligned"));
}

TEST(CpuBackend, reports_warps_that_race) {
  EXPECT_EQ(access_error(64, {{BlockId{0}, BlockId{1}}, {BlockId{0}, BlockId{2}}}), "none");
  EXPECT_THAT(access_error(64, {{BlockId{0}, BlockId{2}}, {BlockId{1}, BlockId{2}}}),
              HasSubstr("also writes"));
  EXPECT_THAT(access_error(64, {{BlockId{0}, BlockId{1}}, {BlockId{1}, BlockId{2}}}),
              HasSubstr("warp 0 writes bytes that warp 1 reads"));
}

}  // namespace
}  // namespace kvproof::tests
