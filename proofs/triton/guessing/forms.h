// A kernel's integers as sums, in which the launch's scalars are numbers. They ignore overflow and
// lanes' positions, and so serve only to guess: nothing that is proved rests on them.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "ttir/launch.h"

namespace kvproof::proofs::triton::guessing {

using ttir::kNone;
using ttir::ViewId;
using AtomId = int32_t;

// An operand that is a constant or one of the launch's scalars. Growth may give it another value.
struct Operand {
  ttir::OpId op;
  size_t place;
  int64_t value;
};

struct Summand {
  AtomId atom = kNone;  // None in a plain number.
  int64_t times = 0;
  std::vector<Operand> factors;  // Of `times`.
};

using Form = std::vector<Summand>;
// A form with like summands merged, and none that is zero.
using Sum = std::map<AtomId, int64_t>;

enum class Kind : uint8_t {
  kProgram,    // `number` is the grid's axis.
  kLane,       // `number` is how many there are.
  kCounter,    // Of a loop. The parts are its start and its end.
  kCell,       // Of `view`. The part is its offset in bytes.
  kQuotient,   // Of the part, by `number`.
  kRemainder,  // The same.
  kLeast,      // Of the parts.
  kEither,     // One of the parts.
  kUnknown,
};

struct Atom {
  Kind kind = Kind::kUnknown;
  int64_t number = 0;
  ViewId view = kNone;
  std::vector<Form> parts;
};

class Atoms {
 public:
  // Atoms that are written alike get one id.
  Form form_of(Atom atom);
  const Atom& operator[](AtomId id) const { return all_[id]; }
  bool is(AtomId id, Kind kind) const { return id != kNone && all_[id].kind == kind; }
  // Whether it is computed from a cell, or counts up to one.
  bool has_cell(AtomId id) const;
  bool has_cell(const Sum& sum) const;
  // The forms that it may be, with no kLeast or kEither in them.
  std::vector<Form> alternatives(const Form& form) const;

 private:
  std::deque<Atom> all_;
  std::vector<bool> with_cell_;
  std::map<std::tuple<Kind, int64_t, ViewId, std::vector<Sum>>, AtomId> ids_;
};

// The most that a sum can be, if no atom is negative. None if that is not known.
struct Tops {
  const Atoms& atoms;
  ttir::Program grid;
  std::function<std::optional<int64_t>(ViewId)> of_cells;
  mutable std::map<AtomId, std::optional<int64_t>> found = {};

  std::optional<int64_t> of(AtomId id) const;
  std::optional<int64_t> of(const Sum& sum) const;
};

Sum sum_of(const Form& form);
// `a` plus `times` `b`.
Sum plus(Sum a, const Sum& b, int64_t times);
Form plus(Form a, const Form& b, int64_t times = 1);
Form scaled(Form form, const Summand& number);
int64_t number_in(const Sum& sum);
Sum without(Sum sum, AtomId atom);
// None if it has an atom.
std::optional<int64_t> as_number(const Form& form);
// It stops at the ends of the type, so that a hash's constants do no harm.
int64_t capped_product(int64_t a, int64_t b);
int64_t capped_sum(int64_t a, int64_t b);

}  // namespace kvproof::proofs::triton::guessing
