// Every kernel agrees with the model; and a kernel with one mistake would not.
#include "kernels/cpu_device.h"
#include "properties/cache/per_kernel/differential.h"
#include "properties/histories/generator.h"
#include "properties/histories/history_file.h"
#include "properties/histories/kernel_inputs/generator.h"
#include "properties/histories/shrinker.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace): all of them are tested.

// In the order of KernelId.
using AllKernels =
    std::variant<UpdateTables, MapSlots, WriteKv, WriteKvFp8, GatherKv, CopyBlocks, WriteEntries,
                 GatherEntries, ExpandTopK, TopKToSlots<int32_t>, TopKToSlots<int64_t>>;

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
    const auto kernel = static_cast<properties::KernelId>(AllKernels(Arguments{}).index());
    for (uint64_t index = 0; index < 300; ++index) {
      properties::Dice dice(rc::Random(rc::Random::Key{index}));
      const properties::KernelInput input = random_kernel_input(dice, kernel);
      if (const auto flaw = flaw_of(input)) return "the generator: " + *flaw;
      if (const properties::Violation violation = check_kernel(input, device(), subject)) {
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

TEST(KernelInputs, are_given_to_histories_of_both_lane_counts) {
  std::array<size_t, 2> inputs{};
  for (uint64_t index = 0; index < 100; ++index) {
    inputs[index % 2] += properties::generate_history(1, index, {}).kernel_inputs.size();
  }
  EXPECT_THAT(inputs, testing::Each(testing::Ge(properties::kernel_traits().size())));
}

std::optional<properties::Failure> failure_on(Device& device, const properties::History& history) {
  return check_history(history, properties::shipped_implementation(), device).failure;
}

properties::History shrunk_on(Device& device, const properties::History& history) {
  const auto fails_after = [&](const properties::History& candidate) -> std::optional<int64_t> {
    const std::optional<properties::Failure> failure = failure_on(device, candidate);
    return failure ? std::optional(failure->operations) : std::nullopt;
  };
  return properties::shrink(history, fails_after, [] { return true; });
}

TEST(KernelInputs, show_a_missing_guard_and_are_stored_shrunk) {
  properties::History history{preset("tiny-full"), {Create{kA}, Resume{kA}, Resize{kA, 4}}};
  SilentDevice silent(32);
  EXPECT_EQ(verdict_of(failure_on(silent, history)), "ok");

  history.kernel_inputs = properties::random_kernel_inputs(1);
  const std::string text = to_json_lines(shrunk_on(silent, history));
  EXPECT_THAT(text, testing::Not(HasSubstr("seed")));
  EXPECT_LT(text.size(), 700) << text;
  const properties::History stored = properties::read_history_text(text);
  EXPECT_TRUE(stored.operations.empty());
  ASSERT_EQ(stored.kernel_inputs.size(), 1);
  const std::optional<properties::Failure> failure = failure_on(silent, stored);
  ASSERT_THAT(verdict_of(failure),
              testing::AllOf(testing::StartsWith("MODEL-7: "), HasSubstr("the error word")));
  EXPECT_EQ(failure->place, traits_of(stored.kernel_inputs[0].kernel).name);
  CpuDevice sound(32);
  EXPECT_EQ(verdict_of(failure_on(sound, stored)), "ok");
}

TEST(KernelInputs, of_every_kernel_that_reports_shrink_to_a_row_or_two) {
  SilentDevice silent(32);
  for (const properties::KernelTraits& kernel : properties::kernel_traits()) {
    if (kernel.id == properties::KernelId::kExpandTopK) continue;  // It has no error word.
    properties::History history{preset("tiny-full")};
    for (uint64_t seed = 0; !failure_on(silent, history); ++seed) {
      ASSERT_LT(seed, 100) << kernel.name;
      properties::Dice dice(rc::Random(rc::Random::Key{seed}));
      history.kernel_inputs = {random_kernel_input(dice, kernel.id)};
    }
    history = shrunk_on(silent, history);
    const properties::KernelInput& input = history.kernel_inputs.at(0);
    SCOPED_TRACE(to_json_lines(history));
    // The device keeps a report about item 0, so a list needs a second item.
    EXPECT_LE(
        input.batch.size() + input.updates.size() + input.copies.size() + input.selections.size(),
        2);
    EXPECT_TRUE(input.cells.empty());
    EXPECT_LE(input.config.groups.size(), 2);
    EXPECT_EQ(input.config.max_requests, 1);
    EXPECT_LE(input.config.pools[0].first_block, 1);
  }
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
  EXPECT_THAT(access_error(64, {{kNoBlock, BlockId{1}}}, 18), HasSubstr("not aligned"));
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
