// One step of a live server. docs/inspecting.md has the keys.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kvproof::contracts {

// In row-major order. A lone number has no axes.
struct Numbers {
  std::vector<int64_t> shape;
  std::vector<int64_t> values;
};

struct DumpGroup {
  std::string name;
  int64_t rows = 0;
  int64_t columns = 0;
  std::optional<std::vector<int64_t>> cells;  // None if only the table's shape is known.
  std::optional<std::vector<int64_t>> slots;
  std::optional<int64_t> pages;  // Of the cache.
  int64_t page_tokens = 0;       // 0 for a ring.
  int64_t entry_tokens = 1;
  int64_t window_tokens = 0;
  int64_t ring_tokens = 0;
  std::optional<int64_t> tensor;  // Groups with the same one overlay the same memory.
};

struct Dump {
  std::vector<int64_t> seq_lens;
  std::optional<std::vector<int64_t>> query_start_loc;
  std::optional<int64_t> max_model_len;
  int64_t null_block = 0;
  int64_t pad_slot = -1;
  std::vector<DumpGroup> groups;
};

// Throws std::invalid_argument, with a message that starts with the key.
Dump read_dump(std::map<std::string, Numbers> arrays);

struct DumpFinding {
  std::string rule;
  std::string group;
  std::optional<int64_t> request;
  std::optional<int64_t> position;
  int64_t count =
      1;  // Of such cells or tokens in this request and group. The rest is of the first.
  std::string detail;
};

struct Inspection {
  std::vector<std::string> groups;  // How each was understood.
  std::vector<DumpFinding> findings;
  std::vector<std::string> unchecked;

  std::string text() const;
};

Inspection inspect(const Dump& dump);

}  // namespace kvproof::contracts
