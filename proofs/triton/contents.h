// Whole memories for a counterexample, which names only a few cells. The others get the least
// values that the facts allow, and floats get noise, so that two racing stores differ.
#pragma once

#include <map>
#include <set>

#include "proofs/triton/cells.h"

namespace kvproof::proofs::triton {

class Contents {
 public:
  explicit Contents(const Claim& claim) : claim_(claim) {}

  // The first value that a cell is given stays.
  void fix(ttir::ViewId view, int64_t offset_bytes, Wide value);
  // With sparse storages, which ask this object for each page.
  ttir::Launch launch();
  // Whether the facts hold of all the pages that were asked for, and the relations of the cells
  // that were fixed and of all views that are not huge.
  bool is_legal();

 private:
  struct Content {
    Wide value;
    int64_t size_bytes;
  };
  using Place = std::pair<ttir::StorageId, int64_t>;

  void fill(ttir::StorageId storage, int64_t first_byte, std::span<std::byte> page);
  Wide value_at(const ttir::View& view, int64_t offset_bytes);
  std::vector<Wide> proposals(const Place& place, const std::vector<const Facts*>& facts);
  Wide least_rising(const Facts& facts, const Place& place) const;
  bool is_allowed(const Facts& facts, const Place& place, Wide value);
  bool keeps_relations(const Facts& facts, const Index& index);
  Place place_of(const ttir::View& view, int64_t offset_bytes) const {
    return {view.storage, view.offset_bytes + offset_bytes};
  }

  const Claim& claim_;
  std::map<Place, Content> fixed_;
  std::map<Place, Wide> chosen_;
  std::map<const Facts*, std::set<Wide>> used_;  // Of those that are distinct.
  std::map<const Facts*, Wide> least_unused_;
  int32_t depth_ = 0;
  std::vector<std::pair<const Facts*, Index>> put_off_;  // Relations that are yet to be checked.
  bool is_legal_ = true;
};

}  // namespace kvproof::proofs::triton
