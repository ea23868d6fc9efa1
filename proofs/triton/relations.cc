#include "proofs/triton/relations.h"

#include <algorithm>
#include <map>

#include "proofs/triton/views.h"

namespace kvproof::proofs::triton {
namespace {

using Meanings = std::map<std::string, Symbolic>;

// A fact gives 0 or 1.
Symbolic meaning_of(const NodePointer& node, const Meanings& meanings) {
  std::vector<Symbolic> of;
  of.reserve(node->operands.size());
  for (const NodePointer& operand : node->operands) of.push_back(meaning_of(operand, meanings));
  switch (node->op) {
    case Op::kNumber:
    case Op::kTruth:
      return node->value;
    case Op::kVariable:
      if (meanings.contains(node->name)) return meanings.at(node->name);
      return Algebra::fresh({}).value();
    case Op::kAdd:
      return of[0] + of[1];
    case Op::kSubtract:
      return of[0] - of[1];
    case Op::kMultiply:
      return product(of[0], of[1]);
    case Op::kDivide:
    case Op::kRemainder: {
      const Symbolic below =
          choose(of[0] < 0, (quotient(of[1] - 1 - of[0], of[1])) * -1, quotient(of[0], of[1]));
      const Symbolic whole =
          of[1].is_number() && of[1].constant > 0 ? of[0] / of[1].constant : below;
      return node->op == Op::kDivide ? whole : of[0] - product(whole, of[1]);
    }
    case Op::kChoose:
      return choose(is_set(of[0]), of[1], of[2]);
    case Op::kLess:
      return (of[0] < of[1]).bit();
    case Op::kEqual:
      return (of[0] == of[1]).bit();
    case Op::kNot:
      return 1 - of[0];
    case Op::kAnd:
      return (is_set(of[0]) && is_set(of[1])).bit();
    case Op::kCall:
      break;
  }
  throw ttir::Unsupported("a relation that calls a function");
}

Meanings meanings_of_axes(const Index& axes) {
  Meanings meanings;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    meanings[Relation::axis(axis).node->name] = axes[axis];
  }
  return meanings;
}

}  // namespace

Truth instance_of(const Relation& relation, const ttir::Launch& launch, ttir::ViewId view,
                  const Index& axes, const CellAt& cell_at) {
  Meanings meanings = meanings_of_axes(axes);
  Truth exist = has_index(launch.views[view], axes);
  for (size_t at = 0; at < relation.reads.size(); ++at) {
    const Relation::Read& read = relation.reads[at];
    Index index;
    for (const Term& term : read.index) index.push_back(meaning_of(term.node, meanings));
    exist = exist && has_index(launch.views[read.view], index);
    if (exist.is(false)) return true;
    meanings[Relation::read(at).node->name] = cell_at(read.view, index);
  }
  return implies(exist, is_set(meaning_of(relation.holds.node, meanings)));
}

std::optional<Index> axes_naming(const Relation::Read& read, const ttir::View& view,
                                 const Index& named) {
  Index unknowns;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    unknowns.push_back(Algebra::variable(Relation::axis(axis).node->name, {}, Role::kUnknown));
  }
  const Meanings meanings = meanings_of_axes(unknowns);
  Index axes(unknowns.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    bool is_found = view.shape[axis] == 1;
    for (size_t at = 0; at < named.size() && !is_found; ++at) {
      const Symbolic shift = meaning_of(read.index[at].node, meanings) - unknowns[axis];
      is_found = shift.is_number();
      if (is_found) axes[axis] = named[at] - shift;
    }
    if (!is_found) return {};
  }
  return axes;
}

}  // namespace kvproof::proofs::triton
