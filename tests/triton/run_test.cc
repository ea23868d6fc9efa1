// The executor on IR that is written by hand. tests/python/test_triton_run.py has real kernels.
#include "ttir/run/run.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "ttir/parser.h"
#include "ttir/run/floats.h"

namespace kvproof::ttir {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The parser needs no types of operands.
Kernel kernel_with(const std::string& body) {
  return parse_kernel(absl::StrCat(
      R"("builtin.module"() ({ "tt.func"() <{sym_name = "k"}> ({
      ^bb0(%memory: !tt.ptr<i32>, %n: i32):
      %program = "tt.get_program_id"() <{axis = 0 : i32}> : () -> i32
      %lanes = "tt.make_range"() <{start = 0 : i32, end = 4 : i32}> : () -> tensor<4xi32>
      %base = "tt.splat"(%memory) : () -> tensor<4x!tt.ptr<i32>>
      %first = "tt.addptr"(%base, %lanes) : () -> tensor<4x!tt.ptr<i32>>)",
      body, R"("tt.return"() : () -> () }) : () -> () }) : () -> ())"));
}

Launch launch_with(const std::string& body, int64_t elements, int32_t n, int32_t programs = 1) {
  return {std::make_shared<const Kernel>(kernel_with(body)),
          {programs, 1, 1},
          {{"memory", 0}, {"n", kNone, n}},
          {{"memory", "int32", {Format::kInteger, 32}, true, 0, 0, {elements}, {1}}},
          {{uint64_t{1} << 40U, 4 * elements}}};
}

std::vector<int32_t> after_running(Launch launch, std::vector<int32_t> memory) {
  launch.storages[0].data = reinterpret_cast<std::byte*>(memory.data());
  const RunResult result = run(launch);
  EXPECT_FALSE(result.finding) << result.finding->detail;
  return memory;
}

// Each program copies the first four elements to `program * n`.
constexpr char kCopies[] = R"(
  %row = "arith.muli"(%program, %n) : () -> i32
  %rows = "tt.splat"(%row) : () -> tensor<4xi32>
  %to = "tt.addptr"(%first, %rows) : () -> tensor<4x!tt.ptr<i32>>
  %values = "tt.load"(%first) : () -> tensor<4xi32>
  "tt.store"(%to, %values) : () -> ())";

Launch counting_launch(int64_t elements, int32_t n, int32_t programs) {
  Launch launch = launch_with(kCopies, elements, n, programs);
  launch.storages[0].fill = [](int64_t offset_bytes, std::span<std::byte> page) {
    for (size_t at = 0; at < page.size(); at += 4) {
      const auto number = static_cast<int32_t>((offset_bytes + at) / 4);
      std::memcpy(&page[at], &number, 4);
    }
  };
  return launch;
}

TEST(Executor, finds_an_access_past_the_end) {
  EXPECT_EQ(run(counting_launch(12, 4, 3)).accesses, 24);
  const Finding finding = run(counting_launch(11, 4, 3)).finding.value();
  EXPECT_EQ(finding.hazard, Hazard::kOutsideView);
  EXPECT_EQ(finding.offset_bytes, 44);
  EXPECT_THAT(finding.site.program, ElementsAre(2, 0, 0));
  EXPECT_THAT(finding.site.lane, ElementsAre(3));
}

TEST(Executor, finds_a_race_and_both_its_sides) {
  const Launch launch = counting_launch(12, 3, 2);
  const Finding finding = run(launch).finding.value();
  EXPECT_EQ(finding.hazard, Hazard::kRace);
  EXPECT_THAT(finding.site.lane, ElementsAre(0));
  EXPECT_THAT(finding.other->program, ElementsAre(0, 0, 0));
  EXPECT_THAT(finding.other->lane, ElementsAre(3));
  EXPECT_FALSE(run(launch, {.finds_races = false}).finding);
  // With no `fill`, every store leaves its zeros as they are.
  EXPECT_FALSE(run(launch_with(kCopies, 12, 3, 2)).finding);
}

TEST(Executor, runs_chosen_programs_in_a_huge_pool_and_shows_their_accesses) {
  const Launch launch = counting_launch(int64_t{1} << 35, 1024, 1 << 30);
  std::vector<int64_t> starts;
  const auto watch = [&](const Touch& touch) { starts.push_back(touch.offsets_bytes[0]); };
  const RunResult result = run(launch, {.programs = {{7, 0, 0}, {1 << 21, 0, 0}}, .watch = watch});
  EXPECT_THAT(starts, ElementsAre(0, 7 * 4096, 0, -(int64_t{1} << 33)));
  EXPECT_EQ(result.finding.value().hazard, Hazard::kWrap);
  EXPECT_EQ(launch.kernel->ops[result.finding->overflowed].name, "arith.muli");
}

TEST(Executor, does_not_take_an_edited_kernel_for_the_one_before_it) {
  const Kernel original = kernel_with(kCopies);
  for (const IntegerOp op : {IntegerOp::kMultiply, IntegerOp::kAdd, IntegerOp::kMultiply}) {
    Launch launch = launch_with(kCopies, 4, 1);
    auto edited = std::make_shared<Kernel>(original);
    std::ranges::find(edited->ops, "arith.muli", &Op::name)->integer_op = op;
    launch.kernel = edited;
    EXPECT_EQ(run(launch).finding.has_value(), op == IntegerOp::kAdd);
  }
}

TEST(Executor, lets_a_raw_pointer_touch_any_view_that_holds_its_address) {
  const auto offset_found = [](int32_t n) -> std::optional<int64_t> {
    Launch launch = launch_with(R"(
      %address = "arith.constant"() <{value = 1099511627792 : i64}> : () -> i64
      %raw = "tt.int_to_ptr"(%address) : () -> !tt.ptr<i32>
      %at = "tt.addptr"(%raw, %n) : () -> !tt.ptr<i32>
      "tt.store"(%at, %n) : () -> ())",
                                16, n);
    // Elements 0 to 5, 4 to 9, and 10 to 15. The address is that of element 4.
    launch.views[0].shape = {6};
    for (const int64_t offset_bytes : {16, 40}) {
      launch.views.push_back(launch.views[0]);
      launch.views.back().offset_bytes = offset_bytes;
    }
    const std::optional<Finding> finding = run(launch).finding;
    return finding ? std::optional(finding->offset_bytes) : std::nullopt;
  };
  EXPECT_EQ(offset_found(-4), std::nullopt);
  EXPECT_EQ(offset_found(5), std::nullopt);
  EXPECT_EQ(offset_found(6), 24);
}

TEST(Executor, scans_and_reduces_and_multiplies) {
  const Launch launch = launch_with(R"(
    %x = "tt.load"(%first) : () -> tensor<4xi32>
    %sums = "tt.scan"(%x) <{axis = 0 : i32, reverse = false}> ({ ^bb0(%a: i32, %b: i32):
      %c = "arith.addi"(%a, %b) : () -> i32
      "tt.scan.return"(%c) : () -> () }) : () -> tensor<4xi32>
    %reals = "arith.sitofp"(%sums) : () -> tensor<4xf16>
    %square = "tt.reshape"(%reals) : () -> tensor<2x2xf16>
    %turned = "tt.trans"(%square) <{order = array<i32: 1, 0>}> : () -> tensor<2x2xf16>
    %half = "arith.constant"() <{value = dense<5.0e-01> : tensor<2x2xf32>}> : () -> tensor<2x2xf32>
    %product = "tt.dot"(%square, %turned, %half) : () -> tensor<2x2xf32>
    %most = "tt.reduce"(%product) <{axis = 1 : i32}> ({ ^bb0(%a: f32, %b: f32):
      %c = "arith.maxnumf"(%a, %b) : () -> f32
      "tt.reduce.return"(%c) : () -> () }) : () -> tensor<2xf32>
    %above = "math.ceil"(%most) : () -> tensor<2xf32>
    %both = "tt.join"(%most, %above) : () -> tensor<2x2xf32>
    %flat = "tt.reshape"(%both) : () -> tensor<4xf32>
    %whole = "arith.fptosi"(%flat) : () -> tensor<4xi32>
    "tt.store"(%first, %whole) : () -> ())",
                                    4, 0);
  EXPECT_THAT(after_running(launch, {1, 2, 3, 4}), ElementsAre(36, 37, 136, 137));
}

TEST(Executor, swaps_what_a_loop_carries_and_adds_atomically) {
  const Launch launch = launch_with(R"(
    %one = "arith.constant"() <{value = 1 : i32}> : () -> i32
    %ones = "tt.splat"(%one) : () -> tensor<4xi32>
    %end:2 = "scf.for"(%program, %n, %one, %lanes, %ones) ({
    ^bb0(%trip: i32, %a: tensor<4xi32>, %b: tensor<4xi32>):
      %old = "tt.atomic_rmw"(%first, %a) <{atomic_rmw_op = 4 : i32, sem = 4 : i32}>
          : () -> tensor<4xi32>
      "scf.yield"(%b, %a) : () -> () }) : () -> (tensor<4xi32>, tensor<4xi32>))",
                                    4, 3, 2);
  EXPECT_THAT(after_running(launch, {0, 0, 0, 0}), ElementsAre(2, 5, 8, 11));
}

TEST(Executor, polls_in_an_endless_loop) {
  const Launch launch = launch_with(R"("cf.br"()[^bb1] : () -> ()
    ^bb1: "cf.br"()[^bb1] : () -> ()
    ^bb2: )",
                                    4, 0);
  EXPECT_THROW(run(launch, {.poll = [] { throw std::range_error("enough"); }}), std::range_error);
}

TEST(Executor, names_an_operation_that_it_does_not_know) {
  const Launch launch = launch_with(R"("tt.novelty"(%n) : () -> ())", 4, 0);
  EXPECT_THAT([&] { run(launch); }, testing::ThrowsMessage<Unsupported>(HasSubstr("tt.novelty")));
}

TEST(Executor, encodes_every_narrow_float_as_it_decodes_it) {
  using enum Format;
  for (const Format format : {kFloat16, kBFloat16, kE4M3FN, kE4M3FNUZ, kE5M2, kE5M2FNUZ}) {
    for (int64_t code = 0; code < (format <= kBFloat16 ? 1 << 16 : 1 << 8); ++code) {
      const double value = running::decoded(code, format);
      if (std::isfinite(value)) {
        ASSERT_EQ(running::encoded(value, format), code);
      }
    }
  }
}

}  // namespace
}  // namespace kvproof::ttir
