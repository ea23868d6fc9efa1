// Loops, branches, assertions, and operations that change no value.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <cstdio>

#include "ttir/run/findings.h"
#include "ttir/run/floats.h"
#include "ttir/run/plan.h"

namespace kvproof::ttir::running {
namespace {

std::vector<ValueId> after_first(const std::vector<ValueId>& values, size_t count) {
  return {values.begin() + static_cast<int64_t>(std::min(count, values.size())), values.end()};
}

const std::vector<ValueId>& arguments_of(const Planner& planner, const Op& op, size_t region) {
  return planner.kernel.blocks[op.regions.at(region).at(0)].arguments;
}

Step counted_loop(Planner& planner, const Op& op) {
  planner.require_counts(op, 3, 0);
  const std::vector<ValueId>& arguments = arguments_of(planner, op, 0);
  const std::vector<ValueId> carried = after_first(arguments, 1);
  for (size_t at = 0; at < carried.size(); ++at) planner.alias(op.results.at(at), carried[at]);
  const Reading reading = op.has("unsignedCmp") ? Reading::kUnsigned : Reading::kSigned;
  return [reading, id = planner.id(op), bits = planner.type(arguments.at(0)).scalar.bits,
          in = planner[op.operands], counter = planner[arguments[0]],
          start = planner.moves(carried, after_first(op.operands, 3)),
          body = planner.region(op.regions[0], carried)](Machine& machine) {
    const auto read = [&](int64_t ideal) { return read_as<Wide>(reading, ideal, bits); };
    const auto tag_of = [&](const Register& bound) {
      return machine.after_reading(id, reading, bound.values[0], bits, Tag::of(bound.tags[0]));
    };
    const Wide end = read(machine[in[1]].values[0]);
    const Wide step = read(machine[in[2]].values[0]);
    const Tag step_tag = tag_of(machine[in[2]]);
    Tag tag = tag_of(machine[in[0]]);
    start(machine);
    for (Wide at = read(machine[in[0]].values[0]); at < end; machine.poll()) {
      machine[counter].values.set_all(static_cast<int64_t>(at));
      machine[counter].tags.set_all(tag.bits());
      body(machine);
      const auto next = static_cast<int64_t>(ideal_result(IntegerOp::kAdd, at, step, bits));
      if (!tag.is_wrap && step_tag.is_wrap) tag = step_tag;
      if (!tag.is_wrap && wraps<Wide>(reading, next, bits)) {
        tag =
            machine.record({id, static_cast<int64_t>(at), static_cast<int64_t>(step), next, bits});
        tag.is_wrap = 1;
      }
      at = read(next);
    }
  };
}

Step open_loop(Planner& planner, const Op& op) {
  const std::vector<ValueId>& tested = arguments_of(planner, op, 0);
  return [start = planner.moves(tested, op.operands),
          test = planner.region(op.regions[0], op.results, arguments_of(planner, op, 1)),
          body = planner.region(op.regions[1], tested)](Machine& machine) {
    for (start(machine); test(machine); machine.poll()) body(machine);
  };
}

Step branch(Planner& planner, const Op& op) {
  planner.require_counts(op, 1, 0);
  return [condition = planner[op.operands[0]], yes = planner.region(op.regions.at(0), op.results),
          no = planner.region(op.regions.at(1), op.results)](Machine& machine) {
    ((machine[condition].values[0] & 1) != 0 ? yes : no)(machine);
  };
}

Step assertion(Planner& planner, const Op& op) {
  planner.require_counts(op, 1, 0);
  return [id = planner.id(op), lanes = planner.type(op.operands[0]).lanes(),
          in = planner[op.operands[0]]](Machine& machine) {
    const Column& holds = machine[in].values;
    for (int64_t lane = 0; lane < count_for(machine, lanes, holds); ++lane) {
      if ((holds[lane] & 1) == 0) throw Stop{failed_assertion(machine, id, lane)};
    }
  };
}

std::string printed(int64_t lane, const Type& type, bool is_signed, bool in_hex) {
  const int bits = type.is_pointer ? 64 : type.scalar.bits;
  const auto plain = static_cast<uint64_t>(low_bits(lane, bits));
  if (in_hex || type.is_pointer) return absl::StrFormat("0x%0*x", bits / 4, plain);
  if (is_float(type)) return absl::StrFormat("%f", decoded(lane, type.scalar.format));
  if (!is_signed) return absl::StrCat(plain);
  return absl::StrCat(static_cast<int64_t>(read_as<Wide>(Reading::kSigned, lane, bits)));
}

// A line for each lane, as on a GPU.
Step print(Planner& planner, const Op& op) {
  return [&op, in = planner[op.operands], prefix = op.text("prefix"),
          in_hex = op.number("hex") != 0, is_signed = op.numbers("isSigned")](Machine& machine) {
    const std::string who = absl::StrCat("pid (", absl::StrJoin(machine.program, ", "), ")");
    if (in.empty()) absl::PrintF("%s%s\n", who, prefix);
    for (size_t at = 0; at < in.size(); ++at) {
      const Type& type = machine.kernel.type(op.operands[at]);
      const std::string which = in.size() > 1 ? absl::StrCat("(operand ", at, ") ") : "";
      for (int64_t lane = 0; lane < type.lanes(); ++lane) {
        absl::PrintF("%s idx (%s)%s%s%s\n", who, absl::StrJoin(index_of(lane, type.shape), ", "),
                     prefix, which,
                     printed(machine[in[at]].values[lane], type, is_signed.at(at) != 0, in_hex));
      }
    }
    std::fflush(stdout);
  };
}

std::vector<std::string> instructions_of(const Op& op) {
  std::vector<std::string> all;
  for (const absl::string_view line : absl::StrSplit(op.text("asm_string"), '\n')) {
    for (const absl::string_view part : absl::StrSplit(line.substr(0, line.find("//")), ';')) {
      const absl::string_view text = absl::StripAsciiWhitespace(part);
      if (!text.empty()) all.emplace_back(text.substr(0, text.find_first_of(". \t")));
    }
  }
  return all;
}

// Only assembly that waits, orders or prefetches, and whose results nothing reads.
Step assembly(const Planner& planner, const Op& op) {
  const auto is_harmless = [](const std::string& name) {
    return name == "griddepcontrol" || name == "fence" || name == "membar" || name == "nanosleep" ||
           name == "prefetch" || name == "mov";
  };
  if (std::ranges::any_of(op.results, [&](ValueId value) { return planner.is_used(value); }) ||
      !std::ranges::all_of(instructions_of(op), is_harmless)) {
    Planner::refuse(op, "inline assembly");
  }
  return {};
}

}  // namespace

bool is_fence(const Op& op) {
  const auto orders = [](const std::string& name) { return name == "fence" || name == "membar"; };
  return op.name == "tt.elementwise_inline_asm" && std::ranges::any_of(instructions_of(op), orders);
}

std::optional<Step> control_step(Planner& planner, const Op& op) {
  if (op.code == Code::kFor) return counted_loop(planner, op);
  if (op.code == Code::kWhile) return open_loop(planner, op);
  if (op.code == Code::kIf) return branch(planner, op);
  if (op.code == Code::kAssert || op.name == "llvm.intr.assume") return assertion(planner, op);
  // Each operation ends in all lanes before the next starts, and so does each launch.
  if (op.code == Code::kBarrier || op.name.starts_with("tt.grid_dependency_")) return Step();
  if (op.name == "tt.print") return print(planner, op);
  if (op.name == "tt.elementwise_inline_asm") return assembly(planner, op);
  return std::nullopt;
}

}  // namespace kvproof::ttir::running
