// Cards whose memory is the host's, with streams and events. They know nothing of any engine.
//
// A kernel is run by whoever queues it, at once. A copy lands when the pace says, or when something
// that has waited for it goes on. No other order can give other bytes unless two accesses clash,
// and each clash is found whatever the order was.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "properties/device/log.h"
#include "properties/search/verdict.h"

namespace kvproof::device {

// For how many turns each kind of work stays undone, unless something waits for it.
struct Pace {
  int32_t kernels = 0;
  int32_t downloads = 0;
  int32_t uploads = 0;  // And copies between cards.
  int32_t threads = 0;  // What the host hands to a thread of its own.
};

struct Piece {
  Address target;
  Address source;
  int64_t bytes;
};

namespace situations {

inline constexpr char kCopyToTheHost[] = "a copy of blocks to the host";
inline constexpr char kCopyToACard[] = "a copy of blocks to a card";
inline constexpr char kLateCopy[] = "a copy in flight for a whole step";
inline constexpr char kFailedTransfer[] = "a failed transfer";
inline constexpr char kReplay[] = "a replay of a graph";

}  // namespace situations

class Device {
 public:
  Device() : allocations_([this](const Clash& clash) { log.note(clash); }) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  StreamId add_stream(std::string name, int32_t card);

  void allocate(Extent extent, StreamId owner) { allocations_.add(extent, owner); }
  void protect(Address address, StreamId stream) { allocations_.protect(address, stream); }
  // `label` is asked for only if there is something to report.
  void release(Address first, const std::function<LabelId()>& label);
  bool is_pinned(Address address) const { return allocations_.owner_of(address) == kHost; }
  bool holds(Address address) const { return allocations_.hold({address, address + 1}); }

  // Before a kernel is run: lands the copies that come before it.
  void prepare(StreamId stream);
  // After it has run, with its accesses in `noted`.
  void queue(StreamId stream, LabelId label);
  // The same for a download. Its target then holds rubbish until it lands.
  void queue_download(StreamId stream, LabelId label);
  // A batch of copies, which read and write only when they land.
  void copy(StreamId stream, LabelId label, std::vector<Piece> pieces);
  // Of the host, with its accesses in `noted`. It has already written.
  void note_host(LabelId label);
  void note_host_wrote_near(Address address, const std::function<LabelId()>& label);
  bool is_busy(Address address) const { return allocations_.is_busy(address); }

  Mark record(StreamId stream) const { return streams_.at(stream).before; }
  Mark record_card(int32_t card) const;
  void wait(StreamId stream, const Mark& event) { streams_.at(stream).before.join(event); }
  void synchronize(const Mark& event);
  // If it says yes, the host has waited for it.
  bool query(const Mark& event);

  // What follows is for whoever plays a history.

  void finish_all_work();
  // Finishes all work, and forgets all that has happened.
  void start_afresh();
  // Of one card, or of all.
  void set_pace(const Pace& pace, std::optional<int32_t> card);
  Pace pace_of(int32_t card) const;
  void fail_a_transfer() { ++failures_to_come_; }
  // Asked by a transfer that can fail.
  bool fails();
  void next_turn();
  int64_t turn() const { return turn_; }
  bool is_waiting_for_a_turn() const;
  int64_t landed_copies() const { return landed_copies_; }

  Accesses noted;
  Log log;
  search::Counts reached;
  std::function<void(const std::string&)> tell;  // Of each batch of copies, and when it lands.

 private:
  struct Work {
    Deed deed;
    int64_t due_turn;
  };

  struct Stream {
    int32_t card;
    Mark before;  // Its own work, and all that it has waited for.
    std::deque<Work> in_flight;
  };

  struct Landing {
    Deed deed;
    Mark before;
    std::vector<Piece> pieces;
    std::vector<std::byte> held;  // Of a download, which its pieces point into.
  };

  Deed add_work(StreamId stream, LabelId label, int32_t delay_turns, bool stands_alone);
  void use_noted(const Deed& deed, const Mark& before, bool has_run);
  bool is_due(const Mark& event) const;
  void land_if(const std::function<bool(const Landing&)>& is_time);

  Allocations allocations_;
  std::vector<Stream> streams_;
  std::vector<Landing> landings_;  // In the order in which they were queued.
  Mark done_;                      // What the host has waited for.
  Pace pace_;
  std::map<int32_t, Pace> paces_of_cards_;
  int64_t turn_ = 0;
  int64_t landed_copies_ = 0;
  int64_t queries_in_vain_ = 0;
  int64_t failures_to_come_ = 0;
};

}  // namespace kvproof::device
