// Gives each of a kernel's integers and pointers its form.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "proofs/triton/guessing/forms.h"

namespace kvproof::proofs::triton::guessing {

struct Pointer {
  ViewId view;
  Form offset_bytes;
};

// The operands that hand a value to a block's argument, or to the result of a branch or loop.
std::vector<ttir::ValueId> handed_to(const ttir::Kernel& kernel, ttir::ValueId value);
// Past the operations that change only its shape or its width.
ttir::ValueId origin_of(const ttir::Kernel& kernel, ttir::ValueId value);

// The one that starts nearest below an address, of those that span it. There may be none.
ViewId view_at(const ttir::Launch& launch, uint64_t address);
// Whether it is one of the launch's scalars, and not a constant.
bool is_scalar(const ttir::Kernel& kernel, const Operand& operand);

class Reader {
 public:
  // A load from one of the views in `fixed` gives the number beside it.
  Reader(const ttir::Launch& launch, Atoms& atoms, std::map<ViewId, int64_t> fixed)
      : launch_(launch), kernel_(*launch.kernel), atoms_(atoms), fixed_(std::move(fixed)) {}

  Form form(ttir::ValueId value);
  Form operand(ttir::OpId op, size_t place);
  // All that it may be, as far as that is known.
  std::vector<Pointer> pointers(ttir::ValueId value);
  // Sums that are at most zero wherever the access is made.
  std::vector<Sum> guards(const ttir::Op& access);

 private:
  Form of_argument(ttir::ValueId value);
  Form of_result(ttir::ValueId value);
  Form of_arithmetic(ttir::OpId id);
  Form of_load(const ttir::Op& load);
  Form either(const std::vector<ttir::ValueId>& values);
  Form divided(Kind kind, const Form& dividend, int64_t divisor);
  Form difference(const Form& a, const Form& b);
  Form unknown(ttir::ValueId value);
  // What the trips so far have added to a value that a loop carries, if each adds a number.
  std::optional<Form> advance(ttir::ValueId carried);
  std::vector<Pointer> find_pointers(ttir::ValueId value);
  std::vector<Pointer> at_address(const Form& address);
  void add_guards(ttir::ValueId condition, bool holds, std::vector<Sum>& guards, int depth = 0);

  const ttir::Launch& launch_;
  const ttir::Kernel& kernel_;
  Atoms& atoms_;
  std::map<ViewId, int64_t> fixed_;
  std::map<ttir::ValueId, Form> forms_;
  std::map<ttir::ValueId, std::vector<Pointer>> pointers_;
};

}  // namespace kvproof::proofs::triton::guessing
