// Runs a history once more, and films the subject's state after each operation.
#pragma once

#include <optional>

#include "properties/cache/checker.h"
#include "properties/picture/film.h"

namespace kvproof::picture {

// `failure` is what an earlier run found. The last operation of a crash or a hang is not run.
Film record(const properties::History& history, const std::optional<properties::Failure>& failure,
            const properties::Implementation& implementation, kernels::Device& device);

// Only the operations, for a subject that cannot be run safely.
Film list_operations(const properties::History& history,
                     const std::optional<properties::Failure>& failure);

}  // namespace kvproof::picture
