#include "ttir/run/findings.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "base/words.h"

namespace kvproof::ttir::running {
namespace {

using absl::StrCat;
using properties::counted;
using properties::mismatch;
using properties::with_commas;

std::string list_words(const auto& numbers) { return absl::StrJoin(numbers, ", "); }

Site site_of(const Machine& machine, OpId op, const Program& program, int64_t lane) {
  const Type& type = machine.kernel.type(machine.kernel.ops[op].operands[0]);
  return {op, program, index_of(lane, type.shape)};
}

std::string line_words(const Op& op) {
  std::string words = short_place(op);
  for (size_t at = 1; at < op.lines.size(); ++at) {
    absl::StrAppend(&words, at == 1 ? " (called from " : ", from ",
                    std::filesystem::path(op.lines[at].file).filename().string(), ":",
                    op.lines[at].line);
  }
  return op.lines.size() > 1 ? words + ")" : words;
}

std::string site_words(const Machine& machine, const Site& site) {
  const Op& op = machine.kernel.ops[site.op];
  const char* kind = op.code == Code::kLoad     ? "a load"
                     : op.code == Code::kStore  ? "a store"
                     : op.is_access()           ? "an atomic"
                     : op.code == Code::kAssert ? "an assertion"
                                                : "an assumption";
  return StrCat(kind, " at ", line_words(op), ", program (", list_words(site.program), ")",
                site.lane.empty() ? "" : StrCat(", lane [", list_words(site.lane), "]"));
}

// The first lines of every finding.
std::string place_words(const Machine& machine, const Finding& finding) {
  const std::string site =
      StrCat("in ", machine.kernel.name, ": ", site_words(machine, finding.site));
  if (finding.view == kNone) return site;
  const View& view = machine.launch.views[finding.view];
  return StrCat(site, "\ntensor ", properties::quoted(view.name), ", ", shape_words(view));
}

// The index that an offset would have if each axis went on, widest stride first.
std::vector<int64_t> index_at(const View& view, int64_t elements) {
  std::vector<size_t> axes(view.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](size_t axis) { return std::pair(-view.strides[axis], axis); });
  std::vector<int64_t> index(view.shape.size());
  for (const size_t axis : axes) {
    const int64_t stride = view.strides[axis];
    if (stride == 0 || (view.shape[axis] == 1 && axis != axes.front() && axis != axes.back()))
      continue;
    index[axis] = elements / stride - (elements % stride < 0 ? 1 : 0);
    elements -= index[axis] * stride;
  }
  return elements == 0 ? index : std::vector<int64_t>();
}

std::string offset_words(const View& view, int64_t offset_bytes) {
  const int64_t element_bytes = view.element.bytes();
  if (offset_bytes % element_bytes != 0) return StrCat("byte ", with_commas(offset_bytes));
  const std::vector<int64_t> index = index_at(view, offset_bytes / element_bytes);
  return StrCat("offset ", with_commas(offset_bytes / element_bytes),
                index.size() < 2 ? "" : StrCat(", index [", list_words(index), "]"));
}

// Where an access lies, if that is outside the view.
std::string stray_words(const View& view, int64_t offset_bytes, int64_t bytes) {
  if (footprint_of(view).holds(offset_bytes, bytes)) return "";
  if (offset_bytes < 0) return ", before its start";
  return offset_bytes > view.span_bytes() - bytes ? ", past its end"
                                                  : ", in a gap between its elements";
}

Finding access_finding(const Machine& machine, Hazard hazard, OpId op, int64_t lane, ViewId view,
                       int64_t address) {
  return {hazard, site_of(machine, op, machine.program, lane), view,
          view == kNone ? address : machine.memory.offset_in(view, address)};
}

int64_t bytes_of(const Machine& machine, OpId op) {
  return machine.kernel.type(machine.kernel.ops[op].operands[0]).scalar.bytes();
}

std::string reach_words(const Machine& machine, const Finding& finding) {
  if (finding.view == kNone) {
    return StrCat("address 0x", absl::Hex(finding.offset_bytes), ", which is in no known tensor");
  }
  const View& view = machine.launch.views[finding.view];
  return offset_words(view, finding.offset_bytes) +
         stray_words(view, finding.offset_bytes, bytes_of(machine, finding.site.op));
}

std::string overflow_words(const Op& op, const Overflow& overflow) {
  const std::string left = with_commas(overflow.left);
  const auto sum = [&](const char* sign) {
    return StrCat(left, sign, with_commas(overflow.right), " = ", with_commas(overflow.result));
  };
  const std::string too_large = StrCat(" does not fit in ", overflow.bits, " bits");
  if (op.code == Code::kFor)
    return StrCat("the loop's counter ", with_commas(overflow.result), too_large);
  if (op.code != Code::kInteger) return with_commas(overflow.result) + too_large;
  if (overflow.right == 0 && is_undefined<Wide>(op.integer_op, 0, overflow.bits)) {
    return left + " is divided by zero";
  }
  using enum IntegerOp;
  const IntegerOp kind = op.integer_op;
  return (kind == kAdd         ? sum(" + ")
          : kind == kSubtract  ? sum(" - ")
          : kind == kMultiply  ? sum(" * ")
          : kind == kShiftLeft ? sum(" << ")
                               : with_commas(overflow.result)) +
         too_large;
}

}  // namespace

std::vector<int64_t> index_of(int64_t lane, const std::vector<int64_t>& shape) {
  std::vector<int64_t> index(shape.size());
  for (auto axis = std::ssize(shape) - 1; axis >= 0; lane /= shape[axis--]) {
    index[axis] = lane % shape[axis];
  }
  return index;
}

Finding outside_view(const Machine& machine, OpId op, int64_t lane, ViewId view, int64_t address) {
  Finding finding = access_finding(machine, Hazard::kOutsideView, op, lane, view, address);
  const int64_t bytes = bytes_of(machine, op);
  std::string expected = view == kNone ? "an element of a tensor" : "one of its elements";
  if (view != kNone &&
      footprint_of(machine.launch.views[view]).holds(finding.offset_bytes, bytes)) {
    expected = StrCat("an address that is aligned to ", counted(bytes, "byte"));
  }
  finding.detail = mismatch(place_words(machine, finding), expected, reach_words(machine, finding));
  return finding;
}

Finding wrapped_address(const Machine& machine, OpId op, int64_t lane, ViewId view, int64_t address,
                        const Overflow& overflow) {
  Finding finding = access_finding(machine, Hazard::kWrap, op, lane, view, address);
  finding.overflowed = overflow.op;
  const Op& culprit = machine.kernel.ops[overflow.op];
  finding.detail = StrCat(place_words(machine, finding), "\n  at ", line_words(culprit), ", ",
                          overflow_words(culprit, overflow), "\n  so it reaches ",
                          reach_words(machine, finding));
  return finding;
}

Finding race(const Machine& machine, OpId op, const LiveLane& lane, const Races::Access& earlier) {
  Finding finding{Hazard::kRace, site_of(machine, op, machine.program, lane.lane), lane.view,
                  lane.place - machine.memory.place_of(lane.view),
                  site_of(machine, earlier.op, earlier.program, earlier.lane)};
  const bool is_one_store = earlier.program == machine.program && earlier.op == op;
  finding.detail = StrCat(place_words(machine, finding), ", ", reach_words(machine, finding),
                          "\n  races with ", site_words(machine, *finding.other),
                          is_one_store ? ", which stores another value there" : "");
  return finding;
}

Finding failed_assertion(const Machine& machine, OpId op, int64_t lane) {
  Finding finding{Hazard::kAssertion, site_of(machine, op, machine.program, lane)};
  const Op& assertion = machine.kernel.ops[op];
  const bool has_message = assertion.has("message") && !assertion.text("message").empty();
  finding.detail = StrCat(place_words(machine, finding), "\n  is false",
                          has_message ? ": " + properties::quoted(assertion.text("message")) : "");
  return finding;
}

}  // namespace kvproof::ttir::running
