#include "base/words.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/overloaded.h"

namespace kvproof::properties {
namespace {

using absl::StrCat;

std::string probe_words(const Probe& probe) {
  return StrCat(words(probe.prompt), scope_words(probe.scope),
                probe.limit == kMaxModelLen ? "" : StrCat(", limit ", probe.limit));
}

std::string step_words(const Step& step) {
  const auto row_words = [](std::string* out, const StepRow& row) {
    *out += row.request ? StrCat(words(*row.request), " ", words(row.tokens),
                                 row.draft_tokens == 0
                                     ? ""
                                     : StrCat(" ending in ", row.draft_tokens,
                                              row.draft_tokens == 1 ? " draft" : " drafts"))
                        : StrCat("padding of ", row.tokens.size());
  };
  return StrCat(step.settles ? "step " : "schedule ", absl::StrJoin(step.rows, ", ", row_words));
}

}  // namespace

std::string words(RequestId request) { return StrCat("r", request.value); }

std::string words(BlockId block) {
  return block == kNoBlock ? "no block" : StrCat("block ", block.value);
}

std::string words(PageIndex page) {
  return page == kBadPageIndex ? "kBadPageIndex" : StrCat("page ", page.value);
}

std::string words(Slot slot) { return slot == kNoSlot ? "no slot" : StrCat("slot ", slot.value); }

std::string scope_words(const Scope& scope) {
  return StrCat(scope.salt ? StrCat(", salt ", *scope.salt) : "",
                scope.adapter ? StrCat(", adapter ", *scope.adapter) : "");
}

std::string words(Tier tier) { return tier == Tier::kDevice ? "device" : "host"; }

std::string words(const Tokens& tokens) {
  constexpr size_t kMostRuns = 6;
  std::vector<std::string> runs;
  for (const auto [first, count] : tokens.runs()) {
    if (runs.size() == kMostRuns) {
      runs.push_back(StrCat("... ", tokens.size(), " in all"));
      break;
    }
    runs.push_back(count == 1 ? StrCat(first) : StrCat(first, "..", first + (count - 1)));
  }
  std::string text = StrCat("[", absl::StrJoin(runs, ", "), "]");
  for (size_t at = 0; at < std::min(tokens.items().size(), kMostRuns); ++at) {
    const Item& item = tokens.items()[at];
    // As a number, so without leading zeros.
    const std::string digits = hex_digits(item.digest);
    absl::StrAppend(&text, at == 0 ? " with item 0x" : ", item 0x",
                    digits.substr(std::min(digits.find_first_not_of('0'), digits.size() - 1)),
                    " at ", item.position);
  }
  return text;
}

std::string words(const Prefix& prefix) {
  return StrCat("node ", words(prefix.tokens), scope_words(prefix.scope));
}

std::string words(const Result& result) {
  constexpr const char* kOutcomes[] = {"ok", "out of memory", "refused", "failed check"};
  return StrCat(kOutcomes[static_cast<int>(result.outcome)],
                result.hit_tokens == 0 ? "" : StrCat(", hit of ", result.hit_tokens, " tokens"),
                result.detail.empty() ? "" : ": ", std::string(result.detail));
}

std::string words(const Operation& operation) {
  return std::visit(
      Overloaded{
          [](const Create& op) {
            return StrCat(
                "create ", words(op.request), " ", probe_words(op.match),
                op.priority == kDefaultPriority ? "" : StrCat(", priority ", op.priority));
          },
          [](const Probe& op) { return StrCat("probe ", probe_words(op)); },
          [](const Resume& op) { return StrCat("resume ", words(op.request)); },
          [](const Suspend& op) { return StrCat("suspend ", words(op.request)); },
          [](const Resize& op) {
            return StrCat("resize ", words(op.request), " to ", op.capacity_tokens);
          },
          [](const Step& op) { return step_words(op); },
          [](const Settle& /*op*/) { return std::string("settle"); },
          [](const Commit& op) {
            return StrCat("commit ", words(op.request), " to ", op.length_tokens,
                          op.final ? ", final" : "");
          },
          [](const StopCommitting& op) { return StrCat("stop_committing ", words(op.request)); },
          [](const Accept& op) {
            return StrCat("accept ", op.draft_tokens, " of ", words(op.request), "'s drafts");
          },
          [](const Fork& op) {
            return StrCat("fork ", words(op.request), " into ", words(op.child));
          },
          [](const Prefetch& op) { return StrCat("prefetch ", words(op.request)); },
          [](const FailAllocation& op) { return StrCat("fail_allocation after ", op.after); },
          [](const Close& op) { return StrCat("close ", words(op.request)); }},
      operation);
}

std::string group_words(const Config& config, int32_t group) {
  const GroupConfig& shape = config.groups[group];
  return StrCat("group ", quoted(shape.name), " (", name_of(shape.kind), ")");
}

std::string pool_words(int32_t pool, Tier tier) {
  return StrCat("pool ", pool, tier == Tier::kHost ? " on the host" : "");
}

std::string hex_digits(const ItemDigest& digest) {
  return absl::BytesToHexString(std::string(digest.begin(), digest.end()));
}

std::string quoted(const std::string& text) {
  return StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

std::string with_commas(int64_t number) {
  std::string digits = StrCat(number);
  for (int64_t at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3)
    digits.insert(digits.begin() + at, ',');
  return digits;
}

std::string counted(int64_t count, const std::string& noun) {
  if (count == 1) return "1 " + noun;
  return StrCat(with_commas(count), " ",
                noun.ends_with("ry") ? noun.substr(0, noun.size() - 1) + "ies" : noun + "s");
}

std::string mismatch(const std::string& place, const std::string& expected,
                     const std::string& found) {
  return StrCat(place, "\n  expected  ", expected, "\n  found     ", found);
}

}  // namespace kvproof::properties
