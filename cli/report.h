// What `check`, `replay` and `trace --verify` print.
#pragma once

#include <chrono>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "base/files/shell_word.h"
#include "base/words.h"
#include "cli/commands.h"
#include "properties/cache/campaign.h"

namespace kvproof::cli {

struct Report {
  std::string backend;
  std::string device;
  std::optional<uint64_t> seed;
  double seconds = 0;
  properties::Findings findings;
  std::string file;                  // Of the counterexample. Empty if it could not be saved.
  const char* stopped_by = nullptr;  // A signal.

  Exit exit() const {
    if (findings.counterexample) return Exit::kViolation;
    return stopped_by == nullptr ? Exit::kHolds : Exit::kUndecided;
  }
};

// The card, or the lanes of the cpu backend.
std::string describe(const kernels::Device& device, bool both_lane_counts);
// The rule, the place, the details and, if it is short, the history.
std::string describe(const properties::Counterexample& found);
void print_situations(const std::vector<std::pair<std::string, int64_t>>& counts, bool verbose,
                      std::ostream& out);

// Writes the counterexample, if any, under `--out`. Should that fail, it goes to the notes.
void save_counterexample(Report& report, const Flags& flags, Console& console);

// As `--html`. Should that fail, a run that held becomes undecided.
Exit save_picture(const std::string& page, Exit exit, const Flags& flags, Console& console);
// Of kvproof's own implementation.
std::string subject_name(const std::string& fault);

nlohmann::ordered_json to_json(const Report& report);
void print(const Report& report, const Flags& flags, Console& console);
// With the command that replays it. Nothing, if there is none.
void print_counterexample(const Report& report, const Flags& flags, std::ostream& out);
void print_json(const nlohmann::ordered_json& value, Console& console);

using files::shell_word;
using properties::with_commas;

// A clock, and one line on a terminal that is rewritten as work goes on and erased at the end.
class Progress {
 public:
  explicit Progress(Console& console) : console_(console) {}
  ~Progress() { erase(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  double seconds() const;
  void show(const std::string& text);
  void erase();

 private:
  Console& console_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double shown_at_ = 0;
};

}  // namespace kvproof::cli
