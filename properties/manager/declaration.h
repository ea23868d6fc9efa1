// What follows from a manager's declaration.
#pragma once

#include "kvproof/check_manager.h"
#include "model/attention.h"

namespace kvproof::managers {

// For the one manager that is built only to be asked for its declaration.
inline constexpr Limits kFirstLimits{4096, 4, 1024, 1024};

// Fills in the defaults. Throws std::invalid_argument.
Declaration completed(Declaration declaration);

model::Policy policy_of(const Group& group);
int32_t cells_per_block(const Group& group);
int32_t pool_count(const Declaration& declaration);
bool has_group(const Declaration& declaration, GroupKind kind);
int32_t smallest_block_tokens(const Declaration& declaration);
// The least multiple of every block size and alignment.
int32_t period_tokens(const Declaration& declaration);
// Enough in any pool for one request of this length, drafts and a copied block included.
int64_t blocks_for(const Declaration& declaration, int32_t tokens);

inline int32_t ceil_div(int32_t dividend, int32_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

inline int32_t whole_periods(const Declaration& declaration, int32_t tokens) {
  const int32_t period = period_tokens(declaration);
  return ceil_div(tokens, period) * period;
}

}  // namespace kvproof::managers
