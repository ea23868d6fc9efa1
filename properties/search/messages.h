// What passes between a search and its workers. It is CBOR, which takes any bytes for text.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "properties/search/domain.h"
#include "properties/search/together.h"

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& to, const std::optional<Value>& from) {
    to = from ? json(*from) : json();
  }
  static void from_json(const json& from, std::optional<Value>& to) {
    to = from.is_null() ? std::nullopt : std::optional(from.get<Value>());
  }
};

template <>
struct nlohmann::adl_serializer<kvproof::search::Seconds> {
  static void to_json(json& to, kvproof::search::Seconds from) { to = from.count(); }
  static void from_json(const json& from, kvproof::search::Seconds& to) {
    to = kvproof::search::Seconds(from.get<double>());
  }
};

namespace kvproof::search {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoryLine, operation, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timeline::Work, stream, text, first_turn, last_turn, is_blamed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timeline, turns, works)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, rule, detail, operations, place, trouble, is_fatal,
                                   story, timeline)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, seed, index, text, time_left)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict, operations, has_checked, reached, sizes, totals, marks,
                                   failure, further_failures)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EngineName, name, version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Profile, backend, device, declaration, engine, most_together,
                                   takes_threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Batch, trials, threads, operations, keeps_coverage_apart)

inline std::string packed(const nlohmann::json& message) {
  std::string bytes;
  nlohmann::json::to_cbor(message, bytes);
  return bytes;
}

inline nlohmann::json unpacked(const std::string& bytes) {
  return nlohmann::json::from_cbor(bytes);
}

}  // namespace kvproof::search
