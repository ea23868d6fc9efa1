#include <unistd.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/input.h"
#include "properties/engine/dump.h"
#include "properties/search/errors.h"
#include "properties/search/rules.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

int run_command(const std::vector<nb::bytes>& given) {
  std::vector<std::string> arguments;
  arguments.reserve(given.size());
  for (const nb::bytes& argument : given) arguments.emplace_back(argument.c_str(), argument.size());
  cli::Console console{std::cout, std::cerr, isatty(STDERR_FILENO) != 0};
  const nb::gil_scoped_release for_the_jobs;
  return static_cast<int>(cli::run(std::move(arguments), console, python_host()));
}

using DumpValue = std::tuple<std::vector<int64_t>, std::vector<int64_t>, std::string>;

nb::tuple inspect(const std::map<std::string, DumpValue>& given) {
  contracts::DumpArrays arrays;
  for (const auto& [key, value] : given) {
    arrays[key] = {std::get<0>(value), std::get<1>(value), std::get<2>(value)};
  }
  const contracts::Inspection inspection = contracts::inspect(arrays);
  nb::list findings;
  for (const auto& [rule, group, request, position, count, detail] : inspection.findings) {
    findings.append(nb::make_tuple(rule, group, request, position, count, detail));
  }
  return nb::make_tuple(inspection.text(), findings, !inspection.warnings.empty());
}

void raise_undecided(const std::exception& error) {
  PyErr_SetString(nb::module_::import_("kvproof._outcomes").attr("Undecided").ptr(), error.what());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const cli::InputError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const search::Idle& error) {
    raise_undecided(error);
  } catch (const search::Undecided& error) {
    raise_undecided(error);
  }
}

}  // namespace

NB_MODULE(_core, module) {
  // Lowered kernels live as long as their Triton functions, which Python never frees.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.def("run_command", run_command);
  module.def("inspect", inspect);
  module.def("headline", [](const std::string& rule) { return search::headline(rule); });
  bind_cache(module);
  bind_device(module);
  bind_engine(module);
  bind_formula(module);
  bind_kernel(module);
  bind_manager(module);
  bind_search(module);
  bind_triton(module);
  bind_triton_proof(module);
  bind_triton_runner(module);
  bind_wiring(module);
}

}  // namespace kvproof::python
