// The C++ way in. tests/python has every contract, and a mistake for each.
#include "kvproof/check_kernel.h"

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
    const KernelReport report = check_kernel(contract.name, [](const Arguments&) {});
    EXPECT_EQ(report.rule, "KERNEL-1") << contract.name;
  }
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
  EXPECT_THAT(text, testing::ContainsRegex("reached [1-9] of 14 situations; not \""));
  EXPECT_THAT(text, HasSubstr("not checked: slots past 2^31"));
}

TEST(CheckKernel, refuses_an_unknown_kernel_and_impossible_conventions) {
  EXPECT_THROW(check_kernel("slots", map_slots<int64_t>), std::invalid_argument);
  EXPECT_THROW(check_kernel("slot_mapping", map_slots<int64_t>, {.null_block = 3}),
               std::invalid_argument);
}

}  // namespace
}  // namespace kvproof::tests
