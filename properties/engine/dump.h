// Inspects one step of a live server. docs/inspecting.md has the keys.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kvproof::contracts {

// In row-major order. A lone number has no axes. A key such as state_mode has a word instead.
struct Numbers {
  std::vector<int64_t> shape;
  std::vector<int64_t> values;
  std::string word;
};

using DumpArrays = std::map<std::string, Numbers>;

// From a flag: a number, numbers with commas between them, or a word.
Numbers numbers_in(const std::string& text);

struct DumpFinding {
  std::string rule;
  std::string group;
  std::optional<int64_t> request;
  std::optional<int64_t> position;
  // Of such cells or tokens in this request and group. The rest is of the first.
  int64_t count = 1;
  std::string detail;
};

struct Inspection {
  std::vector<std::string> groups;  // How each was understood.
  std::vector<DumpFinding> findings;
  std::vector<std::string> unchecked;
  std::vector<DumpFinding> warnings;  // Of what a healthy engine does too, if seldom.
  // Each is some keys, with their values, under which the step has no finding.
  std::vector<std::map<std::string, std::string>> readings;
  std::string undecided;  // Why it is no pass even without a finding.

  std::string text() const;
};

// Throws std::invalid_argument, with a message that starts with the key.
Inspection inspect(const DumpArrays& arrays);

}  // namespace kvproof::contracts
