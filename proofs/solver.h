// The only code that sees Z3.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "proofs/term.h"

namespace kvproof::proofs {

enum class Answer : uint8_t { kImpossible, kPossible, kUnknown };

enum class Products : uint8_t {
  kExact,
  // These two are exact too, and start anew when a query takes long.
  kNone,
  kSome,
  // Treats each product of variables as a new variable. That is quick, and works alike in every Z3.
  // It can only add solutions, so the answer is "impossible" or "unknown", never "possible".
  kOpaque,
};

// Belongs to one thread.
class Solver {
 public:
  // `poll` is called often while a query runs. What it throws stops the query, and leaves `solve`.
  explicit Solver(std::function<void()> poll = {});
  ~Solver();

  // Whether the facts can all hold.
  Answer solve(std::span<const Fact> facts, Products products, std::chrono::milliseconds timeout);
  // In the last solution found, in decimal.
  std::string value_of(const Term& term);
  // To go back to, if a later one turns out to be of no use.
  using Solution = std::shared_ptr<const void>;
  Solution solution() const;
  void return_to(const Solution& solution);
  // As an SMT-LIB script.
  std::string last_query();

  static std::string version();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kvproof::proofs
