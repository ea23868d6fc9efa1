#include "tests/support.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/commands.h"
#include "properties/cache/domain.h"
#include "properties/histories/presets.h"
#include "properties/search/errors.h"
#include "properties/search/job.h"

namespace kvproof::tests {
namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one.
  return value == nullptr ? "" : value;
}

}  // namespace

void OnDevice::SetUp() {
  const std::string required = setting("KVPROOF_REQUIRE_BACKEND");
  ASSERT_THAT(required, testing::AnyOf("", "cpu", "cuda", "hip")) << "KVPROOF_REQUIRE_BACKEND";
  if (GetParam().backend == kernels::Backend::kCpu) return;
  try {
    search::Job::sandboxed(properties::cache_domain({.backend = GetParam().backend})).load({});
  } catch (const search::Undecided& error) {
    ASSERT_NE(required, name_of(GetParam().backend)) << error.what();
    GTEST_SKIP() << error.what();
  }
}

kernels::Device& OnDevice::device() const {
  if (!device_) device_ = kernels::open_device(GetParam().backend, GetParam().lanes);
  return *device_;
}

std::vector<Target> all_targets() {
  using kernels::Backend;
  return {{"cpu32", Backend::kCpu},
          {"cpu64", Backend::kCpu, 64},
          {"cuda", Backend::kCuda},
          {"hip", Backend::kHip}};
}

Config preset(const std::string& name) { return properties::find_preset(name).value(); }

std::string verdict_of(const std::optional<properties::Failure>& failure) {
  return failure ? failure->rule + ": " + failure->detail : "ok";
}

std::string data_file(const std::string& name) {
  const std::filesystem::path folder = setting("KVPROOF_DATA");
  return !folder.empty() && exists(folder / name) ? (folder / name).string() : "";
}

std::string Folder::write(const std::string& name, const std::string& text) const {
  std::ofstream(path(name), std::ios::binary) << text;
  return path(name);
}

std::string contents(const std::string& file) {
  return (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
}

Output kvproof(const std::vector<std::string>& arguments) {
  std::ostringstream results;
  std::ostringstream notes;
  cli::Console console{results, notes};
  const int status = static_cast<int>(cli::run(arguments, console));
  return {status, results.str(), notes.str()};
}

nlohmann::json json_of(std::vector<std::string> arguments, int status) {
  arguments.emplace_back("--json");
  const Output output = kvproof(arguments);
  EXPECT_EQ(output.status, status) << output.notes;
  return nlohmann::json::parse(output.results);
}

}  // namespace kvproof::tests
