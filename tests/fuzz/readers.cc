// A libFuzzer target for the reader that KVPROOF_READER names. A reader may refuse its input with
// an InputError. Anything else is a finding, and so is a file that changes when it is written back.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>

#include "cli/geometry_flags.h"
#include "cli/inspecting.h"
#include "cli/model_dtypes.h"
#include "cli/model_families.h"
#include "cli/npz_file.h"
#include "cli/trace_file.h"
#include "properties/engine/serving/history_file.h"
#include "properties/histories/config_file.h"
#include "properties/histories/history_file.h"
#include "properties/kernel/scene_file.h"
#include "properties/manager/history_file.h"
#include "properties/search/known_failures.h"
#include "properties/search/reports/report_file.h"
#include "properties/wiring/history_file.h"

namespace kvproof::fuzz {
namespace {

const std::string& file_with(std::string_view bytes) {
  static const std::string file = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

// `rewrite` reads a file, and returns it as kvproof would write it.
void expect_round_trip(const std::string& file,
                       const std::function<std::string(const std::string&)>& rewrite) {
  const std::string once = rewrite(file);
  try {
    if (rewrite(file_with(once)) == once) return;
  } catch (const files::InputError& error) {
    throw std::logic_error(std::string("what was written is refused: ") + error.what());
  }
  throw std::logic_error("what was written is read as something else");
}

using Reader = void (*)(const std::string& file);

const std::map<std::string, Reader> kReaders = {
    {"config",
     [](const std::string& file) {
       expect_round_trip(file, [](auto& in) {
         return properties::to_json(properties::read_config_file(in)).dump();
       });
     }},
    {"history",
     [](const std::string& file) {
       expect_round_trip(file, [](auto& in) {
         return properties::to_json_lines(properties::read_history_file(in));
       });
     }},
    {"manager-history",
     [](const std::string& file) {
       expect_round_trip(file,
                         [](auto& in) { return to_json_lines(managers::read_history_file(in)); });
     }},
    {"kernel-case",
     [](const std::string& file) {
       expect_round_trip(file, [](auto& in) {
         const std::string text = files::read_text(in);
         const std::string name = search::purpose_of(text, in).contract;
         const auto all = contracts::contracts();
         const auto named = std::ranges::find(all, name, &contracts::Contract::name);
         const contracts::Contract& contract = named == all.end() ? all[0] : *named;
         const Conventions small{.max_model_len = 512, .max_cache_bytes = 1 << 20};
         const contracts::Scene scene = read_scene_text(text, in, contract, small);
         // Whatever is read must be safe to run.
         cases_of(scene, contract, small, true);
         return to_json_lines(scene, contract, {});
       });
     }},
    {"wiring-history",
     [](const std::string& file) {
       expect_round_trip(file, [](auto& in) {
         const wiring::Shape shape{.block_tokens = 4, .max_model_len = 64};
         const wiring::History history = read_history_text(files::read_text(in), in, shape);
         wiring::plan_of(history);
         return wiring::to_json_lines(history, {});
       });
     }},
    {"engine-history",
     [](const std::string& file) {
       expect_round_trip(file, [](auto& in) {
         return to_json_lines(engines::read_history_text(files::read_text(in), in));
       });
     }},
    {"report",
     [](const std::string& file) {
       expect_round_trip(file, [](auto& in) { return to_json_text(search::read_report_file(in)); });
     }},
    {"model",
     [](const std::string& file) {
       const auto lay_out = [](cli::Flags flags) {
         cli::guess_about(cli::read_model_file(flags), flags);
         cli::layout_of(flags, {});
       };
       lay_out({.model = file});
       // The size picks the dtype, so a mutation tries another.
       const std::vector<std::string> dtypes = cli::kv_cache_dtypes();
       const size_t size = std::filesystem::file_size(file);
       const cli::Drafter drafters[] = {{}, {.method = "mtp"}, {.method = "eagle", .model = file}};
       lay_out({.model = file,
                .tensor_parallel_size = 2,
                .kv_cache_dtype = dtypes[size % dtypes.size()],
                .drafter = drafters[size % std::size(drafters)]});
     }},
    {"trace",
     [](const std::string& file) {
       for (const bool has_deltas : {true, false})
         cli::read_trace(file, {.has_deltas = has_deltas}, [](const auto& /*request*/) {});
     }},
    {"known", [](const std::string& file) { search::KnownFailures::read(file); }},
    // In a dump, the archive's checksums would stop nearly every change to an array.
    {"array",
     [](const std::string& file) {
       std::ostringstream bytes;
       bytes << std::ifstream(file, std::ios::binary).rdbuf();
       cli::read_npy(file, bytes.str());
     }},
    {"crash-log",
     [](const std::string& file) {
       cli::inspect_file({.file = file}).text();
       cli::inspect_file({.file = file, .block_size = 16}).text();
     }},
    {"dump", [](const std::string& file) { cli::inspect_file({.file = file}).text(); }}};

}  // namespace
}  // namespace kvproof::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets a variable.
  static const char* const name = std::getenv("KVPROOF_READER");
  try {
    kvproof::fuzz::kReaders.at(name == nullptr ? "history"
                                               : name)(kvproof::fuzz::file_with({data, size}));
    return 0;
  } catch (const kvproof::files::InputError&) {
    return 0;
  }
}
