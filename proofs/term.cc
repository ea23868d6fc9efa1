#include "proofs/term.h"

#include <algorithm>
#include <optional>

namespace kvproof::proofs {
namespace {

NodePointer make(Op op, std::vector<NodePointer> operands) {
  return std::make_shared<const Node>(Node{op, 0, {}, std::move(operands)});
}

bool is_number(const Term& term) { return term.node->op == Op::kNumber; }

// None where C++ would not give the mathematical result.
std::optional<int64_t> compute(Op op, int64_t a, int64_t b) {
  int64_t result = 0;
  if (op == Op::kDivide || op == Op::kRemainder) {
    if (a < 0 || b <= 0) return {};
    return op == Op::kDivide ? a / b : a % b;
  }
  const bool overflows = op == Op::kAdd        ? __builtin_add_overflow(a, b, &result)
                         : op == Op::kSubtract ? __builtin_sub_overflow(a, b, &result)
                                               : __builtin_mul_overflow(a, b, &result);
  return overflows ? std::nullopt : std::optional(result);
}

}  // namespace

bool same(const NodePointer& a, const NodePointer& b) {
  return a == b || (a->op == b->op && a->value == b->value && a->name == b->name &&
                    std::ranges::equal(a->operands, b->operands, same));
}

Term::Term(Op op, const Term& a, const Term& b) {
  if (op == Op::kDivide && a.node->op == Op::kMultiply) {
    // (x * b) / b is x, by the lemma `division-is-exact`.
    const std::vector<NodePointer>& factors = a.node->operands;
    node = same(factors[1], b.node) ? factors[0] : same(factors[0], b.node) ? factors[1] : nullptr;
    if (node != nullptr) return;
  }
  const std::optional<int64_t> number =
      is_number(a) && is_number(b) ? compute(op, a.node->value, b.node->value) : std::nullopt;
  node = number ? Term(*number).node : make(op, {a.node, b.node});
}

Term::Term(const Fact& condition, const Term& if_true, const Term& if_false)
    : node(condition.is(true) ? if_true.node
           : condition.is(false)
               ? if_false.node
               : make(Op::kChoose, {condition.node, if_true.node, if_false.node})) {}

Term call(const std::string& function, const std::vector<Term>& arguments) {
  Node node{Op::kCall, 0, function};
  for (const Term& argument : arguments) node.operands.push_back(argument.node);
  return Term(std::make_shared<const Node>(std::move(node)));
}

Fact Term::compare(Op op, const Term& a, const Term& b) {
  if (!is_number(a) || !is_number(b)) return Fact(make(op, {a.node, b.node}));
  return op == Op::kLess ? a.node->value < b.node->value : a.node->value == b.node->value;
}

Fact operator!(const Fact& fact) {
  if (fact.node->op == Op::kTruth) return fact.is(false);
  return Fact(fact.node->op == Op::kNot ? fact.node->operands[0] : make(Op::kNot, {fact.node}));
}

Fact operator&&(const Fact& a, const Fact& b) {
  if (a.is(false) || b.is(true)) return a;
  if (b.is(false) || a.is(true)) return b;
  return Fact(make(Op::kAnd, {a.node, b.node}));
}

}  // namespace kvproof::proofs
