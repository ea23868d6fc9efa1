// The fast cache manager. docs/library.md shows how an engine drives it and the kernels.
#pragma once

#include <memory>

#include "kvproof/config.h"
#include "kvproof/subject.h"

namespace kvproof {

// Throws std::invalid_argument, with the message of `validate`, for a config that is not valid.
std::unique_ptr<Subject> make_manager(const Config& config);

}  // namespace kvproof
