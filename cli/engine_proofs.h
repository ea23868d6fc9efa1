// What `prove` gets from an engine: its layout, and the verdicts on its runner's Triton kernels.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <ostream>
#include <string>

#include "cli/commands.h"
#include "kvproof/config.h"
#include "proofs/prover.h"

namespace kvproof::cli {

struct EngineProofs {
  std::optional<Config> config;  // Of the groups whose kinds the address formulas have.
  std::string scope;
  nlohmann::ordered_json answer;

  // Of the kernels. A group that is left out counts as unknown.
  int64_t count(proofs::Status status) const;
  void print(proofs::Status status, std::ostream& out) const;
  void add_to(nlohmann::ordered_json& report) const;
};

// None if the flags name no engine.
std::optional<EngineProofs> engine_proofs(const Flags& flags);

}  // namespace kvproof::cli
