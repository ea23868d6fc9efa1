#include "proofs/triton/guessing/reader.h"

#include <algorithm>
#include <bit>

namespace kvproof::proofs::triton::guessing {
namespace {

using ttir::Code;
using ttir::IntegerOp;
using ttir::ValueId;

constexpr size_t kMostPointers = 16;
constexpr int kDeepestGuard = 12;
// The operands of a `for` are its start, end and step, and then the values that it carries.
constexpr size_t kFirstCarried = 3;

bool is_power_of_two(int64_t number) {
  return number > 0 && std::has_single_bit(static_cast<uint64_t>(number));
}

bool only_reshapes(const ttir::Op& op) {
  if (op.code == Code::kInteger) {
    return op.integer_op == IntegerOp::kExtendSigned ||
           op.integer_op == IntegerOp::kExtendUnsigned || op.integer_op == IntegerOp::kTruncate;
  }
  return (op.code >= Code::kSplat && op.code <= Code::kTranspose) || op.code == Code::kBitcast;
}

}  // namespace

ValueId origin_of(const ttir::Kernel& kernel, ValueId value) {
  while (kernel.values[value].op != kNone && only_reshapes(kernel.ops[kernel.values[value].op])) {
    value = kernel.ops[kernel.values[value].op].operands[0];
  }
  return value;
}

ViewId view_at(const ttir::Launch& launch, uint64_t address) {
  ViewId nearest = kNone;
  for (ViewId view = 0; view < std::ssize(launch.views); ++view) {
    const uint64_t start = launch.address_of(view);
    if (address - start < static_cast<uint64_t>(launch.views[view].span_bytes()) &&
        (nearest == kNone || start > launch.address_of(nearest))) {
      nearest = view;
    }
  }
  return nearest;
}

bool is_scalar(const ttir::Kernel& kernel, const Operand& operand) {
  const ValueId value = origin_of(kernel, kernel.ops[operand.op].operands[operand.place]);
  return kernel.values[value].op == kNone;
}

std::vector<ValueId> handed_to(const ttir::Kernel& kernel, ValueId id) {
  const ttir::Value& value = kernel.values[id];
  const auto place = static_cast<size_t>(value.place);
  const bool is_argument = value.op == kNone;
  const ttir::OpId owner = is_argument ? kernel.blocks[value.block].parent : value.op;
  std::vector<ValueId> handed;
  if (owner == kNone) {
    for (const ttir::BlockId block : kernel.body) {
      const ttir::Op& jump = kernel.last_op(block);
      for (size_t way = 0; way < jump.successors.size(); ++way) {
        if (jump.successors[way] == value.block) handed.push_back(kernel.passed(jump, way)[place]);
      }
    }
    return handed;
  }
  const ttir::Op& op = kernel.ops[owner];
  const auto yielded = [&](size_t region, size_t at) {
    return kernel.last_op(op.regions[region].back()).operands[at];
  };
  if (op.code == Code::kIf) return {yielded(0, place), yielded(1, place)};
  if (op.code == Code::kFor) {
    if (is_argument && place == 0)
      return {op.operands.begin(), op.operands.begin() + kFirstCarried};
    const size_t carried = is_argument ? place - 1 : place;
    return {op.operands[kFirstCarried + carried], yielded(0, carried)};
  }
  if (op.code == Code::kWhile) {
    if (is_argument && value.block == op.regions[0].front()) {
      return {op.operands[place], yielded(1, place)};
    }
    return {yielded(0, place + 1)};
  }
  return op.operands;
}

Form Reader::form(ValueId value) {
  value = origin_of(kernel_, value);
  if (const auto known = forms_.find(value); known != forms_.end()) return known->second;
  forms_[value] = unknown(value);  // What a loop finds, if it comes back to this value.
  if (!kernel_.type(value).is_integer()) return forms_[value];
  return forms_[value] = kernel_.values[value].op == kNone ? of_argument(value) : of_result(value);
}

Form Reader::operand(ttir::OpId op, size_t place) {
  const ValueId value = origin_of(kernel_, kernel_.ops[op].operands[place]);
  const ttir::Value& origin = kernel_.values[value];
  const bool is_leaf = origin.op == kNone ? origin.block == kernel_.body.front()
                                          : kernel_.ops[origin.op].code == Code::kConstant;
  const Form found = form(value);
  const std::optional<int64_t> number = as_number(found);
  return is_leaf && number ? Form{{kNone, *number, {{op, place, *number}}}} : found;
}

Form Reader::unknown(ValueId value) { return atoms_.form_of({Kind::kUnknown, value}); }

Form Reader::of_argument(ValueId id) {
  const ttir::Value& value = kernel_.values[id];
  if (value.block == kernel_.body.front()) return {{kNone, launch_.arguments[value.place].integer}};
  const ttir::OpId owner = kernel_.blocks[value.block].parent;
  if (owner == kNone) return either(handed_to(kernel_, id));
  if (kernel_.ops[owner].code != Code::kFor) return unknown(id);
  if (value.place == 0) {
    return atoms_.form_of({Kind::kCounter, id, kNone, {operand(owner, 0), operand(owner, 1)}});
  }
  const std::vector<ValueId> handed = handed_to(kernel_, id);
  const std::optional<Form> added = advance(id);
  return added ? plus(form(handed[0]), *added) : either(handed);
}

std::optional<Form> Reader::advance(ValueId carried) {
  const ttir::Value& value = kernel_.values[carried];
  const ttir::OpId loop = kernel_.blocks[value.block].parent;
  if (value.op != kNone || loop == kNone || kernel_.ops[loop].code != Code::kFor) return {};
  const ttir::OpId last = kernel_.values[handed_to(kernel_, carried)[1]].op;
  if (last == kNone) return {};
  const ttir::Op& op = kernel_.ops[last];
  const bool adds = op.code == Code::kAddPointer ||
                    (op.code == Code::kInteger && op.integer_op == IntegerOp::kAdd);
  if (!adds || op.operands[0] != carried) return {};
  const Form each = operand(last, 1);
  const int64_t step = as_number(operand(loop, 2)).value_or(0);
  if (!as_number(each) || step <= 0) return {};
  const Form counted = plus(form(kernel_.blocks[value.block].arguments[0]), operand(loop, 0), -1);
  return scaled(divided(Kind::kQuotient, counted, step),
                each.size() == 1 ? each[0] : Summand{.times = *as_number(each)});
}

// A number among them is taken for what stands in where the other is not used.
Form Reader::either(const std::vector<ValueId>& values) {
  std::optional<Form> all;
  for (const ValueId value : values) {
    const Form next = form(value);
    if (!all || (as_number(*all) && !as_number(next))) {
      all = next;
    } else if (sum_of(*all) != sum_of(next) && (as_number(*all) || !as_number(next))) {
      all = atoms_.form_of({Kind::kEither, 0, kNone, {*all, next}});
    }
  }
  return all.value_or(Form{});
}

Form Reader::of_result(ValueId value) {
  const ttir::OpId id = kernel_.values[value].op;
  const ttir::Op& op = kernel_.ops[id];
  switch (op.code) {
    case Code::kConstant:
      if (op.text("value").starts_with("dense<\"") || op.literals().size() != 1) break;
      return {{kNone, ttir::integer_of(op.literals()[0])}};
    case Code::kInteger:
      return of_arithmetic(id);
    case Code::kSelect:
      return either({op.operands[1], op.operands[2]});
    case Code::kIf:
    case Code::kJoin:
    case Code::kConcatenate:
      return either(handed_to(kernel_, value));
    case Code::kProgramId:
      return atoms_.form_of({Kind::kProgram, op.number("axis")});
    case Code::kProgramCount:
      return {{kNone, launch_.grid.at(op.number("axis"))}};
    case Code::kRange:
      return plus(atoms_.form_of({Kind::kLane, op.number("end") - op.number("start")}),
                  {{kNone, op.number("start")}});
    case Code::kGather:
    case Code::kSplit:
      return form(op.operands[0]);
    case Code::kReduce: {
      // The extreme of some lanes is one of them, and so is the sum of one that a `where` picks.
      const ttir::Op& first = kernel_.ops[kernel_.blocks[op.regions[0].front()].ops.front()];
      const ttir::OpId source = kernel_.values[origin_of(kernel_, op.operands[0])].op;
      const bool picks = first.integer_op == IntegerOp::kMaxSigned ||
                         first.integer_op == IntegerOp::kMinSigned ||
                         (source != kNone && kernel_.ops[source].code == Code::kSelect);
      if (op.operands.size() == 1 && picks) return form(op.operands[0]);
      break;
    }
    case Code::kLoad:
      return of_load(op);
    case Code::kPointerToInteger:
      if (const std::vector<Pointer> all = pointers(op.operands[0]); all.size() == 1) {
        return plus(all[0].offset_bytes,
                    {{kNone, static_cast<int64_t>(launch_.address_of(all[0].view))}});
      }
      break;
    default:
      break;
  }
  return unknown(value);
}

Form Reader::of_load(const ttir::Op& load) {
  const std::vector<Pointer> all = pointers(load.operands[0]);
  std::optional<Form> cells;
  for (const auto& [view, offset_bytes] : all) {
    if (fixed_.contains(view)) return {{kNone, fixed_.at(view)}};
    const ttir::Scalar& element = launch_.views[view].element;
    if (element.format != ttir::Format::kInteger ||
        element.bytes() != kernel_.type(load.results[0]).scalar.bytes()) {
      return unknown(load.results[0]);
    }
    const Form cell = atoms_.form_of({Kind::kCell, 0, view, {offset_bytes}});
    cells = cells ? atoms_.form_of({Kind::kEither, 0, kNone, {*cells, cell}}) : cell;
  }
  return cells ? *cells : unknown(load.results[0]);
}

Form Reader::divided(Kind kind, const Form& dividend, int64_t divisor) {
  const bool is_quotient = kind == Kind::kQuotient;
  if (const std::optional<int64_t> number = as_number(dividend)) {
    return {{kNone, is_quotient ? *number / divisor : *number % divisor}};
  }
  if (std::ranges::all_of(dividend, [&](const Summand& at) { return at.times % divisor == 0; })) {
    Form exact = is_quotient ? dividend : Form{};
    for (Summand& summand : exact) summand.times /= divisor;
    return exact;
  }
  return atoms_.form_of({kind, divisor, kNone, {dividend}});
}

// It knows `a - a / d * d` for a remainder.
Form Reader::difference(const Form& a, const Form& b) {
  if (b.size() == 1 && atoms_.is(b[0].atom, Kind::kQuotient)) {
    const Atom& quotient = atoms_[b[0].atom];
    if (quotient.number == b[0].times && sum_of(quotient.parts[0]) == sum_of(a)) {
      return divided(Kind::kRemainder, a, quotient.number);
    }
  }
  return plus(a, b, -1);
}

Form Reader::of_arithmetic(ttir::OpId id) {
  using enum IntegerOp;
  const ttir::Op& op = kernel_.ops[id];
  if (op.operands.size() != 2) return unknown(op.results[0]);
  Form a = operand(id, 0);
  Form b = operand(id, 1);
  const IntegerOp code = op.integer_op;
  if (code == kAdd) return plus(a, b);
  if (code == kSubtract) return difference(a, b);
  if (code != kMultiply && as_number(a) && as_number(b)) {
    const auto result = ttir::ideal_result<ttir::Wide>(code, *as_number(a), *as_number(b),
                                                       kernel_.type(op.operands[0]).scalar.bits);
    return {{kNone, static_cast<int64_t>(result)}};
  }
  if (code == kMinSigned || code == kMinUnsigned) {
    return atoms_.form_of({Kind::kLeast, 0, kNone, {a, b}});
  }
  if (code == kMaxSigned || code == kMaxUnsigned) return either(op.operands);
  if ((code == kMultiply || code == kAnd) && !as_number(b)) std::swap(a, b);
  if (!as_number(b)) return unknown(op.results[0]);
  const int64_t number = *as_number(b);
  const bool can_shift = number >= 0 && number < 62;
  if (code == kMultiply) return scaled(a, b.size() == 1 ? b[0] : Summand{.times = number});
  if (code == kShiftLeft && can_shift) return scaled(a, {.times = int64_t{1} << number});
  if ((code == kShiftRightSigned || code == kShiftRightUnsigned) && can_shift) {
    return divided(Kind::kQuotient, a, int64_t{1} << number);
  }
  if ((code == kDivideSigned || code == kDivideUnsigned) && number > 0) {
    return divided(Kind::kQuotient, a, number);
  }
  if ((code == kRemainderSigned || code == kRemainderUnsigned) && number > 0) {
    return divided(Kind::kRemainder, a, number);
  }
  if (code == kAnd && is_power_of_two(capped_sum(number, 1))) {
    return divided(Kind::kRemainder, a, number + 1);
  }
  if (code == kAnd && is_power_of_two(-number)) {
    return scaled(divided(Kind::kQuotient, a, -number), {.times = -number});
  }
  return unknown(op.results[0]);
}

std::vector<Pointer> Reader::pointers(ValueId value) {
  value = origin_of(kernel_, value);
  const auto [known, is_new] = pointers_.try_emplace(value);
  if (is_new) known->second = find_pointers(value);
  return known->second;
}

std::vector<Pointer> Reader::find_pointers(ValueId id) {
  const ttir::Value& value = kernel_.values[id];
  const auto moved = [&](ValueId start, const Form& elements) {
    std::vector<Pointer> all = pointers(start);
    for (Pointer& pointer : all) {
      pointer.offset_bytes = plus(pointer.offset_bytes, elements, value.type.scalar.bytes());
    }
    return all;
  };
  if (value.op == kNone && value.block == kernel_.body.front()) {
    const ViewId view = launch_.arguments[value.place].view;
    return view == kNone ? std::vector<Pointer>{} : std::vector<Pointer>{{view, {}}};
  }
  const std::vector<ValueId> handed = handed_to(kernel_, id);
  if (value.op != kNone && kernel_.ops[value.op].code == Code::kAddPointer) {
    return moved(handed[0], operand(value.op, 1));
  }
  if (value.op != kNone && kernel_.ops[value.op].code == Code::kIntegerToPointer) {
    return at_address(form(handed[0]));
  }
  if (value.op != kNone && kernel_.ops[value.op].code == Code::kLoad) {
    const std::vector<Pointer> tables = pointers(handed[0]);
    if (tables.size() != 1 || !fixed_.contains(tables[0].view)) return {};
    return at_address({{kNone, fixed_.at(tables[0].view)}});
  }
  if (value.op == kNone && kernel_.blocks[value.block].parent != kNone) {
    return moved(handed[0], advance(id).value_or(unknown(id)));
  }
  std::vector<Pointer> all;
  for (const ValueId source : handed) {
    if (kernel_.type(source).is_pointer && all.size() < kMostPointers) {
      std::ranges::move(pointers(source), std::back_inserter(all));
    }
  }
  return all;
}

std::vector<Pointer> Reader::at_address(const Form& address) {
  std::vector<Pointer> all;
  for (const Form& form : atoms_.alternatives(address)) {
    const auto number = static_cast<uint64_t>(number_in(sum_of(form)));
    const ViewId nearest = view_at(launch_, number);
    if (nearest == kNone) continue;
    Form offset = {{kNone, static_cast<int64_t>(number - launch_.address_of(nearest))}};
    std::ranges::copy_if(form, std::back_inserter(offset),
                         [](const Summand& summand) { return summand.atom != kNone; });
    all.push_back({nearest, offset});
  }
  return all;
}

void Reader::add_guards(ValueId condition, bool holds, std::vector<Sum>& guards, int depth) {
  using enum IntegerOp;
  const ttir::OpId id = kernel_.values[origin_of(kernel_, condition)].op;
  if (id == kNone || kernel_.ops[id].code != Code::kInteger || depth > kDeepestGuard) return;
  const ttir::Op& op = kernel_.ops[id];
  const IntegerOp code = op.integer_op;
  if (code == (holds ? kAnd : kOr)) {
    for (const ValueId part : op.operands) add_guards(part, holds, guards, depth + 1);
  }
  if (code == kXor && as_number(form(op.operands[1])).value_or(0) != 0) {
    add_guards(op.operands[0], !holds, guards, depth + 1);
  }
  const bool is_less = code == kLessSigned || code == kLessUnsigned;
  const bool is_greater = code == kGreaterSigned || code == kGreaterUnsigned;
  const bool is_at_most = code == kAtMostSigned || code == kAtMostUnsigned;
  if (!is_less && !is_greater && !is_at_most && code != kAtLeastSigned &&
      code != kAtLeastUnsigned) {
    return;
  }
  const Sum excess = sum_of(plus(form(op.operands[0]), form(op.operands[1]), -1));
  const Sum strictness = (is_less || is_greater) == holds ? Sum{{kNone, 1}} : Sum{};
  guards.push_back(plus(strictness, excess, (is_less || is_at_most) == holds ? 1 : -1));
}

std::vector<Sum> Reader::guards(const ttir::Op& access) {
  std::vector<Sum> all;
  if (access.mask()) add_guards(*access.mask(), true, all);
  ttir::BlockId block = access.block;
  for (; kernel_.blocks[block].parent != kNone;) {
    const ttir::Op& parent = kernel_.ops[kernel_.blocks[block].parent];
    if (parent.code == Code::kIf)
      add_guards(parent.operands[0], block == parent.regions[0][0], all);
    block = parent.block;
  }
  // Back through the branches that returned early.
  for (size_t steps = 0; steps < kernel_.body.size(); ++steps) {
    const auto leads_here = [&](ttir::BlockId from) {
      return std::ranges::count(kernel_.last_op(from).successors, block) > 0;
    };
    if (std::ranges::count_if(kernel_.body, leads_here) != 1) break;
    const ttir::BlockId from = *std::ranges::find_if(kernel_.body, leads_here);
    const ttir::Op& jump = kernel_.last_op(from);
    if (jump.code == Code::kBranch) add_guards(jump.operands[0], jump.successors[0] == block, all);
    block = from;
  }
  return all;
}

}  // namespace kvproof::proofs::triton::guessing
