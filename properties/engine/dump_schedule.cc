// Whole rows of a group whose kind is known are checked as a dump. The rest is held to what is true
// of every kind.
#include "properties/engine/dump_schedule.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "base/words.h"
#include "properties/engine/dump_step.h"

namespace kvproof::contracts {
namespace {

using absl::StrCat;
using properties::counted;
using properties::quoted;

constexpr int64_t kMostLoggedCells = int64_t{1} << 27;
constexpr int64_t kDraftsIfUnknown = 16;

Numbers list_of(std::vector<int64_t> values) { return {{std::ssize(values)}, std::move(values)}; }

class ScheduleCheck {
 public:
  ScheduleCheck(const Schedule& schedule, DumpArrays facts)
      : schedule_(schedule), requests_(schedule.requests), arrays_(std::move(facts)) {
    for (const ScheduledRequest& one : requests_) groups_ = std::max(groups_, one.blocks.size());
    const auto suggest = [&](const char* key, std::optional<int64_t> value) {
      if (value) arrays_.try_emplace(key, list_of({*value}));
    };
    suggest("ranks", schedule.ranks);
    suggest("draft_tokens", schedule.draft_tokens);
    suggest("max_model_len", schedule.max_model_len);
  }

  Inspection run() {
    build_dump();
    if (!known_.empty()) result_ = inspect(arrays_);
    result_.unchecked.clear();
    check_totals();
    if (schedule_.block_tokens && !has_full_group()) check_unknown_groups();
    if (schedule_.block_tokens && has_full_group()) check_each_unknown_group();
    for (const auto& [number, group] : known_) check_growth(number, group);
    check_owners();
    if (!found_.all.empty()) result_.readings.clear();
    result_.findings.insert(result_.findings.end(), found_.all.begin(), found_.all.end());
    for (auto* list : {&result_.findings, &result_.warnings}) {
      for (DumpFinding& finding : *list) {
        if (finding.request)
          finding.detail += "\nits id is " + quoted(requests_[*finding.request].id);
      }
    }
    describe();
    return std::move(result_);
  }

 private:
  std::string name_of(size_t group) const { return groups_ == 1 ? "cache" : StrCat(group); }
  std::string prefix_of(size_t group) const { return groups_ == 1 ? "" : StrCat(group, "."); }

  static const std::vector<int64_t>& blocks_of(const ScheduledRequest& request, size_t group) {
    static const std::vector<int64_t> none;
    return group < request.blocks.size() ? request.blocks[group] : none;
  }

  // Every request that is scheduled has a token.
  static int64_t length_of(const ScheduledRequest& request) {
    return request.computed_tokens + request.step_tokens.value_or(1);
  }

  int64_t fact(const char* key, int64_t otherwise) const {
    const auto given = arrays_.find(key);
    if (given == arrays_.end() || given->second.values.size() != 1) return otherwise;
    return std::clamp<int64_t>(given->second.values[0], 0, kMostDumpSize);
  }

  // For how many tokens past its length a request may have blocks: drafts, and room for the next.
  int64_t spare_tokens() const {
    const int64_t drafts = fact("draft_tokens", kDraftsIfUnknown);
    return drafts == 0 ? 0 : 2 * drafts + 2;
  }

  int64_t block_tokens() const {
    return schedule_.block_tokens.value_or(1) * std::max<int64_t>(fact("ranks", 1), 1);
  }

  void add_table(size_t group) {
    std::vector<int64_t> widths;
    widths.reserve(requests_.size());
    for (const ScheduledRequest& one : requests_) {
      widths.push_back(one.has_whole_rows ? std::ssize(blocks_of(one, group)) : 0);
    }
    const int64_t columns = widths.empty() ? 0 : std::ranges::max(widths);
    cells_ += columns * std::ssize(widths);
    if (cells_ > kMostLoggedCells) {
      throw std::invalid_argument("block_ids: the tables have more than the limit of 2^27 cells");
    }
    Numbers table{{std::ssize(widths), columns}, std::vector<int64_t>(widths.size() * columns)};
    for (int64_t row = 0; row < std::ssize(widths); ++row) {
      std::copy_n(blocks_of(requests_[row], group).begin(), widths[row],
                  table.values.begin() + row * columns);
    }
    arrays_[prefix_of(group) + "block_table"] = std::move(table);
    arrays_[prefix_of(group) + "blocks_per_row"] = list_of(std::move(widths));
  }

  // A lone group is taken for full attention. One of several is known once it has a key.
  void build_dump() {
    name_groups();
    std::set<size_t> numbers;
    for (size_t group = 0; group < groups_; ++group) {
      const std::string prefix = prefix_of(group);
      const auto key = arrays_.lower_bound(prefix);
      if (groups_ > 1 && (key == arrays_.end() || !key->first.starts_with(prefix))) continue;
      if (schedule_.block_tokens) {
        arrays_.try_emplace(prefix + "page_tokens", list_of({*schedule_.block_tokens}));
      }
      if (!arrays_.contains(prefix + "page_tokens")) continue;
      add_table(group);
      numbers.insert(group);
    }
    std::vector<int64_t> lengths;
    std::vector<int64_t> starts = {0};
    for (const ScheduledRequest& one : requests_) {
      lengths.push_back(one.has_whole_rows ? length_of(one) : 0);
      starts.push_back(starts.back() + one.step_tokens.value_or(1));
    }
    arrays_["seq_lens"] = list_of(std::move(lengths));
    arrays_["query_start_loc"] = list_of(std::move(starts));
    if (numbers.empty()) return refuse_bad_facts();
    for (DumpGroup& group : read_dump(arrays_).groups) {
      for (const size_t number : numbers) {
        if (group.name == name_of(number)) known_.emplace(number, group);
      }
    }
  }

  void name_groups() {
    std::set<std::string> prefixes;
    for (size_t group = 0; group < groups_; ++group) prefixes.insert(prefix_of(group));
    const std::set<std::string> of_the_step = {
        "draft_tokens", "interleave_tokens", "max_model_len", "null_block", "ranks", "strict"};
    for (const auto& [key, value] : arrays_) {
      if (of_the_step.contains(key) || prefixes.contains(key.substr(0, key.rfind('.') + 1)))
        continue;
      if (groups_ == 0) continue;
      throw std::invalid_argument(
          groups_ == 1 ? StrCat(key, ": this log has one group, whose keys have no name in front")
                       : StrCat(key, ": this log has the groups 0 to ", groups_ - 1,
                                ", whose keys are as in 0.window_tokens"));
    }
  }

  // Even where no table could be made of the log.
  void refuse_bad_facts() const {
    DumpArrays arrays = arrays_;
    std::set<std::string> prefixes = {""};
    for (const auto& [key, value] : arrays_) prefixes.insert(key.substr(0, key.rfind('.') + 1));
    for (const std::string& prefix : prefixes) {
      arrays.try_emplace(prefix + "block_table_shape", list_of({0, 0}));
      arrays.try_emplace(prefix + "page_tokens", list_of({1 << 30}));
    }
    read_dump(std::move(arrays));
  }

  template <class... Words>
  void report(const char* rule, std::optional<size_t> group, const ScheduledRequest& request,
              std::optional<int64_t> position, const Words&... words) {
    const DumpFinding where{rule, group ? name_of(*group) : "", &request - requests_.data(),
                            position};
    const bool is_known = std::ranges::any_of(result_.findings, [&](const DumpFinding& one) {
      return one.rule == rule && one.group == where.group && one.request == where.request;
    });
    if (!is_known) found_.add(where, [&] { return StrCat(words...); });
  }

  void check_totals() {
    int64_t total = 0;
    std::set<std::string> ids;
    for (const ScheduledRequest& one : requests_) {
      total += one.step_tokens.value_or(0);
      if (!ids.insert(one.id).second) report("DUMP-6", {}, one, {}, "it is scheduled twice");
      if (one.step_tokens ? *one.step_tokens < 1 : schedule_.total_tokens.has_value()) {
        report("DUMP-6", {}, one, {}, "it is scheduled with no tokens");
      }
      if (one.computed_tokens < 0) {
        report("DUMP-6", {}, one, {}, "num_computed_tokens is ", one.computed_tokens);
      }
      if (length_of(one) > fact("max_model_len", kMostDumpSize)) {
        report("DUMP-6", {}, one, {}, "a sequence of ", length_of(one),
               " is longer than max_model_len");
      }
    }
    if (schedule_.total_tokens.value_or(total) == total) return;
    found_.add({"DUMP-6"}, [&] {
      return StrCat("the requests have ", total, " tokens, but total_num_scheduled_tokens is ",
                    schedule_.total_tokens.value_or(0));
    });
  }

  // The fewest blocks that the log must name for this request, where each has so many tokens.
  int64_t least_blocks(const ScheduledRequest& request, int64_t tokens) const {
    const int64_t needed = ceil_div(length_of(request), tokens);
    if (request.has_whole_rows) return needed;
    // After a load that failed, a request keeps its blocks and computes them again.
    if (schedule_.has_connector) return 0;
    return needed - ceil_div(request.computed_tokens + spare_tokens(), tokens);
  }

  void require_blocks(size_t group, const ScheduledRequest& request, int64_t tokens) {
    const int64_t least = least_blocks(request, tokens);
    const int64_t count = std::ssize(blocks_of(request, group));
    if (least > 0 || (!schedule_.has_connector && spare_tokens() == 0)) measured_.insert(&request);
    if (count >= least) return;
    const int64_t reach = (ceil_div(length_of(request), tokens) - least + count) * tokens;
    report("DUMP-1", group, request, reach,
           request.has_whole_rows ? "a sequence of "
                                  : StrCat("going from ", request.computed_tokens, " to "),
           length_of(request), " tokens needs ", least, request.has_whole_rows ? "" : " more",
           " blocks of ", tokens, ", but it is given ", count);
  }

  void check_growth(size_t number, const DumpGroup& group) {
    for (const ScheduledRequest& one : requests_) {
      if (one.has_whole_rows) measured_.insert(&one);
      if (!group.is_paged() || group.entry_tokens > 1) continue;
      const int64_t most = ceil_div(length_of(one) + spare_tokens(), group.column_tokens());
      if (std::ssize(blocks_of(one, number)) > most) with_spare_blocks_.insert(quoted(group.name));
      if (one.has_whole_rows) continue;
      require_blocks(number, one, group.column_tokens());
      for (const int64_t block : blocks_of(one, number)) {
        if (group.is_in_pool(block)) continue;
        report("DUMP-2", number, one, {}, "it is given block ", block,
               block == group.null_block ? ", the null block" : ", which is outside the pool");
      }
    }
  }

  bool is_long_enough(size_t group) const {
    return std::ranges::all_of(requests_, [&](const ScheduledRequest& one) {
      return std::ssize(blocks_of(one, group)) >= least_blocks(one, block_tokens());
    });
  }

  // The block size is that of some group.
  bool has_full_group() const {
    for (size_t group = 0; group < groups_; ++group) {
      if (known_.contains(group) || is_long_enough(group)) return true;
    }
    return false;
  }

  void check_unknown_groups() {
    for (size_t group = 0; group < std::max<size_t>(groups_, 1); ++group) {
      for (const ScheduledRequest& one : requests_) {
        // A model that only encodes has no groups.
        if (groups_ > 0 || !one.has_whole_rows) require_blocks(group, one, block_tokens());
      }
    }
  }

  // Whether the group's rows are as a ring's or a state's, or fit some larger block.
  bool has_another_form(size_t group) const {
    const int64_t drafts = fact("draft_tokens", kDraftsIfUnknown);
    int64_t least_tokens = 1;
    int64_t most_tokens = kMostDumpSize;
    std::set<int64_t> counts;
    for (const ScheduledRequest& one : requests_) {
      const int64_t count = std::ssize(blocks_of(one, group));
      if (!one.has_whole_rows) continue;
      if (count == 0) return false;
      counts.insert(count);
      least_tokens = std::max(least_tokens, ceil_div(length_of(one), count));
      if (count > 1) {
        most_tokens = std::min(most_tokens, (length_of(one) + spare_tokens() - 1) / (count - 1));
      }
    }
    if (counts.size() == 1 && *counts.begin() <= 1 + drafts) return true;
    const int64_t times = std::max<int64_t>(ceil_div(least_tokens, block_tokens()), 2);
    return times * block_tokens() <= most_tokens;
  }

  void check_each_unknown_group() {
    for (size_t group = 0; group < groups_; ++group) {
      if (known_.contains(group)) continue;
      if (!is_long_enough(group) && has_another_form(group)) {
        result_.unchecked.push_back(StrCat(
            "group \"", group, "\": whether it has enough blocks. It has too few for blocks of ",
            block_tokens(), ", as states, rings and larger blocks have; --set ", group,
            ".page_tokens=N or ", group, ".state_mode=MODE would tell"));
        continue;
      }
      for (const ScheduledRequest& one : requests_) require_blocks(group, one, block_tokens());
    }
  }

  struct Owner {
    const ScheduledRequest* request;
    size_t group;
    size_t column;

    // A new request may hit a block, even one that another request gets in this very step.
    bool may_have_hit() const { return request->has_whole_rows && request->computed_tokens > 0; }
  };

  // All groups draw their blocks from one pool.
  void check_owners() {
    std::map<int64_t, Owner> owners;
    const int64_t null_block = known_.empty() ? 0 : known_.begin()->second.null_block.value_or(0);
    for (const ScheduledRequest& one : requests_) {
      for (size_t group = 0; group < one.blocks.size(); ++group) {
        const std::vector<int64_t>& row = one.blocks[group];
        for (size_t column = 0; column < row.size(); ++column) {
          if (row[column] > null_block) {
            check_owner(owners, row[column], {&one, group, column});
          } else if (!known_.contains(group) && (row[column] < 0 || column + 1 == row.size())) {
            report("DUMP-2", group, one, {}, "it is given block ", row[column],
                   row[column] < 0 ? "" : ", the null block, for its last tokens");
          }
        }
      }
    }
    blocks_ = std::ssize(owners);
  }

  void check_owner(std::map<int64_t, Owner>& owners, int64_t block, const Owner& own) {
    const auto [entry, is_new] = owners.try_emplace(block, own);
    if (is_new) return;
    const Owner other = entry->second;
    if (!own.may_have_hit()) entry->second = own;  // So that a second writer meets the first.
    const bool are_whole = own.request->has_whole_rows && other.request->has_whole_rows;
    if (are_whole && own.group == other.group && known_.contains(own.group)) return;
    const std::string theirs = StrCat("request ", other.request - requests_.data());
    if (own.group != other.group || own.request == other.request ||
        (are_whole && own.column != other.column)) {
      report("DUMP-5", own.group, *own.request, {}, "block ", block, " is also that of ", theirs,
             own.group == other.group ? ", at another place"
                                      : " in group " + quoted(name_of(other.group)));
    } else if (!is_hit(own) && !is_hit(other)) {
      report("DUMP-8", own.group, *own.request, {}, "block ", block, " is also given to ", theirs,
             ", and neither has hit it");
    }
  }

  bool is_hit(const Owner& owner) const {
    const auto group = known_.find(owner.group);
    const int64_t tokens = group == known_.end() ? 0 : group->second.column_tokens();
    return owner.may_have_hit() &&
           static_cast<int64_t>(owner.column) <
               ceil_div(owner.request->computed_tokens, std::max<int64_t>(tokens, 1));
  }

  void describe() {
    const int64_t whole = std::ranges::count(requests_, true, &ScheduledRequest::has_whole_rows);
    const int64_t running = std::ssize(requests_) - whole;
    result_.groups.insert(
        result_.groups.begin(),
        {StrCat("vLLM's crash log: ", whole, " new or resumed and ", running,
                " running requests, which name ", counted(blocks_, "block"), " in ",
                counted(static_cast<int64_t>(groups_), "group")),
         schedule_.block_tokens
             ? StrCat("blocks of ", *schedule_.block_tokens, " tokens, by ",
                      schedule_.block_tokens_source, "; the blocks of ",
                      counted(std::ssize(measured_), "request"), " were held against their tokens")
             : "the log does not tell its block size"});
    const auto skip = [&](bool lacks, const std::string& what) {
      if (lacks) result_.unchecked.push_back(what);
    };
    skip(schedule_.is_cut_short, "what is cut off or left out of the log");
    skip(running > 0, "the earlier blocks of running requests, which the log does not name");
    skip(schedule_.block_tokens && measured_.size() < requests_.size(),
         "whether each running request has enough blocks, as it may have had spare ones");
    skip(groups_ > 1 && known_.size() < groups_,
         "which cells must not be null, and who writes a shared block, in a group of unknown kind; "
         "say it as in --set 0.window_tokens=128, 0.state_mode=align or, for full attention, "
         "0.window_tokens=0");
    skip(!with_spare_blocks_.empty(),
         StrCat("the block size: group ", absl::StrJoin(with_spare_blocks_, " and "),
                " has more blocks than its tokens need, so its blocks may be smaller"));
    skip(true, "the worker's tables and slots, the end of the pool, and what the blocks hold");
    if (schedule_.is_cut_short) {
      result_.undecided = "the log is cut short, and what is left of it shows nothing wrong";
    } else if (!schedule_.block_tokens && known_.empty() && !requests_.empty()) {
      result_.undecided = "the log does not tell its block size; give --block-size";
    } else if (measured_.empty()) {
      result_.undecided = "no request's blocks could be held against its tokens";
    }
  }

  const Schedule& schedule_;
  const std::vector<ScheduledRequest>& requests_;
  DumpArrays arrays_;
  size_t groups_ = 0;
  int64_t cells_ = 0;
  int64_t blocks_ = 0;
  std::map<size_t, DumpGroup> known_;
  std::set<const ScheduledRequest*> measured_;
  std::set<std::string> with_spare_blocks_;
  DumpFindings found_;
  Inspection result_;
};

}  // namespace

Inspection inspect(const Schedule& schedule, DumpArrays facts) {
  return ScheduleCheck(schedule, std::move(facts)).run();
}

}  // namespace kvproof::contracts
