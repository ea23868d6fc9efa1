// Proves one launch. Its facts come as the tuples that _triton/facts.py makes.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <nanobind/stl/array.h>

#include "proofs/triton/decide.h"
#include "proofs/triton/guessing/prove_launch.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

namespace triton = proofs::triton;

using Reads = std::vector<std::pair<ttir::ViewId, std::vector<proofs::Term>>>;

triton::Facts facts_of(const nb::handle& given) {
  const auto number = [&](const char* name) {
    return nb::cast<std::optional<int64_t>>(given.attr(name));
  };
  triton::Facts facts{.view = nb::cast<ttir::ViewId>(given.attr("view")),
                      .least = number("least"),
                      .most = number("most"),
                      .distinct = nb::cast<bool>(given.attr("distinct")),
                      .pad = number("pad") ? number("pad") : number("sink"),
                      .pad_is_sink = number("sink").has_value(),
                      .as_is = nb::cast<bool>(given.attr("as_is")),
                      .reserved_rows = nb::cast<int64_t>(given.attr("reserved"))};
  if (!given.attr("rising").is_none()) {
    const auto [least, most] = nb::cast<std::pair<int64_t, int64_t>>(given.attr("rising"));
    facts.rising = {least, most};
  }
  for (const nb::handle fields : given.attr("where")) {
    triton::Relation& relation = facts.relations.emplace_back();
    relation.words = nb::cast<std::string>(fields[0]);
    for (const auto& [view, index] : nb::cast<Reads>(fields[1])) relation.cell(view, index);
    relation.holds = nb::cast<proofs::Fact>(fields[2]);
  }
  return facts;
}

struct BoundRefutation {
  std::string rule;
  std::string detail;
  std::string file;
  int32_t line = 0;
  std::string tensor;
  std::vector<std::pair<std::string, int64_t>> cells;
  // Rows, bytes, the axis, and how many rows it has.
  std::optional<std::tuple<int64_t, int64_t, int32_t, int64_t>> safe;
};

struct BoundProof {
  std::vector<BoundRefutation> refutations;
  std::vector<std::pair<std::string, std::string>> doubts;
  std::vector<std::pair<std::string, bool>> facts;
  std::vector<std::string> shapes;
  std::vector<std::string> notes;
  std::vector<std::string> unreachable;
  ttir::Program grid;
  int64_t accesses = 0;
  int64_t queries = 0;
  bool has_padding = false;
  bool has_reserved_rows = false;
};

BoundRefutation bound(const ttir::Launch& launch, const triton::Refutation& found) {
  // In the order of Property.
  constexpr const char* kRules[] = {"TRITON-1", "TRITON-2", "TRITON-3", "TRITON-4", "TRITON-5"};
  BoundRefutation made{kRules[static_cast<int>(found.property)], found.detail};
  if (const auto& lines = launch.kernel->ops[found.blamed].lines; !lines.empty()) {
    made.file = lines.front().file;
    made.line = lines.front().line;
  }
  for (const auto& [view, index, value] : found.cells) {
    made.cells.emplace_back(
        absl::StrCat(launch.views[view].name, "[", absl::StrJoin(index, ", "), "]"), value);
  }
  if (found.view == ttir::kNone) return made;
  const ttir::View& view = launch.views[found.view];
  made.tensor = view.name;
  if (found.safe) {
    made.safe = {found.safe->rows, found.safe->bytes, found.safe->axis,
                 view.shape[found.safe->axis]};
  }
  return made;
}

BoundProof bound(const triton::Proving& proving) {
  // In the order of Obstacle.
  constexpr const char* kObstacles[] = {
      "time-out", "approximation", "not replayed", "unsupported", "lane order", "vacuous", "guess"};
  const auto& [claim, verdict, notes] = proving;
  const ttir::Launch& launch = claim.launch;
  BoundProof made{.notes = notes,
                  .grid = launch.grid,
                  .accesses = verdict.accesses,
                  .queries = verdict.queries};
  for (const triton::Refutation& found : verdict.refutations) {
    made.refutations.push_back(bound(launch, found));
  }
  for (const triton::Doubt& doubt : verdict.doubts) {
    made.doubts.emplace_back(kObstacles[static_cast<int>(doubt.obstacle)], doubt.detail);
  }
  for (const triton::Facts& facts : claim.facts) {
    made.facts.emplace_back(words(claim, facts), facts.is_guessed);
    made.has_padding |= facts.pad && !facts.pad_is_sink;
    made.has_reserved_rows |= facts.reserved_rows > 0;
  }
  for (const ttir::Argument& argument : launch.arguments) {
    if (argument.view == ttir::kNone) continue;
    made.shapes.push_back(
        absl::StrCat(argument.name, " ", shape_words(launch.views[argument.view])));
  }
  for (const ttir::OpId op : verdict.unreachable) {
    made.unreachable.push_back(short_place(launch.kernel->ops[op]));
  }
  return made;
}

BoundProof prove_launch(const ttir::Launch& launch, const nb::sequence& facts,
                        std::chrono::milliseconds timeout, bool has_final_sizes) {
  triton::Claim claim{launch, {}, has_final_sizes};
  for (const nb::handle given : facts) claim.facts.push_back(facts_of(given));
  const triton::Limits limits{std::chrono::steady_clock::now() + timeout, run_signal_handlers};
  const nb::gil_scoped_release for_other_threads;
  return bound(triton::prove_launch(claim, limits));
}

}  // namespace

void bind_triton_proof(nb::module_& module) {
  nb::class_<BoundRefutation>(module, "TritonRefutation")
      .def_ro("rule", &BoundRefutation::rule)
      .def_ro("detail", &BoundRefutation::detail)
      .def_ro("file", &BoundRefutation::file)
      .def_ro("line", &BoundRefutation::line)
      .def_ro("tensor", &BoundRefutation::tensor)
      .def_ro("cells", &BoundRefutation::cells)
      .def_ro("safe", &BoundRefutation::safe);
  nb::class_<BoundProof>(module, "TritonProof")
      .def_ro("refutations", &BoundProof::refutations)
      .def_ro("doubts", &BoundProof::doubts)
      .def_ro("facts", &BoundProof::facts)
      .def_ro("shapes", &BoundProof::shapes)
      .def_ro("notes", &BoundProof::notes)
      .def_ro("unreachable", &BoundProof::unreachable)
      .def_ro("grid", &BoundProof::grid)
      .def_ro("accesses", &BoundProof::accesses)
      .def_ro("queries", &BoundProof::queries)
      .def_ro("has_padding", &BoundProof::has_padding)
      .def_ro("has_reserved_rows", &BoundProof::has_reserved_rows);
  module.def("prove_launch", prove_launch);
  module.def("relation_axis", triton::Relation::axis);
  module.def("relation_read", triton::Relation::read);
}

}  // namespace kvproof::python
