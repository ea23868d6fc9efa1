#include "proofs/lemmas.h"

#include <algorithm>
#include <set>
#include <utility>

namespace kvproof::proofs {
namespace {

struct Product {
  Term factor;
  Term step;
};

// A division counts as the product of its quotient and divisor. Each product is listed both ways.
void collect(const NodePointer& node, std::set<const Node*>& seen, std::vector<Product>& products) {
  if (!seen.insert(node.get()).second) return;
  for (const NodePointer& operand : node->operands) collect(operand, seen, products);
  if (node->op != Op::kMultiply && node->op != Op::kDivide && node->op != Op::kRemainder) return;
  const Term left(node->operands[0]);
  const Term step(node->operands[1]);
  const Term factor = node->op == Op::kMultiply ? left : left / step;
  if (factor.node->op == Op::kNumber || step.node->op == Op::kNumber) return;
  const auto is_it = [&](const Product& known) {
    return same(known.factor.node, factor.node) && same(known.step.node, step.node);
  };
  if (std::ranges::any_of(products, is_it)) return;
  products.push_back({factor, step});
  products.push_back({step, factor});
}

}  // namespace

Fact multiples_are_ordered(const Term& x, const Term& y, const Term& step) {
  const auto one_way = [&](const Term& a, const Term& b) {
    return implies(a < b, a * step + step <= b * step) && implies(a >= b, a * step >= b * step);
  };
  return implies(step >= 0, one_way(x, y) && one_way(y, x));
}

std::vector<Fact> hints_for(const Goal& goal) {
  if (goal.is_lemma) return goal.hints;
  std::set<const Node*> seen;
  std::vector<Product> products;
  collect(goal.claim.node, seen, products);
  for (const Fact& premise : goal.premises) collect(premise.node, seen, products);

  std::vector<Fact> hints = goal.hints;
  for (auto one = products.begin(); one != products.end(); ++one) {
    hints.push_back(multiples_are_ordered(one->factor, 0, one->step));
    for (auto other = products.begin(); other != one; ++other) {
      if (!same(other->step.node, one->step.node)) continue;
      hints.push_back(multiples_are_ordered(one->factor, other->factor, one->step));
    }
  }
  return hints;
}

}  // namespace kvproof::proofs
