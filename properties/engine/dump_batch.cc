// The arithmetic of a dump's tables, and whether its arrays describe one batch.
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "properties/engine/dump_step.h"

namespace kvproof::contracts {
namespace {

class BatchCheck {
 public:
  explicit BatchCheck(const Dump& dump) : dump_(dump) {}

  std::vector<DumpFinding> run() {
    const int64_t requests = dump_.requests();
    if (const auto& starts = dump_.query_start_loc) {
      if (!require(std::ssize(*starts) == requests + 1, {}, "query_start_loc has ", starts->size(),
                   " numbers for ", requests, " sequence lengths, not one more")) {
        return found_.all;
      }
      require(starts->front() == 0, {}, "query_start_loc starts at ", starts->front());
    }
    for (int64_t request = 0; request < requests; ++request) {
      // A row of length 0 is padding, which may have tokens.
      const int64_t length = dump_.seq_lens[request];
      const int64_t queries = dump_.query_tokens(request);
      require(queries >= 0 && (queries <= length || length == 0), {.request = request}, queries,
              " query tokens in a sequence of ", length);
      require(length <= dump_.max_model_len.value_or(length), {.request = request},
              "a sequence of ", length, " is longer than max_model_len");
    }
    const bool are_lengths_sound = found_.all.empty();
    for (const DumpGroup& group : dump_.groups) {
      const bool has_rows = require(group.rows >= requests, {.group = group.name}, "a table of ",
                                    group.rows, " rows for ", requests, " requests");
      if (group.indptr && has_rows && are_lengths_sound) check_indptr(group);
      if (!group.slots) continue;
      require(std::ssize(*group.slots) >= dump_.query_start_loc->back(), {.group = group.name},
              group.slots->size(), " slots for ", dump_.query_start_loc->back(), " tokens");
    }
    return found_.all;
  }

 private:
  template <class... Words>
  bool require(bool holds, DumpFinding where, const Words&... words) {
    where.rule = "DUMP-6";
    if (!holds) found_.add(std::move(where), [&] { return absl::StrCat(words...); });
    return holds;
  }

  // A kernel takes a row's length from the row itself, so it must be exact.
  void check_indptr(const DumpGroup& group) {
    for (int64_t row = 0; row < dump_.requests(); ++row) {
      const DumpFinding where{.group = group.name, .request = row};
      const int64_t begin = (*group.indptr)[row];
      const int64_t end = (*group.indptr)[row + 1];
      if (!require(begin >= 0 && begin <= end && end <= std::ssize(*group.cells), where,
                   "paged_kv_indptr goes from ", begin, " to ", end, ", in ", group.cells->size(),
                   " indices")) {
        return;
      }
      if (!dump_.has_own_lengths && row < dump_.real_requests && !check_own_length(group, row))
        continue;
      if (dump_.seq_lens[row] == 0 || begin == end) continue;
      const int64_t tokens =
          dump_.seq_lens[row] - (group.is_context_only ? dump_.query_tokens(row) : 0);
      const int64_t entries = group.own_entries(tokens);
      const int64_t pages = ceil_div(entries, group.page_rows());
      require(end - begin <= pages, where, "its row has ", end - begin, " pages, but ", tokens,
              " tokens fill ", pages);
      if (!group.last_page_len) continue;
      if (!require(row < std::ssize(*group.last_page_len), where,
                   "it has no paged_kv_last_page_len")) {
        return;
      }
      const int64_t last = (*group.last_page_len)[row];
      const int64_t expected = entries - (pages - 1) * group.page_rows();
      require(last == expected, where, "paged_kv_last_page_len is ", last,
              ", but the last page of ", tokens, " tokens holds ", expected, " of ",
              group.page_rows());
    }
  }

  // A length of 0 that comes from a row, unlike one that is given, does not mark it as padding.
  bool check_own_length(const DumpGroup& group, int64_t row) {
    const DumpFinding where{.group = group.name, .request = row};
    if (group.width(row) == 0) {
      const bool has_tokens = dump_.query_start_loc && dump_.query_tokens(row) > 0;
      return require(!has_tokens || group.is_context_only || dump_.seq_lens[row] > 0, where,
                     "its row has no pages for its ", dump_.query_tokens(row),
                     " query tokens; if it is padding, say so with seq_lens or requests");
    }
    if (!group.last_page_len || row >= std::ssize(*group.last_page_len)) return true;
    const int64_t last = (*group.last_page_len)[row];
    return require(last >= 1 && last <= group.page_rows(), where, "paged_kv_last_page_len is ",
                   last, ", but a last page holds from 1 to ", group.page_rows());
  }

  const Dump& dump_;
  DumpFindings found_;
};

}  // namespace

// `read_dump` keeps every size within 32 bits.
model::Policy DumpGroup::policy() const {
  return {.window_tokens = static_cast<int32_t>(window_tokens),
          .chunk_tokens = static_cast<int32_t>(chunk_tokens),
          .sink_tokens = static_cast<int32_t>(sink_tokens),
          .entry_tokens = static_cast<int32_t>(entry_tokens),
          .ring_tokens = static_cast<int32_t>(ring_tokens),
          .is_state = state_mode.has_value()};
}

int64_t DumpGroup::width(int64_t row) const {
  if (indptr) return (*indptr)[row + 1] - (*indptr)[row];
  return blocks_per_row ? (*blocks_per_row)[row] : columns;
}

int64_t DumpGroup::cell(int64_t row, int64_t column) const {
  return (*cells)[(indptr ? (*indptr)[row] : row * columns) + column];
}

bool DumpGroup::is_in_pool(int64_t page) const {
  return page != null_block && page >= 0 && page < pages.value_or(kMostDumpSize + 1);
}

int64_t DumpGroup::own_entries(int64_t end_position) const {
  const int64_t entries = end_position / entry_tokens;
  const int64_t run = std::max<int64_t>(interleave_tokens / entry_tokens, 1);
  const int64_t round = run * ranks;
  return entries / round * run + std::clamp<int64_t>(entries % round - rank * run, 0, run);
}

int64_t Dump::query_tokens(int64_t request) const {
  return query_start_loc ? (*query_start_loc)[request + 1] - (*query_start_loc)[request] : 1;
}

std::vector<DumpFinding> check_batch(const Dump& dump) { return BatchCheck(dump).run(); }

}  // namespace kvproof::contracts
