// The `inspect` command.
#include "cli/inspecting.h"

#include <absl/strings/str_cat.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "cli/crash_log.h"
#include "cli/input.h"
#include "cli/npz_file.h"
#include "cli/report.h"

namespace kvproof::cli {
namespace {

using contracts::Inspection;
using nlohmann::ordered_json;

bool is_archive(const std::string& file) {
  std::error_code ignored;
  if (file.ends_with(".npz")) return true;
  if (!std::filesystem::is_regular_file(file, ignored)) return false;  // A pipe is read once.
  std::string start(4, '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == "PK\x03\x04" || start == "PK\x05\x06";
}

Inspection inspect_dump(const Flags& flags, contracts::DumpArrays facts) {
  if (flags.block_size) {
    throw InputError("--block-size is for a crash log; for a dump, use --set page_tokens=N");
  }
  facts.merge(read_npz_file(flags.file));
  return contracts::inspect(facts);
}

// Each finding then says which of the log's steps it is in.
Inspection joined(std::vector<Inspection> steps) {
  if (steps.size() == 1) return std::move(steps[0]);
  Inspection all;
  int64_t number = 0;
  for (Inspection& step : steps) {
    const std::string where = absl::StrCat("step ", ++number, " of the log: ");
    for (auto list : {&Inspection::findings, &Inspection::warnings}) {
      for (contracts::DumpFinding& finding : step.*list) {
        finding.detail.insert(0, where);
        (all.*list).push_back(std::move(finding));
      }
    }
    for (auto list : {&Inspection::groups, &Inspection::unchecked}) {
      for (const std::string& line : step.*list) (all.*list).push_back(where + line);
    }
    if (all.undecided.empty() && !step.undecided.empty()) all.undecided = where + step.undecided;
  }
  return all;
}

Inspection inspect_log(const Flags& flags, const contracts::DumpArrays& facts) {
  std::vector<Inspection> steps;
  const std::string text = files::read_text(flags.file == "-" ? "/dev/stdin" : flags.file);
  for (contracts::Schedule& schedule : read_crash_log(text)) {
    if (flags.block_size) {
      schedule.block_tokens = flags.block_size;
      schedule.block_tokens_source = "--block-size";
    }
    steps.push_back(contracts::inspect(schedule, facts));
  }
  if (steps.empty()) {
    throw std::invalid_argument(
        "is neither a file from numpy.savez nor vLLM's crash log, which has the line \"Dumping "
        "scheduler output for model execution: SchedulerOutput(scheduled_new_reqs=...\"");
  }
  return joined(std::move(steps));
}

ordered_json findings_json(const std::vector<contracts::DumpFinding>& findings) {
  const auto or_null = [](const std::optional<int64_t>& number) {
    return number ? ordered_json(*number) : ordered_json();
  };
  ordered_json list = ordered_json::array();
  for (const contracts::DumpFinding& finding : findings) {
    list.push_back({{"invariant", finding.rule},
                    {"group", finding.group},
                    {"request", or_null(finding.request)},
                    {"position", or_null(finding.position)},
                    {"count", finding.count},
                    {"detail", finding.detail}});
  }
  return list;
}

}  // namespace

Inspection inspect_file(const Flags& flags) {
  contracts::DumpArrays facts;
  for (const auto& [key, value] : flags.subject.settings) facts[key] = contracts::numbers_in(value);
  try {
    return is_archive(flags.file) ? inspect_dump(flags, facts) : inspect_log(flags, facts);
  } catch (const std::invalid_argument& error) {
    throw InputError(files::name_of_input(flags.file) + ": " + error.what());
  }
}

Exit inspect(const Flags& flags, Console& console) {
  const Inspection inspection = inspect_file(flags);
  const bool is_undecided = inspection.findings.empty() && !inspection.undecided.empty();
  if (flags.json) {
    print_json({{"findings", findings_json(inspection.findings)},
                {"unchecked", inspection.unchecked},
                {"warnings", findings_json(inspection.warnings)},
                {"readings", inspection.readings},
                {"read_as", inspection.groups},
                {"undecided", is_undecided ? ordered_json(inspection.undecided) : ordered_json()}},
               console);
  } else {
    console.results << inspection.text();
  }
  if (is_undecided) return Exit::kUndecided;
  return inspection.findings.empty() ? Exit::kHolds : Exit::kViolation;
}

}  // namespace kvproof::cli
