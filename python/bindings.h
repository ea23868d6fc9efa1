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

#include "properties/manager/manager_target.h"

namespace kvproof::python {

namespace nb = nanobind;

// For `--subject`. It and what it returns take the GIL themselves.
std::unique_ptr<campaigns::ManagerHost> host_manager(const std::string& subject);

managers::Declaration to_declaration(const nb::handle& object);
// Of what `run_manager` returns.
managers::Verdict to_verdict(const nb::handle& fields);

void bind_cache(nb::module_& module);
void bind_formula(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_manager(nb::module_& module);
void bind_pipeline(nb::module_& module);

}  // namespace kvproof::python
