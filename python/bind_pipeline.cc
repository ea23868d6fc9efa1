#include "properties/wiring/pipeline.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

using contracts::Plan;

// With the classes of _pipeline_harness.py.
nb::object to_python(const Plan& plan) {
  const nb::module_ harness = nb::module_::import_("kvproof._wiring.harness");
  nb::list steps;
  for (const contracts::ServedStep& step : plan.steps) {
    nb::list rows;
    for (const contracts::ServedRow& row : step.rows) {
      nb::list blocks;
      nb::list runs;
      for (const BlockId block : row.blocks.back()) blocks.append(block.value);
      for (const auto [first, count] : row.prefix.tokens.runs()) {
        runs.append(nb::make_tuple(first, count));
      }
      const auto [salt, adapter] = row.prefix.scope;
      rows.append(harness.attr("Row")(row.request.value, row.batch.table_row,
                                      row.batch.first_position.value, row.batch.token_count, blocks,
                                      row.hit_tokens, runs, nb::make_tuple(salt, adapter)));
    }
    steps.append(rows);
  }
  return harness.attr("Plan")(plan.num_blocks, plan.max_requests, steps);
}

nb::tuple check_pipeline(const nb::callable& run, const std::string& subject, int32_t block_tokens,
                         int32_t max_model_len, int32_t window_tokens, bool is_ring,
                         bool reserves_block_zero, int64_t histories, uint64_t seed,
                         std::chrono::milliseconds shrink_time) {
  const auto run_plan = [&](const Plan& plan) -> std::optional<contracts::PlanFailure> {
    const nb::object outcome = run(to_python(plan));
    if (outcome.is_none()) return {};
    auto [rule, step, text] = nb::cast<std::tuple<std::string, size_t, std::string>>(outcome);
    return contracts::PlanFailure{std::move(rule), step, std::move(text)};
  };
  const contracts::PipelineReport report = contracts::check_pipeline(
      {block_tokens, max_model_len, window_tokens, is_ring, reserves_block_zero},
      {run_plan, subject, histories, seed, shrink_time});
  return nb::make_tuple(report.rule, report.text, to_python(report.failing_plan));
}

}  // namespace

void bind_pipeline(nb::module_& module) { module.def("check_pipeline", check_pipeline); }

}  // namespace kvproof::python
