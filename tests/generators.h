// RapidCheck generators for the project's values, and a seeded way to run a property on them.
// They share nothing with the generators of a campaign, and RapidCheck does all the shrinking.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "properties/histories/history.h"
#include "properties/manager/history.h"

namespace kvproof::tests::gen {

// Both ends included, at every size. Shrinks towards `least`.
rc::Gen<int32_t> number(int32_t least, int32_t most);

// A token as a plain list would hold it.
struct PlainToken {
  Token token = 0;
  std::optional<ItemDigest> digest;

  friend bool operator==(const PlainToken&, const PlainToken&) = default;
};
using PlainTokens = std::vector<PlainToken>;

// Runs that often join, repeat, or end at the largest token.
rc::Gen<PlainTokens> plain_tokens(bool with_items = true);
// Appends them one at a time.
Tokens tokens_of(const PlainTokens& plain);

// Valid and tiny. Its first group is of the given kind.
rc::Gen<Config> config(std::optional<GroupKind> first_kind = {}, bool with_ranks = true);
// Has no flaw.
rc::Gen<properties::KernelInput> kernel_input(properties::KernelId kernel);
// Any that a file can hold, whether or not its operations would be refused.
rc::Gen<properties::History> cache_history();
rc::Gen<managers::History> manager_history();

}  // namespace kvproof::tests::gen

namespace kvproof::tests {

template <class T>
struct Refutation {
  T value;
  std::string why;
};

// The smallest value for which `property` throws or returns a reason, if RapidCheck finds one. The
// seed is fixed.
template <class T, class Property>
std::optional<Refutation<T>> refute(const rc::Gen<T>& values, const Property& property,
                                    const rc::detail::TestParams& parameters = {}) {
  // Shrinking keeps each value that fails, so the last of those is its result.
  std::optional<Refutation<T>> last;
  const auto test = [&] {
    T value = *values;
    std::optional<std::string> why;
    try {
      why = property(value);
    } catch (const std::exception& error) {
      why = error.what();
    }
    if (why) last = {std::move(value), *why};
    return !why;
  };
  rc::detail::TestListenerAdapter silent;
  const rc::detail::TestResult result =
      rc::detail::checkProperty(rc::detail::toProperty(test), {}, parameters, silent, {});
  if (!last && !result.is<rc::detail::SuccessResult>()) {
    ADD_FAILURE() << "the generator failed: " << result;
  }
  return last;
}

}  // namespace kvproof::tests
