#include "proofs/triton/premises.h"

#include <absl/strings/str_cat.h>

#include "base/words.h"
#include "proofs/triton/relations.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton {
namespace {

// Of a longer view, the search for a contradiction looks at the ends and the middle.
constexpr int64_t kMostCellsToTry = 64;

void tie(World& world, const Facts& facts, int64_t element, Ties& ties) {
  const Index index = index_of_element(world.launch.views[facts.view].shape, element);
  const CellAt cell_at = [&](ttir::ViewId view, const Index& at) {
    return world.cells.at(view, at);
  };
  ties.cells.push_back(cell_at(facts.view, index));
  for (const Relation& relation : facts.relations) {
    ties.hold = ties.hold && instance_of(relation, world.launch, facts.view, index, cell_at);
  }
}

std::optional<std::string> contradiction_in_range(World& world, const Facts& facts) {
  const ttir::View& view = world.launch.views[facts.view];
  const auto [least, most] = world.cells.range_of(facts.view);
  const std::string name = "`" + view.name + "`";
  if (least > most)
    return absl::StrCat("no ", view.dtype, " is in the range that ", name, " is given");
  int64_t cells = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    cells *= view.strides[axis] == 0 ? 1 : view.shape[axis];
  }
  if (!facts.distinct || facts.pad || most - least + 1 >= cells) return {};
  return absl::StrCat(
      name, " has ", properties::counted(cells, "cell"), ", which cannot be distinct with ",
      properties::counted(static_cast<int64_t>(most - least + 1), "value"), " and no `pad`");
}

}  // namespace

Ties ties_of(World& world, int64_t most_cells) {
  Ties ties;
  for (const Facts& facts : world.claim.facts) {
    const int64_t elements = world.launch.views[facts.view].elements();
    if ((!facts.rising && facts.relations.empty()) || elements > most_cells) continue;
    for (int64_t element = 0; element < elements; ++element) tie(world, facts, element, ties);
  }
  return ties;
}

bool can_hold(World& world, const Ties& ties) {
  Question question = world.questions.pose(ties.hold, ties.cells);
  return world.questions.ask(question, true, world.questions.long_time()) == Answer::kPossible;
}

std::optional<std::string> contradiction(World& world) {
  Ties ties = ties_of(world, kMostCellsToTry);
  for (const Facts& facts : world.claim.facts) {
    const ttir::View& view = world.launch.views[facts.view];
    const int64_t elements = view.elements();
    if (view.element.format != ttir::Format::kInteger || elements == 0) continue;
    if (auto why = contradiction_in_range(world, facts)) return why;
    for (const int64_t element : {int64_t{0}, elements / 2, elements - 1}) {
      tie(world, facts, element, ties);
    }
  }
  Question question = world.questions.pose(ties.hold, ties.cells);
  if (world.questions.ask(question, true, kShortQuestion) != Answer::kImpossible) return {};
  return "the facts contradict each other";
}

}  // namespace kvproof::proofs::triton
