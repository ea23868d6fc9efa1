// Loads, stores and atomics.
#include <cstring>

#include "ttir/run/access.h"
#include "ttir/run/floats.h"
#include "ttir/run/plan.h"

namespace kvproof::ttir::running {
namespace {

static_assert(std::endian::native == std::endian::little, "a lane's low bytes come first");

// Calls `function` with a zero of the signed type that has that size.
void with_word(int32_t bytes, const auto& function) {
  if (bytes == 1) return function(int8_t{0});
  if (bytes == 2) return function(int16_t{0});
  if (bytes == 4) return function(int32_t{0});
  function(int64_t{0});
}

template <class Word>
int64_t word_at(const std::byte* bytes, Word word) {
  std::memcpy(&word, bytes, sizeof word);
  return word;  // NOLINT(bugprone-signed-char-misuse): it is a number.
}

Access access_of(Planner& planner, const Op& op) {
  const Type& type = planner.type(op.operands[0]);
  if (!type.is_pointer || !std::has_single_bit<uint32_t>(type.scalar.bytes())) {
    Planner::refuse(op, op.name + " of an unknown type");
  }
  return {planner.id(op), type.lanes(), type.scalar.bytes(), planner[op.operands[0]],
          op.mask() ? planner[*op.mask()] : kNone};
}

bool is_volatile(const Op& op) {
  return op.code == Code::kLoad && op.has("isVolatile") && op.number("isVolatile") != 0;
}

// How an access orders its program among the others.
struct Ordering {
  bool observes = false;
  bool acquires = false;
  bool releases = false;

  void before(Machine& machine, std::span<const LiveLane> live) const {
    if (!observes) return;
    for (const LiveLane& lane : live) {
      machine.races.observe(lane.place);
      if (acquires) machine.races.acquire(lane.place);
    }
  }
  void after(Machine& machine, std::span<const LiveLane> live) const {
    if (!releases) return;
    for (const LiveLane& lane : live) machine.races.release(lane.place);
  }
};

// An atomic whose value nothing reads cannot make a program wait for another.
Ordering ordering_of(const Planner& planner, const Op& op) {
  const auto observes = [&](const Op& one) {
    const bool is_atomic = one.writes() && one.code != Code::kStore;
    return (is_atomic || is_volatile(one)) &&
           std::ranges::any_of(one.results, [&](ValueId value) { return planner.is_used(value); });
  };
  if (op.code == Code::kLoad) return {observes(op), true, false};
  enum Semantic : uint8_t { kRelaxed = 1, kAcquire, kRelease, kBoth };
  const int64_t semantic =
      std::ranges::any_of(planner.kernel.ops, is_fence) ? int64_t{kBoth} : op.number("sem");
  return {observes(op), semantic == kAcquire || semantic == kBoth,
          semantic >= kRelease && std::ranges::any_of(planner.kernel.ops, observes)};
}

// The IR does not say which integers are unsigned, but the tensor does.
void read_as_unsigned(const Machine& machine, std::span<const LiveLane> live, int bits,
                      int64_t* out) {
  for (const LiveLane& lane : live) {
    if (out[lane.lane] >= 0) continue;
    const View& view = machine.launch.views[lane.view];
    if (view.is_signed || view.element.bits != bits) continue;
    out[lane.lane] = static_cast<int64_t>(low_bits(out[lane.lane], bits));
  }
}

struct Load {
  Access access;
  RegisterId other;
  RegisterId result;
  Use use;
  Ordering ordering;
  bool is_narrow_integer;
  bool may_be_address;

  // Those after them would only load the same again.
  int64_t varying_lanes(const Machine& machine) const {
    if (machine.options.watch) return access.lanes;
    int64_t lanes = 1;
    for (const RegisterId id : {access.pointers, access.mask, other}) {
      if (id == kNone) continue;
      lanes =
          std::max(lanes, count_for(machine, access.lanes, machine[id].values, machine[id].tags));
    }
    return lanes;
  }

  void operator()(Machine& machine) const {
    const int64_t lanes = varying_lanes(machine);
    const std::span<const LiveLane> live = access.checked_lanes(machine, lanes);
    if (!live.empty() && live.back().lane == lanes - 1) machine.accesses += access.lanes - lanes;
    ordering.before(machine, live);
    access.check_programs_agree(machine, live, use, nullptr);

    Register& out = machine[result];
    const bool is_whole = std::ssize(live) == lanes;
    if (other != kNone && !is_whole) {
      out.copy(machine[other], lanes);
    } else {
      out.values.set_all(0);
      out.tags.set_all(0);
    }
    if (live.empty()) return;
    // One more lane stands for all that are masked off after it.
    const int64_t count =
        std::clamp<int64_t>(live.back().lane + 2, out.values.varying(lanes), lanes);
    int64_t* values = is_whole ? out.values.write(count) : out.values.edit(count);
    with_word(access.bytes, [&](auto word) {
      for (const LiveLane& lane : live) values[lane.lane] = word_at(lane.bytes, word);
    });
    if (is_narrow_integer) read_as_unsigned(machine, live, 8 * access.bytes, values);
    if (!may_be_address && out.tags.is_all(0)) return;
    // An address belongs to its tensor from the start, so that no sum can carry it into another.
    for (const LiveLane& lane : live) {
      const Tag tag{may_be_address ? machine.memory.origin_at(values[lane.lane]) : 0};
      if (out.tags[lane.lane] != tag.bits()) out.tags.edit(lanes)[lane.lane] = tag.bits();
    }
  }
};

Step load(Planner& planner, const Op& op) {
  planner.require_counts(op, 1, 1);
  const Type& type = planner.type(op.results[0]);
  if (type.is_pointer) Planner::refuse(op, "a load through a pointer to pointers");
  return Load{access_of(planner, op),
              op.operands.size() > 2 ? planner[op.operands[2]] : kNone,
              planner[op.results[0]],
              is_volatile(op) ? Use::kAtomic : Use::kLoad,
              ordering_of(planner, op),
              type.is_integer() && type.scalar.bits < 64,
              type.is_integer() && type.scalar.bits == 64 && planner.has_raw_pointers()};
}

Step store(Planner& planner, const Op& op) {
  planner.require_counts(op, 2, 0);
  return [access = access_of(planner, op), in = planner[op.operands[1]]](Machine& machine) {
    const std::span<const LiveLane> live = access.checked_lanes(machine, access.lanes);
    if (live.empty()) return;
    if (machine.options.finds_races) access.check_lanes_agree(machine, live, machine[in].values);
    const Column::Reader values = machine[in].values.reader();
    with_word(access.bytes, [&](auto word) {
      machine.numbers.resize(std::max(machine.numbers.size(), live.size()));
      int64_t* changed = machine.numbers.data();
      for (const LiveLane& lane : live) *changed++ = values[lane.lane] ^ word_at(lane.bytes, word);
      access.check_programs_agree(machine, live, Use::kStore, machine.numbers.data());
      for (const LiveLane& lane : live) {
        const int64_t value = values[lane.lane];
        std::memcpy(lane.bytes, &value, sizeof word);
      }
    });
  };
}

struct Atomic {
  // Triton's RMWOp, and then one more.
  enum Kind : uint8_t {
    kAnd = 1,
    kOr,
    kXor,
    kAdd,
    kAddFloat,
    kMax,
    kMin,
    kMaxUnsigned,
    kMinUnsigned,
    kExchange,
    kCompareAndSwap,
  };

  Access access;
  Kind kind;
  Scalar scalar;
  RegisterId operand;
  RegisterId replacement;
  RegisterId result;
  Ordering ordering;

  int64_t updated(const Machine& machine, int64_t old, int64_t lane) const {
    const int64_t value = machine[operand].values[lane];
    const auto by = [&](IntegerOp op) {
      return static_cast<int64_t>(ideal_result<Wide>(op, old, value, scalar.bits));
    };
    using enum IntegerOp;
    static constexpr IntegerOp kOps[] = {
        IntegerOp::kAnd, IntegerOp::kOr,          IntegerOp::kXor,
        IntegerOp::kAdd, IntegerOp::kAdd,         kMaxSigned,
        kMinSigned,      IntegerOp::kMaxUnsigned, IntegerOp::kMinUnsigned};
    if (kind == kExchange) return value;
    if (kind == kCompareAndSwap) return by(kEqual) != 0 ? machine[replacement].values[lane] : old;
    if (kind != kAddFloat) return by(kOps[kind - 1]);
    return encoded(decoded(old, scalar.format) + decoded(value, scalar.format), scalar.format);
  }

  void operator()(Machine& machine) const {
    const std::span<const LiveLane> live = access.checked_lanes(machine, access.lanes);
    const auto old_value = [&](const LiveLane& lane) {
      int64_t old = 0;
      with_word(access.bytes, [&](auto word) { old = word_at(lane.bytes, word); });
      return old;
    };
    machine.numbers.clear();
    for (const LiveLane& lane : live) {
      machine.numbers.push_back(old_value(lane) ^ updated(machine, old_value(lane), lane.lane));
    }
    ordering.before(machine, live);
    access.check_programs_agree(machine, live, Use::kAtomic, machine.numbers.data());

    machine[result].values.set_all(0);
    int64_t* out = machine[result].values.edit(access.lanes);
    for (const LiveLane& lane : live) {
      out[lane.lane] = old_value(lane);
      const int64_t value = updated(machine, out[lane.lane], lane.lane);
      std::memcpy(lane.bytes, &value, access.bytes);
    }
    ordering.after(machine, live);
  }
};

Step atomic(Planner& planner, const Op& op) {
  const bool swaps = op.code == Code::kCompareAndSwap;
  planner.require_counts(op, swaps ? 3 : 2, 1);
  const Type& type = planner.type(op.results[0]);
  const int64_t kind = swaps ? int64_t{Atomic::kCompareAndSwap} : op.number("atomic_rmw_op");
  const bool fits_type =
      kind >= Atomic::kExchange || (kind == Atomic::kAddFloat ? is_float(type) : type.is_integer());
  if (kind < Atomic::kAnd || (kind > Atomic::kExchange && !swaps) || !fits_type) {
    Planner::refuse(op, "an unknown atomic");
  }
  return Atomic{access_of(planner, op),  static_cast<Atomic::Kind>(kind), type.scalar,
                planner[op.operands[1]], planner[op.operands.back()],     planner[op.results[0]],
                ordering_of(planner, op)};
}

}  // namespace

std::optional<Step> access_step(Planner& planner, const Op& op) {
  if (!op.is_access()) return std::nullopt;
  if (op.code == Code::kLoad) return load(planner, op);
  return op.code == Code::kStore ? store(planner, op) : atomic(planner, op);
}

}  // namespace kvproof::ttir::running
