// What one step can show of a server's tables and slots.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/words.h"
#include "properties/engine/dump_step.h"

namespace kvproof::contracts {
namespace {

using absl::StrCat;
using properties::quoted;

// Where a page or a slot is used.
struct Use {
  int64_t request = 0;
  int64_t position = 0;
  bool writes = false;
  int64_t filled_rows = 0;             // Of the page, for this request, after the step.
  std::optional<int64_t> page_before;  // In its row, if the step uses that too.

  std::string words() const { return StrCat("request ", request, ", position ", position); }
};

struct PageUses {
  Use first;
  Use fullest;
  std::optional<Use> writer;
};

// The entries of one request that this rank holds, by their number on this rank.
struct Entries {
  int64_t begin = 0;
  int64_t end = 0;
};

class Inspector {
 public:
  explicit Inspector(const Dump& dump) : dump_(dump) {}

  Inspection run() {
    for (const DumpGroup& group : dump_.groups) result_.groups.push_back(group_words(group));
    result_.findings = check_batch(dump_);
    if (result_.findings.empty()) {
      for (const DumpGroup& group : dump_.groups) check_group(group);
      for (const DumpGroup& group : dump_.groups) check_overlays(group);
      for (const DumpGroup& group : dump_.groups) check_padding_rows(group);
      result_.findings = std::move(findings_.all);
      result_.warnings = std::move(warnings_.all);
    } else {
      result_.unchecked.emplace_back("tables and slots, as the lengths do not fit together");
    }
    if (std::ranges::count(dump_.seq_lens, 0) == dump_.requests()) {
      result_.unchecked.emplace_back("any request, as the batch has only padding");
    }
    result_.unchecked.emplace_back(
        "what the pages hold, whether the manager gave them to these requests, and whether "
        "requests that share a page share its tokens");
    result_.unchecked.emplace_back("requests outside this batch, and the order of work on streams");
    return std::move(result_);
  }

 private:
  template <class... Words>
  void report(const char* rule, const DumpGroup& group, const Use& use, const Words&... words) {
    findings_.add({rule, group.name, use.request, use.position}, [&] { return StrCat(words...); });
  }

  DumpFindings& warnings() { return dump_.is_strict ? findings_ : warnings_; }

  // `read_dump` keeps every length within 32 bits.
  model::Queries queries_of(int64_t request) const {
    const int64_t tokens = dump_.query_tokens(request);
    return {Position{static_cast<int32_t>(dump_.seq_lens[request] - tokens)},
            static_cast<int32_t>(tokens)};
  }

  void check_group(const DumpGroup& group) {
    for (int64_t request = 0; request < dump_.requests(); ++request) {
      if (dump_.seq_lens[request] == 0) continue;  // Padding.
      group.is_paged() ? check_row(group, request) : check_state_row(group, request);
    }
    if (group.slots) check_slots(group);
    const auto skip = [&](bool lacks, const char* what) {
      if (lacks) result_.unchecked.push_back(StrCat("group ", quoted(group.name), ": ", what));
    };
    skip(!group.cells, "its cells, as the dump has only the table's shape");
    skip(!group.slots && !group.state_mode, "its slots, which the dump lacks");
    skip((group.cells || group.slots) && !group.pages,
         "the end of its pool, as the dump has no cache_shape");
    skip(group.cells && dump_.groups.size() > 1 && !(group.tensor && group.pages),
         "overlap with other groups, which needs its tensor and cache_shape");
    skip(group.page_tokens > 0 && group.state_mode && group.draft_tokens > 0,
         "the state that a request starts from, whose column depends on the drafts accepted");
    skip(has_only_tails(group), "which pages requests may share, as the dump has no seq_lens");
  }

  // Such a row may hold just what the window reaches, so its positions count from there.
  bool has_only_tails(const DumpGroup& group) const {
    return !dump_.has_own_lengths && group.window_tokens + group.chunk_tokens > 0;
  }

  // The column of a row's first cell. An indptr row need not have what its window has left behind.
  int64_t first_column(const DumpGroup& group, int64_t request) const {
    if (!group.indptr || group.window_tokens + group.chunk_tokens == 0) return 0;
    const model::Queries queries = queries_of(request);
    const Position end = group.is_context_only ? queries.first : queries.end();
    const Position oldest = model::oldest_attended(group.policy(), queries.first);
    return std::min(
        ceil_div(group.own_entries(end.value), group.page_rows()) - group.width(request),
        group.own_entries(oldest.value) / group.page_rows());
  }

  // Both counts include the `skipped` columns before a row's first cell.
  void require_columns(const DumpGroup& group, int64_t request, int64_t needed, int64_t columns,
                       int64_t skipped = 0) {
    if (needed <= columns) return;
    const int64_t length = dump_.seq_lens[request];
    const int64_t reach = columns * group.column_tokens();
    const bool is_row = group.indptr || group.blocks_per_row;
    report("DUMP-1", group, {request, reach}, "a sequence of ", length, " tokens",
           group.entry_tokens > 1 ? StrCat(" (", length / group.entry_tokens, " entries)") : "",
           " needs ", needed - skipped,
           is_row ? " pages, but its row has " : " columns, but the table has ", columns - skipped,
           skipped > 0 ? StrCat(", not counting the ", skipped, " that no query attends to")
           : group.page_tokens > 0 ? StrCat(", which reach ", reach, " tokens")
                                   : "");
  }

  void check_row(const DumpGroup& group, int64_t request) {
    const model::Queries queries = queries_of(request);
    const model::Footprint read = model::reads(group.policy(), queries);
    const int64_t rows = group.page_rows();
    const Entries written{group.own_entries(queries.first.value),
                          group.own_entries(queries.end().value)};
    const int64_t end = group.is_context_only ? written.begin : written.end;
    const int64_t offset = first_column(group, request);
    const int64_t columns = offset + group.width(request);
    require_columns(group, request, ceil_div(end, rows), columns, offset);
    if (!group.cells) return;
    int64_t column = offset;
    for (const model::Positions run : {read.sinks, read.recent}) {
      const Entries own{group.own_entries(run.begin.value),
                        std::min(group.own_entries(run.end.value), end)};
      if (own.begin >= own.end) continue;
      std::optional<int64_t> before;
      for (column = std::max(column, own.begin / rows);
           column < std::min(ceil_div(own.end, rows), columns); ++column) {
        const int64_t filled = std::min(rows, end - column * rows);
        const bool writes = column * rows + filled > written.begin;
        const int64_t page = group.cell(request, column - offset);
        check_cell(group, {request, column * group.column_tokens(), writes, filled, before}, column,
                   page);
        before = group.is_in_pool(page) ? std::optional(page) : std::nullopt;
      }
    }
  }

  // A ring or a state has a few live cells, and the rest of its row may hold anything.
  void check_state_row(const DumpGroup& group, int64_t request) {
    const model::Queries queries = queries_of(request);
    const int64_t tokens = group.page_tokens;
    const int64_t last = tokens == 0 ? 0 : (queries.end().value - 1) / tokens;
    const int64_t end = last + 1 + (group.state_mode ? group.draft_tokens : 0);
    require_columns(group, request, end, group.width(request));
    if (!group.cells) return;
    const auto check = [&](int64_t column, bool writes) {
      if (column >= group.width(request)) return;
      check_cell(group, {request, column * tokens, writes}, column, group.cell(request, column));
    };
    const bool keeps_all = group.state_mode == StateMode::kAll;
    const int64_t first = keeps_all ? std::min(queries.first.value / tokens, last) : last;
    const model::Positions source = model::reads(group.policy(), queries).recent;
    if (tokens > 0 && group.draft_tokens == 0 && !source.empty() &&
        source.begin.value / tokens < first) {
      check(source.begin.value / tokens, false);
    }
    for (int64_t column = first; column < std::min(end, group.width(request)); ++column) {
      check(column, queries.token_count > 0);
    }
  }

  void check_cell(const DumpGroup& group, const Use& use, int64_t column, int64_t page) {
    if (group.is_in_pool(page)) return check_sharing(group, use, page);
    report("DUMP-2", group, use, "column ", column, " holds ", page,
           page == group.null_block ? ", the null block" : ", which is outside the pool");
  }

  void check_sharing(const DumpGroup& group, const Use& use, int64_t page) {
    const auto [entry, is_new] = pages_[&group].try_emplace(page, PageUses{use, use});
    PageUses& known = entry->second;
    if (!is_new && !has_only_tails(group)) {
      // A prefix is shared at the same place, even in the step that computes it.
      if (known.first.position != use.position || group.page_tokens == 0) {
        return report("DUMP-5", group, use, "page ", page, " is also that of ",
                      known.first.words());
      }
      check_writers(group, use, page, known);
      check_pages_before(group, use, page, known);
    }
    if (use.writes && !known.writer) known.writer = use;
    if (use.filled_rows > known.fullest.filled_rows) known.fullest = use;
  }

  void check_writers(const DumpGroup& group, const Use& use, int64_t page, const PageUses& known) {
    if (!use.writes && !known.writer) return;
    if (use.writes && known.writer) {
      return report("DUMP-8", group, use, "it writes page ", page, ", and so does ",
                    known.writer->words());
    }
    const Use& writer = use.writes ? use : *known.writer;
    const Use& reader = use.writes ? known.fullest : use;
    if (group.state_mode) {
      report("DUMP-8", group, use, "request ", writer.request, " overwrites state ", page,
             ", from which request ", reader.request, " starts");
    } else if (reader.filled_rows > writer.filled_rows) {
      report("DUMP-8", group, use, "request ", writer.request, " writes page ", page, " and has ",
             writer.filled_rows, " rows there, but request ", reader.request, " reads ",
             reader.filled_rows);
    }
  }

  void check_pages_before(const DumpGroup& group, const Use& use, int64_t page,
                          const PageUses& known) {
    const Use& other = known.first;
    if (!use.page_before || !other.page_before || use.page_before == other.page_before) return;
    // vLLM's hits often pass from one copy of a prefix to another.
    if (!use.writes && !known.writer && !dump_.is_strict) return;
    warnings().add({"DUMP-9", group.name, use.request, use.position}, [&] {
      return StrCat("it ", use.writes ? "writes" : "reads", " page ", page, " after page ",
                    *use.page_before, ", and request ", other.request,
                    other.writes ? " writes" : " reads", " it after page ", *other.page_before,
                    "\nthe cell is stale, unless the engine holds one prefix in both those pages");
    });
  }

  // A token's column and its row in that page. None if this rank stores nothing for it.
  static std::optional<std::pair<int64_t, int64_t>> place_of(const DumpGroup& group,
                                                             int64_t position) {
    if (group.ring_tokens > 0) return std::pair(0, position % group.ring_tokens);
    const int64_t entry = group.own_entries(position);
    if (group.own_entries(position + 1) == entry) return {};
    return std::pair(entry / group.page_rows(), entry % group.page_rows());
  }

  void check_slots(const DumpGroup& group) {
    const std::vector<int64_t>& starts = *dump_.query_start_loc;
    std::unordered_map<int64_t, Use> writers;
    implied_pages_.clear();
    for (int64_t token = 0; token < std::ssize(*group.slots); ++token) {
      const int64_t slot = (*group.slots)[token];
      const int64_t request = std::ranges::upper_bound(starts, token) - starts.begin() - 1;
      if (request == dump_.requests() || dump_.seq_lens[request] == 0) {
        if (slot == group.pad_slot) continue;
        findings_.add({"DUMP-3", group.name}, [&] {
          return StrCat("token ", token, " is padding, but has slot ", slot, ", not ",
                        group.pad_slot);
        });
        continue;
      }
      const Use use{request, dump_.seq_lens[request] - (starts[request + 1] - token)};
      const bool is_told = check_slot(group, use, token);
      const auto [first, is_new] = writers.try_emplace(slot, use);
      const Use other = first->second;
      const bool wraps = group.ring_tokens > 0 && other.request == request &&
                         (use.position - other.position) % group.ring_tokens == 0;
      if (!is_new && !wraps && slot != group.pad_slot) {
        report("DUMP-4", group, use, "slot ", slot, " is also that of ", other.words());
      } else if (!is_told) {
        check_lone_slot(group, use, token);
      }
    }
  }

  // Returns whether the dump tells which slot is right.
  bool check_slot(const DumpGroup& group, const Use& use, int64_t token) {
    int64_t expected = group.pad_slot;
    if (const auto place = place_of(group, use.position)) {
      const int64_t column = place->first - first_column(group, use.request);
      if (!group.cells || column >= group.width(use.request)) return false;
      const int64_t page = group.cell(use.request, column);
      if (!group.is_in_pool(page)) return false;
      expected = page * std::max(group.ring_tokens, group.page_rows()) + place->second;
    }
    if (const int64_t slot = (*group.slots)[token]; slot != expected) {
      report("DUMP-3", group, use, "slots[", token, "]\nexpected  ", expected, "\nfound     ",
             slot);
    }
    return true;
  }

  // With no cell to hold it against, a slot still names a page and a row.
  void check_lone_slot(const DumpGroup& group, const Use& use, int64_t token) {
    const int64_t slot = (*group.slots)[token];
    const int64_t rows = std::max(group.ring_tokens, group.page_rows());
    const int64_t page = slot < 0 ? -1 : slot / rows;
    const bool is_cell_reported = group.cells && !group.is_context_only;
    if (slot == group.pad_slot) {
      if (!is_cell_reported) report("DUMP-3", group, use, "slots[", token, "] stores nothing");
      return;
    }
    if (!group.is_in_pool(page) && !(is_cell_reported && page == group.null_block)) {
      return report("DUMP-7", group, use, "slots[", token, "] is ", slot,
                    slot >= 0 && page == group.null_block ? ", in the null block"
                    : group.pages ? StrCat(", but the pool has ", *group.pages * rows, " slots")
                                  : ", which is outside the pool");
    }
    if (is_cell_reported) return;
    const auto [column, row] = place_of(group, use.position).value_or(std::pair(0, 0));
    const auto [known, is_new] = implied_pages_.try_emplace({use.request, column}, page);
    if (const int64_t expected = known->second * rows + row; slot != expected) {
      report("DUMP-3", group, use, "slots[", token, "]\nexpected  ", expected, ", row ", row,
             " of its page\nfound     ", slot);
    } else if (is_new) {
      const int64_t entries = group.own_entries(dump_.seq_lens[use.request]);
      check_sharing(group,
                    {use.request, column * group.column_tokens(), true,
                     std::min(rows, entries - column * rows)},
                    page);
    }
  }

  // Page p of n is the pth nth of the tensor, whatever its size in bytes.
  const std::pair<const int64_t, PageUses>* overlap(const DumpGroup& group, int64_t page,
                                                    const DumpGroup& other) {
    const std::map<int64_t, PageUses>& theirs = pages_[&other];
    if (&group == &other) return theirs.contains(page) ? &*theirs.find(page) : nullptr;
    if (!group.tensor || group.tensor != other.tensor || !group.pages || !other.pages) return {};
    const auto hit = theirs.lower_bound(page * *other.pages / *group.pages);
    const bool misses =
        hit == theirs.end() || hit->first * *group.pages >= (page + 1) * *other.pages;
    return misses ? nullptr : &*hit;
  }

  void check_overlays(const DumpGroup& group) {
    for (const DumpGroup* other = dump_.groups.data(); other != &group; ++other) {
      for (const auto& [page, uses] : pages_[&group]) {
        if (const auto* hit = overlap(group, page, *other)) {
          report("DUMP-5", group, uses.first, "page ", page, " overlaps page ", hit->first,
                 " of group ", quoted(other->name), ", that of ", hit->second.first.words());
        }
      }
    }
  }

  // Kernels of states take no slots, so only its cell keeps a padding row from writing.
  void check_padding_rows(const DumpGroup& group) {
    if (group.is_paged() || !group.cells) return;
    const int64_t live_cells = 1 + (group.state_mode ? group.draft_tokens : 0);
    for (int64_t row = 0; row < dump_.requests(); ++row) {
      if (dump_.seq_lens[row] != 0) continue;
      for (int64_t column = 0; column < std::min(live_cells, group.width(row)); ++column) {
        const int64_t page = group.cell(row, column);
        if (group.is_in_pool(page)) check_padding_cell(group, row, page);
      }
    }
  }

  void check_padding_cell(const DumpGroup& group, int64_t row, int64_t page) {
    const DumpFinding where{"DUMP-10", group.name, row};
    const std::string start = StrCat("this row is padding, but names page ", page);
    for (const DumpGroup& other : dump_.groups) {
      if (const auto* hit = overlap(group, page, other)) {
        return findings_.add(where, [&] {
          return StrCat(start, ", which request ", hit->second.first.request, " uses",
                        &other == &group ? "" : " in group " + quoted(other.name));
        });
      }
    }
    warnings().add(where, [&] { return start + ", which a request outside this batch may hold"; });
  }

  const Dump& dump_;
  Inspection result_;
  DumpFindings findings_;
  DumpFindings warnings_;
  std::map<const DumpGroup*, std::map<int64_t, PageUses>> pages_;
  std::map<std::pair<int64_t, int64_t>, int64_t> implied_pages_;  // By request and column.
};

}  // namespace

Inspection check_dump(const Dump& dump) { return Inspector(dump).run(); }

}  // namespace kvproof::contracts
