#include "properties/cache/provenance.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <ranges>

#include "base/words.h"

namespace kvproof::properties {
namespace {

Digest scope_digest(const Scope& scope) {
  const auto add = [](Digest digest, const std::optional<uint64_t>& field) {
    return field ? mix(mix(digest, 1), *field) : mix(digest, 0);
  };
  return add(add(0, scope.salt), scope.adapter);
}

}  // namespace

void Provenance::append(Request& request, const Tokens& tokens) {
  auto item = tokens.items().begin();
  int32_t position = 0;
  for (const Token token : tokens.flatten()) {
    Digest digest = mix(request.digests.empty() ? request.scope : request.digests.back(), token);
    if (item != tokens.items().end() && item->position == position) {
      for (const uint8_t byte : item++->digest) digest = mix(digest, byte);
    }
    request.digests.push_back(digest | 1U);
    ++position;
  }
}

void Provenance::reject_drafts(Request& request, int32_t count) const {
  request.digests.resize(request.digests.size() - count);
  for (auto& [group, entries] : request.entries) {
    const size_t complete = request.digests.size() / config_.groups[group].entry_tokens;
    entries.resize(std::min(entries.size(), complete));
  }
}

void Provenance::record(const Operation& operation, int32_t hit_tokens, int64_t operation_number) {
  if (const auto* create = std::get_if<Create>(&operation)) {
    Request& request = requests_[create->request] = {scope_digest(create->match.scope)};
    append(request, create->match.prompt.slice(0, hit_tokens));
  } else if (const auto* fork = std::get_if<Fork>(&operation)) {
    requests_[fork->child] = requests_.at(fork->request);
  } else if (const auto* accept = std::get_if<Accept>(&operation)) {
    Request& request = requests_.at(accept->request);
    reject_drafts(request, request.draft_tokens - accept->draft_tokens);
  } else if (const auto* close = std::get_if<Close>(&operation)) {
    requests_.erase(close->request);
  } else if (const auto* step = std::get_if<Step>(&operation)) {
    for (const StepRow& row : step->rows) {
      if (!row.request) continue;
      Request& request = requests_.at(*row.request);
      const auto first = static_cast<int32_t>(request.digests.size());
      append(request, row.tokens);
      request.draft_tokens = row.draft_tokens;
      computed_.push_back({*row.request,
                           operation_number,
                           first,
                           {request.digests.begin() + first, request.digests.end()}});
    }
  }
}

std::span<const ExpectedEntry> Provenance::entries(RequestId id, int32_t group) {
  Request& request = requests_.at(id);
  std::vector<ExpectedEntry>& entries = request.entries[group];
  const int32_t entry_tokens = config_.groups[group].entry_tokens;
  const auto complete = static_cast<int32_t>(request.digests.size()) / entry_tokens;
  if (std::ssize(entries) == complete) return entries;
  std::vector<float>& bias = biases_[group];
  if (bias.empty()) bias = gate_bias(entry_tokens);
  std::vector<RawToken> tokens(entry_tokens);
  for (auto entry = static_cast<int32_t>(entries.size()); entry < complete; ++entry) {
    for (int32_t index = 0; index < entry_tokens; ++index) {
      tokens[index] = raw_token(request.digests[entry * entry_tokens + index], group, entry);
    }
    entries.push_back(expected_entry(tokens, bias));
  }
  return entries;
}

std::string Provenance::origin_of(Digest digest) const {
  if (digest == 0) return "zeros";
  for (const Computed& step : computed_ | std::views::reverse) {
    const auto found = std::ranges::find(step.digests, digest);
    if (found == step.digests.end()) continue;
    return absl::StrCat("position ", step.first_position + (found - step.digests.begin()), " of ",
                        words(step.request), ", computed at operation ", step.operation_number);
  }
  return "a prefix that no step has computed";
}

std::string Provenance::origin_of_word(uint32_t word) const {
  if (word == 0) return "zeros, as if never written";
  for (const Computed& step : computed_ | std::views::reverse) {
    for (const Digest digest : step.digests) {
      for (int32_t part = 0; part < 2 * config_.group_count(); ++part) {
        if (Stamp(digest, part / 2, part % 2)[0] != word) continue;
        return absl::StrCat("bytes that start like ", origin_of(digest), ", in ",
                            group_words(config_, part / 2));
      }
    }
  }
  return "bytes that start no token's data";
}

}  // namespace kvproof::properties
