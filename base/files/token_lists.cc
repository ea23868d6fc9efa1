#include "base/files/token_lists.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace kvproof::files {
namespace {

using nlohmann::ordered_json;

constexpr Token kLargestToken = std::numeric_limits<Token>::max();

ItemDigest read_digest(const Field& field) {
  const std::string digits = field.text();
  ItemDigest digest;
  if (digits.size() != 2 * digest.size() || !std::ranges::all_of(digits, absl::ascii_isxdigit)) {
    field.fail(absl::StrCat("must be ", 2 * digest.size(), " hexadecimal digits"));
  }
  std::ranges::copy(absl::HexStringToBytes(digits), digest.begin());
  return digest;
}

// A run, or the first token of an item.
void append_object(Tokens& tokens, const Field& object) {
  Object fields(object);
  if (const auto digest = fields.find("digest")) {
    tokens.append(fields.get("token").int32(0), read_digest(*digest));
  } else {
    const TokenRun run{fields.get("from").int32(0), fields.get("count").int32(0, kMostTokens)};
    if (run.count - 1 > kLargestToken - run.first) {
      object.fail(absl::StrCat("runs past token ", kLargestToken));
    }
    tokens.append(run);
  }
  fields.finish();
}

void append_runs(ordered_json& list, const Tokens& tokens) {
  for (const auto [first, count] : tokens.runs()) {
    if (count > 4) {
      list.push_back({{"from", first}, {"count", count}});
    } else {
      for (int32_t index = 0; index < count; ++index) list.push_back(first + index);
    }
  }
}

}  // namespace

Tokens read_tokens(const Field& field) {
  Tokens tokens;
  for (const Field& item : field.items()) {
    item.is_object() ? append_object(tokens, item) : tokens.append(TokenRun{item.int32(0), 1});
    if (tokens.size() > kMostTokens)
      field.fail(absl::StrCat("has more than ", kMostTokens, " tokens"));
  }
  return tokens;
}

ordered_json to_json(const Tokens& tokens) {
  ordered_json list = ordered_json::array();
  int32_t done = 0;
  for (const auto& [position, digest] : tokens.items()) {
    append_runs(list, tokens.slice(done, position));
    done = position + 1;
    list.push_back({{"token", tokens.slice(position, done).runs()[0].first},
                    {"digest", absl::BytesToHexString(std::string(digest.begin(), digest.end()))}});
  }
  append_runs(list, tokens.slice(done, tokens.size()));
  return list;
}

}  // namespace kvproof::files
