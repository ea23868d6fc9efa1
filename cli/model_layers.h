// Which layers of a Hugging Face config keep what, going by its keys.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cli/model_keys.h"

namespace kvproof::cli {

inline constexpr int32_t kMostLayers = 4096;

enum class Layer : uint8_t { kFull, kWindow, kChunk, kState, kFullAndState, kUncached };

// A layer with both counts as full, and as a state.
int32_t count_layers(const std::vector<Layer>& layers, Layer kind);

// These throw InputError.
std::vector<Layer> read_layers(ModelKeys& model);
// None if it is absent, null, zero or switched off.
std::optional<int32_t> read_window(Object& model);

// The layers with an indexer of their own, which others may share.
int32_t count_indexers(Object& model, const std::vector<Layer>& layers);

// Refuses a key that speaks of a cache which nothing here models, so that such a layer is never
// taken for full attention.
void refuse_foreign_layers(ModelKeys& model);
// The same for the keys of states and of indexers, where none was recognised.
void refuse_unread_keys(Object& model, bool has_states, bool has_indexer);

}  // namespace kvproof::cli
