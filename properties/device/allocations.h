// The memory that a device can reach, each piece with the accesses to it that are in flight. An
// access is in flight until the host has waited for it, since all that is queued after that comes
// after it.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "properties/device/extents.h"
#include "properties/device/order.h"

namespace kvproof::device {

enum class Act : uint8_t { kReads, kWrites, kFrees };

// Two deeds that nothing orders.
struct Clash {
  Deed earlier;
  Act earlier_act;
  Deed later;
  Act later_act;
  Address address;
  Extent allocation;
  StreamId owner;  // Of the allocation. The host's is pinned.
};

class Allocations {
 public:
  explicit Allocations(std::function<void(const Clash&)> report) : report_(std::move(report)) {}

  // For a stream of a card, or pinned for the host.
  void add(Extent extent, StreamId owner);
  // Its allocator will wait for this stream.
  void protect(Address address, StreamId stream);
  // `before` is what its owner has waited for. Returns its bytes.
  Extent release(Address first, const Mark& before, const std::function<Deed()>& host);

  std::optional<StreamId> owner_of(Address address) const;
  bool is_busy(Address address) const;
  bool hold(Extent extent) const;

  // `extents` are tidy, and those outside any allocation are passed over. Work that has already
  // read pinned bytes has them compared when it ends, so no write of the host's goes unseen.
  void use(const Deed& deed, const Mark& before, Act act, const Extents& extents, bool has_run);
  // The host has just written somewhere in the allocation that has this address.
  void compare(Address address, const Deed& host);
  // The host has waited for these.
  void retire(const Mark& done, const Deed& host);

 private:
  struct Use {
    Deed deed;
    Act act;
    Extents extents;
    std::vector<std::byte> contents;  // Of pinned bytes that it has read.
  };

  struct Allocation {
    Extent extent;
    StreamId owner;
    std::set<StreamId> protected_streams;
    std::map<StreamId, std::deque<Use>> uses;
  };

  void use(Allocation& allocation, const Mark& before, Use use, bool has_run);
  void compare(const Allocation& allocation, Use& use, const Deed& host);

  std::function<void(const Clash&)> report_;
  std::map<Address, Allocation> by_end_;
  std::set<Address> busy_ends_;
};

}  // namespace kvproof::device
