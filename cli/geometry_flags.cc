#include "cli/geometry_flags.h"

#include "cli/config_file.h"
#include "properties/presets.h"

namespace kvproof::cli {

std::optional<Config> config_of(const Flags& flags) {
  std::optional<Config> config =
      flags.config.empty() ? properties::find_preset(flags.preset) : read_config_file(flags.config);
  if (!config) return {};
  const auto require_valid = [&](const std::string& flag) {
    const absl::Status status = validate(*config);
    if (!status.ok()) throw InputError(flag + ": " + std::string(status.message()));
  };
  if (flags.max_model_len) config->max_model_len = *flags.max_model_len;
  require_valid("--max-model-len");
  for (PoolConfig& pool : config->pools)
    pool.num_blocks = flags.num_blocks.value_or(pool.num_blocks);
  require_valid("--num-blocks");
  return config;
}

}  // namespace kvproof::cli
