#include "cli/engine_proofs.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "cli/engines.h"
#include "properties/histories/config_file.h"

namespace kvproof::cli {
namespace {

bool has_status(const nlohmann::ordered_json& kernel, proofs::Status status) {
  return kernel.at("status") == proofs::name_of(status);
}

}  // namespace

int64_t EngineProofs::count(proofs::Status status) const {
  const auto has_it = [&](const auto& kernel) { return has_status(kernel, status); };
  return std::ranges::count_if(answer.at("kernels"), has_it) +
         (status == proofs::Status::kUnknown ? std::ssize(answer.at("left_out")) : 0);
}

void EngineProofs::print(proofs::Status status, std::ostream& out) const {
  for (const auto& kernel : answer.at("kernels")) {
    if (has_status(kernel, status)) out << kernel.at("text").get<std::string>() << "\n";
  }
  if (status != proofs::Status::kUnknown) return;
  for (const std::string group : answer.at("left_out"))
    out << "UNKNOWN  not proved: " << group << "\n";
}

void EngineProofs::add_to(nlohmann::ordered_json& report) const {
  report["engine"] = answer.at("layout").at("engine");
  report["kernels"] = answer.at("kernels");
  report["not_proved"] = answer.at("left_out");
}

std::optional<EngineProofs> engine_proofs(const Flags& flags) {
  if (!flags.subject.is_engine()) return {};
  EngineProofs proofs{.answer = ask_engine(flags, "prove")};
  proofs.scope = proofs.answer.at("scope");
  const auto& config = proofs.answer.at("config");
  if (config.is_null()) return proofs;
  try {
    files::read_json_text("the engine's layout", config.dump(), [&](const files::Field& root) {
      proofs.config = properties::read_config(root);
    });
  } catch (const InputError& refusal) {
    // The user did not write this config, and the kernels' verdicts hold without it.
    proofs.answer.at("left_out")
        .push_back(absl::StrCat("the address formulas, which do not hold such sizes. A shorter "
                                "context or fewer running requests may fit (",
                                refusal.what(), ")"));
  }
  return proofs;
}

}  // namespace kvproof::cli
