// What the tests share. They run in the repository's root.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <ostream>
#include <string>
#include <vector>

#include "base/files/scratch_folder.h"
#include "kernels/device.h"
#include "kvproof/operation.h"
#include "properties/cache/checker.h"

namespace kvproof {

template <class Tag, class Int>
void PrintTo(const Unit<Tag, Int>& unit, std::ostream* out) {
  *out << unit.value;
}

}  // namespace kvproof

namespace kvproof::tests {

using testing::ElementsAre;
using testing::HasSubstr;

struct Target {
  const char* name;
  kernels::Backend backend;
  int32_t lanes = 32;

  friend void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }
};

// Skips a GPU that is absent, unless KVPROOF_REQUIRE_BACKEND names it.
class OnDevice : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  // Opened at its first use, since a process that has a GPU context cannot start workers.
  kernels::Device& device() const;

 private:
  mutable std::unique_ptr<kernels::Device> device_;
};

std::vector<Target> all_targets();

#define KVPROOF_TEST_ON_EVERY_BACKEND(suite)                                            \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::ValuesIn(kvproof::tests::all_targets()), \
                           [](const auto& test) { return test.param.name; })

Config preset(const std::string& name);

// "ok", or the id of the broken invariant and the details.
std::string verdict_of(const std::optional<properties::Failure>& failure);

inline constexpr RequestId kA{0};
inline constexpr RequestId kB{1};

inline Tokens run(Token first, int32_t count) { return Tokens(TokenRun{first, count}); }
inline Step step(RequestId request, const Tokens& tokens) { return {{{request, tokens}}}; }

// A file under the folder that KVPROOF_DATA names, or empty if it is not there.
std::string data_file(const std::string& name);

struct Folder : files::ScratchFolder {
  // Returns the file's path.
  std::string write(const std::string& name, const std::string& text) const;
};

std::string contents(const std::string& file);

struct Output {
  int status = 0;
  std::string results;
  std::string notes;
};

Output kvproof(const std::vector<std::string>& arguments);
// With --json, expecting this exit status.
nlohmann::json json_of(std::vector<std::string> arguments, int status = 0);

}  // namespace kvproof::tests
