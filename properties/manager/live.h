// What the parts of one run share.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>
#include <absl/strings/str_cat.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kvproof/check_manager.h"

namespace kvproof::managers {

// Thrown where a rule is found broken, which ends the run.
struct Broken {
  const char* rule;
  std::string detail;
  const char* call = "";  // The adapter's method that threw, if any.
};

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
};

// A request that has arrived and not ended.
struct Live {
  Request request;
  std::vector<Token> script;    // All that its tokens will be.
  std::vector<Digest> digests;  // Of each length of the script.
  std::vector<Holding> holdings;
  int32_t right_drafts = 0;
  int32_t last_step = 0;
  bool is_running = false;
  bool is_decoding = false;
  bool was_freed = false;

  std::string name() const { return absl::StrCat("r", request.id); }
  int32_t known_tokens() const { return static_cast<int32_t>(request.tokens.size()); }
  uint64_t scope_digest() const { return absl::HashOf(request.scope.salt, request.scope.adapter); }
};

// A request's part of a step.
struct Row {
  Live* live = nullptr;
  int32_t start = 0;
  int32_t end = 0;
  bool is_new = false;  // Then `start` is its hit.

  // Without the drafts that will be rejected.
  int32_t kept_end() const { return std::min(end, live->known_tokens() + live->right_drafts); }
};

// Calls the adapter, whose exception breaks a rule.
template <class Call>
auto calling(const char* method, const Live* live, const Call& call) {
  try {
    return call();
  } catch (const std::exception& error) {
    throw Broken{
        "MGR-10",
        absl::StrCat(method, "(", live == nullptr ? "" : live->name(), "): ", error.what()),
        method};
  }
}

}  // namespace kvproof::managers
