// The data with which a kernel was launched, and what a run of it read.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "proofs/triton/decide.h"
#include "proofs/triton/guessing/flow.h"
#include "ttir/run/run.h"

namespace kvproof::proofs::triton::guessing {

bool has_data(const ttir::Launch& launch, ttir::ViewId view);
int64_t value_at(const ttir::Launch& launch, ttir::ViewId view, int64_t offset_bytes);
// Of its elements in bytes, with the last axis running fastest.
std::vector<int64_t> offsets_of(const ttir::View& view);

class Captured {
 public:
  // Runs the launch on a copy of its data, if `views` all have some, until the deadline.
  Captured(const ttir::Launch& launch, const std::set<ttir::ViewId>& views, const Limits& limits);

  const std::optional<ttir::Finding>& finding() const { return finding_; }
  // Whether the whole launch ran, and found nothing but perhaps a race.
  bool has_passed() const { return has_passed_; }
  // Those that the run read, or all if it did not pass, by rising index. The rest may be garbage.
  const std::vector<Cell>& cells(ttir::ViewId view) const { return cells_.at(view); }
  // Whether a relation holds at each of those cells of its view. With `names_any_cell` it must hold
  // even where it names cells that the run did not read.
  bool holds(ttir::ViewId view, const Relation& relation, bool names_any_cell = false) const;

 private:
  void run(const Limits& limits);
  std::optional<int64_t> value(ttir::ViewId view, const std::vector<int64_t>& index,
                               bool is_any) const;

  const ttir::Launch& launch_;
  std::optional<ttir::Finding> finding_;
  bool has_passed_ = false;
  std::map<ttir::ViewId, absl::flat_hash_set<int64_t>> read_;
  std::map<ttir::ViewId, std::vector<Cell>> cells_;
};

// With each steering cell at the most that its view's data has.
Tops seen_tops(const ttir::Launch& launch, const Flow& flow, const Captured& captured);

}  // namespace kvproof::proofs::triton::guessing
