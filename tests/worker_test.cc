// What the worker says of a manager's count of free blocks.
#include "tests/own_manager.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

// Always gives the same count.
template <int64_t kFree>
struct Miscounts : OwnManager {
  using OwnManager::OwnManager;
  int64_t free_blocks(int32_t /*pool*/) override { return kFree; }
};

template <class Adapter>
std::string failure_of() {
  const auto make = [](const managers::Limits& limits) {
    return std::make_unique<Adapter>(preset("tiny-full"), limits);
  };
  const managers::Report report = check_manager(make, {.out = ""});
  EXPECT_EQ(report.rule, "MGR-6");
  return report.text;
}

TEST(Worker, expects_no_negative_count_of_a_pool_that_began_with_none_free) {
  EXPECT_THAT(failure_of<Miscounts<0>>(),
              testing::AllOf(HasSubstr("pool 0 has handed out more blocks than it had"),
                             HasSubstr("free_blocks() of the new manager to be at least 1,"),
                             testing::Not(HasSubstr("-1 free"))));
}

TEST(Worker, says_how_many_blocks_can_be_free) {
  EXPECT_THAT(
      failure_of<Miscounts<1000>>(),
      testing::AllOf(HasSubstr("requests need 1 of 1000 blocks"), HasSubstr("at most 999 free")));
}

}  // namespace
}  // namespace kvproof::tests
