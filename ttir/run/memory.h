// The memory of a launch: which view an address belongs to, and where its bytes are.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "ttir/launch.h"
#include "ttir/run/registers.h"

namespace kvproof::ttir::running {

// A byte of the launch, as if its storages were laid end to end, each from the start of a page.
using Place = int64_t;

// A pointer that comes from an argument has that view as its origin. One that comes from a number,
// as in a table of raw pointers, has all the views that hold that address, and may touch any of
// them. If none does, it has no origin, and each access must lie in some view.
class Memory {
 public:
  explicit Memory(const Launch& launch);

  static Origin origin_of(ViewId view) { return view + 1; }
  Origin origin_at(int64_t address);
  // If the origin is one view.
  ViewId only_view(Origin origin) const {
    return origin <= launch_.views.size() ? static_cast<ViewId>(origin) - 1 : kNone;
  }
  // One that holds the access, or else the likeliest, or none.
  ViewId view_for(Origin origin, int64_t address, int64_t bytes);

  int64_t offset_in(ViewId view, int64_t address) const {
    return static_cast<int64_t>(address - launch_.address_of(view));
  }
  const Footprint& footprint(ViewId view);
  // Of its first element.
  Place place_of(ViewId view) const {
    return starts_[launch_.views[view].storage] + launch_.views[view].offset_bytes;
  }
  // Of a storage with no data. An aligned access does not cross a page.
  std::byte* sparse_bytes(StorageId storage, Place place);

 private:
  static constexpr int64_t kPageBytes = 4096;
  using Page = std::array<std::byte, kPageBytes>;

  const Launch& launch_;
  std::vector<Place> starts_;
  std::vector<std::optional<Footprint>> footprints_;
  uint64_t least_address_ = UINT64_MAX;
  uint64_t end_address_ = 0;
  absl::flat_hash_map<int64_t, Origin> origins_;
  std::vector<std::vector<ViewId>> shared_origins_;
  absl::flat_hash_map<Place, std::unique_ptr<Page>> pages_;
  Place last_start_ = kNone;
  Page* last_page_ = nullptr;
};

}  // namespace kvproof::ttir::running
