#include "properties/search/library.h"
#include "properties/wiring/domain.h"
#include "properties/wiring/history_file.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

using wiring::Plan;

// With the classes of _wiring/steps.py.
nb::object to_python(const Plan& plan, const wiring::Shape& shape) {
  const nb::module_ classes = nb::module_::import_("kvproof._wiring.steps");
  const nb::object range = nb::module_::import_("builtins").attr("range");
  const int32_t cell_tokens = shape.policy.cell_tokens();
  nb::list steps;
  nb::list copies;
  for (const wiring::PlannedStep& step : plan.steps) {
    nb::list pairs;
    for (const wiring::Copy& copy : step.copies) {
      pairs.append(nb::make_tuple(copy.source.value, copy.destination.value));
    }
    copies.append(pairs);
    nb::list rows;
    for (const wiring::PlannedRow& row : step.rows) {
      nb::list blocks;
      nb::list runs;
      for (const BlockId block : row.blocks.back()) blocks.append(block.value);
      for (const auto [first, count] : row.prefix.tokens.runs()) {
        runs.append(nb::make_tuple(first, count));
      }
      const auto [salt, adapter] = row.prefix.scope;
      const auto [begin, end] = readable(shape, row);
      rows.append(classes.attr("Row")(row.request.value, row.batch.table_row,
                                      row.batch.first_position.value, row.batch.token_count, blocks,
                                      range(begin.value + cell_tokens - 1, end.value, cell_tokens),
                                      runs, nb::make_tuple(salt, adapter), row.batch.draft_tokens));
    }
    steps.append(rows);
  }
  return classes.attr("Plan")(plan.num_blocks, plan.max_requests, steps, copies);
}

// These are of a Wiring of _wiring/check.py.
wiring::Shape shape_of(const nb::handle& subject) {
  const auto size = [&](const char* name) { return nb::cast<int32_t>(subject.attr(name)); };
  return {size("block_tokens"),
          size("max_model_len"),
          {.window_tokens = size("window_tokens"),
           .entry_tokens = size("entry_tokens"),
           .ring_tokens = size("ring_tokens")},
          size("null_block") == 0,
          size("draft_tokens"),
          size("ranks"),
          size("interleave_tokens")};
}

BoundDomain wiring_domain(const nb::object& subject) {
  const wiring::Shape shape = shape_of(subject);
  const auto name = nb::cast<std::string>(subject.attr("name"));
  const auto run = [=](const Plan& plan,
                       const wiring::Subject::Begin& begin) -> std::optional<search::Failure> {
    const nb::object outcome = subject.attr("run")(
        to_python(plan, shape), nb::cpp_function([&](size_t step) { begin(step); }));
    if (outcome.is_none()) return {};
    return failure_of(outcome[1], nb::cast<std::string>(outcome[0]));
  };
  const auto methods = [=] {
    return nb::cast<std::vector<std::string>>(subject.attr("methods")());
  };
  return {wiring::wiring_domain(
      {name, shape, run, settings_of(subject), replay_flags_of(subject), methods})};
}

nb::object failing_plan(const nb::handle& subject, const search::Conclusion& conclusion) {
  const wiring::Shape shape = shape_of(subject);
  return to_python(
      wiring::plan_of(wiring::read_history_text(conclusion.finding.value().history, "", shape)),
      shape);
}

}  // namespace

void bind_wiring(nb::module_& module) {
  module.def("wiring_domain", wiring_domain);
  module.def("failing_plan", failing_plan);
}

}  // namespace kvproof::python
