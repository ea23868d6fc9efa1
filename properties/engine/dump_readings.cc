// Explains findings. A *reading* is some keys that the dump lacks, and is offered only if the step
// has been checked with them and has passed.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "properties/engine/dump_step.h"

namespace kvproof::contracts {
namespace {

using absl::StrCat;
using Reading = std::map<std::string, std::string>;

constexpr int64_t kMostPagesInBlock = 4096;
constexpr size_t kMostReadings = 3;
constexpr int64_t kMostNumbersTried = int64_t{1} << 26;
// vLLM rounds the width of a table up to this many tokens.
constexpr int64_t kWidthStepTokens = 128;

bool is_width_for(const Dump& dump, const DumpGroup& group, int64_t column_tokens) {
  const int64_t spare = group.columns - ceil_div(*dump.max_model_len, column_tokens);
  return spare >= 0 && spare * column_tokens < kWidthStepTokens;
}

// Whether the cells are ids of such blocks, and the slots follow from them in either unit.
bool are_cells_blocks(const Dump& dump, const DumpGroup& group, int64_t pages) {
  for (int64_t request = 0; group.cells && request < dump.requests(); ++request) {
    const int64_t length = dump.seq_lens[request];
    const int64_t blocks = ceil_div(group.own_entries(length), pages * group.page_rows());
    if (blocks > group.columns) return false;
    for (int64_t column = 0; column < blocks; ++column) {
      const int64_t block = group.cell(request, column);
      if (block < 0 || block >= group.pages.value_or(kMostDumpSize) / pages) return false;
    }
    for (int64_t back = 1; group.slots && back <= std::min(dump.query_tokens(request), length);
         ++back) {
      const int64_t entry = group.own_entries(length - back);
      if (group.own_entries(length - back + 1) == entry) continue;
      const int64_t slot = (*group.slots)[(*dump.query_start_loc)[request + 1] - back];
      const auto follows = [&](int64_t rows) {
        return entry / rows >= group.columns ||
               (slot >= 0 && slot / rows == group.cell(request, entry / rows) &&
                slot % rows == entry % rows);
      };
      if (!follows(group.page_rows()) && !follows(pages * group.page_rows())) return false;
    }
  }
  return true;
}

// A table in the manager's unit is narrower by the pages of a block, which divide the pool's.
std::string wrong_unit_words(const Dump& dump, const DumpGroup& group) {
  if (!group.is_paged() || group.indptr || group.blocks_per_row) return "";
  const int64_t longest = std::ranges::max(dump.seq_lens);
  std::vector<std::string> fits;
  for (int64_t pages = 2; pages <= kMostPagesInBlock && fits.size() < kMostReadings; ++pages) {
    const int64_t tokens = pages * group.column_tokens();
    const bool explains = dump.max_model_len ? is_width_for(dump, group, tokens)
                                             : ceil_div(longest, tokens) <= group.columns;
    if (explains && group.pages.value_or(0) % pages == 0 && are_cells_blocks(dump, group, pages)) {
      fits.push_back(StrCat(pages * group.page_tokens, " tokens (", pages, " pages)"));
    }
  }
  if (fits.empty()) return "";
  return StrCat(
      "\nthe table may hold block ids where pages are expected: its width fits blocks of ",
      absl::StrJoin(fits, " or "), dump.max_model_len ? "" : "; max_model_len would tell",
      "\nif so, the cells inside it name wrong pages too, and a shorter context is no cure");
}

// What might account for a group's findings. Only the first of a family that passes is offered.
class Candidates {
 public:
  struct Family {
    std::vector<Reading> readings;
    bool goes_with_others = false;
  };

  Candidates(const Dump& dump, const DumpGroup& group, const std::vector<DumpFinding>& findings)
      : dump_(dump), group_(group) {
    for (const DumpFinding& finding : findings) {
      if (finding.group == group.name) rules_.insert(finding.rule);
    }
  }

  std::vector<Family> all() const {
    if (group_.indptr && has("DUMP-1")) return {{{{{key("context_only"), "1"}}}}, ranks()};
    if (has("DUMP-6")) return {layouts(), ranks()};
    return {layouts(), ranks(), entries(), states(), window(), padding(), real_page_zero()};
  }

 private:
  bool has(const char* rule) const { return rules_.contains(rule); }
  std::string key(const char* name) const { return group_.prefix + name; }

  Family layouts() const {
    Family family{.goes_with_others = true};
    const std::vector<int64_t>& shape = group_.cache_shape;
    const auto add = [&](bool fits, const char* layout) {
      if (fits) family.readings.push_back({{key("cache_layout"), layout}});
    };
    add(shape.size() == 3 && group_.is_paged(), "SHC");
    add(shape.size() == 4 && group_.is_paged(), "BHNC");
    add(shape.size() == 5 && shape[1] == 2, "BKHNC");
    add(shape.size() == 5 && shape[0] == 2, "KBHNC");
    add(shape.size() == 5 && shape[0] == 2, "KBNHC");
    return family;
  }

  Family ranks() const {
    Family family;
    if (!group_.is_paged() || !(has("DUMP-1") || has("DUMP-3") || has("DUMP-6"))) return family;
    for (const int64_t ranks : std::set<int64_t>{2, 4, 8, 16, group_.ranks}) {
      if (ranks == 1) continue;
      if (!group_.slots && !group_.last_page_len) {
        // Nothing then tells one rank from another, and any short row would pass.
        if (dump_.max_model_len && !group_.blocks_per_row &&
            !is_width_for(dump_, group_, ranks * group_.page_tokens)) {
          continue;
        }
        family.readings.push_back({{key("ranks"), StrCat(ranks)}});
        continue;
      }
      for (const int64_t run : std::set<int64_t>{1, 2, 4, 8, 16, 32, 64, group_.page_tokens}) {
        for (int64_t rank = 0; rank < ranks && group_.page_tokens % run == 0; ++rank) {
          Reading& reading = family.readings.emplace_back(
              Reading{{key("ranks"), StrCat(ranks)}, {key("rank"), StrCat(rank)}});
          if (run > 1) reading[key("interleave_tokens")] = StrCat(run);
        }
      }
    }
    return family;
  }

  Family entries() const {
    Family family;
    if (!group_.slots || !group_.is_paged()) return family;
    family.readings.push_back({{key("ring_tokens"), StrCat(group_.page_tokens)}});
    for (int64_t tokens = 2; tokens <= 128; tokens *= 2) {
      family.readings.push_back({{key("entry_tokens"), StrCat(tokens)}});
    }
    return family;
  }

  // The most cells that a row has before its first null one, if it has none after that.
  std::optional<int64_t> leading_cells() const {
    int64_t most = 0;
    for (int64_t row = 0; row < dump_.requests(); ++row) {
      int64_t count = 0;
      for (int64_t column = 0; column < group_.width(row); ++column) {
        if (group_.cell(row, column) != group_.null_block && count++ != column) return {};
      }
      if (dump_.seq_lens[row] == 0) continue;
      if (most > 0 && count != most) return {};
      most = count;
    }
    return most;
  }

  Family states() const {
    Family family;
    const bool stores_tokens = group_.slots && std::ranges::count(*group_.slots, group_.pad_slot) <
                                                   std::ssize(*group_.slots);
    if (!group_.cells || !group_.is_paged() || !(has("DUMP-1") || has("DUMP-2")) ||
        (stores_tokens && (has("DUMP-1") || has("DUMP-3") || has("DUMP-4")))) {
      return family;
    }
    family.readings.push_back({{key("state_mode"), "align"}});
    // Every request has as many cells, and one for each draft among them.
    const int64_t cells = leading_cells().value_or(0);
    if (cells == 1 || (cells > 1 && cells == 1 + group_.draft_tokens)) {
      family.readings.push_back({{key("state_mode"), "none"}});
    }
    return family;
  }

  // The widest that leaves behind the null cells with which rows begin.
  Family window() const {
    if (!has("DUMP-2") || !group_.is_paged()) return {};
    int64_t tokens = kMostDumpSize;
    for (int64_t row = 0; row < dump_.requests(); ++row) {
      int64_t nulls = 0;
      while (nulls < group_.width(row) && group_.cell(row, nulls) == group_.null_block) ++nulls;
      if (nulls == 0 || dump_.seq_lens[row] == 0) continue;
      const int64_t first = dump_.seq_lens[row] - dump_.query_tokens(row);
      tokens = std::min(tokens, first - std::min(nulls, first + 1) * group_.column_tokens() + 1);
    }
    if (tokens < 2 || tokens == kMostDumpSize) return {};
    return {{{{key("window_tokens"), StrCat(tokens)}}}};
  }

  // SGLang pads a graph's batch with requests of one token, which write to slot 0.
  Family padding() const {
    Family family{.goes_with_others = true};
    if (has("DUMP-3")) family.readings.push_back({{key("pad_slot"), "0"}});
    int64_t real = dump_.requests();
    while (real > 0 && group_.cells && dump_.seq_lens[real - 1] == 1 &&
           group_.width(real - 1) > 0 && group_.cell(real - 1, 0) <= 0) {
      --real;
    }
    if (real > 0 && real < dump_.requests())
      family.readings.push_back({{"requests", StrCat(real)}});
    return family;
  }

  Family real_page_zero() const {
    if (!has("DUMP-2") && !has("DUMP-7")) return {};
    return {{{{key("null_block"), "-1"}}}};
  }

  const Dump& dump_;
  const DumpGroup& group_;
  std::set<std::string> rules_;
};

class ReadingSearch {
 public:
  explicit ReadingSearch(const DumpArrays& arrays) : arrays_(arrays) {
    for (const auto& [key, array] : arrays) numbers_ += 1 + std::ssize(array.values);
  }

  std::vector<Reading> run(const Dump& dump, const std::vector<DumpFinding>& findings) {
    std::vector<Reading> whole = {{}};
    for (size_t group = 0; group < dump.groups.size(); ++group) {
      if (!is_named(findings, dump.groups[group])) continue;
      const std::vector<Reading> own = for_group({dump, findings}, group, {}, 2);
      if (own.empty()) return {};
      whole.resize(std::max(whole.size(), own.size()), Reading(whole.front()));
      for (size_t at = 0; at < whole.size(); ++at) {
        const Reading& part = own[std::min(at, own.size() - 1)];
        whole[at].insert(part.begin(), part.end());
      }
    }
    numbers_tried_ = 0;
    std::erase_if(whole, [&](const Reading& reading) {
      const std::optional<Trial> trial = tried(reading);
      return !trial || !trial->findings.empty();
    });
    return whole;
  }

 private:
  struct Trial {
    Dump dump;
    std::vector<DumpFinding> findings;
  };

  static bool is_named(const std::vector<DumpFinding>& findings, const DumpGroup& group) {
    return std::ranges::count(findings, group.name, &DumpFinding::group) > 0;
  }

  std::optional<Trial> tried(const Reading& reading) {
    numbers_tried_ += numbers_;
    if (numbers_tried_ > kMostNumbersTried) return {};
    DumpArrays arrays = arrays_;
    for (const auto& [key, value] : reading) arrays[key] = numbers_in(value);
    try {
      Trial trial{read_dump(std::move(arrays))};
      trial.findings = check_dump(trial.dump).findings;
      return trial;
    } catch (const std::invalid_argument&) {
      return {};  // These keys do not go with the dump's own.
    }
  }

  // What the dump says, for the group or for the step, is never doubted.
  std::optional<Reading> joined(Reading known, const Reading& more) const {
    const size_t before = known.size();
    for (const auto& [key, value] : more) {
      auto given = arrays_.find(key);
      if (given == arrays_.end()) given = arrays_.find(key.substr(key.rfind('.') + 1));
      if (given == arrays_.end()) {
        known.emplace(key, value);
      } else if (!given->second.word.empty() || given->second.values != numbers_in(value).values) {
        return {};
      }
    }
    return known.size() > before ? std::optional(known) : std::nullopt;
  }

  // Those with fewer keys come first. Up to `depth` more families may be needed.
  // NOLINTNEXTLINE(misc-no-recursion)
  std::vector<Reading> for_group(const Trial& from, size_t group, const Reading& known, int depth) {
    std::vector<Reading> passing;
    std::vector<Reading> stems;
    for (const auto& family : Candidates(from.dump, from.dump.groups[group], from.findings).all()) {
      for (const Reading& more : family.readings) {
        const std::optional<Reading> reading = joined(known, more);
        const std::optional<Trial> trial = reading ? tried(*reading) : std::nullopt;
        if (!reading || !trial) continue;
        if (!is_named(trial->findings, trial->dump.groups[group])) {
          if (passing.size() < kMostReadings) passing.push_back(*reading);
          break;
        }
        if (family.goes_with_others && depth > 0) stems.push_back(*reading);
      }
    }
    for (const Reading& stem : stems) {
      const std::optional<Trial> trial = tried(stem);
      if (!trial) break;
      for (const Reading& reading : for_group(*trial, group, stem, depth - 1)) {
        const auto is_part = [&](const Reading& one) {
          return std::ranges::includes(reading, one);
        };
        if (passing.size() < kMostReadings && std::ranges::none_of(passing, is_part)) {
          passing.push_back(reading);
        }
      }
    }
    return passing;
  }

  const DumpArrays& arrays_;
  int64_t numbers_ = 0;
  int64_t numbers_tried_ = 0;
};

}  // namespace

Inspection inspect(const DumpArrays& arrays) {
  const Dump dump = read_dump(arrays);
  Inspection inspection = check_dump(dump);
  if (inspection.findings.empty()) return inspection;
  inspection.readings = ReadingSearch(arrays).run(dump, inspection.findings);
  for (const DumpGroup& group : dump.groups) {
    std::optional<std::string> words;
    for (DumpFinding& finding : inspection.findings) {
      if (finding.rule != "DUMP-1" || finding.group != group.name) continue;
      if (!words) words = wrong_unit_words(dump, group);
      finding.detail += *words;
    }
  }
  return inspection;
}

}  // namespace kvproof::contracts
