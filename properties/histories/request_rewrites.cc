#include "properties/histories/request_rewrites.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace kvproof::properties {
namespace {

template <class Visit>
void for_each_id(Operation& operation, Visit visit) {
  if (Step* step = std::get_if<Step>(&operation)) {
    for (StepRow& row : step->rows) {
      if (row.request) visit(*row.request);
    }
  }
  std::visit(
      [&](auto& known) {
        if constexpr (requires { known.request; }) visit(known.request);
        if constexpr (requires { known.child; }) visit(known.child);
      },
      operation);
}

// Appends what is left of the operation without the requests.
void append_without(History& history, Operation operation, std::span<const RequestId> ids) {
  const auto goes = [&](std::optional<RequestId> id) {
    return id && std::binary_search(ids.begin(), ids.end(), *id);
  };
  const Fork* fork = std::get_if<Fork>(&operation);
  if (goes(request_of(operation)) || (fork != nullptr && goes(fork->child))) return;
  if (Step* step = std::get_if<Step>(&operation)) {
    std::erase_if(step->rows, [&](const StepRow& row) { return goes(row.request); });
    // Otherwise a long history would stay as long, with nothing in its steps.
    if (step->rows.empty() && step->settles && ids.size() > 1) return;
  }
  history.operations.push_back(std::move(operation));
}

// A request that only hits or forks what `elder` computed is often not needed.
History with_takeover(const History& history, RequestId elder, RequestId heir) {
  History merged{history.config, {}, history.queue};
  bool created = false;
  bool resumed = false;
  for (const Operation& operation : history.operations) {
    if (operation == Operation(Fork{elder, heir})) {
      created = resumed = true;
    } else if (request_of(operation) == heir) {
      if (!std::exchange(created, true)) continue;
      if (std::holds_alternative<Resume>(operation) && !std::exchange(resumed, true)) continue;
    }
    if (created) {
      append_without(merged, operation, std::span(&elder, 1));
    } else if (operation != Operation(Close{elder})) {
      merged.operations.push_back(operation);
    }
  }
  for (Operation& operation : merged.operations) {
    for_each_id(operation, [&](RequestId& id) { id = id == heir ? elder : id; });
  }
  return merged;
}

}  // namespace

History with_requests_renumbered(History history) {
  std::map<RequestId, RequestId> numbers;
  int64_t next = 0;
  for (Operation& operation : history.operations) {
    const std::optional<RequestId> own = request_of(operation);
    for_each_id(operation, [&](RequestId& id) {
      const auto [number, is_new] = numbers.try_emplace(id, next);
      next += is_new ? 1 : 0;
      id = number->second;
    });
    if (own && std::holds_alternative<Close>(operation)) numbers.erase(*own);
  }
  return history;
}

std::vector<RequestId> requests_in(const History& history) {
  std::set<RequestId> ids;
  for (Operation operation : history.operations) {
    for_each_id(operation, [&](RequestId id) { ids.insert(id); });
  }
  return {ids.begin(), ids.end()};
}

History without_requests(const History& history, std::span<const RequestId> ids) {
  History rest = history;
  rest.operations.clear();
  for (const Operation& operation : history.operations) append_without(rest, operation, ids);
  return rest;
}

std::vector<History> with_takeovers(const History& history) {
  // Every pair is tried, so only once few are left.
  constexpr size_t kMostForTakeovers = 8;
  const std::vector<RequestId> ids = requests_in(history);
  std::vector<History> all;
  if (ids.size() > kMostForTakeovers) return all;
  for (const RequestId elder : ids) {
    for (const RequestId heir : ids) {
      if (elder < heir) all.push_back(with_takeover(history, elder, heir));
    }
  }
  return all;
}

}  // namespace kvproof::properties
