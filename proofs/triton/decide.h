// Proves a claim, for every program, lane and trip of a loop, or refutes it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "proofs/triton/claim.h"

namespace kvproof::proofs::triton {

enum class Property : uint8_t { kBounds, kOverflow, kPadding, kReserved, kRace };

struct Cell {
  ttir::ViewId view;
  std::vector<int64_t> index;
  int64_t value;
};

// With no more rows than this along the axis, and indices to match, that address does not overflow.
struct SafeSize {
  int64_t rows;
  int64_t bytes;
  int32_t axis = 0;
};

// The executor has shown it, on contents for which all the facts hold.
struct Refutation {
  Property property;
  ttir::OpId access;
  ttir::OpId blamed;  // The operation that overflows, or else the access.
  ttir::ViewId view;
  std::string detail;
  std::vector<Cell> cells;  // Those on which it depends.
  std::optional<SafeSize> safe;
};

enum class Obstacle : uint8_t {
  kTimeOut,
  kApproximation,  // A counterexample needs a value that the prover does not follow.
  kNotReplayed,    // The executor did not show a counterexample.
  kUnsupported,
  kOrder,    // Lanes of one program depend on each other with no barrier between.
  kVacuous,  // The facts cannot all hold, or no access can happen.
  kGuess,    // A counterexample has contents that may not be legal.
};

struct Doubt {
  Obstacle obstacle;
  ttir::OpId op;  // None if it is about the whole launch.
  std::string detail;
  std::optional<Property> property = {};  // If it is about one.
};

// With no refutation and no doubt, the claim is proved.
struct Verdict {
  std::vector<Refutation> refutations;  // In the kernel's order, one for a property and line.
  std::vector<Doubt> doubts;
  int64_t accesses = 0;
  std::vector<ttir::OpId> unreachable;  // Accesses that never happen, at these shapes.
  int64_t queries = 0;

  bool is_proof() const { return refutations.empty() && doubts.empty(); }
};

struct Limits {
  std::chrono::steady_clock::time_point deadline;
  std::function<void()> poll;  // What it throws leaves `decide`.
};

Verdict decide(const Claim& claim, const Limits& limits);

// Whether some access can touch a view at this offset from its first byte, or further. It is false
// only if none can.
bool may_reach(const Claim& claim, ttir::ViewId view, int64_t offset_bytes, const Limits& limits);

}  // namespace kvproof::proofs::triton
