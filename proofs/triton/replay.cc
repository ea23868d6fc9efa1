#include "proofs/triton/replay.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/words.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton {
namespace {

struct Written {};

// The executor knows nothing of padding and reserved rows.
Refutation forbidden_write(const World& world, const Example& example) {
  const ttir::View& view = world.launch.views[example.view];
  std::vector<int64_t> index;
  for (const Symbolic& one : index_at(view, example.offset_bytes)) {
    index.push_back(static_cast<int64_t>(one.constant));
  }
  const ttir::Site& site = example.site;
  const std::string place = absl::StrCat(
      "in ", world.kernel.name, ": a store at ", short_place(world.kernel.ops[site.op]),
      ", program (", absl::StrJoin(site.program, ", "), ")",
      site.lane.empty() ? "" : absl::StrCat(", lane [", absl::StrJoin(site.lane, ", "), "]"),
      "\ntensor ", properties::quoted(view.name), ", ", shape_words(view));
  const char* expected = example.property == Property::kPadding
                             ? "no write, since its address comes from padding"
                             : "no write to a reserved row";
  return {
      example.property, site.op, site.op, example.view,
      properties::mismatch(place, expected,
                           absl::StrCat("a write at index [", absl::StrJoin(index, ", "), "]"))};
}

std::variant<Refutation, std::string> of_finding(const World& world, const ttir::Finding& finding,
                                                 const Example& example) {
  const ttir::OpId op = finding.site.op;
  switch (finding.hazard) {
    case ttir::Hazard::kOutsideView:
      return Refutation{Property::kBounds, op, op, finding.view, finding.detail};
    case ttir::Hazard::kWrap:
      return Refutation{Property::kOverflow, op, finding.overflowed, finding.view, finding.detail};
    case ttir::Hazard::kAssertion:
      return "its counterexample stops at the assertion at " + short_place(world.kernel.ops[op]);
    case ttir::Hazard::kRace:
      break;
  }
  const bool is_foreseen =
      finding.view == example.view && finding.offset_bytes == example.offset_bytes;
  if (!is_foreseen && std::ranges::any_of(world.claim.facts, &Facts::pad_is_sink)) {
    return "its counterexample stops at another race, which may be in a sink";
  }
  return Refutation{Property::kRace, op, op, finding.view, finding.detail};
}

}  // namespace

std::string access_words(const ttir::Op& op) {
  const char* kind = op.code == ttir::Code::kLoad    ? "load"
                     : op.code == ttir::Code::kStore ? "store"
                                                     : "atomic";
  return absl::StrCat("the ", kind, " at ", short_place(op));
}

std::variant<Refutation, std::string> replay(World& world, Contents& contents,
                                             const Example& example) {
  ttir::RunOptions options{.programs = {example.site.program},
                           .finds_races = example.property == Property::kRace};
  if (example.other && example.other->program != example.site.program) {
    options.programs.insert(options.programs.begin(), example.other->program);
  }
  options.poll = [&] {
    if (world.questions.is_late()) throw OutOfTime();
  };
  if (example.property == Property::kPadding || example.property == Property::kReserved) {
    options.watch = [&](const ttir::Touch& touch) {
      const bool is_there = touch.op == example.site.op && touch.view == example.view &&
                            std::ranges::count(touch.offsets_bytes, example.offset_bytes) != 0;
      if (is_there) throw Written();
    };
  }
  std::variant<Refutation, std::string> shown = "its counterexample runs without a fault";
  try {
    const ttir::RunResult result = run(contents.launch(), options);
    if (result.finding) shown = of_finding(world, *result.finding, example);
  } catch (const Written&) {
    shown = forbidden_write(world, example);
  } catch (const OutOfTime&) {
    return "the time ran out while its counterexample ran";
  } catch (const ttir::Unsupported& error) {
    return absl::StrCat("its counterexample cannot be run: ", error.what());
  }
  if (!contents.is_legal())
    return "no contents were found that hold its counterexample and all the facts";
  return shown;
}

}  // namespace kvproof::proofs::triton
