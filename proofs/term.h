// Mathematical integers and facts about them, as expression trees. Operations on constants are
// carried out at once, and so is an exact division. All other reasoning is the solver's.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace kvproof::proofs {

enum class Op : uint8_t {
  kNumber,
  kVariable,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,  // Rounds down. Like the remainder, it means something only for a positive divisor.
  kRemainder,
  kChoose,
  kCall,  // Of a function about which the solver knows only what it is told.
  kTruth,
  kLess,
  kEqual,
  kNot,
  kAnd,
};

struct Node {
  Op op;
  int64_t value = 0;  // Of a number or a truth.
  std::string name;   // Of a variable or a function.
  std::vector<std::shared_ptr<const Node>> operands;
};

using NodePointer = std::shared_ptr<const Node>;

// Whether the two are written alike.
bool same(const NodePointer& a, const NodePointer& b);

struct Fact {
  NodePointer node;

  Fact(std::same_as<bool> auto truth) : node(new Node{Op::kTruth, truth}) {}
  explicit Fact(NodePointer root) : node(std::move(root)) {}

  bool is(bool truth) const { return node->op == Op::kTruth && (node->value != 0) == truth; }
};

Fact operator!(const Fact& fact);
Fact operator&&(const Fact& a, const Fact& b);
inline Fact operator||(const Fact& a, const Fact& b) { return !(!a && !b); }
inline Fact implies(const Fact& premise, const Fact& claim) { return !premise || claim; }

struct Term {
  NodePointer node;

  Term(int64_t number = 0) : node(new Node{Op::kNumber, number}) {}
  explicit Term(const std::string& name) : node(new Node{Op::kVariable, 0, name}) {}
  explicit Term(NodePointer root) : node(std::move(root)) {}
  Term(Op op, const Term& a, const Term& b);
  Term(const Fact& condition, const Term& if_true, const Term& if_false);

  // Friends, so that they are considered only where one side is already a Term.
  friend Term operator+(const Term& a, const Term& b) { return {Op::kAdd, a, b}; }
  friend Term operator-(const Term& a, const Term& b) { return {Op::kSubtract, a, b}; }
  friend Term operator*(const Term& a, const Term& b) { return {Op::kMultiply, a, b}; }
  friend Term operator/(const Term& a, const Term& b) { return {Op::kDivide, a, b}; }
  friend Term operator%(const Term& a, const Term& b) { return {Op::kRemainder, a, b}; }
  friend Fact operator<(const Term& a, const Term& b) { return compare(Op::kLess, a, b); }
  friend Fact operator==(const Term& a, const Term& b) { return compare(Op::kEqual, a, b); }
  friend Fact operator>(const Term& a, const Term& b) { return b < a; }
  friend Fact operator<=(const Term& a, const Term& b) { return !(b < a); }
  friend Fact operator>=(const Term& a, const Term& b) { return !(a < b); }
  friend Fact operator!=(const Term& a, const Term& b) { return !(a == b); }

 private:
  static Fact compare(Op op, const Term& a, const Term& b);
};

inline Term choose(const Fact& condition, const Term& if_true, const Term& if_false) {
  return {condition, if_true, if_false};
}

Term call(const std::string& function, const std::vector<Term>& arguments);

// Half-open.
inline Fact in_range(const Term& value, const Term& begin, const Term& end) {
  return begin <= value && value < end;
}

}  // namespace kvproof::proofs
