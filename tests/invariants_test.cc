// Every invariant is the first to fail for some mistake.
#include <set>

#include "cli/implementation_target.h"
#include "impl/cache_manager_inl.h"
#include "impl/manager_subject.h"
#include "kernels/cpu_device.h"
#include "properties/faults/faults.h"
#include "properties/generator.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using properties::Implementation;

// What a manager answers to one operation.
struct Answer {
  Config config;
  Operation operation;
  Result result;
  Commands commands;
  CacheView view;

  void each_request(const std::function<void(RequestView&)>& change) {
    for (auto& [id, request] : view.requests) change(request);
  }
  void each_use(const std::function<void(BlockUse&)>& change) {
    each_request([&](RequestView& request) { std::ranges::for_each(request.blocks, change); });
  }
};

using Lie = std::function<void(Answer&)>;

class Liar final : public Subject {
 public:
  Liar(const Config& config, Lie lie)
      : honest_(properties::shipped_implementation().make_manager(config)),
        lie_(std::move(lie)),
        answer_{.config = config, .view = honest_->view()} {}

  Result apply(const Operation& operation) override {
    answer_.operation = operation;
    answer_.result = honest_->apply(operation);
    answer_.commands = honest_->commands();
    answer_.view = honest_->view();
    lie_(answer_);
    return answer_.result;
  }
  const Commands& commands() const override { return answer_.commands; }
  CacheView view() const override { return answer_.view; }

 private:
  std::unique_ptr<Subject> honest_;
  Lie lie_;
  Answer answer_;
};

Implementation lying(const Lie& lie) {
  Implementation implementation = properties::shipped_implementation();
  implementation.make_manager = [lie](const Config& config) {
    return std::make_unique<Liar>(config, lie);
  };
  return implementation;
}

Implementation with_layouts(void (*change)(kernels::TableLayout&)) {
  Implementation implementation = properties::shipped_implementation();
  implementation.table_layouts = [change, honest = implementation.table_layouts](auto& config,
                                                                                 int32_t rank) {
    std::vector<kernels::TableLayout> layouts = honest(config, rank);
    std::ranges::for_each(layouts, change);
    return layouts;
  };
  return implementation;
}

template <class List>
void repeat_last(List& list) {
  if (!list.empty()) list.push_back(list.back());
}

void swap_two_requests_first_blocks(Answer& answer) {
  std::vector<BlockUse*> firsts;
  answer.each_request([&](RequestView& request) {
    const bool is_full = request.history_tokens >= answer.config.block_tokens;
    if (is_full && !request.blocks.empty()) firsts.push_back(request.blocks.data());
  });
  if (firsts.size() > 1) std::swap(firsts[0]->block, firsts[1]->block);
}

void swap_tiers_of_two_cached_blocks(Answer& answer) {
  std::vector<BlockId>& device = answer.view.pools[0].droppable;
  std::vector<BlockId>& host = answer.view.host_pools[0].droppable;
  if (device.empty() || host.empty() || answer.config.pool_count() > 1) return;
  for (auto& [prefix, blocks] : answer.view.tree) {
    for (BlockId& block : blocks)
      block = block == device[0] ? host[0] : block == host[0] ? device[0] : block;
  }
}

struct LeaksACursor : impl::SoundRules {
  static void reattach(impl::RadixTree& tree, impl::NodeId& cursor) {
    tree.reattach(cursor);
    tree.open_cursor({});
  }
};

struct LeavesCellsSet : impl::SoundRules {
  static BlockId exchange_cell(Ordinal ordinal, BlockId block, auto cell_at) {
    if (block == kNoBlock && ordinal != kBadBlockOrdinal) return cell_at(ordinal);
    return SoundRules::exchange_cell(ordinal, block, cell_at);
  }
};

struct ExpectsATakenCell : impl::SoundRules {
  static bool lock_finds(BlockId found) { return found != kNoBlock; }
};

template <class Rules>
Implementation with_rules() {
  Implementation implementation = properties::shipped_implementation();
  implementation.make_manager = [](const Config& config) {
    return std::make_unique<impl::ManagerSubject<Rules>>(config);
  };
  return implementation;
}

std::map<std::string, Implementation> mistakes() {
  std::map<std::string, Implementation> all = {
      {"OWN-1", lying([](Answer& a) { a.each_use([](auto& use) { use.block = kNoBlock; }); })},
      {"OWN-2", lying([](Answer& a) { a.each_use([](auto& use) { use.block.value &= ~1; }); })},
      {"OWN-3", lying([](Answer& a) { --a.view.pools[0].free_blocks; })},
      {"REQ-1", lying([](Answer& a) { a.each_request([](auto& one) { one.table_row = 0; }); })},
      {"REQ-2", lying([](Answer& a) { a.each_use([](auto& use) { use.locked = false; }); })},
      {"INDEX-4", lying([](Answer& a) { a.each_use([](auto& use) { use.ordinal = {}; }); })},
      {"INDEX-5", lying([](Answer& a) { repeat_last(a.commands.table_updates); })},
      {"TREE-1", lying([](Answer& a) {
         a.view.tree[{run(9000, a.config.block_tokens)}].resize(a.config.groups.size(), kNoBlock);
       })},
      {"REFUSE-1", lying([](Answer& a) {
         if (!a.result.ok()) a.commands.table_updates.emplace_back();
       })},
      {"REFUSE-2", lying([](Answer& a) { a.result.detail = {}; })},
      {"STEP-1", lying([](Answer& a) {
         for (BatchRow& row : a.commands.batch) row.first_position = {};
       })},
      {"TIER-1", lying([](Answer& a) {
         if (a.config.pools[0].host_blocks == 0 || a.config.pool_count() > 1) return;
         a.each_use([&](auto& use) { use.block.value = a.config.pools[0].num_blocks; });
       })},
      {"MODEL-6", lying(swap_tiers_of_two_cached_blocks)},
      {"RANK-1", with_layouts([](auto& layout) { layout.shard.rank = 0; })},
      {"MODEL-1", lying([](Answer& a) { a.result.hit_tokens = 0; })},
      {"MODEL-2",
       lying([](Answer& a) { a.each_request([](auto& one) { one.committing = true; }); })},
      {"MODEL-4", lying(swap_two_requests_first_blocks)},
      {"MODEL-5", lying([](Answer& a) { std::ranges::reverse(a.view.pools[0].droppable); })},
      {"SLOT-2", with_layouts([](auto& layout) { layout.page_tokens *= 100; })},
      {"MEM-2", lying([](Answer& a) { repeat_last(a.commands.copies); })},
      {"MEM-3", lying([](Answer& a) {
         for (BlockCopy& copy : a.commands.copies) copy.destination.value ^= 1;
       })},
      {"DATA-3", lying([](Answer& a) { a.commands.copies.clear(); })},
      {"BOOK-1", with_rules<LeaksACursor>()},
      {"INDEX-2", with_rules<ExpectsATakenCell>()}};
  for (const properties::Fault& fault : properties::faults()) {
    for (const std::string_view id : fault.caught_by) all.emplace(id, fault.implementation);
  }
  return all;
}

// Flips a bit in one upload of so many, which stands for a kernel that moves the wrong data.
class FlakyDevice final : public kernels::CpuDevice {
 public:
  using CpuDevice::CpuDevice;

  void upload(void* to, const void* from, int64_t bytes) override {
    CpuDevice::upload(to, from, bytes);
    if (!downloading_ && ++uploads_ % 97 == 0) static_cast<uint8_t*>(to)[1] ^= 0x40U;
  }
  void download(void* to, const void* from, int64_t bytes) override {
    downloading_ = true;
    CpuDevice::download(to, from, bytes);
    downloading_ = false;
  }

 private:
  int64_t uploads_ = 0;
  bool downloading_ = false;
};

bool is_first_to_fail(const std::string& id, const Implementation& implementation,
                      kernels::Device& device) {
  for (uint64_t index = 0; index < 3000; ++index) {
    const properties::History history = properties::generate_history(1, index, {});
    const auto failure = check_history(history, implementation, device).failure;
    if (failure && failure->invariant->id == id) return !failure->detail.empty();
  }
  return false;
}

class EachInvariant : public testing::TestWithParam<properties::Invariant> {};

TEST_P(EachInvariant, can_fail) {
  const std::string id = GetParam().id;
  if (id == "DATA-1" || id == "DATA-2" || id == "TOPK-1" || id == "MODEL-7") {
    FlakyDevice device(32);
    EXPECT_TRUE(is_first_to_fail(id, properties::shipped_implementation(), device));
  } else if (id == "RUN-1") {
    const auto target = cli::implementation_target(
        {.implementation = lying([](Answer&) { throw std::runtime_error("no"); }),
         .backend = kernels::Backend::kCpu});
    EXPECT_EQ(target->run({0}, properties::Seconds(60)).failure.value().invariant, id);
  } else if (id == "MEM-1") {
    // Pages far too long, for a request whose first block is the pool's last.
    const properties::History history{
        preset("tiny-full"),
        {Create{kA}, Resume{kA}, Resize{kA, 28}, Create{kB}, Resume{kB}, Resize{kB, 4}, Close{kA},
         Resize{kB, 16}, step(kB, run(0, 16))}};
    kernels::CpuDevice device(32);
    EXPECT_THAT(verdict_of(check_history(history, mistakes().at("SLOT-2"), device).failure),
                testing::StartsWith("MEM-1: a kernel touches"));
  } else {
    kernels::CpuDevice device(32);
    EXPECT_TRUE(is_first_to_fail(id, mistakes().at(id), device));
  }
}

INSTANTIATE_TEST_SUITE_P(Of, EachInvariant,
                         testing::ValuesIn(properties::invariants().begin(),
                                           properties::invariants().end()),
                         [](const auto& test) {
                           std::string name = test.param.id;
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
  for (const auto& invariant : properties::invariants()) {
    EXPECT_TRUE(ids.insert(invariant.id).second) << invariant.id;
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
