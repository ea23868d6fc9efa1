// A dump whose keys have been read, and what its checks share.
#pragma once

#include <functional>
#include <tuple>

#include "model/attention.h"
#include "properties/engine/dump.h"

namespace kvproof::contracts {

// Small enough that no product of a size and a length overflows.
inline constexpr int64_t kMostDumpSize = (int64_t{1} << 31) - 1;

inline int64_t ceil_div(int64_t count, int64_t size) { return (count + size - 1) / size; }

enum class StateMode : uint8_t { kNone, kAlign, kAll };

// A step says these for all its groups, and a group may say otherwise.
struct DumpConventions {
  std::optional<int64_t> null_block;
  int64_t pad_slot = -1;
  int64_t ranks = 1;
  int64_t rank = 0;
  int64_t interleave_tokens = 1;
  int64_t draft_tokens = 0;
};

struct DumpGroup : DumpConventions {
  std::string name;
  std::string prefix;  // Of its keys.
  int64_t rows = 0;
  int64_t columns = 0;
  std::optional<std::vector<int64_t>> cells;  // None if only the table's shape is known.
  std::optional<std::vector<int64_t>> blocks_per_row;
  std::optional<std::vector<int64_t>> indptr;  // Where each row starts in `cells`.
  std::optional<std::vector<int64_t>> last_page_len;
  bool is_context_only = false;  // Its rows leave out this step's tokens.
  std::optional<std::vector<int64_t>> slots;
  std::vector<int64_t> cache_shape;
  std::optional<int64_t> pages;  // Of the cache.
  int64_t page_tokens = 0;       // Those that one rank holds. 0 if columns stand for no positions.
  int64_t entry_tokens = 1;
  int64_t window_tokens = 0;
  int64_t chunk_tokens = 0;
  int64_t sink_tokens = 0;
  int64_t ring_tokens = 0;
  std::optional<StateMode> state_mode;
  std::optional<int64_t> tensor;  // Groups with the same one overlay the same memory.

  model::Policy policy() const;
  bool is_paged() const { return !state_mode && ring_tokens == 0; }
  int64_t page_rows() const { return page_tokens / entry_tokens; }
  int64_t column_tokens() const { return page_tokens * ranks; }
  int64_t width(int64_t row) const;
  int64_t cell(int64_t row, int64_t column) const;
  bool is_in_pool(int64_t page) const;
  // How many of the entries that close before this position are this rank's.
  int64_t own_entries(int64_t end_position) const;
};

struct Dump {
  std::vector<int64_t> seq_lens;
  std::optional<std::vector<int64_t>> query_start_loc;
  std::optional<int64_t> max_model_len;
  bool has_own_lengths = true;  // Otherwise they are those of an indptr table's rows.
  int64_t real_requests = 0;    // The rows after them are padding, whatever they hold.
  bool is_strict = false;
  std::vector<DumpGroup> groups;

  int64_t requests() const { return std::ssize(seq_lens); }
  int64_t query_tokens(int64_t request) const;
};

// Keeps one finding for each rule, group and request, and counts the others.
class DumpFindings {
 public:
  void add(DumpFinding finding, const std::function<std::string()>& detail);

  std::vector<DumpFinding> all;

 private:
  std::map<std::tuple<std::string, std::string, std::optional<int64_t>>, size_t> known_;
};

// Throws as `inspect` does.
Dump read_dump(DumpArrays arrays);
// Every other check assumes that this finds nothing.
std::vector<DumpFinding> check_batch(const Dump& dump);
Inspection check_dump(const Dump& dump);
std::string group_words(const DumpGroup& group);

}  // namespace kvproof::contracts
