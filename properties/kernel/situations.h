// What a kernel's cases can reach, given its contract and conventions.
#pragma once

#include "properties/kernel/contracts.h"
#include "properties/search/domain.h"

namespace kvproof::contracts {

// The situations are among those of `situations_of`.
search::Aims aims_of(const Contract& contract, const Conventions& conventions);

// Whether a kernel that got the contract's job wrong could fail on these cases of the scene.
bool checks_something(const Scene& scene, const Contract& contract, const std::vector<Case>& cases);

}  // namespace kvproof::contracts
