// What the parts of one run share.
#pragma once

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kvproof/check_manager.h"
#include "properties/search/errors.h"
#include "properties/search/failure.h"
#include "properties/search/whereabouts.h"

namespace kvproof::managers {

// Thrown where a rule is found broken, which ends the run.
using Broken = search::Failure;

// A manager may put a release off for as long as steps could be in flight.
inline constexpr int32_t kMostLateSteps = 16;

using Tally = absl::flat_hash_map<std::string_view, int64_t>;

// The digest of a prefix, whatever its scope.
using Digest = uint64_t;
inline constexpr Digest kEmptyPrefix = 1;
inline Digest extended(Digest prefix, Token token) { return absl::HashOf(prefix, token); }

// The blocks of one table that were found right, and that its request still needs.
struct Holding {
  static constexpr int32_t kNone = -1;

  std::vector<int32_t> blocks;  // By column.
  int32_t passed_columns = 0;   // Those that the window has left behind.
  int32_t last_state = kNone;   // Where the device finds the state after its accepted drafts.
};

// A request that has arrived and not ended.
struct Live {
  Request request;
  std::vector<Token> script;    // All that its tokens will be.
  std::vector<Digest> digests;  // Of each length of the script.
  std::vector<Holding> holdings;
  // The device is ahead of the request by a step in flight, and knows which drafts it accepted.
  int32_t position = 0;  // The next that it computes.
  int32_t certain_tokens = 0;
  int32_t furthest_position = 0;
  int32_t right_drafts = 0;
  int32_t last_step = 0;
  bool is_running = false;
  bool is_decoding = false;
  bool may_be_remembered = false;  // By the manager, while it waits.

  std::string name() const { return absl::StrCat("r", request.id); }
  int32_t known_tokens() const { return static_cast<int32_t>(request.tokens.size()); }
  int32_t rejected_in_flight() const {
    return request.computed_tokens + request.in_flight_tokens - position;
  }
  // All but the tokens themselves that the data of so many tokens depends on.
  uint64_t scope_digest(int32_t length) const {
    uint64_t digest = absl::HashOf(request.scope.salt, request.scope.adapter);
    for (const Image& image : request.images) {
      if (image.position < length) digest = absl::HashOf(digest, image.position, image.id);
    }
    return digest;
  }
};

// A request's part of a step, as the device runs it.
struct Row {
  Row(Live& of, int32_t token_count, bool is_its_first)
      : live(&of),
        start(of.position),
        end(start + token_count),
        certain_tokens(of.certain_tokens),
        kept_end(std::min(end, certain_tokens + of.right_drafts)),
        lead_tokens(of.rejected_in_flight()),
        is_new(is_its_first) {}

  bool has_drafts() const { return end > certain_tokens; }
  bool samples() const { return end >= certain_tokens; }

  Live* live;
  int32_t start;
  int32_t end;
  int32_t certain_tokens;
  int32_t kept_end;     // Without the drafts that will be rejected.
  int32_t lead_tokens;  // By how much the manager overestimates its positions.
  bool is_new;          // Then `start` is its hit.
};

inline constexpr char kTakesEveryCall[] = "MGR-10";

// Calls the adapter, whose exception breaks a rule.
template <class Call>
auto calling(const char* method, const Live* live, const Call& call) {
  search::note_call(method);
  const absl::Cleanup returned = [] { search::note_call(""); };
  const auto detail = [&](const std::exception& error) {
    return absl::StrCat(method, "(", live == nullptr ? "" : live->name(), "): ", error.what());
  };
  try {
    return call();
  } catch (const search::Raised& raised) {
    throw Broken{.rule = kTakesEveryCall,
                 .detail = detail(raised),
                 .place = raised.place,
                 .trouble = absl::StrCat(raised.type, " in ",
                                         raised.function.empty() ? method : raised.function),
                 .is_fatal = raised.is_fatal};
  } catch (const std::exception& error) {
    throw Broken{.rule = kTakesEveryCall,
                 .detail = detail(error),
                 .trouble = absl::StrCat("exception in ", method)};
  }
}

}  // namespace kvproof::managers
