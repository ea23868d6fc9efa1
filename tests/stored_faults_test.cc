// Each fault fails on the history that a hunt once found for it. The hunts run at night.
#include <nlohmann/json.hpp>

#include "properties/faults/faults.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

class StoredFaults : public OnDevice {};

TEST_P(StoredFaults, fail_on_their_histories_which_pass_without_them) {
  const std::string backend = name_of(GetParam().backend);
  for (const properties::Fault& fault : properties::faults()) {
    if ((fault.is_race || fault.needs_cpu) && backend != "cpu") continue;
    const std::string file = "tests/histories/faults/" + std::string(fault.name) + ".jsonl";
    SCOPED_TRACE(file);
    const nlohmann::json report =
        json_of({"replay", file, "--backend", backend, "--fault", fault.name}, 1);
    EXPECT_THAT(fault.caught_by,
                testing::Contains(report.at("failures").at(0).at("invariant").get<std::string>()));
    EXPECT_EQ(kvproof({"replay", file, "--backend", backend}).status, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(On, StoredFaults,
                         testing::Values(Target{"cpu32", kernels::Backend::kCpu},
                                         Target{"cuda", kernels::Backend::kCuda},
                                         Target{"hip", kernels::Backend::kHip}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace kvproof::tests
