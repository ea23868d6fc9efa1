#include "properties/device/allocations.h"

#include <ranges>

namespace kvproof::device {
namespace {

auto* holder_of(auto& by_end, Address address) {
  const auto next = by_end.upper_bound(address);
  return next != by_end.end() && next->second.extent.first <= address ? &next->second : nullptr;
}

}  // namespace

void Allocations::add(Extent extent, StreamId owner) {
  if (extent.first < extent.second) by_end_[extent.second] = {extent, owner};
}

void Allocations::protect(Address address, StreamId stream) {
  if (Allocation* one = holder_of(by_end_, address)) one->protected_streams.insert(stream);
}

Extent Allocations::release(Address first, const Mark& before, const std::function<Deed()>& host) {
  Allocation* allocation = holder_of(by_end_, first);
  if (allocation == nullptr) return {};
  for (auto& [stream, uses] : allocation->uses) {
    const bool is_waited_for =
        stream == allocation->owner || allocation->protected_streams.contains(stream);
    if (uses.empty() || is_waited_for || before.covers(uses.back().deed)) continue;
    report_({uses.back().deed, uses.back().act, host(), Act::kFrees, uses.back().extents[0].first,
             allocation->extent, allocation->owner});
  }
  const Extent extent = allocation->extent;
  busy_ends_.erase(extent.second);
  by_end_.erase(extent.second);
  return extent;
}

std::optional<StreamId> Allocations::owner_of(Address address) const {
  const Allocation* allocation = holder_of(by_end_, address);
  return allocation == nullptr ? std::nullopt : std::optional(allocation->owner);
}

bool Allocations::is_busy(Address address) const {
  const Allocation* allocation = holder_of(by_end_, address);
  return allocation != nullptr && busy_ends_.contains(allocation->extent.second);
}

bool Allocations::hold(Extent extent) const {
  while (const Allocation* allocation = holder_of(by_end_, extent.first)) {
    if (extent.second <= allocation->extent.second) return extent.first <= extent.second;
    extent.first = allocation->extent.second;
  }
  return false;
}

void Allocations::use(const Deed& deed, const Mark& before, Act act, const Extents& extents,
                      bool has_run) {
  Allocation* last = nullptr;
  Extents own;
  const auto flush = [&] {
    if (last != nullptr) use(*last, before, {deed, act, std::exchange(own, {})}, has_run);
  };
  for (const auto& [first, end] : extents) {
    for (auto next = by_end_.upper_bound(first);
         next != by_end_.end() && next->second.extent.first < end; ++next) {
      if (&next->second != last) flush();
      last = &next->second;
      own.emplace_back(std::max(first, last->extent.first), std::min(end, last->extent.second));
    }
  }
  flush();
}

void Allocations::use(Allocation& allocation, const Mark& before, Use use, bool has_run) {
  const bool is_hosts = use.deed.stream == kHost;
  const bool is_pinned = allocation.owner == kHost;
  for (auto& [stream, uses] : allocation.uses) {
    for (Use& other : std::views::reverse(uses)) {
      const bool is_ordered = before.covers(other.deed);
      if (is_ordered && !is_pinned) break;
      if (use.act == Act::kReads && other.act == Act::kReads) continue;
      const std::optional<Address> shared = first_shared(use.extents, other.extents);
      if (!shared) continue;
      if (is_hosts && !other.contents.empty()) {
        compare(allocation, other, use.deed);
        continue;
      }
      other.contents.clear();
      if (is_ordered) continue;
      report_(
          {other.deed, other.act, use.deed, use.act, *shared, allocation.extent, allocation.owner});
    }
  }
  if (is_hosts) return;
  if (is_pinned && has_run && use.act == Act::kReads) use.contents = contents_of(use.extents);
  busy_ends_.insert(allocation.extent.second);
  allocation.uses[use.deed.stream].push_back(std::move(use));
}

void Allocations::compare(const Allocation& allocation, Use& use, const Deed& host) {
  if (use.contents.empty()) return;
  const std::optional<Address> changed = first_changed(use.extents, use.contents);
  if (!changed) return;
  use.contents = contents_of(use.extents);
  report_({use.deed, use.act, host, Act::kWrites, *changed, allocation.extent, allocation.owner});
}

void Allocations::compare(Address address, const Deed& host) {
  Allocation* allocation = holder_of(by_end_, address);
  if (allocation == nullptr) return;
  for (auto& [stream, uses] : allocation->uses) {
    for (Use& use : uses) compare(*allocation, use, host);
  }
}

void Allocations::retire(const Mark& done, const Deed& host) {
  std::erase_if(busy_ends_, [&](Address end) {
    Allocation& allocation = by_end_.at(end);
    bool is_idle = true;
    for (auto& [stream, uses] : allocation.uses) {
      for (; !uses.empty() && done.covers(uses.front().deed); uses.pop_front()) {
        compare(allocation, uses.front(), host);
      }
      is_idle &= uses.empty();
    }
    return is_idle;
  });
}

}  // namespace kvproof::device
