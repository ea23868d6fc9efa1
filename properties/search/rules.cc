#include "properties/search/rules.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <stdexcept>

namespace kvproof::search {
namespace {

constexpr Rule kRules[] = {
#include "properties/search/cache_rules.inc"
#include "properties/search/device_rules.inc"
#include "properties/search/engine_rules.inc"
#include "properties/search/serving_rules.inc"
#include "properties/search/triton_rules.inc"
};

}  // namespace

std::span<const Rule> rules() { return kRules; }

const Rule& rule_of(std::string_view id) {
  const auto* rule = std::ranges::find(kRules, id, &Rule::id);
  if (rule == std::end(kRules)) throw std::logic_error("no such rule: " + std::string(id));
  return *rule;
}

std::string headline(std::string_view id) {
  const Rule& rule = rule_of(id);
  return absl::StrCat("FAILED  ", rule.id, "  ", rule.statement);
}

}  // namespace kvproof::search
