#include "ttir/run/memory.h"

#include <algorithm>
#include <tuple>

namespace kvproof::ttir::running {

Memory::Memory(const Launch& launch) : launch_(launch), footprints_(launch.views.size()) {
  starts_.reserve(launch.storages.size());
  Place next = 0;
  for (const Storage& storage : launch.storages) {
    starts_.push_back(next);
    if (__builtin_add_overflow(next, storage.bytes / kPageBytes * kPageBytes, &next) ||
        __builtin_add_overflow(next, kPageBytes, &next)) {
      throw Unsupported("tensors of more than 2^63 bytes in all");
    }
    // At address zero, small numbers would pass for pointers.
    if (storage.address == 0) continue;
    least_address_ = std::min(least_address_, storage.address);
    end_address_ = std::max(end_address_, storage.address + storage.bytes);
  }
}

const Footprint& Memory::footprint(ViewId view) {
  std::optional<Footprint>& known = footprints_[view];
  if (!known) known = footprint_of(launch_.views[view]);
  return *known;
}

Origin Memory::origin_at(int64_t address) {
  const auto number = static_cast<uint64_t>(address);
  if (number < least_address_ || number >= end_address_) return 0;
  const auto [known, is_new] = origins_.try_emplace(address, 0);
  if (!is_new) return known->second;

  std::vector<ViewId> holders;
  for (ViewId view = 0; view < std::ssize(launch_.views); ++view) {
    const Storage& storage = launch_.storages[launch_.views[view].storage];
    const bool is_near = number - storage.address < static_cast<uint64_t>(storage.bytes);
    if (is_near && footprint(view).holds(offset_in(view, address), 1)) holders.push_back(view);
  }
  if (holders.size() <= 1) return known->second = holders.empty() ? 0 : origin_of(holders[0]);
  std::ranges::sort(holders, {}, [&](ViewId view) {
    return std::tuple(offset_in(view, address) != 0, -launch_.views[view].span_bytes(), view);
  });
  if (shared_origins_.empty() || shared_origins_.back() != holders) {
    shared_origins_.push_back(std::move(holders));
  }
  return known->second = launch_.views.size() + shared_origins_.size();
}

ViewId Memory::view_for(Origin origin, int64_t address, int64_t bytes) {
  if (origin == 0) origin = origin_at(address);
  if (origin <= launch_.views.size()) return only_view(origin);
  const std::vector<ViewId>& holders = shared_origins_[origin - launch_.views.size() - 1];
  const auto found = std::ranges::find_if(
      holders, [&](ViewId view) { return footprint(view).holds(offset_in(view, address), bytes); });
  return found == holders.end() ? holders.front() : *found;
}

std::byte* Memory::sparse_bytes(StorageId storage, Place place) {
  const Place start = place / kPageBytes * kPageBytes;
  if (start != last_start_) {
    std::unique_ptr<Page>& page = pages_[start];
    if (!page) {
      page = std::make_unique<Page>();
      const Storage& whole = launch_.storages[storage];
      const int64_t offset_bytes = start - starts_[storage];
      const int64_t bytes = std::min(kPageBytes, whole.bytes - offset_bytes);
      if (whole.fill) whole.fill(offset_bytes, std::span(page->data(), bytes));
    }
    last_start_ = start;
    last_page_ = page.get();
  }
  return last_page_->data() + (place - start);
}

}  // namespace kvproof::ttir::running
