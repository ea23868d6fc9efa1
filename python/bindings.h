// The parts of kvproof._core, which kvproof/_core.pyi describes. Only the package calls them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <memory>

#include "cli/commands.h"

namespace kvproof::python {

namespace nb = nanobind;

// Passes a domain by, which takes every std::exception for its subject's.
struct Interruption {
  std::exception_ptr cause;
};

// A domain as Python holds it. It must be let go of with the GIL.
struct BoundDomain {
  std::shared_ptr<search::AnyDomain> domain;
};

// Of a Trouble of _subjects/running.py.
search::Failure failure_of(const nb::handle& trouble, const std::string& rule);
// These two are of a Subject of _subjects/subject.py.
search::Settings settings_of(const nb::handle& subject);
std::vector<std::string> replay_flags_of(const nb::handle& subject);

// Python's handlers run only when asked. That of Ctrl-C raises KeyboardInterrupt.
inline void run_signal_handlers() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Of a Worker of _subjects/worker.py. It takes the GIL itself.
std::unique_ptr<search::Worker> python_worker(const nb::handle& worker);
// Its functions, and what they return, take the GIL themselves.
cli::Host python_host();

void bind_cache(nb::module_& module);
void bind_device(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_formula(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_manager(nb::module_& module);
void bind_search(nb::module_& module);
void bind_triton(nb::module_& module);
void bind_triton_proof(nb::module_& module);
void bind_triton_runner(nb::module_& module);
void bind_wiring(nb::module_& module);

}  // namespace kvproof::python
