// Runs launches for those who need more than the first finding: it goes on past the breaking of
// some rules, remembers who wrote what, and gives up on a launch that is too large.
#include <nanobind/stl/array.h>
#include <nanobind/stl/set.h>

#include <algorithm>
#include <deque>
#include <ranges>
#include <set>
#include <stdexcept>

#include "python/bindings.h"
#include "ttir/run/run.h"

namespace kvproof::python {
namespace {

// In the order of Hazard.
constexpr const char* kRuleOfHazard[] = {"TRITON-1", "TRITON-2", "TRITON-5", "TRITON-6"};

// Each pointer becomes a raw one, which may reach all of every storage.
void widen_views(ttir::Launch& launch) {
  for (ttir::Argument& argument : launch.arguments) {
    if (argument.view == ttir::kNone) continue;
    argument.integer = static_cast<int64_t>(launch.address_of(argument.view));
    argument.view = ttir::kNone;
  }
  for (ttir::View& view : launch.views) {
    view.offset_bytes = 0;
    view.shape = {launch.storages[view.storage].bytes / view.element.bytes()};
    view.strides = {1};
  }
}

void drop_assertions(ttir::Launch& launch) {
  auto kernel = std::make_shared<ttir::Kernel>(*launch.kernel);
  for (ttir::Block& block : kernel->blocks) {
    std::erase_if(block.ops, [&](ttir::OpId id) {
      const ttir::Op& op = kernel->ops[id];
      return op.code == ttir::Code::kAssert || op.name == "llvm.intr.assume";
    });
  }
  launch.kernel = std::move(kernel);
}

struct TooManyAccesses : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct RunnerFinding {
  std::string rule;
  std::string detail;
  std::string file;
  int32_t line = 0;
  bool is_in_storage = true;
};

class TritonRunner {
 public:
  explicit TritonRunner(std::optional<int64_t> most_accesses) : accesses_left_(most_accesses) {}

  std::optional<RunnerFinding> run(ttir::Launch launch, const std::set<std::string>& tolerated) {
    if (tolerated.contains("TRITON-1")) widen_views(launch);
    if (tolerated.contains("TRITON-6")) drop_assertions(launch);
    const auto watch = [&](const ttir::Touch& touch) { note(launch, touch); };
    const auto poll = [] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    };
    const std::optional<ttir::Finding> finding =
        ttir::run(launch,
                  {.watch = watch, .poll = poll, .finds_races = !tolerated.contains("TRITON-5")})
            .finding;
    if (!finding) return {};
    const bool is_wrap = finding->hazard == ttir::Hazard::kWrap;
    const ttir::SourceLine place =
        line_of(launch, is_wrap ? finding->overflowed : finding->site.op);
    RunnerFinding found{kRuleOfHazard[static_cast<int>(finding->hazard)], finding->detail,
                        place.file, place.line};
    if (finding->view != ttir::kNone) {
      const ttir::View& view = launch.views[finding->view];
      found.is_in_storage =
          finding->offset_bytes >= -view.offset_bytes &&
          finding->offset_bytes < launch.storages[view.storage].bytes - view.offset_bytes;
    }
    return found;
  }

  // The file, line and program of the last write to a byte.
  std::optional<std::tuple<std::string, int32_t, ttir::Program>> writer_at(uint64_t address) const {
    for (const Write& write : writes_ | std::views::reverse) {
      const auto covers = [&](int64_t offset) {
        return address - write.first - offset < write.bytes;
      };
      if (std::ranges::none_of(write.offsets_bytes, covers)) continue;
      const std::vector<ttir::SourceLine>& lines = write.kernel->ops[write.op].lines;
      if (lines.empty()) break;
      return std::tuple(lines.front().file, lines.front().line, write.program);
    }
    return {};
  }

 private:
  // Beyond this many, the oldest writes are forgotten.
  static constexpr size_t kMostKeptLanes = size_t{1} << 22;

  struct Write {
    std::shared_ptr<const ttir::Kernel> kernel;
    ttir::OpId op;
    ttir::Program program;
    uint64_t first;  // The address of its view.
    uint64_t bytes;
    std::vector<int64_t> offsets_bytes;
  };

  static ttir::SourceLine line_of(const ttir::Launch& launch, ttir::OpId op) {
    const std::vector<ttir::SourceLine>& lines = launch.kernel->ops[op].lines;
    return lines.empty() ? ttir::SourceLine() : lines.front();
  }

  void note(const ttir::Launch& launch, const ttir::Touch& touch) {
    if (accesses_left_) {
      *accesses_left_ -= std::ssize(touch.offsets_bytes);
      if (*accesses_left_ < 0) throw TooManyAccesses(launch.kernel->name);
    }
    const ttir::Op& op = launch.kernel->ops[touch.op];
    if (!op.writes()) return;
    const auto bytes = static_cast<uint64_t>(launch.kernel->type(op.operands[0]).scalar.bytes());
    writes_.push_back({launch.kernel,
                       touch.op,
                       touch.program,
                       launch.address_of(touch.view),
                       bytes,
                       {touch.offsets_bytes.begin(), touch.offsets_bytes.end()}});
    for (kept_lanes_ += touch.offsets_bytes.size(); kept_lanes_ > kMostKeptLanes;
         writes_.pop_front())
      kept_lanes_ -= writes_.front().offsets_bytes.size();
  }

  std::optional<int64_t> accesses_left_;
  std::deque<Write> writes_;
  size_t kept_lanes_ = 0;
};

}  // namespace

void bind_triton_runner(nb::module_& module) {
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing,bugprone-unused-raii): it registers the class.
  nb::exception<TooManyAccesses>(module, "TooManyAccesses");
  nb::class_<RunnerFinding>(module, "TritonFinding")
      .def_ro("rule", &RunnerFinding::rule)
      .def_ro("detail", &RunnerFinding::detail)
      .def_ro("file", &RunnerFinding::file)
      .def_ro("line", &RunnerFinding::line)
      .def_ro("is_in_storage", &RunnerFinding::is_in_storage);
  nb::class_<TritonRunner>(module, "TritonRunner")
      .def(nb::init<std::optional<int64_t>>(), nb::arg("most_accesses").none())
      .def("run", &TritonRunner::run)
      .def("writer_at", &TritonRunner::writer_at);
}

}  // namespace kvproof::python
