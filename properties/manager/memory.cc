#include "properties/manager/memory.h"

#include <algorithm>

namespace kvproof::managers {

int32_t Memory::place_of(int32_t block) {
  const auto [entry, is_new] = places_.try_emplace(block, static_cast<int32_t>(blocks_.size()));
  if (is_new) {
    blocks_.emplace_back();
    cells_.resize(cells_.size() + cells_per_block_, kUnwritten);
  }
  return entry->second;
}

std::deque<Stamp>::iterator Memory::cells_at(int32_t place) {
  return cells_.begin() + int64_t{place} * cells_per_block_;
}

void Memory::set_completes(int32_t block, Block& record, Digest prefix) {
  const Digest old = std::exchange(record.completes, prefix);
  if (!follows_whole_blocks_ || old == prefix) return;
  if (prefix != 0) ++whole_blocks_[prefix];
  if (old == 0 || --whole_blocks_[old] > 0) return;
  whole_blocks_.erase(old);
  losses_.push_back({old, block});
}

bool Memory::write(int32_t block, int32_t first_cell, std::span<const Stamp> stamps,
                   const Origin& origin, Digest completes) {
  const int32_t place = place_of(block);
  Block& record = blocks_[place];
  const auto cells = cells_at(place);
  // Groups lay a block out differently, so any write spoils all that another had there.
  if (record.origin.group != origin.group) std::fill_n(cells, cells_per_block_, kUnwritten);
  const bool changes = !std::equal(stamps.begin(), stamps.end(), cells + first_cell);
  const bool destroys =
      changes && record.origin.group >= 0 && record.origin.request != origin.request;
  std::ranges::copy(stamps, cells + first_cell);
  if (changes || completes != 0) set_completes(block, record, completes);
  record.origin = origin;
  return destroys;
}

Contents Memory::contents(int32_t block) const {
  const auto entry = places_.find(block);
  if (entry == places_.end()) return {};
  const auto first = cells_.begin() + int64_t{entry->second} * cells_per_block_;
  const Block& record = blocks_[entry->second];
  return {{first, first + cells_per_block_}, record.origin, record.completes};
}

void Memory::put(int32_t block, const Contents& contents) {
  if (contents.cells.empty() && !places_.contains(block)) return;
  const int32_t place = place_of(block);
  const int64_t count = std::min<int64_t>(std::ssize(contents.cells), cells_per_block_);
  std::fill_n(std::copy_n(contents.cells.begin(), count, cells_at(place)), cells_per_block_ - count,
              kUnwritten);
  set_completes(block, blocks_[place], contents.completes);
  blocks_[place].origin = contents.origin;
}

Memory::View Memory::view(int32_t block) const {
  View view;
  if (const auto entry = places_.find(block); entry != places_.end()) {
    view.is_written_ = true;
    view.first_ = cells_.begin() + int64_t{entry->second} * cells_per_block_;
  }
  return view;
}

Origin Memory::origin(int32_t block) const {
  const auto entry = places_.find(block);
  return entry == places_.end() ? Origin{} : blocks_[entry->second].origin;
}

std::vector<int32_t> Memory::written_blocks() const {
  std::vector<int32_t> ids;
  ids.reserve(places_.size());
  for (const auto& [block, place] : places_) ids.push_back(block);
  std::ranges::sort(ids);
  return ids;
}

int32_t Memory::holders(int32_t block) const {
  const auto entry = places_.find(block);
  return entry == places_.end() ? 0 : blocks_[entry->second].holders;
}

void Memory::hold(int32_t block) {
  if (blocks_[place_of(block)].holders++ == 0) ++held_count_;
}

void Memory::release(int32_t block) {
  if (--blocks_[place_of(block)].holders == 0) --held_count_;
}

}  // namespace kvproof::managers
