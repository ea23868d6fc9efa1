// The `inspect` command.
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "cli/input.h"
#include "cli/npz_file.h"
#include "cli/report.h"

namespace kvproof::cli {
namespace {

using nlohmann::ordered_json;

contracts::Dump read_dump_file(const std::string& file) {
  try {
    return contracts::read_dump(read_npz_file(file));
  } catch (const std::invalid_argument& error) {
    throw InputError(file + ": " + error.what());
  }
}

ordered_json or_null(const std::optional<int64_t>& number) {
  return number ? ordered_json(*number) : ordered_json();
}

}  // namespace

Exit inspect(const Flags& flags, Console& console) {
  const contracts::Inspection inspection = contracts::inspect(read_dump_file(flags.file));
  if (flags.json) {
    ordered_json findings = ordered_json::array();
    for (const contracts::DumpFinding& finding : inspection.findings) {
      findings.push_back({{"invariant", finding.rule},
                          {"group", finding.group},
                          {"request", or_null(finding.request)},
                          {"position", or_null(finding.position)},
                          {"count", finding.count},
                          {"detail", finding.detail}});
    }
    print_json({{"findings", findings}, {"unchecked", inspection.unchecked}}, console);
  } else {
    console.results << inspection.text();
  }
  return inspection.findings.empty() ? Exit::kHolds : Exit::kViolation;
}

}  // namespace kvproof::cli
