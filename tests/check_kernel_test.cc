// The C++ way in. tests/python has every contract, and a mistake for each.
#include "kvproof/check_kernel.h"

#include <new>
#include <stdexcept>

#include "properties/kernel/contracts.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

template <class Product>
void map_slots(const Arguments& in) {
  const auto* rows = in.data<int32_t>("token_rows");
  const auto* positions = in.data<int64_t>("positions");
  const int64_t tokens = in.integer("page_tokens");
  for (int64_t at = 0; at < in.size("slots"); ++at) {
    const int64_t cell = rows[at] * in.stride("block_table") + positions[at] / tokens;
    in.data<int64_t>("slots")[at] =
        rows[at] < 0 ? -1
                     : static_cast<Product>(in.data<int32_t>("block_table")[cell] * tokens) +
                           positions[at] % tokens;
  }
}

TEST(CheckKernel, passes_a_right_kernel_and_counts_its_situations) {
  const KernelReport report = check_kernel("slot_mapping", map_slots<int64_t>, {}, {.cases = 400});
  EXPECT_TRUE(report.passed()) << report.text;
  EXPECT_EQ(report.cases, 400);
  for (const char* name : {"empty row", "padded tokens", "stale cells", "padded strides",
                           "chunk crosses a page", "position past 2^16", "block id past 2^16"}) {
    EXPECT_TRUE(report.reached.contains(name)) << name;
  }
}

TEST(CheckKernel, finds_a_32_bit_product_only_where_the_pool_is_that_large) {
  EXPECT_TRUE(check_kernel("slot_mapping", map_slots<int32_t>).passed());
  const Conventions large{.max_slots = int64_t{1} << 34};
  EXPECT_EQ(check_kernel("slot_mapping", map_slots<int32_t>, large).rule, "KERNEL-1");
}

TEST(CheckKernel, finds_a_write_past_the_output_and_one_to_an_input) {
  const auto past_the_end = [](const Arguments& in) {
    map_slots<int64_t>(in);
    in.data<int64_t>("slots")[in.size("slots")] = 0;
  };
  const auto to_an_input = [](const Arguments& in) {
    map_slots<int64_t>(in);
    ++in.data<int32_t>("block_table")[0];
  };
  EXPECT_EQ(check_kernel("slot_mapping", past_the_end).rule, "KERNEL-2");
  EXPECT_EQ(check_kernel("slot_mapping", to_an_input).rule, "KERNEL-2");
}

TEST(CheckKernel, reports_an_exception_and_an_argument_of_the_wrong_size) {
  const auto throws = [](const Arguments&) { throw std::runtime_error("no such launch"); };
  const KernelReport report = check_kernel("slot_mapping", throws);
  EXPECT_EQ(report.rule, "KERNEL-3");
  EXPECT_THAT(report.text, HasSubstr("no such launch"));
  const auto narrow = [](const Arguments& in) { in.data<int32_t>("slots"); };
  EXPECT_THAT(check_kernel("slot_mapping", narrow).text, HasSubstr("int64"));
}

TEST(CheckKernel, fails_a_kernel_that_does_nothing_under_every_contract) {
  for (const contracts::Contract& contract : contracts::contracts()) {
    const KernelReport report =
        check_kernel(contract.name, [](const Arguments&) {}, {}, {.cases = 20});
    // Where nothing in particular must be written, it is undecided.
    const bool is_open = contract.is_blind() || contract.build == contracts::attention_metadata;
    EXPECT_EQ(report.rule, is_open ? "" : "KERNEL-1") << contract.name;
    EXPECT_FALSE(report.passed()) << contract.name;
  }
}

TEST(CheckKernel, finds_a_read_that_is_thrown_away) {
  const auto reads_on = [](const Arguments& in) {
    map_slots<int64_t>(in);
    [[maybe_unused]] const volatile int64_t next =
        in.data<int64_t>("positions")[in.size("positions")];
  };
  EXPECT_THAT(check_kernel("slot_mapping", reads_on).text, HasSubstr("past the end of positions"));
}

template <class Offset>
void add_to_states(const Arguments& in) {
  const auto* indices = in.data<int32_t>("state_indices");
  for (int64_t row = 0; row < in.size("state_indices"); ++row) {
    if (indices[row] < 0) continue;
    in.data<float>("state")[static_cast<Offset>(indices[row] * in.stride("state"))] +=
        in.data<float>("x")[row * in.stride("x")];
  }
}

TEST(CheckKernel, finds_a_32_bit_offset_into_a_pool_by_default) {
  const Conventions decodes{.decode_only = true};
  const KernelReport right =
      check_kernel("state_update", add_to_states<int64_t>, decodes, {.cases = 40});
  EXPECT_TRUE(right.passed()) << right.text;
  EXPECT_TRUE(right.reached.contains("cache past 2^32 bytes")) << right.text;
  EXPECT_THAT(check_kernel("state_update", add_to_states<uint32_t>, decodes).text,
              HasSubstr("look for a product of 32 bits"));
}

TEST(CheckKernel, gives_windows_to_a_subject_that_reads_their_size) {
  const auto lengths = [](const Arguments& in) {
    for (int64_t at = 0; at < in.size("positions"); ++at) {
      in.data<int32_t>("causal_lens")[at] =
          static_cast<int32_t>(in.data<int64_t>("positions")[at]) + 1;
    }
  };
  const KernelReport report = check_kernel("attention_metadata", lengths, {}, {.cases = 20});
  EXPECT_TRUE(report.passed()) << report.text;
  EXPECT_THAT(report.text, HasSubstr("not checked: windows"));
  const auto forgets_it = [&](const Arguments& in) {
    in.integer("window_tokens");
    lengths(in);
  };
  EXPECT_EQ(check_kernel("attention_metadata", forgets_it).rule, "KERNEL-1");
}

TEST(CheckKernel, says_so_if_there_is_no_memory_for_a_case) {
  struct Full final : KernelMemory {
    void* allocate(int64_t /*bytes*/) override { throw std::bad_alloc(); }
    void release(void* /*memory*/) noexcept override {}
    void upload(void* /*to*/, const void* /*from*/, int64_t /*bytes*/) override {}
    void download(void* /*to*/, const void* /*from*/, int64_t /*bytes*/) override {}
    void wait() override {}
  } full;
  EXPECT_THAT([&] { check_kernel("slot_mapping", map_slots<int64_t>, {}, {.memory = &full}); },
              testing::ThrowsMessage<std::invalid_argument>(HasSubstr("there is no memory for")));
}

TEST(CheckKernel, shrinks_a_crash_in_a_worker_and_replays_it) {
  const Folder folder;
  const auto crashes = [](const Arguments& in) {
    if (in.size("slots") > 2) std::abort();
    map_slots<int64_t>(in);
  };
  KernelOptions options{.timeout = std::chrono::seconds(60), .out = folder.path()};
  const KernelReport found = check_kernel("slot_mapping", crashes, {}, options);
  EXPECT_THAT(found.text, testing::AllOf(HasSubstr("Aborted"), HasSubstr("slots, int64[3]")));
  options.replay = found.file;
  EXPECT_EQ(check_kernel("slot_mapping", crashes, {}, options).rule, "KERNEL-3");
  EXPECT_EQ(check_kernel("slot_mapping", map_slots<int64_t>, {}, options).cases, 1);
  EXPECT_THROW(check_kernel("kv_write", crashes, {}, options), std::runtime_error);
}

TEST(CheckKernel, does_not_pass_if_no_entry_can_close) {
  const KernelReport report = check_kernel("pooled_write", [](const Arguments&) {},
                                           {.entry_tokens = {4}, .max_model_len = 3});
  EXPECT_FALSE(report.passed());
  EXPECT_THAT(report.text, HasSubstr("no entry was completed, so nothing was checked"));
}

TEST(CheckKernel, counts_situations_out_of_all_that_apply) {
  const std::string text = check_kernel("slot_mapping", map_slots<int64_t>, {}, {.cases = 1}).text;
  EXPECT_THAT(text, testing::ContainsRegex("reached [1-9] of 15 situations; not \""));
  EXPECT_THAT(text, HasSubstr("not checked: slots past 2^31"));
}

TEST(CheckKernel, refuses_an_unknown_kernel_and_impossible_conventions) {
  EXPECT_THROW(check_kernel("slots", map_slots<int64_t>), std::invalid_argument);
  EXPECT_THROW(check_kernel("slot_mapping", map_slots<int64_t>, {.null_block = 3}),
               std::invalid_argument);
}

}  // namespace
}  // namespace kvproof::tests
