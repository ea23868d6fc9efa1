// What one step can show of a server's tables and slots.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <functional>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "base/words.h"
#include "model/attention.h"
#include "properties/engine/dump.h"
#include "properties/search/rules.h"

namespace kvproof::contracts {
namespace {

using absl::StrAppend;
using absl::StrCat;
using properties::quoted;

constexpr int64_t kMostPagesInBlock = 4096;
constexpr size_t kMostShownFindings = 12;

int64_t ceil_div(int64_t count, int64_t size) { return (count + size - 1) / size; }

// `read_dump` keeps every size and length within 32 bits.
Position position_at(int64_t position) { return Position{static_cast<int32_t>(position)}; }

model::Policy policy_of(const DumpGroup& group) {
  return {.window_tokens = static_cast<int32_t>(group.window_tokens),
          .entry_tokens = static_cast<int32_t>(group.entry_tokens),
          .ring_tokens = static_cast<int32_t>(group.ring_tokens)};
}

// Where a page or a slot is used.
struct Use {
  int64_t request = 0;
  int64_t position = 0;

  std::string words() const { return StrCat("request ", request, ", position ", position); }
};

std::string group_words(const DumpGroup& group) {
  return StrCat("group ", quoted(group.name), ": a table of ", group.rows, " x ", group.columns,
                ", ", group.pages ? StrCat(*group.pages, " ") : "",
                group.ring_tokens > 0 ? "rings of " : "pages of ",
                std::max(group.ring_tokens, group.page_tokens), " tokens",
                group.entry_tokens > 1 ? StrCat(", ", group.entry_tokens, " to an entry") : "",
                group.window_tokens > 0 ? StrCat(", a window of ", group.window_tokens) : "");
}

// A table in the manager's unit is narrower by the pages of a block, which divide the pool's.
std::string wrong_unit_words(const Dump& dump, const DumpGroup& group, int64_t tokens) {
  std::vector<std::string> fits;
  for (int64_t pages = 2; pages <= kMostPagesInBlock && fits.size() < 3; ++pages) {
    const int64_t block_tokens = pages * group.page_tokens;
    const bool explains = dump.max_model_len
                              ? ceil_div(*dump.max_model_len, block_tokens) == group.columns
                              : ceil_div(tokens, block_tokens) <= group.columns;
    if (explains && group.pages.value_or(0) % pages == 0) {
      fits.push_back(StrCat(block_tokens, " tokens (", pages, " pages)"));
    }
  }
  if (fits.empty()) return "";
  return StrCat(
      "\nthe table may hold block ids where pages are expected: its width fits blocks of ",
      absl::StrJoin(fits, " or "), dump.max_model_len ? "" : "; max_model_len would tell",
      "\nif so, the cells inside it name wrong pages too, and a shorter context is no cure");
}

class Inspector {
 public:
  explicit Inspector(const Dump& dump) : dump_(dump), requests_(std::ssize(dump.seq_lens)) {}

  Inspection run() {
    for (const DumpGroup& group : dump_.groups) result_.groups.push_back(group_words(group));
    if (is_one_batch()) {
      for (const DumpGroup& group : dump_.groups) check_group(group);
      for (const DumpGroup& group : dump_.groups) check_overlays(group);
    } else {
      result_.unchecked.emplace_back("tables and slots, as the lengths do not fit together");
    }
    result_.unchecked.emplace_back(
        "what the pages hold, whether the manager gave them to these requests, and whether "
        "requests that share a page share its tokens");
    result_.unchecked.emplace_back("requests outside this batch, and the order of work on streams");
    return std::move(result_);
  }

 private:
  void report(DumpFinding finding, const std::function<std::string()>& detail) {
    const auto [known, is_new] =
        known_.try_emplace({finding.rule, finding.group, finding.request}, result_.findings.size());
    if (!is_new) {
      result_.findings[known->second].count += finding.count;
      return;
    }
    finding.detail = detail();
    result_.findings.push_back(std::move(finding));
  }

  void report(const char* rule, const DumpGroup& group, Use use,
              const std::function<std::string()>& detail) {
    report({rule, group.name, use.request, use.position}, detail);
  }

  int64_t query_tokens(int64_t request) const {
    if (!dump_.query_start_loc) return 1;
    return (*dump_.query_start_loc)[request + 1] - (*dump_.query_start_loc)[request];
  }

  bool is_one_batch() {
    const auto require = [&](bool holds, DumpFinding where, const auto&... words) {
      where.rule = "DUMP-6";
      if (!holds) report(std::move(where), [&] { return StrCat(words...); });
    };
    if (const auto& starts = dump_.query_start_loc) {
      require(std::ssize(*starts) == requests_ + 1, {}, "query_start_loc has ", starts->size(),
              " numbers for ", requests_, " sequence lengths, not one more");
      if (!result_.findings.empty()) return false;
      require(starts->front() == 0, {}, "query_start_loc starts at ", starts->front());
    }
    for (int64_t request = 0; request < requests_; ++request) {
      // A row of length 0 is padding, which may have tokens.
      const int64_t length = dump_.seq_lens[request];
      const int64_t queries = query_tokens(request);
      require(queries >= 0 && (queries <= length || length == 0), {.request = request}, queries,
              " query tokens in a sequence of ", length);
      require(length <= dump_.max_model_len.value_or(length), {.request = request},
              "a sequence of ", length, " is longer than max_model_len");
    }
    for (const DumpGroup& group : dump_.groups) {
      require(group.rows >= requests_, {.group = group.name}, "a table of ", group.rows,
              " rows for ", requests_, " requests");
      if (!group.slots) continue;
      require(std::ssize(*group.slots) >= dump_.query_start_loc->back(), {.group = group.name},
              group.slots->size(), " slots for ", dump_.query_start_loc->back(), " tokens");
    }
    return result_.findings.empty();
  }

  void check_group(const DumpGroup& group) {
    for (int64_t request = 0; request < requests_; ++request) check_row(group, request);
    if (group.slots) check_slots(group);
    const auto skip = [&](bool lacks, const char* what) {
      if (lacks) result_.unchecked.push_back(StrCat("group ", quoted(group.name), ": ", what));
    };
    skip(!group.cells, "its cells, as the dump has only the table's shape");
    skip(!group.slots, "its slots, which the dump lacks");
    skip(group.cells && !group.pages, "the end of its pool, as the dump has no cache_shape");
    skip(group.cells && dump_.groups.size() > 1 && !(group.tensor && group.pages),
         "overlap with other groups, which needs its tensor and cache_shape");
  }

  void check_row(const DumpGroup& group, int64_t request) {
    const int64_t length = dump_.seq_lens[request];
    if (length == 0) return;  // Padding.
    const bool is_ring = group.ring_tokens > 0;
    const int64_t queries = query_tokens(request);
    const model::Positions read = model::reads(policy_of(group), {position_at(length - queries),
                                                                  static_cast<int32_t>(queries)})
                                      .recent;
    // A ring is one cell of the table, whatever its positions.
    const int64_t needed = is_ring ? 1 : ceil_div(read.end.value, group.page_tokens);
    if (needed > group.columns) {
      const int64_t reach = group.columns * group.page_tokens;
      report("DUMP-1", group, {request, reach}, [&] {
        return StrCat(
            "a sequence of ", length, " tokens",
            group.entry_tokens > 1 ? StrCat(" (", length / group.entry_tokens, " entries)") : "",
            " needs ", needed, " columns, but the table has ", group.columns, ", which reach ",
            reach, " tokens", is_ring ? "" : wrong_unit_words(dump_, group, length));
      });
    }
    if (!group.cells || (read.empty() && !is_ring)) return;
    for (int64_t column = is_ring ? 0 : read.begin.value / group.page_tokens;
         column < std::min(needed, group.columns); ++column) {
      check_cell(group, {request, column * group.page_tokens}, column);
    }
  }

  bool is_in_pool(const DumpGroup& group, int64_t page) const {
    return page != dump_.null_block && page >= 0 && page < group.pages.value_or(int64_t{1} << 31);
  }

  void check_cell(const DumpGroup& group, Use use, int64_t column) {
    const int64_t page = (*group.cells)[use.request * group.columns + column];
    if (!is_in_pool(group, page)) {
      return report("DUMP-2", group, use, [&] {
        return StrCat(
            "column ", column, " holds ", page,
            page == dump_.null_block ? ", the null block" : ", which is outside the pool");
      });
    }
    // A prefix is shared at the same place, even in the step that computes it. A ring never is.
    const auto [first, is_new] = pages_[&group].try_emplace(page, use);
    if (is_new || (first->second.position == use.position && group.ring_tokens == 0)) return;
    const Use other = first->second;
    report("DUMP-5", group, use,
           [&] { return StrCat("page ", page, " is also that of ", other.words()); });
  }

  // None where the table does not say.
  std::optional<int64_t> slot_of(const DumpGroup& group, Use use) const {
    const model::Policy policy = policy_of(group);
    if (!model::closes_cell(policy, position_at(use.position))) return dump_.pad_slot;
    const bool is_ring = group.ring_tokens > 0;
    const int64_t column = is_ring ? 0 : use.position / group.page_tokens;
    if (!group.cells || column >= group.columns) return {};
    const int64_t page = (*group.cells)[use.request * group.columns + column];
    if (!is_in_pool(group, page)) return {};
    const int64_t tokens = is_ring ? group.ring_tokens : group.page_tokens;
    return (page * tokens + use.position % tokens) / policy.cell_tokens();
  }

  void check_slots(const DumpGroup& group) {
    const std::vector<int64_t>& starts = *dump_.query_start_loc;
    std::unordered_map<int64_t, Use> writers;
    for (int64_t token = 0; token < std::ssize(*group.slots); ++token) {
      const int64_t slot = (*group.slots)[token];
      const int64_t request = std::ranges::upper_bound(starts, token) - starts.begin() - 1;
      if (request == requests_ || dump_.seq_lens[request] == 0) {
        if (slot == dump_.pad_slot) continue;
        report({"DUMP-3", group.name}, [&] {
          return StrCat("token ", token, " is padding, but has slot ", slot, ", not ",
                        dump_.pad_slot);
        });
        continue;
      }
      const Use use{request, dump_.seq_lens[request] - (starts[request + 1] - token)};
      if (const int64_t expected = slot_of(group, use).value_or(slot); expected != slot) {
        report("DUMP-3", group, use, [&] {
          return StrCat("slots[", token, "]\nexpected  ", expected, "\nfound     ", slot);
        });
      }
      if (slot == dump_.pad_slot) continue;
      const auto [first, is_new] = writers.try_emplace(slot, use);
      const Use other = first->second;
      const bool wraps = group.ring_tokens > 0 && other.request == request &&
                         (use.position - other.position) % group.ring_tokens == 0;
      if (is_new || wraps) continue;
      report("DUMP-4", group, use,
             [&] { return StrCat("slot ", slot, " is also that of ", other.words()); });
    }
  }

  // Page p of n is the pth nth of the tensor, whatever its size in bytes.
  void check_overlays(const DumpGroup& group) {
    for (const DumpGroup* other = dump_.groups.data(); other != &group; ++other) {
      if (!group.tensor || group.tensor != other->tensor || !group.pages || !other->pages) continue;
      const std::map<int64_t, Use>& theirs = pages_[other];
      for (const auto& ours : pages_[&group]) {
        const auto hit = theirs.lower_bound(ours.first * *other->pages / *group.pages);
        if (hit == theirs.end() || hit->first * *group.pages >= (ours.first + 1) * *other->pages)
          continue;
        report("DUMP-5", group, ours.second, [&] {
          return StrCat("page ", ours.first, " overlaps page ", hit->first, " of group ",
                        quoted(other->name), ", that of ", hit->second.words());
        });
      }
    }
  }

  const Dump& dump_;
  int64_t requests_;
  Inspection result_;
  std::map<std::tuple<std::string, std::string, std::optional<int64_t>>, size_t> known_;
  std::map<const DumpGroup*, std::map<int64_t, Use>> pages_;
};

std::string finding_words(const DumpFinding& finding) {
  std::vector<std::string> place;
  if (!finding.group.empty()) place.push_back("group " + quoted(finding.group));
  if (finding.request) place.push_back(StrCat("request ", *finding.request));
  if (finding.position) place.push_back(StrCat("position ", *finding.position));
  if (finding.count > 1) place.push_back(StrCat("and ", finding.count - 1, " more"));
  std::string text = StrCat(search::headline(finding.rule), "\n  ", absl::StrJoin(place, ", "),
                            place.empty() ? "" : "\n    ");
  for (const char letter : finding.detail) text += letter == '\n' ? "\n    " : std::string{letter};
  return text + "\n";
}

}  // namespace

Inspection inspect(const Dump& dump) { return Inspector(dump).run(); }

std::string Inspection::text() const {
  std::string all = findings.empty() ? "ok  nothing is wrong that this step can show\n" : "";
  // One mistake tends to show in every request, and must not crowd out another.
  std::map<std::pair<std::string, std::string>, size_t> alike;
  size_t shown = 0;
  for (const DumpFinding& finding : findings) {
    if (++alike[{finding.rule, finding.group}] > 2 || shown == kMostShownFindings) continue;
    all += finding_words(finding);
    ++shown;
  }
  if (shown < findings.size()) StrAppend(&all, "and ", findings.size() - shown, " more findings\n");
  return StrCat(all, "read as:\n  ", absl::StrJoin(groups, "\n  "), "\nnot checked:\n  ",
                absl::StrJoin(unchecked, "\n  "), "\n");
}

}  // namespace kvproof::contracts
