// Which layers of a Hugging Face config keep what, going by its keys.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cli/input.h"

namespace kvproof::cli {

enum class Layer : uint8_t { kFull, kWindow, kState, kUncached };

// These throw InputError.
std::vector<Layer> read_layers(Object& model);
// None if it is absent, null, zero or switched off.
std::optional<int32_t> read_window(Object& model);

// The layers with an indexer of their own, which others may share.
int32_t count_indexers(Object& model, const std::vector<Layer>& layers);

// Refuses a key that speaks of a cache which nothing here models, so that such a layer is never
// taken for full attention.
void refuse_foreign_layers(Object& model);
// The same for the keys of states and of indexers, where none was recognised.
void refuse_unread_keys(Object& model, bool has_states, bool has_indexer);

}  // namespace kvproof::cli
