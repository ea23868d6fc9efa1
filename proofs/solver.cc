#include "proofs/solver.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <z3++.h>

#include <algorithm>
#include <future>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace kvproof::proofs {
namespace {

class Translation {
 public:
  // Z3 does badly with its own division by a variable. So in a query, each such division gets a
  // quotient and a remainder, and their definition is added to `definitions`.
  Translation(z3::context& context, z3::expr_vector* definitions)
      : context_(context), definitions_(definitions) {}

  z3::expr operator()(const NodePointer& node) {
    const auto known = done_.find(node.get());
    return known != done_.end() ? known->second
                                : done_.emplace(node.get(), translate(*node)).first->second;
  }

 private:
  z3::expr translate(const Node& node) {
    std::vector<z3::expr> of;
    of.reserve(node.operands.size());
    for (const NodePointer& operand : node.operands) of.push_back((*this)(operand));
    switch (node.op) {
      case Op::kNumber:
        return context_.int_val(node.value);
      case Op::kVariable:
        return context_.int_const(node.name.c_str());
      case Op::kAdd:
        return of[0] + of[1];
      case Op::kSubtract:
        return of[0] - of[1];
      case Op::kMultiply:
        return of[0] * of[1];
      case Op::kDivide:
        return divide(of[0], of[1]).first;
      case Op::kRemainder:
        return divide(of[0], of[1]).second;
      case Op::kChoose:
        return z3::ite(of[0], of[1], of[2]);
      case Op::kCall: {
        const std::vector<z3::sort> sorts(of.size(), context_.int_sort());
        const auto count = static_cast<unsigned>(of.size());
        return context_.function(node.name.c_str(), count, sorts.data(), context_.int_sort())(
            count, of.data());
      }
      case Op::kLess:
        return of[0] < of[1];
      case Op::kEqual:
        return of[0] == of[1];
      case Op::kNot:
        return !of[0];
      case Op::kAnd:
        return of[0] && of[1];
      case Op::kTruth:
        break;
    }
    return context_.bool_val(node.value != 0);
  }

  std::pair<z3::expr, z3::expr> divide(const z3::expr& a, const z3::expr& b) {
    if (definitions_ == nullptr || b.is_numeral()) return {a / b, z3::mod(a, b)};
    const auto [number, is_new] = divisions_.try_emplace({a.id(), b.id()}, divisions_.size());
    const std::string suffix = std::to_string(number->second);
    const z3::expr quotient = context_.int_const(("quotient." + suffix).c_str());
    const z3::expr remainder = context_.int_const(("remainder." + suffix).c_str());
    if (is_new) {
      definitions_->push_back(
          z3::implies(b > 0, a == quotient * b + remainder && 0 <= remainder && remainder < b));
    }
    return {quotient, remainder};
  }

  z3::context& context_;
  z3::expr_vector* definitions_;
  std::map<const Node*, z3::expr> done_;
  std::map<std::pair<unsigned, unsigned>, size_t> divisions_;
};

// Multiplies everything out, and puts a new variable in the place of each product of variables.
// Z3's own expansion is not canonical in every version.
class Linearization {
 public:
  z3::expr operator()(const z3::expr& formula) {
    if (formula.is_bool()) return with_linear_operands(formula);
    z3::context& context = formula.ctx();
    z3::expr sum = context.int_val(0);
    for (const auto& [factors, coefficient] : expanded(formula)) {
      sum = sum + (factors.empty() ? coefficient
                   : factors.size() == 1
                       ? coefficient * atoms_.at(*factors.begin())
                       : coefficient * context.int_const(absl::StrJoin(factors, "*").c_str()));
    }
    return sum;
  }

 private:
  // From the names of a monomial's factors to its coefficient.
  using Polynomial = std::map<std::multiset<std::string>, z3::expr>;

  static void add(Polynomial& sum, const std::multiset<std::string>& factors,
                  const z3::expr& coefficient) {
    const auto [term, is_new] = sum.try_emplace(factors, coefficient);
    if (!is_new) term->second = term->second + coefficient;
  }

  const Polynomial& expanded(const z3::expr& term) {
    const auto known = polynomials_.find(term.id());
    return known != polynomials_.end()
               ? known->second
               : polynomials_.emplace(term.id(), expand(term)).first->second;
  }

  Polynomial expand(const z3::expr& term) {
    if (term.is_numeral()) return {{{}, term}};
    const Z3_decl_kind op = term.decl().decl_kind();
    Polynomial result;
    if (op == Z3_OP_ADD || op == Z3_OP_SUB) {
      result = expanded(term.arg(0));
      for (const auto& [factors, coefficient] : expanded(term.arg(1))) {
        add(result, factors, op == Z3_OP_ADD ? coefficient : -coefficient);
      }
    } else if (op == Z3_OP_MUL) {
      for (const auto& [left, left_coefficient] : expanded(term.arg(0))) {
        for (const auto& [right, coefficient] : expanded(term.arg(1))) {
          std::multiset<std::string> factors = right;
          factors.insert(left.begin(), left.end());
          add(result, factors, left_coefficient * coefficient);
        }
      }
    } else {
      const std::string name =
          term.is_const() ? term.decl().name().str() : absl::StrCat("term.", term.id());
      atoms_.emplace(name, with_linear_operands(term));
      add(result, {name}, term.ctx().int_val(1));
    }
    return result;
  }

  z3::expr with_linear_operands(const z3::expr& formula) {
    z3::expr_vector operands(formula.ctx());
    for (unsigned at = 0; at < formula.num_args(); ++at) {
      operands.push_back(formula.arg(at).is_numeral() ? formula.arg(at) : (*this)(formula.arg(at)));
    }
    return formula.decl()(operands);
  }

  std::map<unsigned, Polynomial> polynomials_;
  std::map<std::string, z3::expr> atoms_;
};

// Z3 has no callback, so it runs on a thread of its own while this one polls.
z3::check_result check_while_polling(z3::solver& query, const std::function<void()>& poll) {
  constexpr std::chrono::milliseconds kPeriod(20);
  std::future<z3::check_result> result =
      std::async(std::launch::async, [&] { return query.check(); });
  const auto is_running = [&] { return result.wait_for(kPeriod) != std::future_status::ready; };
  {
    // An interrupt that comes before the check has begun is lost, so it is repeated.
    const absl::Cleanup stop = [&] {
      while (is_running()) Z3_solver_interrupt(query.ctx(), query);
    };
    poll();
    while (is_running()) poll();
  }
  return result.get();
}

}  // namespace

struct Solver::State {
  std::function<void()> poll;
  z3::context context;
  std::optional<z3::solver> query;
  std::shared_ptr<const z3::model> solution;
};

Solver::Solver(std::function<void()> poll) : state_(std::make_unique<State>()) {
  state_->poll = std::move(poll);
}
Solver::~Solver() = default;

Answer Solver::solve(std::span<const Fact> facts, Products products,
                     std::chrono::milliseconds timeout) {
  z3::context& context = state_->context;
  z3::expr_vector all(context);
  Translation translation(context, &all);
  for (const Fact& fact : facts) all.push_back(translation(fact.node));
  const z3::expr formula = z3::mk_and(all);

  const bool is_linear = products == Products::kOpaque;
  const z3::expr asked = is_linear ? Linearization()(formula).simplify() : formula;

  // The time for one linear query varies widely with Z3's seed and with what it did before.
  // So an attempt that takes long makes way for one with another seed and twice the time.
  constexpr int64_t kFirstAttemptMilliseconds = 500;
  int64_t left = std::max<int64_t>(timeout.count(), 1);
  int64_t attempt = products == Products::kExact ? left : kFirstAttemptMilliseconds;
  z3::check_result result = z3::unknown;
  for (unsigned seed = 0; result == z3::unknown && left > 0;
       ++seed, left -= attempt, attempt *= 2) {
    z3::solver& query = state_->query.emplace(context, z3::solver::simple());
    query.set("timeout", static_cast<unsigned>(std::min(attempt, left)));
    query.set("random_seed", seed);
    // Z3's older arithmetic is often ten times as fast on addresses, and sometimes lost.
    const bool tries_both = products == Products::kNone || products == Products::kSome;
    if (tries_both && (seed % 2 == 0) == (products == Products::kNone)) {
      query.set("arith.solver", 2U);
    }
    // Otherwise Z3 takes SIGINT for itself, and only answers "unknown".
    query.set("ctrl_c", false);
    query.add(asked);
    result = state_->poll ? check_while_polling(query, state_->poll) : query.check();
  }
  if (result != z3::sat) return result == z3::unsat ? Answer::kImpossible : Answer::kUnknown;
  if (is_linear) return Answer::kUnknown;
  state_->solution = std::make_shared<const z3::model>(state_->query->get_model());
  return Answer::kPossible;
}

std::string Solver::value_of(const Term& term) {
  const z3::expr value =
      state_->solution->eval(Translation(state_->context, nullptr)(term.node), true);
  return value.get_decimal_string(0);
}

Solver::Solution Solver::solution() const { return state_->solution; }

void Solver::return_to(const Solution& solution) {
  state_->solution = std::static_pointer_cast<const z3::model>(solution);
}

std::string Solver::last_query() { return state_->query->to_smt2(); }

std::string Solver::version() {
  unsigned numbers[4] = {};
  Z3_get_version(&numbers[0], &numbers[1], &numbers[2], &numbers[3]);
  return absl::StrCat("Z3 ", numbers[0], ".", numbers[1], ".", numbers[2]);
}

}  // namespace kvproof::proofs
