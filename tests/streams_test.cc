// Streams and events, and that the executor needs each of its waits and has no more.
#include <set>

#include "impl/executor.h"
#include "kernels/cpu_device.h"
#include "properties/cache/check_kernels.h"
#include "properties/cache/domain.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using impl::Wait;
using kernels::Buffer;

// One stream fills a buffer, and another copies it to the host.
uint8_t copied_byte(kernels::Device& writer, bool waits) {
  const auto reader = writer.open_stream();
  const auto written = writer.make_event();
  Buffer<uint8_t> source(writer, 1 << 20);
  Buffer<uint8_t> pinned(*reader, 0, Tier::kHost);
  source.fill_bytes(7);
  writer.record(*written);
  if (waits) reader->wait(*written);
  pinned.copy(source.span());
  return pinned.download().back();
}

class Streams : public OnDevice {};

TEST_P(Streams, are_ordered_by_an_event) { EXPECT_EQ(copied_byte(device(), true), 7); }

// Pinned memory is the source that a GPU is sure to read late. The sizes are those that fit a
// staging buffer, that fill it several times over, and that exceed it.
TEST_P(Streams, upload_has_read_its_source_when_it_returns) {
  for (const int64_t bytes : {100, 3 << 20, 9 << 20}) {
    const Buffer<uint8_t> pinned(device(), bytes, Tier::kHost);
    const std::span source(pinned.span().data, bytes);
    std::vector<Buffer<uint8_t>> targets;
    while (targets.size() < 3) targets.emplace_back(device(), bytes);
    launch(device(), properties::Stall{20'000'000});
    for (uint8_t round = 0; round < 3; ++round) {
      std::ranges::fill(source, round + 1);
      targets[round].assign(source);
    }
    std::ranges::fill(source, 0);
    for (uint8_t round = 0; round < 3; ++round) {
      EXPECT_EQ(std::ranges::count(targets[round].download(), round + 1), bytes);
    }
  }
}

KVPROOF_TEST_ON_EVERY_BACKEND(Streams);

TEST(CpuStreams, run_in_every_order_that_events_allow_and_in_no_other) {
  kernels::CpuDevice device(32);
  std::set<uint8_t> unordered;
  for (uint64_t order = 0; order < 20; ++order) {
    const auto run_with = [&](bool waits) {
      device.hold_work(order);
      return copied_byte(device, waits);
    };
    EXPECT_EQ(run_with(true), 7);
    const uint8_t first = run_with(false);
    EXPECT_EQ(run_with(false), first);
    unordered.insert(first);
  }
  EXPECT_THAT(unordered, ElementsAre(0, 7));
}

template <Wait kSkipped>
void skip(Wait why, kernels::Device* stream, kernels::Event& event) {
  if (why != kSkipped) impl::always_wait(why, stream, event);
}

TEST(Executor, goes_wrong_without_any_one_of_its_waits) {
  for (const impl::WaitFor wait :
       {skip<Wait::kRefillAfterUse>, skip<Wait::kUpdateAfterUpload>,
        skip<Wait::kTransferAfterCompute>, skip<Wait::kComputeAfterTransfer>}) {
    properties::CacheSubject subject;
    subject.implementation.wait = wait;
    const auto found = hunt(subject, {.histories = 2000, .shrink_time = {}}).counterexample;
    ASSERT_TRUE(found);
    EXPECT_GT(found->history.queue.depth, 0);
  }
}

TEST(Executor, lets_steps_overlap_a_prefetch_until_its_blocks_are_used) {
  static int32_t waits = 0;
  const auto count = [](Wait why, kernels::Device* stream, kernels::Event& event) {
    waits += why == Wait::kComputeAfterTransfer ? 1 : 0;
    impl::always_wait(why, stream, event);
  };
  properties::Implementation counting = properties::shipped_implementation();
  counting.wait = count;
  Config config = preset("tiny-full");
  config.pools[0] = {2, 0, config.pools[0].stride_bytes, 1};
  kernels::CpuDevice device(32);
  properties::Checker checker(config, counting, device, {properties::kMostQueuedOperations, 0});
  const auto waits_of = [&](const std::vector<Operation>& operations) {
    waits = 0;
    for (const Operation& operation : operations) {
      EXPECT_EQ(verdict_of(checker.apply(operation)), "ok");
      EXPECT_TRUE(checker.last_result().ok());
    }
    return waits;
  };
  EXPECT_EQ(waits_of({Create{kA}, Resume{kA}, Resize{kA, 4}, step(kA, {0}), Suspend{kA}, Create{kB},
                      Resume{kB}, Resize{kB, 8}}),
            1);
  EXPECT_EQ(waits_of({Resize{kB, 4}, Prefetch{kA}, step(kB, {5}), step(kB, {6})}), 0);
  EXPECT_EQ(waits_of({Resume{kA}, step(kA, {1})}), 1);
  EXPECT_EQ(verdict_of(checker.drain()), "ok");
}

}  // namespace
}  // namespace kvproof::tests
