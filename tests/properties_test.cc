// Properties of Tokens and of the codecs. Each is also given a mistake, which it must find.
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/words.h"
#include "properties/histories/config_file.h"
#include "properties/histories/history_file.h"
#include "properties/manager/history_file.h"
#include "tests/generators.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using gen::PlainTokens;
using properties::Violation;

constexpr rc::detail::TestParams kManyCases{.maxSuccess = 300};

// Two sequences that start alike, and two positions near them.
struct TokenCase {
  PlainTokens first;
  PlainTokens second;
  int32_t begin = 0;
  int32_t end = 0;
};

rc::Gen<TokenCase> token_case() {
  return rc::gen::apply(
      [](PlainTokens shared, const PlainTokens& left, const PlainTokens& right, int32_t begin,
         int32_t end) {
        TokenCase one{shared, std::move(shared), begin, end};
        one.first.insert(one.first.end(), left.begin(), left.end());
        one.second.insert(one.second.end(), right.begin(), right.end());
        return one;
      },
      gen::plain_tokens(), gen::plain_tokens(), gen::plain_tokens(), gen::number(-1, 20),
      gen::number(-1, 40));
}

Violation unless_same(const PlainTokens& expected, const Tokens& found) {
  PlainTokens plain;
  for (const Token token : found.flatten()) plain.push_back({token});
  for (const Item& item : found.items()) plain.at(item.position).digest = item.digest;
  if (plain == expected && found == gen::tokens_of(expected)) return {};
  return properties::mismatch("tokens", properties::words(gen::tokens_of(expected)),
                              properties::words(found));
}

Tokens without_items(const Tokens& tokens) {
  Tokens plain;
  plain.append(tokens.flatten());
  return plain;
}

template <class T>
std::string why_of(const std::optional<Refutation<T>>& found) {
  return found ? found->why : "holds";
}

TEST(TokensProperty, slice_is_that_of_a_plain_list) {
  const auto check = [](const std::function<Tokens(const Tokens&, int32_t, int32_t)>& slice) {
    const auto property = [&](const TokenCase& one) {
      PlainTokens expected;
      for (int32_t at = 0; at < std::ssize(one.first); ++at) {
        if (one.begin <= at && at < one.end) expected.push_back(one.first[at]);
      }
      return unless_same(expected, slice(gen::tokens_of(one.first), one.begin, one.end));
    };
    return refute(token_case(), property, kManyCases);
  };
  EXPECT_EQ(why_of(check(&Tokens::slice)), "holds");
  const auto found = check([](const Tokens& tokens, int32_t begin, int32_t end) {
    return without_items(tokens).slice(begin, end);
  });
  EXPECT_EQ(gen::tokens_of(found.value().value.first).items().size(), 1);
}

TEST(TokensProperty, appending_gives_one_value_however_it_is_cut) {
  const auto check = [](const std::function<void(Tokens&, const Tokens&)>& append) {
    const auto property = [&](const TokenCase& one) {
      const auto cut = one.first.begin() + std::clamp<int64_t>(one.begin, 0, std::ssize(one.first));
      Tokens joined = gen::tokens_of({one.first.begin(), cut});
      const Tokens rest = gen::tokens_of({cut, one.first.end()});
      rest.items().empty() && one.end % 2 == 0 ? joined.append(rest.flatten())
                                               : append(joined, rest);
      return unless_same(one.first, joined);
    };
    return refute(token_case(), property, kManyCases);
  };
  EXPECT_EQ(why_of(check([](Tokens& to, const Tokens& more) { to.append(more); })), "holds");
  const auto found = check([](Tokens& to, const Tokens& more) { to.append(without_items(more)); });
  EXPECT_EQ(gen::tokens_of(found.value().value.first).items().size(), 1);
}

TEST(TokensProperty, comparisons_are_those_of_plain_lists) {
  const auto check = [](const std::function<Tokens(const PlainTokens&)>& make) {
    const auto property = [&](const TokenCase& one) -> Violation {
      const Tokens first = make(one.first);
      const Tokens second = make(one.second);
      const auto same = std::ranges::mismatch(one.first, one.second).in1 - one.first.begin();
      const bool is_prefix = same == std::ssize(one.second);
      if (first.common_prefix(second) != same) return "common_prefix";
      if (first.starts_with(second) != is_prefix) return "starts_with";
      if ((first == second) != (one.first == one.second)) return "equality";
      if (is_prefix && first < second) return "a prefix sorts after a longer sequence";
      return {};
    };
    return refute(token_case(), property, kManyCases);
  };
  EXPECT_EQ(why_of(check(gen::tokens_of)), "holds");
  EXPECT_EQ(
      why_of(check([](const PlainTokens& plain) { return without_items(gen::tokens_of(plain)); })),
      "common_prefix");
}

void erase_everywhere(nlohmann::ordered_json& value, const std::string& key) {
  if (value.is_object()) value.erase(key);
  if (!value.is_structured()) return;
  for (nlohmann::ordered_json& part : value) erase_everywhere(part, key);
}

std::string lines_without(const std::string& text, const std::string& key) {
  std::istringstream lines(text);
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    auto value = nlohmann::ordered_json::parse(line);
    erase_everywhere(value, key);
    kept += value.dump() + "\n";
  }
  return kept;
}

template <class T>
struct Codec {
  rc::Gen<T> values;
  std::function<std::string(const T&)> write;
  std::function<T(const std::string&)> read;

  // The writer forgets `lost_key`, if there is one.
  std::optional<Refutation<T>> refute_round_trip(const std::string& lost_key = "",
                                                 bool shrinks = true) const {
    const auto property = [&](const T& value) -> Violation {
      const std::string text =
          lost_key.empty() ? write(value) : lines_without(write(value), lost_key);
      return read(text) == value ? Violation() : "it reads back as another value:\n" + text;
    };
    return refute(values, property, {.maxSuccess = 200, .disableShrinking = !shrinks});
  }

  // Which also shows that the generator gives each of these optional fields a value.
  void expect_to_miss_each(std::initializer_list<const char*> keys) const {
    for (const char* key : keys) EXPECT_TRUE(refute_round_trip(key, false)) << key;
  }
};

TEST(CodecProperty, config_is_read_as_it_was_written) {
  const auto read = [](const std::string& text) {
    Config config;
    files::read_json_text("config", text,
                          [&](const auto& field) { config = properties::read_config(field); });
    return config;
  };
  const Codec<Config> codec{
      gen::config(), [](const Config& config) { return properties::to_json(config).dump(); }, read};
  EXPECT_EQ(why_of(codec.refute_round_trip()), "holds");
  codec.expect_to_miss_each({"draft_tokens", "deep_checks", "partial_reuse", "kv_events", "ranks",
                             "interleave_tokens", "first_block", "host_blocks", "layers", "pool",
                             "tensor", "page_tokens", "heads_first", "rope_bytes", "sink_tokens",
                             "fp8_format", "page_layout", "rides_on", "ring"});
  const Config smallest = codec.refute_round_trip("kv_events").value().value;
  EXPECT_EQ(smallest.groups.size(), 1);
  EXPECT_EQ(smallest.block_tokens, 1);
}

TEST(CodecProperty, cache_history_is_read_as_it_was_written) {
  using properties::History;
  const Codec<History> codec{
      gen::cache_history(), [](const History& history) { return to_json_lines(history); },
      [](const std::string& text) { return properties::read_history_text(text); }};
  EXPECT_EQ(why_of(codec.refute_round_trip()), "holds");
  codec.expect_to_miss_each(
      {"queue",    "order",       "prompt",         "salt",          "adapter",       "limit",
       "priority", "final",       "padding",        "digest",        "kernel_inputs", "rank",
       "cells",    "stale_sides", "data_seed",      "batch",         "spare",         "updates",
       "copies",   "stray_slots", "first_scales",   "second_scales", "fp8_limit",     "width",
       "queries",  "selections",  "stride_padding", "compacts"});
  const History smallest = codec.refute_round_trip("final").value().value;
  EXPECT_TRUE((smallest.operations == std::vector<Operation>{Commit{kA, 0, true}}));
  EXPECT_TRUE(smallest.kernel_inputs.empty());
}

TEST(CodecProperty, manager_history_is_read_as_it_was_written) {
  using managers::History;
  const Codec<History> codec{
      gen::manager_history(), [](const History& history) { return to_json_lines(history); },
      [](const std::string& text) { return managers::read_history_text(text); }};
  EXPECT_EQ(why_of(codec.refute_round_trip()), "holds");
  codec.expect_to_miss_each({"salt", "adapter", "priority", "rows", "most_tokens", "drafts",
                             "right_drafts", "preempts", "abort_scheduled", "abort_executing"});
  const History smallest = codec.refute_round_trip("preempts").value().value;
  EXPECT_TRUE(smallest.operations ==
              std::vector<managers::Operation>{managers::Step{.preempts = false}});
}

}  // namespace
}  // namespace kvproof::tests
