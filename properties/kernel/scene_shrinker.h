// Makes a failing scene small: fewer rows and tokens, no padding, smaller sizes and lower ids.
#pragma once

#include <functional>

#include "properties/kernel/scene.h"

namespace kvproof::contracts {

// `scene` must fail. `fails` also gets scenes that are not legal, and must say no to those.
Scene shrink(Scene scene, const Conventions& conventions,
             const std::function<bool(const Scene&)>& fails);

}  // namespace kvproof::contracts
