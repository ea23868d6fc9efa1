// Every invariant is the first to fail for some mistake.
#include <set>

#include "impl/cache_manager_inl.h"
#include "impl/manager_subject.h"
#include "kernels/cpu_device.h"
#include "properties/cache/domain.h"
#include "properties/faults/lies.h"
#include "properties/faults/witnesses.h"
#include "properties/faults/wrapper.h"
#include "properties/histories/kernel_inputs/generator.h"
#include "properties/search/rules.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using properties::Answer;
using properties::Implementation;
using properties::lying;

struct LeavesCellsSet : impl::SoundRules {
  static BlockId exchange_cell(Ordinal ordinal, BlockId block, auto cell_at) {
    if (block == kNoBlock && ordinal != kBadBlockOrdinal) return cell_at(ordinal);
    return SoundRules::exchange_cell(ordinal, block, cell_at);
  }
};

// Flips a bit of whatever is uploaded, which stands for kernels that move the wrong data.
class FlakyDevice final : public kernels::CpuDevice {
 public:
  using CpuDevice::CpuDevice;

  void upload(void* to, const void* from, int64_t bytes) override {
    CpuDevice::upload(to, from, bytes);
    static_cast<uint8_t*>(to)[0] ^= 1U;
  }
};

std::vector<std::string> ids_of_the_cache() {
  std::vector<std::string> ids;
  for (const search::Rule& rule : search::rules()) {
    if (rule.is_of_the_cache()) ids.emplace_back(rule.id);
  }
  return ids;
}

class EachInvariant : public testing::TestWithParam<std::string> {};

TEST_P(EachInvariant, can_fail) {
  const std::string& id = GetParam();
  const Implementation shipped = properties::shipped_implementation();
  if (id == "MODEL-7") {
    FlakyDevice device(32);
    const properties::History history{.config = preset("tiny-full"),
                                      .kernel_inputs = properties::random_kernel_inputs(1)};
    EXPECT_THAT(verdict_of(check_history(history, shipped, device).failure), HasSubstr(id + ": "));
  } else if (id == "RUN-1") {
    const Implementation throwing = lying([](Answer&) { throw std::runtime_error("no"); });
    const properties::Hunt found = properties::hunt({throwing}, {.histories = 1});
    EXPECT_EQ(found.counterexample.value().failure.rule, id);
  } else {
    const auto [history, failure] = properties::find_witness(id).value().counterexample;
    EXPECT_EQ(failure.rule, id);
    EXPECT_NE(failure.detail, "");
    EXPECT_LE(history.operations.size(), 16);
    kernels::CpuDevice device(32);
    EXPECT_EQ(verdict_of(check_history(history, shipped, device).failure), "ok");
  }
}

INSTANTIATE_TEST_SUITE_P(Of, EachInvariant, testing::ValuesIn(ids_of_the_cache()),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST(Invariants, failed_internal_check_poisons_the_manager) {
  impl::ManagerSubject<LeavesCellsSet> manager(preset("tiny-full"));
  for (const Operation& operation :
       std::vector<Operation>{Create{kA}, Resume{kA}, Resize{kA, 4}, Suspend{kA}}) {
    ASSERT_TRUE(manager.apply(operation).ok());
  }
  for (const Operation& operation : std::vector<Operation>{Resume{kA}, Probe{}, Close{kA}}) {
    const Result result = manager.apply(operation);
    EXPECT_EQ(result.outcome, Outcome::kFailedCheck);
    EXPECT_EQ(result.detail, "INDEX-2");
    EXPECT_TRUE(manager.commands().empty());
  }
}

// After a commit of two blocks, and before the audit of the next operation.
template <class Damage>
std::string_view audit_after(Damage damage) {
  struct Open final : properties::Wrapper {
    using Wrapper::state;
    using Wrapper::Wrapper;
  };
  Open manager(preset("tiny-full"));
  for (const Operation& operation : std::vector<Operation>{Create{kA}, Resume{kA}, Resize{kA, 8},
                                                           step(kA, run(0, 8)), Commit{kA, 8}}) {
    manager.apply(operation);
  }
  damage(manager.state().store.tree(), manager.state().requests[0].cursor);
  return audit(manager.state());
}

TEST(Invariants, audit_sees_a_block_at_a_second_node_and_a_child_of_a_partial_node) {
  using impl::NodeId;
  using impl::RadixTree;
  static constexpr std::array<Token, 1> kOne = {7};
  EXPECT_EQ(audit_after([](RadixTree& tree, NodeId last) { tree.child(last, kOne); }), "");
  EXPECT_EQ(audit_after([](RadixTree& tree, NodeId last) {
              const NodeId child = tree.child(last, kOne);
              tree.blocks(child)[0] = tree.blocks(last)[0];
            }),
            "BOOK-1");
  EXPECT_EQ(
      audit_after([](RadixTree& tree, NodeId last) { tree.child(tree.child(last, kOne), kOne); }),
      "TREE-3");
}

TEST(Invariants, checks_of_a_lock_and_a_release_are_strict) {
  const BlockId own{3};
  EXPECT_TRUE(impl::SoundRules::lock_finds(kNoBlock));
  EXPECT_FALSE(impl::SoundRules::lock_finds(own));
  EXPECT_TRUE(impl::SoundRules::release_finds(Ordinal{0}, own, own));
  EXPECT_FALSE(impl::SoundRules::release_finds(Ordinal{0}, own, kNoBlock));
  EXPECT_TRUE(impl::SoundRules::release_finds(kBadBlockOrdinal, own, kNoBlock));
  EXPECT_FALSE(impl::SoundRules::release_finds(kBadBlockOrdinal, own, own));
}

TEST(Invariants, have_distinct_ids) {
  std::set<std::string> ids;
  for (const search::Rule& rule : search::rules())
    EXPECT_TRUE(ids.insert(rule.id).second) << rule.id;
}

TEST(Invariants, are_checked_by_the_function_that_the_table_names) {
  for (const properties::Invariant& invariant : properties::invariants()) {
    const search::Rule& rule = search::rule_of(invariant.id);
    if (invariant.function == nullptr) continue;
    EXPECT_STREQ(rule.source.function, invariant.function);
  }
}

class StrayWrite : public OnDevice {};

TEST_P(StrayWrite, is_traced_to_its_operation_in_a_pool_of_any_size) {
  const Implementation stray = lying([](Answer& answer) {
    if (!std::holds_alternative<Commit>(answer.operation)) return;
    answer.commands.copies.push_back({0, BlockId{0}, BlockId{4}});
  });
  // A GPU sweeps the larger pool only every few operations.
  for (const int64_t stride_bytes : {int64_t{48}, int64_t{60} << 20}) {
    properties::History history{preset("tiny-ssm"),
                                {Create{kA}, Resume{kA}, Resize{kA, 4}, step(kA, run(0, 3)),
                                 Commit{kA, 3}, step(kA, run(3, 1)), Close{kA}}};
    history.config.pools[0].stride_bytes = {stride_bytes};
    const auto guard =
        stride_bytes == 48 ? properties::Guard::kAlwaysSweep : properties::Guard::kCheapest;
    const properties::Verdict verdict = check_history(history, stray, device(), nullptr, guard);
    EXPECT_EQ(verdict_of(verdict.failure),
              "MEM-3: pool 0, tensor 0: byte 0 of block 4 was written");
    EXPECT_EQ(verdict.operations, 5);
  }
}

KVPROOF_TEST_ON_EVERY_BACKEND(StrayWrite);

}  // namespace
}  // namespace kvproof::tests
