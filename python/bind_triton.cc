// A Triton kernel and a launch of it. Other parts take a TritonLaunch as a `const ttir::Launch&`.
#include <absl/strings/str_cat.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <stdexcept>

#include "properties/device/device.h"
#include "python/bindings.h"
#include "ttir/launch.h"
#include "ttir/parser.h"
#include "ttir/run/run.h"

namespace kvproof::python {
namespace {

struct TritonKernel {
  std::shared_ptr<const ttir::Kernel> kernel;
};

struct TorchDtype {
  std::string_view name;
  ttir::Scalar element;
  bool is_signed = true;
};

const TorchDtype& torch_dtype(std::string_view name) {
  using enum ttir::Format;
  static constexpr TorchDtype kAll[] = {{"int32", {kInteger, 32}},
                                        {"int64", {kInteger, 64}},
                                        {"float32", {kFloat32, 32}},
                                        {"bfloat16", {kBFloat16, 16}},
                                        {"float16", {kFloat16, 16}},
                                        {"bool", {kInteger, 1}, false},
                                        {"uint8", {kInteger, 8}, false},
                                        {"uint16", {kInteger, 16}, false},
                                        {"uint32", {kInteger, 32}, false},
                                        {"uint64", {kInteger, 64}, false},
                                        {"int8", {kInteger, 8}},
                                        {"int16", {kInteger, 16}},
                                        {"float64", {kFloat64, 64}},
                                        {"float8_e4m3fn", {kE4M3FN, 8}},
                                        {"float8_e4m3fnuz", {kE4M3FNUZ, 8}},
                                        {"float8_e5m2", {kE5M2, 8}},
                                        {"float8_e5m2fnuz", {kE5M2FNUZ, 8}},
                                        {"float8_e8m0fnu", {kOther, 8}},
                                        {"float4_e2m1fn_x2", {kOther, 8}},
                                        {"complex32", {kOther, 32}},
                                        {"complex64", {kOther, 64}},
                                        {"complex128", {kOther, 128}}};
  if (name.starts_with("torch.")) name.remove_prefix(name.find('.') + 1);
  const auto* found = std::ranges::find(kAll, name, &TorchDtype::name);
  if (found != std::end(kAll)) return *found;
  throw ttir::Unsupported(absl::StrCat("a tensor of ", std::string(name)));
}

using ArgumentFields = std::tuple<std::string, ttir::ViewId, nb::object, double>;
using ViewFields = std::tuple<std::string, std::string_view, ttir::StorageId, int64_t,
                              std::vector<int64_t>, std::vector<int64_t>>;
using StorageFields = std::tuple<uint64_t, int64_t, nb::object>;

void require_of_launch(bool holds, const std::string& name, const char* otherwise) {
  if (!holds) throw std::invalid_argument(absl::StrCat(name, " ", otherwise));
}

ttir::View view_of(ViewFields&& fields, const std::vector<ttir::Storage>& storages) {
  auto& [name, dtype_name, storage, offset_bytes, shape, strides] = fields;
  const TorchDtype& dtype = torch_dtype(dtype_name);
  const auto is_negative = [](int64_t number) { return number < 0; };
  require_of_launch(storage >= 0 && storage < std::ssize(storages), name, "names no storage");
  require_of_launch(shape.size() == strides.size(), name, "needs one stride for each dimension");
  require_of_launch(offset_bytes >= 0 && std::ranges::none_of(shape, is_negative) &&
                        std::ranges::none_of(strides, is_negative),
                    name, "has a negative offset, size or stride");
  ttir::View view{
      std::move(name), std::string(dtype.name), dtype.element,     dtype.is_signed, storage,
      offset_bytes,    std::move(shape),        std::move(strides)};
  const int64_t span_bytes = view.span_bytes();
  require_of_launch(span_bytes == 0 || offset_bytes + span_bytes <= storages[storage].bytes,
                    view.name, "reaches past the end of its storage");
  return view;
}

void make_launch(ttir::Launch* place, const TritonKernel& kernel, const ttir::Program& grid,
                 const nb::sequence& arguments, const nb::sequence& views,
                 const nb::sequence& storages) {
  ttir::Launch launch{kernel.kernel, grid};
  const std::string& name = kernel.kernel->name;
  require_of_launch(std::ranges::min(grid) >= 0, name, "has a negative grid");
  launch.storages.reserve(nb::len(storages));
  for (const nb::handle fields : storages) {
    const auto [address, bytes, data] = nb::cast<StorageFields>(fields);
    void* const place_of_data =
        PyLong_AsVoidPtr(data.is(Py_True) ? nb::int_(address).ptr() : data.ptr());
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    launch.storages.push_back({address, bytes, static_cast<std::byte*>(place_of_data)});
  }
  launch.views.reserve(nb::len(views));
  for (const nb::handle fields : views) {
    launch.views.push_back(view_of(nb::cast<ViewFields>(fields), launch.storages));
  }
  launch.arguments.reserve(nb::len(arguments));
  for (const nb::handle fields : arguments) {
    auto [argument, view, integer, real] = nb::cast<ArgumentFields>(fields);
    require_of_launch(view >= ttir::kNone && view < std::ssize(launch.views), argument,
                      "names no view");
    const auto low_bits = static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(integer.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    launch.arguments.push_back({std::move(argument), view, low_bits, real});
  }
  require_of_launch(launch.arguments.size() == launch.kernel->parameters().size(), name,
                    "needs one argument for each parameter");
  new (place) ttir::Launch(std::move(launch));
}

struct TritonRun {
  std::string rule;  // Empty if nothing was found.
  std::string detail;
  ttir::SourceLine place;
  int64_t programs;
  int64_t accesses;
  bool is_whole = true;
};

const char* rule_of_hazard(ttir::Hazard hazard) {
  // In the order of Hazard.
  static constexpr const char* kRules[] = {"TRITON-1", "TRITON-2", "TRITON-5", "TRITON-6"};
  return kRules[static_cast<int>(hazard)];
}

TritonRun run_launch(const ttir::Launch& launch, bool finds_races, bool survives_stray_loads,
                     device::Device* device) {
  ttir::Touched touched;
  int64_t polls = 0;
  const auto poll = [&polls] {
    // Now and then, other threads get their turn.
    if (++polls % 1024 == 0) const nb::gil_scoped_release for_a_moment;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  const auto [finding, is_whole, programs, accesses] =
      ttir::run(launch, {.poll = poll,
                         .finds_races = finds_races,
                         .survives_stray_loads = survives_stray_loads,
                         .touched = device != nullptr ? &touched : nullptr});
  if (device != nullptr) device->noted = {std::move(touched.reads), std::move(touched.writes)};
  if (!finding) return {.programs = programs, .accesses = accesses};
  // The line to mend is that of the overflow.
  const bool is_wrap = finding->hazard == ttir::Hazard::kWrap;
  const ttir::Op& op = launch.kernel->ops[is_wrap ? finding->overflowed : finding->site.op];
  return {rule_of_hazard(finding->hazard),
          finding->detail,
          op.lines.empty() ? ttir::SourceLine() : op.lines.front(),
          programs,
          accesses,
          is_whole};
}

}  // namespace

void bind_triton(nb::module_& module) {
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing,bugprone-unused-raii): it registers the class.
  nb::exception<ttir::Unsupported>(module, "Unsupported");
  nb::class_<TritonKernel>(module, "TritonKernel")
      .def("__init__",
           [](TritonKernel* place, std::string_view text) {
             new (place)
                 TritonKernel{std::make_shared<const ttir::Kernel>(ttir::parse_kernel(text))};
           })
      .def_prop_ro("name", [](const TritonKernel& self) { return self.kernel->name; })
      .def_prop_ro("has_raw_pointers", [](const TritonKernel& self) {
        return std::ranges::count(self.kernel->ops, ttir::Code::kIntegerToPointer,
                                  &ttir::Op::code) > 0;
      });
  nb::class_<ttir::Launch>(module, "TritonLaunch").def("__init__", make_launch);
  nb::class_<TritonRun>(module, "TritonRun")
      .def_ro("rule", &TritonRun::rule)
      .def_ro("detail", &TritonRun::detail)
      .def_prop_ro("file", [](const TritonRun& self) { return self.place.file; })
      .def_prop_ro("line", [](const TritonRun& self) { return self.place.line; })
      .def_ro("programs", &TritonRun::programs)
      .def_ro("accesses", &TritonRun::accesses)
      .def_ro("is_whole", &TritonRun::is_whole);
  module.def("run_launch", run_launch, nb::arg(), nb::arg("finds_races") = true,
             nb::arg("survives_stray_loads") = false, nb::arg("device").none() = nb::none());
}

}  // namespace kvproof::python
