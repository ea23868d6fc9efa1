// The command that proves.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/words.h"
#include "cli/engine_proofs.h"
#include "cli/geometry_flags.h"
#include "cli/input.h"
#include "cli/report.h"
#include "kernels/cpu_device.h"
#include "proofs/prover.h"
#include "proofs/solver.h"
#include "properties/cache/domain.h"
#include "properties/faults/faults.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using nlohmann::ordered_json;
using proofs::Finding;
using proofs::Status;

proofs::Code code_of(const Flags& flags) {
  const auto code =
      flags.fault.empty() ? proofs::shipped_code() : proofs::code_with_fault(flags.fault);
  if (!code) {
    throw InputError(StrCat("--fault: ", flags.fault,
                            " is in code that is tested, not proved; `kvproof check` finds it"));
  }
  return *code;
}

proofs::Effort effort_of(const Flags& flags, Progress& progress) {
  proofs::Effort effort{.jobs = jobs_of(flags)};
  if (flags.seconds) {
    effort.timeout = std::chrono::milliseconds(std::lround(std::min(*flags.seconds, 1e6) * 1000));
  }
  effort.progress = [&progress](int64_t done, int64_t all) {
    progress.show(StrCat(done, " of ", all, " cases"));
  };
  if (flags.smt2.empty()) return effort;
  std::filesystem::create_directories(flags.smt2);
  effort.save_query = [&flags](const std::string& name, const std::string& script) {
    const std::filesystem::path file = std::filesystem::path(flags.smt2) / name;
    if (std::ofstream(file) << script << std::flush) return;
    throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
  };
  return effort;
}

// The fault that makes kvproof's own cache as wrong as this layout, and no other way wrong.
const properties::Fault* fault_like(proofs::Layout layout, const Flags& flags) {
  std::string name = flags.fault;
  if (name.empty() && layout.config && layout.cell_tokens == layout.config->block_tokens) {
    name = "manager-block-table";
    layout.cell_tokens.reset();
  }
  const bool has_other_flaws =
      layout.config ? flaw_of(layout).has_value() : layout.ring_tokens.has_value();
  return has_other_flaws || layout.index_bits != 64 ? nullptr : properties::find_fault(name);
}

// One request that computes as far as the counterexample's position, in pools just large enough.
properties::History reaching(Config config, const proofs::Counterexample& found) {
  const auto position =
      std::ranges::find(found.values, "position", [](auto& one) { return one.first; });
  const auto tokens =
      static_cast<int32_t>(position == found.values.end() ? 1 : position->second + 1);
  config.max_requests = 1;
  const int64_t blocks =
      int64_t{tokens / config.block_tokens + 1 + config.draft_tokens} * config.group_count();
  for (PoolConfig& pool : config.pools) {
    pool.num_blocks = std::min<int64_t>(pool.num_blocks, pool.first_block + blocks);
  }
  const RequestId id{0};
  return {config,
          {Create{id}, Resume{id}, Resize{id, tokens}, Step{{{id, Tokens(TokenRun{0, tokens})}}},
           Close{id}}};
}

// The file of a history that was seen to fail under the fault, or nothing.
std::string save_history(const proofs::Layout& layout, const proofs::Counterexample& found,
                         const properties::Fault& fault, const Flags& flags, Console& console) {
  std::optional<properties::Counterexample> seen;
  if (layout.config) {
    const properties::History history = reaching(*layout.config, found);
    kernels::CpuDevice device(32);
    const auto failure = check_history(history, fault.implementation, device).failure;
    if (failure) seen = {history, *failure};
  } else {
    seen = properties::hunt({.implementation = fault.implementation}, {.histories = 1000})
               .counterexample;
  }
  if (!seen) return "";
  search::Report report;
  add_counterexample(report, *seen, flags, console);
  return report.findings[0].file;
}

struct Outcome {
  Finding finding;
  std::string file;
};

ordered_json to_json(const Outcome& outcome, const properties::Fault* fault) {
  const Finding& finding = outcome.finding;
  ordered_json object = {{"id", finding.obligation->id},
                         {"statement", finding.obligation->statement},
                         {"status", name_of(finding.status)},
                         {"goals", finding.goals},
                         {"counterexample", nullptr}};
  if (finding.status == Status::kUnknown) object["reason"] = finding.doubt;
  if (!finding.counterexample) return object;
  const auto text = [](const std::string& words) {
    return words.empty() ? ordered_json() : ordered_json(words);
  };
  const proofs::Counterexample& found = *finding.counterexample;
  ordered_json& example = object["counterexample"] = {
      {"group", text(found.subject)}, {"other_groups", found.other_subjects},
      {"detail", found.failure},      {"fix", text(found.fix)},
      {"file", text(outcome.file)},   {"fault", text(outcome.file.empty() ? "" : fault->name)}};
  for (const auto& [name, value] : found.values) example["values"][name] = value;
  return object;
}

void print(const Outcome& outcome, const properties::Fault* fault, std::ostream& out) {
  const Finding& finding = outcome.finding;
  const char* status = finding.status == Status::kProved    ? "proved"
                       : finding.status == Status::kRefuted ? "REFUTED"
                                                            : "UNKNOWN";
  out << absl::StrFormat("%-7s  %-26s  %s\n", status, finding.obligation->id,
                         finding.obligation->statement);
  if (finding.status == Status::kUnknown) out << "  " << finding.doubt << "\n";
  if (!finding.counterexample) return;
  const proofs::Counterexample& found = *finding.counterexample;
  const auto quote = [](std::string* text, const std::string& name) {
    *text += properties::quoted(name);
  };
  out << "  "
      << (found.subject.empty() ? "" : StrCat("group ", properties::quoted(found.subject), ": "))
      << found.failure << "\n"
      << "  where " << absl::StrJoin(found.values, ", ", absl::PairFormatter(" = ")) << "\n";
  if (!found.other_subjects.empty()) {
    out << "  also refuted for " << absl::StrJoin(found.other_subjects, ", ", quote) << "\n";
  }
  if (!found.fix.empty()) out << "  fix: " << found.fix << "\n";
  if (outcome.file.empty()) return;
  out << "  replay: kvproof replay " << shell_word(outcome.file) << " --fault " << fault->name
      << "\n";
}

std::string scope_words(const proofs::Layout& layout) {
  if (!layout.config) {
    const bool narrowed =
        layout.max_model_len || layout.num_blocks || layout.ring_tokens || layout.draft_tokens;
    return narrowed ? "every geometry with the sizes given" : "every geometry";
  }
  return StrCat(with_commas(layout.config->block_tokens), "-token blocks and contexts of ",
                with_commas(layout.config->max_model_len),
                layout.any_num_blocks ? ", in pools of any size" : "");
}

// With 64 bits, the unit makes no difference.
std::string offset_words(const proofs::Layout& layout) {
  if (layout.index_bits == 64) return "";
  return StrCat(
      ", with ", layout.index_bits, "-bit offsets in ",
      layout.element_bytes == 1 ? "bytes" : StrCat("elements of ", layout.element_bytes, " bytes"));
}

proofs::Layout layout_to_prove(const std::optional<EngineProofs>& engine, const Flags& flags) {
  proofs::Layout layout =
      engine ? proofs::Layout{engine->config}
             : layout_of(flags, {"--max-model-len", "--num-blocks", "--num-speculative-tokens",
                                 "--ring-size", "--index-bits"});
  layout.element_bytes = flags.element_bytes.value_or(1);
  return layout;
}

}  // namespace

Exit prove(const Flags& flags, Console& console) {
  Progress progress = console.progress();
  if (flags.element_bytes && flags.index_bits != 32) {
    throw InputError("--element-bytes needs --index-bits 32, since no offset overflows 64 bits");
  }
  const std::optional<EngineProofs> engine = engine_proofs(flags);
  const proofs::Layout layout = layout_to_prove(engine, flags);
  const std::vector<Finding> findings =
      engine && !engine->config ? std::vector<Finding>()
                                : proofs::prove(proofs::obligations(), layout, code_of(flags),
                                                effort_of(flags, progress));
  const properties::Fault* fault = fault_like(layout, flags);
  std::vector<Outcome> outcomes;
  for (const Finding& finding : findings) {
    const bool may_have_history = finding.counterexample && fault != nullptr;
    outcomes.push_back({finding, may_have_history ? save_history(layout, *finding.counterexample,
                                                                 *fault, flags, console)
                                                  : ""});
  }
  const double seconds = progress.seconds();
  progress.erase();

  const auto count = [&](Status status) {
    return std::ranges::count(findings, status, &Finding::status) +
           (engine ? engine->count(status) : 0);
  };
  if (!flags.fault.empty() && count(Status::kProved) == std::ssize(findings)) {
    console.notes << "kvproof: " << flags.fault << " does no harm to the groups of this layout\n";
  }
  if (flags.json) {
    ordered_json object = {{"solver", proofs::Solver::version()}, {"seconds", seconds}};
    object["offsets"] = {{"bits", layout.index_bits},
                         {"unit", layout.element_bytes == 1 ? "bytes" : "elements"},
                         {"element_bytes", layout.element_bytes}};
    object["obligations"] = ordered_json::array();
    for (const Outcome& outcome : outcomes)
      object["obligations"].push_back(to_json(outcome, fault));
    if (engine) engine->add_to(object);
    print_json(object, console);
  } else {
    // What needs attention comes last, where a terminal shows it.
    for (const Status status : {Status::kProved, Status::kUnknown, Status::kRefuted}) {
      for (const Outcome& outcome : outcomes) {
        if (outcome.finding.status == status) print(outcome, fault, console.results);
      }
      if (engine) engine->print(status, console.results);
    }
    console.results << absl::StrFormat(
        "%d proved, %d refuted, %d unknown, for %s (%.1f s, %s)\n", count(Status::kProved),
        count(Status::kRefuted), count(Status::kUnknown),
        engine ? engine->scope : scope_words(layout) + offset_words(layout), seconds,
        proofs::Solver::version());
  }
  return count(Status::kRefuted) > 0   ? Exit::kViolation
         : count(Status::kUnknown) > 0 ? Exit::kUndecided
                                       : Exit::kHolds;
}

}  // namespace kvproof::cli
