// The function behind each invariant. invariants.cc has their ids and statements.
#pragma once

#include "properties/cache/evidence.h"

namespace kvproof::properties {

// request_checks.cc
Violation lengths_are_ordered(const Evidence& evidence);
Violation only_live_blocks_have_bad_ordinal(const Evidence& evidence);
Violation needed_blocks_are_pinned(const Evidence& evidence);
Violation stale_blocks_are_released(const Evidence& evidence);
Violation snapshots_are_held_until_resume(const Evidence& evidence);
Violation requests_only_go_forward(const Evidence& evidence);
Violation refusal_changes_nothing(const Evidence& evidence);
Violation refusal_says_why(const Evidence& evidence);
Violation batch_is_the_step(const Evidence& evidence);
Violation unsettled_step_keeps_its_blocks(const Evidence& evidence);
Violation cell_is_updated_once(const Evidence& evidence);

// ownership_checks.cc
Violation blocks_are_in_their_pool(const Evidence& evidence);
Violation block_has_one_purpose(const Evidence& evidence);
Violation no_block_leaks(const Evidence& evidence);
Violation tree_has_no_empty_branch(const Evidence& evidence);
Violation used_block_is_never_evicted(const Evidence& evidence);
Violation active_blocks_are_on_device(const Evidence& evidence);
Violation events_rebuild_the_tree(const Evidence& evidence);

// refinement_checks.cc
Violation results_agree(const Evidence& evidence);
Violation requests_agree(const Evidence& evidence);
Violation trees_agree(const Evidence& evidence);
Violation sharing_agrees(const Evidence& evidence);
Violation tiers_agree(const Evidence& evidence);
Violation eviction_orders_agree(const Evidence& evidence);

// device_checks.cc
Violation each_token_has_one_owner(const Evidence& evidence);
Violation accesses_are_in_bounds(const Evidence& evidence, const DeviceEvidence& device);
Violation warps_do_not_conflict(const Evidence& evidence, const DeviceEvidence& device);
Violation tables_expand_locked_blocks(const Evidence& evidence, const DeviceEvidence& device);
Violation no_kernel_reports(const Evidence& evidence, const DeviceEvidence& device);
Violation slots_are_right(const Evidence& evidence, const DeviceEvidence& device);
Violation tokens_read_back(const Evidence& evidence, const DeviceEvidence& device);
Violation entries_read_back(const Evidence& evidence, const DeviceEvidence& device);
Violation states_read_back(const Evidence& evidence, const DeviceEvidence& device);
Violation top_k_selects_own_tokens(const Evidence& evidence, const DeviceEvidence& device);
Violation nothing_else_is_written(const Evidence& evidence, const DeviceEvidence& device);

}  // namespace kvproof::properties
