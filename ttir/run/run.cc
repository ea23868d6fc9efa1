#include "ttir/run/run.h"

#include <bit>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "ttir/run/floats.h"
#include "ttir/run/plan.h"

namespace kvproof::ttir {
namespace running {
namespace {

// Room that is not cleared, and that the next run on this thread uses again.
template <class Item>
class Room {
 public:
  explicit Room(int64_t count) : held_(std::exchange(spare(), {})) {
    if (held_.count < count) held_ = {std::make_unique_for_overwrite<Item[]>(count), count};
  }
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room() { spare() = std::move(held_); }

  Item* data() const { return held_.items.get(); }

 private:
  struct Held {
    std::unique_ptr<Item[]> items;
    int64_t count = 0;
  };
  static Held& spare() {
    thread_local Held held;
    return held;
  }

  Held held_;
};

void set_parameters(Machine& machine, const Plan& plan) {
  for (size_t at = 0; at < plan.parameters.size(); ++at) {
    const Argument& argument = machine.launch.arguments[at];
    const Type& type = machine.kernel.type(machine.kernel.parameters()[at]);
    Register& parameter = machine[plan.parameters[at]];
    if (type.is_pointer && argument.view != kNone) {
      parameter.values.set_all(static_cast<int64_t>(machine.launch.address_of(argument.view)));
      parameter.tags.set_all(Tag{Memory::origin_of(argument.view)}.bits());
    } else if (is_float(type)) {
      parameter.values.set_all(encoded(argument.real, type.scalar.format));
    } else {
      parameter.values.set_all(argument.integer);
      if (!plan.has_raw_pointers || type.scalar.bits != 64) continue;
      parameter.tags.set_all(Tag{machine.memory.origin_at(argument.integer)}.bits());
    }
  }
}

// Only a storage that several programs may write can have a race between them.
std::vector<int> cell_shifts_of(const Launch& launch, const Plan& plan, bool may_race) {
  std::vector<int> shifts(launch.storages.size(), kNone);
  if (!may_race) return shifts;
  std::vector<PointerUse> uses(launch.storages.size(), plan.raw_use);
  for (size_t at = 0; at < launch.arguments.size(); ++at) {
    if (launch.arguments[at].view == kNone) continue;
    PointerUse& use = uses[launch.views[launch.arguments[at].view].storage];
    const PointerUse& more = plan.parameter_uses[at];
    use = {use.writes || more.writes, std::min(use.least_bytes, more.least_bytes)};
  }
  for (size_t at = 0; at < uses.size(); ++at) {
    if (uses[at].writes) shifts[at] = std::countr_zero<uint32_t>(uses[at].least_bytes);
  }
  return shifts;
}

void run_programs(Machine& machine, const Plan& plan, int64_t& programs) {
  for (const Step& step : plan.once) step(machine);
  const size_t lasting_overflows = machine.overflows.size();
  const auto run_one = [&](const Program& program) {
    ++programs;
    machine.program = program;
    machine.overflows.resize(lasting_overflows);
    machine.races.start_program(program);
    machine.poll();
    plan.body(machine);
  };
  std::ranges::for_each(machine.options.programs, run_one);
  const Program& grid = machine.launch.grid;
  if (!machine.options.programs.empty() || std::ranges::min(grid) <= 0) return;
  // As a GPU starts them.
  for (int32_t z = 0; z < grid[2]; ++z) {
    for (int32_t y = 0; y < grid[1]; ++y) {
      for (int32_t x = 0; x < grid[0]; ++x) run_one({x, y, z});
    }
  }
}

RunResult run_plan(const Launch& launch, const RunOptions& options, const Plan& plan) {
  const std::vector<int64_t>& lanes = plan.register_lanes;
  const int64_t all_lanes = std::accumulate(lanes.begin(), lanes.end(), int64_t{0});
  const Room<int64_t> room(2 * all_lanes);
  const Room<LiveLane> live(plan.widest_access);
  std::vector<Register> registers(lanes.size());
  int64_t* next = room.data();
  for (size_t at = 0; at < lanes.size(); next += lanes[at++]) {
    registers[at].values.give_room(next);
    registers[at].tags.give_room(next + all_lanes);
  }

  Machine machine(launch, options);
  machine.registers = registers.data();
  machine.live = live.data();
  const bool has_several_programs =
      options.programs.empty() ? launch.grid != Program{1, 1, 1} : options.programs.size() > 1;
  machine.cell_shifts = cell_shifts_of(launch, plan, has_several_programs && options.finds_races);
  set_parameters(machine, plan);

  RunResult result;
  try {
    run_programs(machine, plan, result.programs);
  } catch (Stop& stop) {
    result.finding = std::move(stop.finding);
    result.is_whole = false;
  }
  if (machine.stray_load) result.finding = std::move(machine.stray_load);
  result.accesses = machine.accesses;
  return result;
}

}  // namespace
}  // namespace running

RunResult run(const Launch& launch, const RunOptions& options) {
  if (launch.arguments.size() != launch.kernel->parameters().size()) {
    throw std::invalid_argument(launch.kernel->name + " needs one argument for each parameter");
  }
  const std::shared_ptr<const running::Plan> plan = running::plan_of(launch.kernel);
  return running::run_plan(launch, options, *plan);
}

}  // namespace kvproof::ttir
