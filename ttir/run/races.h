// Finds accesses of two programs whose order matters. Programs run one after another, so each
// access is held against what earlier programs did to the same bytes.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <array>
#include <memory>
#include <vector>

#include "ttir/run/memory.h"

namespace kvproof::ttir::running {

// A volatile load counts as an atomic that changes nothing.
enum class Use : uint8_t { kLoad, kStore, kAtomic };

class Races {
 public:
  // Names one lane of one access of one program. Later programs have larger ones. Zero is none.
  using Ticket = uint32_t;

  struct Access {
    OpId op;
    Program program;
    int64_t lane;
  };

  void start_program(const Program& program);
  // That of the first of so many lanes.
  Ticket ticket_for(OpId op, int64_t lanes);
  Access access_of(Ticket ticket) const;

  // Records the use of one cell, which is 2^cell_shift bytes, and gives an access that it races
  // with, or zero. `changes` is whether its bytes become different.
  Ticket use(Use use, Place place, int cell_shift, Ticket ticket, bool changes) {
    Cell& cell = cell_at(place, cell_shift);
    if (use == Use::kLoad) return load(cell, ticket);
    return use == Use::kStore ? store(cell, place, ticket, changes) : update(cell, ticket, changes);
  }

  // The program looks at the value of an atomic, and so comes after earlier atomics there.
  void observe(Place place) { observed_.insert(place); }
  // It also comes after all that earlier programs did before they released that place.
  void acquire(Place place);
  void release(Place place);

 private:
  // Each ticket is of the earliest program that is not known to come before a later one there.
  struct Cell {
    Ticket load;
    Ticket store;
    Ticket atomic;
    uint32_t last_storer : 30;
    uint32_t changed_by_store : 1;
    uint32_t changed_by_atomic : 1;
  };
  static constexpr int kPageShift = 7;
  using Page = std::array<Cell, 1U << kPageShift>;

  struct Event {
    Ticket first;
    OpId op;
    Program program;
  };
  // The tickets from `first` to before `end` come before whoever acquires `place`.
  struct Release {
    Ticket first;
    Ticket end;
    Place place;
  };

  Cell& cell_at(Place place, int cell_shift) {
    const Place start = place >> (cell_shift + kPageShift) << (cell_shift + kPageShift);
    if (start != last_start_) turn_to(start);
    return (*last_page_)[(place - start) >> cell_shift];
  }
  void turn_to(Place start);

  // The ticket, if it is of another program that may run at the same time.
  Ticket rival(Ticket ticket) {
    if (ticket == 0 || ticket >= first_own_) return 0;
    return !acquired_.empty() && was_released_to_us(ticket) ? 0 : ticket;
  }
  void remember(Ticket& known, Ticket ticket) {
    if (rival(known) == 0) known = ticket;
  }
  bool was_released_to_us(Ticket ticket);
  Place group_of(Place place);

  Ticket load(Cell& cell, Ticket ticket);
  Ticket store(Cell& cell, Place place, Ticket ticket, bool changes);
  Ticket update(Cell& cell, Ticket ticket, bool changes);

  Program program_ = {};
  uint32_t ordinal_ = 0;
  Ticket next_ = 1;
  Ticket first_own_ = 1;
  Ticket first_unreleased_ = 1;
  std::vector<Event> events_;
  std::vector<std::pair<Ticket, int64_t>> latest_of_op_;  // With its number of lanes.

  absl::flat_hash_map<Place, std::unique_ptr<Page>> pages_;
  Place last_start_ = kNone;
  Page* last_page_ = nullptr;

  std::vector<Release> releases_;
  // A program that acquires one place and releases another joins the two for good.
  absl::flat_hash_map<Place, Place> joined_;
  absl::flat_hash_set<Place> acquired_;
  absl::flat_hash_set<Place> observed_;
};

}  // namespace kvproof::ttir::running
