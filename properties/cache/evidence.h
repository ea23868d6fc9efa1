// Everything observed of one operation. Invariants are functions of this and nothing else.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/buffer.h"
#include "kernels/cpu_device.h"
#include "kvproof/subject.h"
#include "model/cache.h"
#include "model/events.h"
#include "properties/cache/claims.h"

namespace kvproof::properties {

// A kernel set its error word.
struct KernelReport {
  std::string kernel;
  std::optional<int32_t> group;
  std::optional<kernels::Report> place;  // If it is a batch row and a position.
};

// The first read of a group that returned the wrong data.
struct WrongRead {
  int32_t group = 0;
  RequestId request;
  Position position;  // For an entry its first token, and for a state its last.
  std::string expected;
  std::string found;
};

// What the top-k kernels made of one query's picks.
struct Selection {
  int32_t pooled_group = 0;
  int32_t attention_group = 0;
  RequestId request;
  Position query;
  std::vector<Entry> picks;
  std::vector<Slot> slots;
};

struct StrayWrite {
  int32_t pool = 0;
  int32_t tensor = 0;
  ByteOffset byte;
};

// A rank's tables, one after another.
struct TableCells {
  std::vector<kernels::TableLayout> layouts;
  std::vector<PageIndex> cells;
};

// What came of one operation's work on one rank.
struct DeviceEvidence {
  int32_t rank = 0;
  std::optional<kernels::AccessError> access_error;  // Nothing ran after it.
  std::vector<KernelReport> reports;
  std::vector<Slot> slots;  // [group, token of the batch]
  std::vector<WrongRead> wrong_reads;
  std::vector<Selection> selections;
  // Only for the last of the operations whose work was queued together.
  const TableCells* tables = nullptr;
  std::optional<StrayWrite> stray_write;
};

struct Evidence {
  const Config& config;
  const Operation& operation;

  // Of the subject.
  Result result;
  const Commands& commands;
  const CacheView& before;
  const CacheView& after;

  // Of the model, after the operation. The checks of the device, which may come later, use none.
  Result model_result;
  const model::Cache& model;
  const CacheView& model_view;

  // Has heard the operation's events, up to the first that it could make no sense of.
  const model::Listener& listener;
  std::optional<std::string> senseless_event;

  model::Shortage shortage = model::Shortage::kNone;  // As the model tells it.

  // Only once the manager has passed its checks do its commands run.
  std::vector<DeviceEvidence> ranks;

  // Otherwise the three views have only their requests. See sweeps.h.
  bool is_sweep = true;
  bool moves_blocks = true;  // Otherwise it should leave every block with its owners.

  // The claims of `before` and of `after`, made when first asked for.
  const std::vector<Claim>& claims_before() const { return claims_in(before, old_claims); }
  const std::vector<Claim>& claims_after() const { return claims_in(after, new_claims); }
  const std::vector<Claim>& claims_in(const CacheView& view,
                                      std::optional<std::vector<Claim>>& made) const {
    return made ? *made : made.emplace(claims_of(config, view));
  }
  mutable std::optional<std::vector<Claim>> old_claims;
  mutable std::optional<std::vector<Claim>> new_claims;

  // Whether a request of `after` differs from before, when it passed its own checks.
  bool has_changed(RequestId id, const RequestView& request) const {
    const auto old = before.requests.find(id);
    return old == before.requests.end() || old->second != request;
  }

  // The step that this operation scheduled, or null.
  const Step* step() const { return result.ok() ? std::get_if<Step>(&operation) : nullptr; }
};

// What a check says: nothing, or where and how the invariant is broken.
using Violation = std::optional<std::string>;

}  // namespace kvproof::properties
