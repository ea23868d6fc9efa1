#include "proofs/prover.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

using proofs::Fact;
using proofs::Proof;
using proofs::Term;

proofs::Finding decide_interruptibly(const std::vector<proofs::Goal>& goals,
                                     std::chrono::milliseconds timeout) {
  const nb::gil_scoped_release for_other_threads;
  return proofs::decide(goals, {.timeout = timeout, .poll = run_signal_handlers});
}

nb::tuple prove(const nb::callable& obligation, std::chrono::milliseconds timeout) {
  const proofs::Finding finding =
      decide_interruptibly(Proof::unfold([&](Proof& /*proof*/) { obligation(); }), timeout);
  const proofs::Counterexample found = finding.counterexample.value_or(proofs::Counterexample{});
  return nb::make_tuple(name_of(finding.status), finding.goals,
                        finding.counterexample ? found.failure : finding.doubt, found.values);
}

void bind_terms(nb::module_& module) {
  nb::class_<Fact>(module, "Fact")
      .def(nb::init<bool>())
      .def("__invert__", [](const Fact& fact) { return !fact; })
      .def("__and__", [](const Fact& a, const Fact& b) { return a && b; })
      .def("__or__", [](const Fact& a, const Fact& b) { return a || b; });
  nb::class_<Term>(module, "Term")
      .def(nb::init_implicit<int64_t>())
      .def("__add__", [](const Term& a, const Term& b) { return a + b; })
      .def("__sub__", [](const Term& a, const Term& b) { return a - b; })
      .def("__mul__", [](const Term& a, const Term& b) { return a * b; })
      .def("__floordiv__", [](const Term& a, const Term& b) { return a / b; })
      .def("__mod__", [](const Term& a, const Term& b) { return a % b; })
      .def("__lt__", [](const Term& a, const Term& b) { return a < b; })
      .def("__le__", [](const Term& a, const Term& b) { return a <= b; })
      .def("equals", [](const Term& a, const Term& b) { return a == b; });
}

}  // namespace

// All but `prove` act on the path that is being unfolded.
void bind_formula(nb::module_& module) {
  bind_terms(module);
  // Not an Exception, so that a formula's own `except` lets it pass.
  const nb::exception<proofs::DeadEnd> dead_end(module, "DeadEnd", PyExc_BaseException);
  module.def("prove", prove);
  module.def("any_value", [](const std::string& name, const Term& least, const Term& most) {
    return Proof::current().any(name, least, most);
  });
  module.def("assume", [](const Fact& fact) { Proof::current().assume(fact); });
  module.def("branch", [](const Fact& fact) { return Proof::current().branch(fact); });
  module.def("require", [](const Fact& fact, std::string text, std::vector<Term> terms) {
    Proof::current().require(fact, {std::move(text), std::move(terms)});
  });
  module.def("claim", [](const Fact& fact, std::string text, std::vector<Term> terms) {
    Proof::current().claim(fact, {std::move(text), std::move(terms)});
  });
}

}  // namespace kvproof::python
