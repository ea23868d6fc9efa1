// Whether a model's layout is of a kind that has been compared with vLLM's own, or is a guess.
#pragma once

#include <optional>
#include <string>

#include "cli/model_file.h"
#include "cli/model_keys.h"

namespace kvproof::cli {

// A trait is anything about a deployment that may change its cache: a key that is set, a kind of
// layer, or a flag. Each is verified for one family, but a dtype is for all with the same layers.
inline constexpr char kDtypeTrait[] = "--kv-cache-dtype=";

// `text` may be all of `whole`. Throws InputError.
void note_keys(ModelKeys& whole, ModelKeys& text, Model& model);

std::optional<Guess> guess_about(const Model& model, const Flags& flags);

// Without a pool's size, vLLM refuses a model whose weights fill the card.
std::string command_that_asks_vllm(const Flags& flags, std::optional<int64_t> num_blocks = {});

}  // namespace kvproof::cli
