#include "ttir/run/access.h"

#include <algorithm>
#include <numeric>

#include "ttir/run/findings.h"

namespace kvproof::ttir::running {
namespace {

// Their places are still their addresses, and they have no view yet.
std::span<LiveLane> live_lanes(const Access& access, Machine& machine, int32_t lanes) {
  const Column::Reader addresses = machine[access.pointers].values.reader();
  LiveLane* next = machine.live;
  const auto add = [&](int32_t lane) {
    next->lane = lane;
    next->place = addresses[lane];
    ++next;
  };
  int32_t lane = 0;
  if (access.mask != kNone) {
    const Column& mask = machine[access.mask].values;
    const Column::Reader holds = mask.reader();
    for (const int64_t last = mask.varying(lanes) - 1; lane < last; ++lane) {
      if ((holds[lane] & 1) != 0) add(lane);
    }
    if ((holds[lane] & 1) == 0) lane = lanes;
  }
  for (; lane < lanes; ++lane) add(lane);
  return {machine.live, next};
}

// Calls `visit` with each longest run of lanes that have one view.
void for_each_run(std::span<LiveLane> live, const auto& visit) {
  for (auto first = live.begin(); first != live.end();) {
    const auto end = std::find_if(first, live.end(),
                                  [&](const LiveLane& lane) { return lane.view != first->view; });
    visit(std::span(first, end));
    first = end;
  }
}

void tell_watcher(const Access& access, Machine& machine, std::span<const LiveLane> live) {
  std::vector<ViewId> told = {kNone};
  for (const LiveLane& first : live) {
    if (std::ranges::count(told, first.view) > 0) continue;
    told.push_back(first.view);
    machine.numbers.clear();
    for (const LiveLane& lane : live) {
      if (lane.view != first.view) continue;
      machine.numbers.push_back(machine.memory.offset_in(lane.view, lane.place));
    }
    machine.options.watch({access.op, machine.program, first.view, machine.numbers});
  }
}

void note_touched(const Access& access, const Machine& machine, std::span<const LiveLane> live) {
  Touched& touched = *machine.options.touched;
  Touched::Runs& runs = machine.kernel.ops[access.op].writes() ? touched.writes : touched.reads;
  auto begin = reinterpret_cast<uintptr_t>(live.front().bytes);
  uintptr_t end = begin;
  for (const LiveLane& lane : live) {
    const auto address = reinterpret_cast<uintptr_t>(lane.bytes);
    if (address != end) runs.emplace_back(std::exchange(begin, address), end);
    end = address + access.bytes;
  }
  runs.emplace_back(begin, end);
}

void stray(const Access& access, Machine& machine, ViewId view, LiveLane& lane) {
  const auto finding = [&] {
    return outside_view(machine, access.op, lane.lane, view, lane.place);
  };
  if (!machine.options.survives_stray_loads || machine.launch.kernel->ops[access.op].writes()) {
    throw Stop{finding()};
  }
  if (!machine.stray_load) machine.stray_load = finding();
  lane = {lane.lane, view, machine.memory.place_of(view), machine.zeros.data()};
}

// Checks lanes against their view, and finds their places and bytes.
void locate(const Access& access, Machine& machine, ViewId id, std::span<LiveLane> live) {
  if (id == kNone) throw Stop{outside_view(machine, access.op, live[0].lane, id, live[0].place)};
  const View& view = machine.launch.views[id];
  const Footprint& footprint = machine.memory.footprint(id);
  const uint64_t address = machine.launch.address_of(id);
  const Place start = machine.memory.place_of(id);
  std::byte* data = machine.launch.storages[view.storage].data;
  if (data != nullptr) data += view.offset_bytes;
  const int64_t bytes = access.bytes;

  // From `least` to `most`, offsets are known to be inside. Neighbouring lanes seldom leave a row.
  int64_t least = 0;
  int64_t most = footprint.run_bytes - bytes;
  for (LiveLane& lane : live) {
    const auto offset = static_cast<int64_t>(lane.place - address);
    if (offset < least || offset > most) {
      if (!footprint.holds(offset, bytes)) {
        stray(access, machine, id, lane);
        continue;
      }
      int64_t in_row = offset;
      for (const Footprint::Level& level : footprint.levels) in_row %= level.stride_bytes;
      least = offset - in_row;
      most = least + footprint.run_bytes - bytes;
    }
    if (((start + offset) & (bytes - 1)) != 0) {
      throw Stop{outside_view(machine, access.op, lane.lane, id, lane.place)};
    }
    lane = {lane.lane, id, start + offset,
            data != nullptr ? data + offset
                            : machine.memory.sparse_bytes(view.storage, start + offset)};
  }
}

}  // namespace

std::span<const LiveLane> Access::checked_lanes(Machine& machine, int64_t count) const {
  const std::span<LiveLane> live = live_lanes(*this, machine, static_cast<int32_t>(count));
  if (live.empty()) return live;
  const Column& tags = machine[pointers].tags;
  const Tag first = Tag::of(tags[0]);
  const ViewId only = machine.memory.only_view(first.origin);
  if (tags.is_uniform() && !first.is_wrap && only != kNone && !machine.options.watch) {
    locate(*this, machine, only, live);
  } else {
    for (LiveLane& lane : live) {
      lane.view = machine.memory.view_for(Tag::of(tags[lane.lane]).origin, lane.place, bytes);
    }
    if (machine.options.watch) tell_watcher(*this, machine, live);
    for (const LiveLane& lane : live) {
      const Tag tag = Tag::of(tags[lane.lane]);
      if (!tag.is_wrap) continue;
      throw Stop{wrapped_address(machine, op, lane.lane, lane.view, lane.place,
                                 machine.overflows[tag.overflow - 1])};
    }
    for_each_run(live, [&](std::span<LiveLane> run) { locate(*this, machine, run[0].view, run); });
  }
  if (machine.options.touched != nullptr) note_touched(*this, machine, live);
  machine.accesses += std::ssize(live);
  return live;
}

void Access::check_lanes_agree(Machine& machine, std::span<const LiveLane> live,
                               const Column& values) const {
  const auto may_repeat = [](const LiveLane& a, const LiveLane& b) { return a.place >= b.place; };
  if (values.is_uniform() || std::ranges::adjacent_find(live, may_repeat) == live.end()) return;
  // An open hash table of places in `live`.
  std::vector<int64_t>& table = machine.numbers;
  const int table_bits = std::bit_width(live.size()) + 1;
  table.assign(size_t{1} << table_bits, kNone);
  for (int64_t at = 0; at < std::ssize(live); ++at) {
    uint64_t slot = live[at].place * uint64_t{0x9E3779B97F4A7C15} >> (64 - table_bits);
    while (table[slot] != kNone && live[table[slot]].place != live[at].place) {
      slot = (slot + 1) & (table.size() - 1);
    }
    if (table[slot] == kNone) table[slot] = at;
    const int32_t earlier = live[table[slot]].lane;
    if (low_bits(values[earlier] ^ values[live[at].lane], 8 * bytes) != 0) {
      throw Stop{race(machine, op, live[at], {op, machine.program, earlier})};
    }
  }
}

void Access::check_programs_agree(Machine& machine, std::span<const LiveLane> live, Use use,
                                  const int64_t* changed_bits) const {
  Races::Ticket first = 0;
  ViewId view = kNone;
  int shift = kNone;
  for (size_t at = 0; at < live.size(); ++at) {
    const LiveLane& lane = live[at];
    if (lane.view != view) {
      view = lane.view;
      shift = machine.cell_shifts[machine.launch.views[view].storage];
    }
    if (shift == kNone) continue;
    if (first == 0) first = machine.races.ticket_for(op, live.back().lane + 1);
    const uint64_t changed = changed_bits == nullptr ? 0 : changed_bits[at];
    const uint64_t cell_bits = UINT64_MAX >> (64 - (8 << shift));
    for (int32_t byte = 0; byte < bytes; byte += 1 << shift) {
      const bool changes = (changed >> (8 * byte) & cell_bits) != 0;
      const Races::Ticket other =
          machine.races.use(use, lane.place + byte, shift, first + lane.lane, changes);
      if (other != 0) throw Stop{race(machine, op, lane, machine.races.access_of(other))};
    }
  }
}

}  // namespace kvproof::ttir::running
