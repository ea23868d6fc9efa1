// What the model says that an operation's work leaves on one rank. The host compares downloads with
// it, and a tape carries it to the device.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "properties/cache/evidence.h"

namespace kvproof::properties {

// As far as the request's last block.
std::vector<PageIndex> expected_row(const Config& config, int32_t group,
                                    const RequestView& request);
// All tables, as in TableCells. None if a row does not fit its table.
std::optional<std::vector<PageIndex>> expected_cells(const Evidence& evidence,
                                                     std::span<const kernels::TableLayout> layouts);
// [group, token of the batch]
std::vector<Slot> expected_slots(const Evidence& evidence, int32_t rank);

// As many as the selection has slots.
std::vector<Position> listed_tokens(const Config& config, const Selection& selection);
std::vector<Slot> expected_slots(const Evidence& evidence, int32_t rank,
                                 const Selection& selection);

}  // namespace kvproof::properties
