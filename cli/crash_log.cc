#include "cli/crash_log.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <set>

#include "base/files/text_input.h"
#include "cli/logged_value.h"
#include "kvproof/config.h"

namespace kvproof::cli {
namespace {

using contracts::Schedule;
using contracts::ScheduledRequest;

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kMostPrefixBytes = 300;
constexpr size_t kMostLoggedGroups = 1024;

// Takes out colour codes, and the escapes that Markdown and HTML add.
std::string plain_line(std::string_view line) {
  std::string plain;
  for (size_t at = 0; at < line.size(); ++at) {
    if (line.substr(at, 2) != "\x1b[") {
      plain += line[at];
      continue;
    }
    at = line.find_first_not_of("0123456789;?", at + 2);
    if (at == kNowhere) break;
  }
  plain.erase(0, plain.find_first_not_of("> \t"));
  return absl::StrReplaceAll(plain, {{"\\_", "_"},
                                     {"\\[", "["},
                                     {"\\]", "]"},
                                     {"\\\"", "\""},
                                     {"&#39;", "'"},
                                     {"&quot;", "\""},
                                     {"\xc2\xa0", " "}});
}

// One line for each record of the log, however a terminal or an editor has wrapped it.
std::string unwrapped(std::string_view text) {
  std::string all;
  files::for_each_line(text, [&](int64_t /*number*/, std::string_view raw) {
    std::string line = plain_line(raw);
    const std::string_view start = std::string_view(line).substr(0, kMostPrefixBytes);
    const size_t own = start.find("[dump_input.py:");
    const size_t end = own == kNowhere ? own : start.find(']', own);
    if (end != kNowhere && start.find("Dumping", end) == kNowhere) {
      line.erase(0, end + 1);  // vLLM repeats its prefix on each line of a record.
    } else if (start.find(".py:") != kNowhere || start.find(" pid=") != kNowhere ||
               start.starts_with("```") || start.starts_with("Traceback")) {
      all += '\n';
    }
    all += line;
    return true;
  });
  return all;
}

// The number after the last place where the text has these words.
std::optional<int64_t> number_after(std::string_view text, std::string_view words) {
  const size_t at = text.rfind(words);
  if (at == kNowhere) return {};
  const std::string_view rest = text.substr(at + words.size(), 20);
  int32_t number = 0;
  const std::string digits(rest.substr(0, rest.find_first_not_of(" 0123456789")));
  return absl::SimpleAtoi(digits, &number) ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> number_at(const LoggedValue* value, std::string_view key) {
  const LoggedValue* field = value == nullptr ? nullptr : value->find(key);
  return field == nullptr ? std::nullopt : field->number();
}

// Into a schedule that has what earlier lines said.
void read_deployment(std::string_view text, Schedule& schedule) {
  const auto take_size = [&](std::optional<int64_t> tokens, const char* source) {
    if (!tokens || *tokens < 1 || *tokens > kMaxBlockTokens) return;
    schedule.block_tokens = tokens;
    schedule.block_tokens_source = source;
  };
  // vLLM may raise the size that it is given, so the later sources count for more.
  const std::string_view start = "non-default args:";
  if (const size_t at = text.rfind(start); at != kNowhere) {
    schedule = {};  // What came before is of another server.
    text.remove_prefix(at + start.size());
    // Connectors and drafters have a block_size of their own, further in.
    const LoggedValue line = read_logged_fields(text);
    if (!line.items.empty())
      take_size(number_at(line.items.data(), "block_size"), "the log's arguments");
  }
  take_size(number_after(text, "Setting kv cache block size to"), "the log of its start");
  take_size(number_after(text, "Setting attention block size to"), "the log of its start");
  const std::string_view words = ") with config:";  // After the engine's version.
  const size_t at = text.rfind(words);
  if (at == kNowhere) return;
  const LoggedValue config = read_logged_fields(text.substr(at + words.size()));
  take_size(number_at(&config, "block_size"), "the log's config");
  take_size(number_at(config.find("cache_config"), "block_size"), "the log's config");
  const auto positive = [&](const char* key) {
    const std::optional<int64_t> number = number_at(&config, key);
    return number > 0 ? number : std::nullopt;
  };
  schedule.max_model_len = positive("max_seq_len");
  schedule.ranks = positive("decode_context_parallel_size");
  if (const LoggedValue* drafts = config.find("speculative_config")) {
    schedule.draft_tokens = drafts->is_none() ? 0 : number_at(drafts, "num_spec_tokens");
  }
}

// Early releases have one list, and later ones a list for each group. None if some are left out.
std::optional<std::vector<std::vector<int64_t>>> blocks_in(const LoggedValue* value) {
  if (value == nullptr || !value->is_whole) return {};
  std::vector<std::vector<int64_t>> groups;
  if (value->is_none()) return groups;
  if (!value->has_brackets) return {};
  if (value->items.empty()) return groups;
  const bool is_nested = value->items[0].has_brackets;
  for (size_t group = 0; group < (is_nested ? value->items.size() : 1); ++group) {
    const LoggedValue& row = is_nested ? value->items[group] : *value;
    if (!row.has_brackets || group == kMostLoggedGroups) return {};
    groups.emplace_back();
    for (const LoggedValue& item : row.items) {
      const std::optional<int64_t> block = item.number();
      if (!block) return {};
      groups.back().push_back(*block);
    }
  }
  return groups;
}

bool is_true(const LoggedValue* value) {
  return value != nullptr && absl::AsciiStrToLower(value->text) == "true";
}

class ScheduleReader {
 public:
  ScheduleReader(Schedule deployment, std::string_view text)
      : schedule_(std::move(deployment)), output_(read_logged_fields(text)) {}

  Schedule read() {
    for (const LoggedValue& one : items_of(output_.find("scheduled_new_reqs"))) {
      add(one.find("req_id"), true, one.find("block_ids"), one.find("num_computed_tokens"));
    }
    const LoggedValue* cached = output_.find("scheduled_cached_reqs");
    if (cached != nullptr && cached->find("req_ids") != nullptr) {
      add_columns(*cached);
    } else {
      for (const LoggedValue& one : items_of(cached)) {
        add(one.find("req_id"), is_true(one.find("resumed_from_preemption")),
            one.find("new_block_ids"), one.find("num_computed_tokens"));
      }
    }
    read_tokens();
    const LoggedValue* connector = output_.find("kv_connector_metadata");
    schedule_.has_connector = connector == nullptr ? !output_.is_whole : !connector->is_none();
    return std::move(schedule_);
  }

 private:
  const std::vector<LoggedValue>& items_of(const LoggedValue* list) {
    static const std::vector<LoggedValue> none;
    if (list == nullptr || !list->is_whole || !list->has_brackets) schedule_.is_cut_short = true;
    return list == nullptr ? none : list->items;
  }

  void add(const LoggedValue* id, bool has_whole_rows, const LoggedValue* blocks,
           const LoggedValue* computed) {
    auto rows = blocks_in(blocks);
    const std::optional<int64_t> tokens = computed == nullptr ? std::nullopt : computed->number();
    if (id == nullptr || !rows || !tokens) {
      schedule_.is_cut_short = true;
      return;
    }
    schedule_.requests.push_back({id->text, has_whole_rows, std::move(*rows), *tokens});
  }

  // Later releases have one list for each field of the running requests.
  void add_columns(const LoggedValue& cached) {
    const std::vector<LoggedValue>& ids = items_of(cached.find("req_ids"));
    std::set<std::string> resumed;
    if (const LoggedValue* listed = cached.find("resumed_req_ids")) {
      for (const LoggedValue& id : items_of(listed)) resumed.insert(id.text);
    }
    for (size_t at = 0; at < ids.size(); ++at) {
      const auto field = [&](const char* key) {
        const LoggedValue* list = cached.find(key);
        // If some are left out, the others cannot be matched with their requests.
        return list != nullptr && list->items.size() == ids.size() ? &list->items[at] : nullptr;
      };
      add(&ids[at], resumed.contains(ids[at].text) || is_true(field("resumed_from_preemption")),
          field("new_block_ids"), field("num_computed_tokens"));
    }
  }

  void read_tokens() {
    std::map<std::string, int64_t> tokens;
    for (const LoggedValue& one : items_of(output_.find("num_scheduled_tokens"))) {
      if (const std::optional<int64_t> count = one.number()) {
        tokens[one.key] = *count;
      } else {
        schedule_.is_cut_short = true;
      }
    }
    for (ScheduledRequest& request : schedule_.requests) {
      if (tokens.contains(request.id)) request.step_tokens = tokens.at(request.id);
    }
    if (!schedule_.is_cut_short) {
      schedule_.total_tokens = number_at(&output_, "total_num_scheduled_tokens");
    }
  }

  Schedule schedule_;
  LoggedValue output_;
};

}  // namespace

std::vector<Schedule> read_crash_log(std::string_view text) {
  const std::string records = unwrapped(text);
  const std::string_view all = records;
  const std::string_view start = "scheduled_new_reqs=";
  std::vector<Schedule> schedules;
  Schedule deployment;
  for (size_t before = 0, at = all.find(start); at != kNowhere;) {
    const size_t next = all.find(start, at + 1);
    read_deployment(all.substr(before, at - before), deployment);
    schedules.push_back(ScheduleReader(deployment, all.substr(at, next - at)).read());
    before = std::exchange(at, next);
  }
  return schedules;
}

}  // namespace kvproof::cli
