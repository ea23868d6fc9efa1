// What each layer of a Hugging Face model keeps, on one tensor-parallel rank.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "kvproof/config.h"

namespace kvproof::cli {

// All the layers of a kind are one group. Pools are not set, nor pages unless the model fixes them.
struct Model {
  int32_t max_model_len = 0;
  std::vector<GroupConfig> attention;  // At least one.
  std::vector<GroupConfig> drafter;    // Those of its kinds that the model itself lacks.
  GroupConfig index{.layers = 0};
  GroupConfig state{.layers = 0};
  std::string dtype;  // A plain one, after the checkpoint has had its say.

  // What model_families.h goes by.
  std::string family;
  std::set<std::string> traits;
  std::set<std::string> keys;  // One that is null stands as "key=null".
  std::shared_ptr<const Model> drafter_alone;
};

// Of `flags.model`. Throws InputError.
Model read_model_file(const Flags& flags);

}  // namespace kvproof::cli
