#include "cli/trace_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <unordered_map>

#include "base/words.h"
#include "cli/trace_records.h"

namespace kvproof::cli {
namespace {

using properties::TracedRequest;

// They depend on the id alone, so no table grows with the trace. Real traces number their ids from
// 0, and those differ from their first token on. A larger id is spread over its first three.
void append_tokens_of(uint64_t id, int32_t count, Tokens& prompt) {
  constexpr uint64_t kMostPlainId = (1U << 29U) - 1;
  if (id <= kMostPlainId) return prompt.append(TokenRun{static_cast<Token>(id), count});
  uint64_t bits = id * 0x9E3779B97F4A7C15;  // Odd, so no two ids give one product.
  for (int32_t part = 0; part < 3 && count > 0; ++part, bits <<= 29U) {
    const int32_t length = part < 2 ? 1 : count;
    prompt.append(TokenRun{static_cast<Token>((bits >> 35U) + kMostPlainId + 1), length});
    count -= length;
  }
}

std::optional<Field> first_field_of(Object& fields, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (std::optional<Field> found = fields.find(key)) return found;
  }
  return {};
}

std::optional<Field> input_length_in(Object& fields) {
  return first_field_of(fields, {"input_length", "input_tokens", "in"});
}

// For a key that a row may also use for something else.
template <class Read>
auto if_readable(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const InputError&) {
    return {};
  }
}

int32_t output_length_in(Object& fields) {
  if (const auto found = fields.find("output_length")) return found->int32(0);
  const auto found = first_field_of(fields, {"output_tokens", "out"});
  if (!found) return 0;
  if (!fields.find("input_length")) return found->int32(0);
  return if_readable([&] { return found->int32(0); }).value_or(0);
}

std::optional<int32_t> id_tokens_in(Object& fields) {
  const auto found = first_field_of(fields, {"trace_block_size", "block_size"});
  return found ? std::optional(found->int32(1, kMaxBlockTokens)) : std::nullopt;
}

// By their time in seconds. Rows of one time keep their order.
using TimedRows = std::multimap<double, Field>;

// A sub-agent's times count from the conversation's start, or in older files from its own.
void collect_rows(const Field& list, double start_seconds, TimedRows& rows) {
  double seconds = start_seconds;
  std::optional<double> offset;
  for (const Field& item : list.items()) {
    Object fields(item);
    if (const std::optional<Field> time = fields.find("t")) {
      const double stated = time->number(-1e18, 1e18);
      if (!offset) offset = stated + 1e-6 < start_seconds ? start_seconds : 0;
      seconds = stated + *offset;
    }
    if (const std::optional<Field> inner = fields.find("requests")) {
      collect_rows(*inner, seconds, rows);
    } else {
      rows.emplace(seconds, item);
    }
  }
}

class TraceReader {
 public:
  TraceReader(const TraceReading& reading, const std::function<void(TracedRequest)>& take)
      : reading_(reading), take_(take) {}

  void read_file(const std::string& file) {
    if (!wants_more()) return;
    sizes_ = {512, 16};
    longest_guessed_ = 0;
    rows_id_tokens_.reset();
    header_id_tokens_.reset();
    file_scope_.reset();
    read_trace_records(file, [&](const TraceRecord& record) {
      ids_ = &record.ids;
      read_record(Object(record.value));
      return wants_more();
    });
  }

  std::vector<std::string> finish(const std::string& name) const {
    using absl::StrCat;
    using properties::counted;
    if (requests_ == 0 && events_without_length_ == 0)
      throw InputError(name + ": the trace has no requests");
    const bool has_history = reading_.has_deltas == true && later_rows_ > 0;
    if (rows_without_ids_ == requests_ && !has_history) {
      throw InputError(StrCat(name, ": the trace has no hash ids: ", kNoPrefixData,
                              later_rows_ > 0 ? "; if a session's later rows hold only their new "
                                                "tokens, as in AIPerf, give --session-deltas"
                                              : ""));
    }
    std::vector<std::string> warnings;
    if (!reading_.has_deltas && 2 * repeating_rows_ < later_rows_) {
      warnings.push_back(StrCat(
          "each row was read as a whole prompt, but of ", counted(later_rows_, "later row"),
          " of sessions, only ", properties::with_commas(repeating_rows_),
          " start as the row before does. If they hold only their new tokens, as in AIPerf, the "
          "hits are far too few: give --session-deltas. If not, give --whole-prompts"));
    }
    if (has_history && 2 * repeating_rows_ > later_rows_) {
      warnings.emplace_back(
          "most later rows of sessions start as the row before does, so they may be whole "
          "prompts, which --session-deltas counts again and again");
    }
    if (doubted_rows_ > 0) {
      warnings.push_back(
          StrCat("an id was taken for ", guessed_size_,
                 " tokens, which fits every row, but a row's own block_size, such as ",
                 doubted_size_, ", also fits ", counted(doubted_rows_, "request"),
                 ". To say which is meant, give --hash-block-size"));
    }
    if (rows_without_ids_ > 0) {
      warnings.push_back(StrCat("hash_ids is missing in ", counted(rows_without_ids_, "request"),
                                ", whose tokens were taken to be new"));
    }
    if (events_without_length_ > 0) {
      warnings.push_back(StrCat("left out ", counted(events_without_length_, "request"),
                                " with neither a length nor ids"));
    }
    if (assumed_scopes_ > 1) {
      warnings.emplace_back(
          "hash ids were taken to hold only within one conversation or file, as the trace does not "
          "say. If they hold throughout, give --hash-id-scope global");
    }
    return warnings;
  }

 private:
  struct Session {
    std::optional<uint64_t> first_id;  // Of its last row.
    Tokens context;                    // Its prompts and outputs so far, if rows are deltas.
  };
  struct IdRange {
    int64_t begin = 0;
    int64_t count = 0;
  };

  bool wants_more() const { return requests_ != reading_.limit; }

  void read_record(Object fields) {
    if (fields.find("hash_ids")) return read_row(std::move(fields));
    if (const auto event = fields.find("event"); event && event->is_object())
      return read_event(Object(*event));
    if (fields.find("event_type")) return read_event(std::move(fields));
    if (const auto list = fields.find("requests")) return read_conversation(fields, *list);
    if (fields.find("schema") && !input_length_in(fields)) {
      header_id_tokens_ = id_tokens_in(fields);
      file_scope_ = new_scope(fields);
      return;
    }
    read_row(std::move(fields));
  }

  // Dynamo's request trace. Its ids are hashes of the tokens, so they hold in every file.
  void read_event(Object event) {
    if (event.get("event_type").text() != "request_end") return;
    Object request(event.get("request"));
    const std::optional<Field> replay = request.find("replay");
    Object prompt = replay ? Object(*replay) : request;
    if (!replay && !input_length_in(request)) {  // As for a request that failed.
      ++events_without_length_;
      return;
    }
    give({prompt_of(prompt, id_tokens_in(prompt)), output_length_in(request)});
  }

  // kv-cache-tester's. Sub-agents share the ids of their conversation.
  void read_conversation(Object& conversation, const Field& list) {
    const std::optional<int32_t> id_tokens = id_tokens_in(conversation);
    const Scope scope = new_scope(conversation);
    TimedRows rows;
    collect_rows(list, 0, rows);
    for (const auto& [seconds, field] : rows) {
      if (!wants_more()) return;
      Object row(field);
      TracedRequest request{prompt_of(row, id_tokens), output_length_in(row), scope};
      follow_session(row, request);
      give(std::move(request));
    }
  }

  void read_row(Object row) {
    if (!file_scope_) file_scope_ = if_readable([&] { return new_scope(row); });
    if (!file_scope_) file_scope_ = scope_for(reading_.shares_ids);
    const std::optional<int32_t> id_tokens = header_id_tokens_ ? header_id_tokens_ : size_in(row);
    TracedRequest request{prompt_of(row, id_tokens), output_length_in(row), *file_scope_};
    follow_session(row, request);
    give(std::move(request));
  }

  // A row's own block_size may be the engine's, so it counts only where the usual sizes do not
  // fit. Then it is the size of every id of the file.
  std::optional<int32_t> size_in(Object& row) {
    const std::optional<Field> stated_length = input_length_in(row);
    if (rows_id_tokens_ || reading_.id_tokens || !stated_length) return rows_id_tokens_;
    const int32_t length = stated_length->int32(0, kMaxModelLen);
    const int64_t ids = ids_of(row).count;
    const auto own = if_readable([&] { return id_tokens_in(row); }).value_or(std::nullopt);
    const bool own_fits = own && fits(*own, length, ids);
    if (ids == 0) return own_fits ? own : std::nullopt;
    const auto differs = [&](int32_t guess, int32_t tokens) {
      return guess != *own && tokens > std::min(guess, *own);
    };
    const auto guess =
        std::ranges::find_if(sizes_, [&](int32_t size) { return fits_whole(size, length, ids); });
    if (guess != sizes_.end()) {
      longest_guessed_ = std::max(longest_guessed_, length);
      if (own_fits && differs(*guess, length) && doubted_rows_++ == 0) {
        guessed_size_ = *guess;
        doubted_size_ = *own;
      }
      return {};
    }
    if (!own_fits) return {};
    if (differs(sizes_.front(), longest_guessed_)) {
      row.field().fail(absl::StrCat(
          "its ids are of ", *own, " tokens each, but those of earlier rows were taken for ",
          sizes_.front(), "; if all are alike, give --hash-block-size ", *own));
    }
    return rows_id_tokens_ = own;
  }

  void give(TracedRequest request) {
    ++requests_;
    take_(std::move(request));
  }

  Scope new_scope(Object& fields) {
    std::optional<bool> is_shared = reading_.shares_ids;
    if (const auto stated = fields.find("hash_id_scope"); stated && !is_shared)
      is_shared = stated->choice({"local", "global"}) == 1;
    return scope_for(is_shared);
  }

  Scope scope_for(std::optional<bool> is_shared) {
    if (!is_shared) ++assumed_scopes_;
    if (is_shared == true) {
      if (!shared_scope_) shared_scope_ = next_scope();
      return *shared_scope_;
    }
    return next_scope();
  }

  // The first has no salt, so a trace of one scope is served as plainly as can be.
  Scope next_scope() { return scopes_++ == 0 ? Scope{} : Scope{.salt = scopes_}; }

  static IdRange ids_of(Object& row) {
    const auto list = first_field_of(row, {"hash_ids", "input_sequence_hashes"});
    if (!list) return {};
    const std::vector<Field> ends = list->items();
    const auto begin = static_cast<int64_t>(ends[0].bits());
    return {begin, static_cast<int64_t>(ends[1].bits()) - begin};
  }

  static bool fits_whole(int32_t id_tokens, int32_t length, int64_t ids) {
    return ids == (length + id_tokens - 1) / id_tokens;
  }

  // Some formats give a partial last block an id, and some do not.
  static bool fits(int32_t id_tokens, int32_t length, int64_t ids) {
    return ids == length / id_tokens || fits_whole(id_tokens, length, ids);
  }

  int32_t id_tokens_for(Object& row, std::optional<int32_t> known, int32_t length, int64_t ids) {
    const std::string tried = known ? absl::StrCat(*known) : absl::StrJoin(sizes_, " or ");
    if (known && fits(*known, length, ids)) return *known;
    // Both sizes fit only prompts of one id, which they turn into the same tokens.
    std::erase_if(sizes_, [&](int32_t size) { return !fits_whole(size, length, ids); });
    if (!known && !sizes_.empty()) return sizes_.front();
    std::string hint = reading_.id_tokens ? "" : "; for another size give --hash-block-size";
    for (int32_t size = 1; size <= kMaxBlockTokens; size *= 2) {
      if (hint.empty() || !fits(size, length, ids)) continue;
      absl::StrAppend(&hint, " (", size, " fits this request)");
      break;
    }
    row.get(row.find("hash_ids") ? "hash_ids" : "input_sequence_hashes")
        .fail(absl::StrCat(ids, " ids of ", tried, " tokens each do not make an input_length of ",
                           length, hint));
  }

  Tokens prompt_of(Object& row, std::optional<int32_t> stated_id_tokens) {
    const bool has_list = first_field_of(row, {"hash_ids", "input_sequence_hashes"}).has_value();
    const std::optional<Field> stated_length = input_length_in(row);
    if (!has_list && !stated_length) {
      row.field().fail(first_field_of(row, {"text_input", "messages", "prompt", "payload"})
                           ? "the request has text but no hash_ids, and kvproof has no tokenizer "
                             "to find its prefixes"
                           : absl::StrCat("the request has no hash_ids: ", kNoPrefixData));
    }
    const int32_t length =
        (stated_length ? *stated_length : row.get("input_length")).int32(0, kMaxModelLen);
    const std::optional<int32_t> known = reading_.id_tokens ? reading_.id_tokens : stated_id_tokens;
    const auto [begin, count] = ids_of(row);
    Tokens prompt;
    if (count > 0) {
      const int32_t size = id_tokens_for(row, known, length, count);
      for (int64_t at = begin; at < begin + count; ++at)
        append_tokens_of((*ids_)[at], std::min(size, length - prompt.size()), prompt);
    } else if (!has_list || length >= known.value_or(1)) {
      ++rows_without_ids_;
    }
    append_new_tokens(length - prompt.size(), prompt);
    return prompt;
  }

  // They start above the tokens of any id.
  void append_new_tokens(int32_t count, Tokens& tokens) {
    constexpr Token kFirstNewToken = 3 << 29;
    if (count == 0) return;
    new_runs_ = (new_runs_ + 1) % (1 << 28);
    tokens.append(TokenRun{kFirstNewToken + new_runs_, count});
  }

  void follow_session(Object& row, TracedRequest& request) {
    // Enough to judge the form by, and so few that whole prompts keep a bound on memory.
    constexpr size_t kMostWatchedSessions = 1 << 14;
    const std::optional<Field> id = row.find("session_id");
    const bool has_deltas = reading_.has_deltas == true;
    if (!id || (!has_deltas && !id->is_text())) return;
    const std::string name = absl::StrCat(request.scope.salt.value_or(0), " ", id->text());
    if (!has_deltas && sessions_.size() == kMostWatchedSessions && !sessions_.contains(name))
      return;
    const auto [found, is_new] = sessions_.try_emplace(name);
    Session& session = found->second;
    const IdRange ids = ids_of(row);
    const auto first_id = ids.count > 0 ? std::optional((*ids_)[ids.begin]) : std::nullopt;
    later_rows_ += is_new ? 0 : 1;
    repeating_rows_ += first_id && first_id == session.first_id ? 1 : 0;
    session.first_id = first_id;
    if (!has_deltas) return;
    if (int64_t{session.context.size()} + request.prompt.size() > kMaxModelLen)
      id->fail(absl::StrCat("the session grows past the limit of ", kMaxModelLen, " tokens"));
    session.context.append(request.prompt);
    request.prompt = session.context;
    append_new_tokens(std::min(request.output_tokens, kMaxModelLen), session.context);
  }

  const TraceReading& reading_;
  const std::function<void(TracedRequest)>& take_;
  const std::deque<uint64_t>* ids_ = nullptr;  // Of the record that is being read.

  // Of the file that is being read.
  std::vector<int32_t> sizes_;
  int32_t longest_guessed_ = 0;  // Of the prompts that were read with one of those sizes.
  std::optional<int32_t> rows_id_tokens_;
  std::optional<int32_t> header_id_tokens_;
  std::optional<Scope> file_scope_;

  std::optional<Scope> shared_scope_;
  uint64_t scopes_ = 0;
  int64_t assumed_scopes_ = 0;
  std::unordered_map<std::string, Session> sessions_;
  int32_t new_runs_ = 0;
  int64_t requests_ = 0;
  int64_t rows_without_ids_ = 0;
  int64_t events_without_length_ = 0;
  int64_t later_rows_ = 0;
  int64_t repeating_rows_ = 0;
  int64_t doubted_rows_ = 0;  // Their own block_size would give other tokens.
  int32_t guessed_size_ = 0;
  int32_t doubted_size_ = 0;
};

std::vector<std::string> trace_files_at(const std::string& path) {
  std::error_code error;
  if (path == "-" || !std::filesystem::is_directory(path, error)) return {path};
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;
    // A packed one is refused when it is read, rather than left out in silence.
    for (const char* ending : {".json", ".jsonl", ".json.gz", ".jsonl.gz"}) {
      if (name.ends_with(ending)) found.push_back(entry.path());
    }
  }
  if (error) throw InputError(path + ": " + error.message());
  if (found.empty()) throw InputError(path + ": the folder has no .json or .jsonl file");
  std::ranges::sort(found);
  return found;
}

}  // namespace

std::vector<std::string> read_trace(const std::string& path, const TraceReading& reading,
                                    const std::function<void(TracedRequest)>& take) {
  TraceReader reader(reading, take);
  for (const std::string& file : trace_files_at(path)) reader.read_file(file);
  return reader.finish(files::name_of_input(path));
}

std::vector<TracedRequest> read_trace_file(const std::string& file, std::optional<int64_t> limit,
                                           std::optional<int32_t> id_tokens) {
  std::vector<TracedRequest> requests;
  read_trace(file, {.limit = limit, .id_tokens = id_tokens},
             [&](TracedRequest request) { requests.push_back(std::move(request)); });
  return requests;
}

}  // namespace kvproof::cli
