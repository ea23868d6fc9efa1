#include "cli/geometry_flags.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "cli/engine_layout.h"
#include "cli/model_families.h"
#include "properties/histories/config_file.h"
#include "properties/histories/presets.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;

// A ring that is too small is for `prove` to refute, so it passes here.
void require_valid(Config config, const std::string& culprit) {
  config.draft_tokens = 0;
  for (const GroupConfig& group : config.groups) {
    if (!group.ring) continue;
    int32_t& ring_tokens = config.groups[*group.ring].ring_tokens;
    ring_tokens = std::max(ring_tokens, group.entry_tokens - 1);
  }
  const absl::Status status = validate(config);
  if (!status.ok()) throw InputError(StrCat(culprit, ": ", std::string(status.message())));
}

// Pooled entries have storage pages of a fixed size. All other pages are what a cell stands for.
void set_cell_tokens(proofs::Layout& layout, Config& config, int32_t tokens) {
  if (config.rank_tokens() % tokens != 0) {
    throw InputError(StrCat("--kernel-block-size: ", tokens, " does not divide the block size, ",
                            config.rank_tokens()));
  }
  for (GroupConfig& group : config.groups) {
    if (!is_paged(group)) continue;
    if (group.entry_tokens <= 1) {
      group.page_tokens = tokens;
    } else if (group.page_tokens % tokens != 0) {  // Smaller cells are joined into pages.
      layout.cell_tokens = tokens;
    }
  }
}

void set_ring_tokens(Config& config, int32_t tokens) {
  if (std::ranges::count(config.groups, GroupKind::kRing, &GroupConfig::kind) == 0) {
    throw InputError("--ring-size: this layout has no ring");
  }
  for (GroupConfig& group : config.groups) {
    if (group.kind == GroupKind::kRing) group.ring_tokens = tokens;
  }
}

Config config_of_model(const Flags& flags) {
  return lay_out(flags.read_model ? *flags.read_model : read_model_file(flags), flags);
}

}  // namespace

Exit run_with_model(Exit (*command)(const Flags&, Console&), Flags flags, Console console) {
  if (flags.model.empty()) return command(flags, console);
  flags.read_model = std::make_shared<const Model>(read_model_file(flags));
  const std::optional<Guess> guess = guess_about(*flags.read_model, flags);
  if (!flags.as_config) console.guess = guess;
  const Exit exit = command(flags, console);
  if (guess) {
    (flags.json || flags.as_config ? console.notes : console.results)
        << "This layout is a guess: " << guess->why << ". To ask vLLM, run:\n  " << guess->command
        << "\n";
  }
  return exit;
}

proofs::Layout layout_of(const Flags& flags, Standalone standalone) {
  proofs::Layout layout{.config = !flags.model.empty() ? config_of_model(flags)
                                  : !flags.config.empty()
                                      ? properties::read_config_file(flags.config)
                                      : properties::find_preset(flags.preset),
                        .any_num_blocks = !flags.model.empty() && !flags.num_blocks};
  if (!flags.model.empty()) require_valid(*layout.config, flags.model);
  const auto change = [&](const char* name, std::optional<int32_t> flag, const auto& apply) {
    if (!flag) return;
    if (layout.config) {
      apply(*layout.config, *flag);
      require_valid(*layout.config, name);
    } else if (std::ranges::count(standalone, name) == 0) {
      throw InputError(
          StrCat(name, " needs a layout; name one with --model, --preset or --config"));
    }
  };
  const auto set = [](int32_t Config::* field) {
    return [=](Config& config, int32_t value) { config.*field = value; };
  };
  const auto elsewhere = [](Config&, int32_t) {};
  change("--block-size", flags.block_size, elsewhere);
  change("--index-bits", flags.index_bits, elsewhere);
  change("--max-num-seqs", flags.max_num_seqs, set(&Config::max_requests));
  change("--max-model-len", flags.max_model_len, set(&Config::max_model_len));
  change("--num-speculative-tokens", flags.num_speculative_tokens, set(&Config::draft_tokens));
  // Either size is valid only with the other. As in vLLM, each rank keeps the block size, so a
  // block spans more tokens.
  const auto deal_to_ranks = [&](Config& config, int32_t /*either*/) {
    const int32_t ranks = flags.decode_context_parallel_size.value_or(config.ranks);
    config.block_tokens = config.rank_tokens() * ranks;
    config.ranks = ranks;
    config.interleave_tokens = flags.cp_kv_cache_interleave_size.value_or(config.interleave_tokens);
  };
  change("--cp-kv-cache-interleave-size", flags.cp_kv_cache_interleave_size, deal_to_ranks);
  change("--decode-context-parallel-size", flags.decode_context_parallel_size, deal_to_ranks);
  change("--ring-size", flags.ring_size, set_ring_tokens);
  change("--kernel-block-size", flags.kernel_block_size,
         [&](Config& config, int32_t tokens) { set_cell_tokens(layout, config, tokens); });
  change("--num-blocks", flags.num_blocks, [](Config& config, int32_t blocks) {
    for (PoolConfig& pool : config.pools) pool.num_blocks = blocks;
  });
  layout.index_bits = flags.index_bits.value_or(layout.index_bits);
  if (layout.config) return layout;
  layout.max_model_len = flags.max_model_len;
  layout.num_blocks = flags.num_blocks;
  layout.ring_tokens = flags.ring_size;
  layout.draft_tokens = flags.num_speculative_tokens;
  return layout;
}

std::optional<std::string> flaw_of(const proofs::Layout& layout) {
  if (layout.cell_tokens) {
    return StrCat("--kernel-block-size: a cell of ", *layout.cell_tokens,
                  " tokens cannot name the pooled group's pages");
  }
  const absl::Status status = validate(*layout.config);
  if (!status.ok())
    return StrCat("--ring-size, --num-speculative-tokens: ", std::string(status.message()));
  for (const PoolConfig& pool : layout.config->pools) {
    const int64_t bytes = pool.num_blocks * std::ranges::max(pool.stride_bytes);
    if (layout.index_bits == 32 && bytes > int64_t{1} << 31) {
      return StrCat("--index-bits: 32 bits cannot address a tensor of ", bytes, " bytes");
    }
  }
  return {};
}

std::optional<Config> config_of(const Flags& flags, Standalone standalone) {
  const proofs::Layout layout = layout_of(flags, standalone);
  if (const auto flaw = layout.config ? flaw_of(layout) : std::nullopt) {
    throw InputError(*flaw + "; `kvproof prove` with these flags shows what goes wrong");
  }
  return layout.config;
}

}  // namespace kvproof::cli
