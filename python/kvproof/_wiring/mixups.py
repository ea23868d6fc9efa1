"""Mix-ups of units, each with the numbers that it would give. They explain, and never judge."""

from collections.abc import Iterator

import numpy as np

from kvproof._wiring.steps import Geometry, Numbers, Row


def slots_of(blocks: list[int], cells: Numbers, size: int) -> Numbers:
    """Through a table that holds 0 wherever it has no block."""
    table = np.maximum([*blocks, 0], 0)
    return np.array(table[np.clip(cells // size, -1, len(blocks))] * size + cells % size, np.int64)


def unit_mixups(
    geometry: Geometry, page_sizes: list[int], row: Row, positions: Numbers
) -> Iterator[tuple[str, Numbers]]:
    size, cells = geometry.block_cells, geometry.cells(positions)
    blocks, offsets = geometry.blocks(row, positions), cells % size
    starts = blocks * size
    for page in page_sizes:
        pages = f"a block is {size // page} pages of {page}"
        yield f"block ids taken for page indices ({pages})", slots_of(row.blocks, cells, page)
        yield f"block ids taken for page indices ({pages})", blocks * page + offsets
        indices = (starts + offsets) // page
        yield f"page indices taken for block ids ({pages})", indices * size + offsets % page
        yield f"an offset in a page taken for one in a block ({pages})", starts + offsets % page
    if geometry.ring_tokens:
        yield "a position that is not wrapped around the ring", starts + positions
        return
    tokens = positions % geometry.block_tokens
    if geometry.entry_tokens > 1:
        name = f"tokens taken for entries (an entry is {geometry.entry_tokens} tokens)"
        yield name, starts + tokens
        yield name, starts * geometry.entry_tokens + offsets
        yield name, starts * geometry.entry_tokens + tokens
        yield name, slots_of(row.blocks, positions, size)
    if geometry.ranks > 1:
        name = "positions in the request taken for positions on the rank"
        yield name, starts + tokens // geometry.entry_tokens
        yield name, slots_of(row.blocks, positions // geometry.entry_tokens, size)
        yield "a block's tokens taken for one rank's share", starts * geometry.ranks + offsets
        dealt = positions // geometry.ranks // geometry.entry_tokens
        yield "an interleave of one token", slots_of(row.blocks, dealt, size)


def index_mixups(
    geometry: Geometry, steps: list[list[Row]], index: int, positions: Numbers
) -> Iterator[tuple[str, Numbers]]:
    """For a row of the last of the steps."""
    row, size, cells = steps[-1][index], geometry.block_cells, geometry.cells(positions)
    served = [one for rows in steps for one in rows]
    tables = {one.table_row: one.blocks for one in served}
    yield "the batch row taken for the table row", slots_of(tables.get(index, []), cells, size)
    for old in served:
        if old.table_row == row.table_row:
            kept = old.blocks + row.blocks[len(old.blocks) :]
            yield "a block id that an earlier step left in the table", slots_of(kept, cells, size)
    in_step = geometry.cells(positions - row.first_position)
    yield "places in the step taken for positions", slots_of(row.blocks, in_step, size)
    yield "positions taken for slots, with no table", cells
    for shift in (-1, 1):
        yield f"positions that are off by {shift}", slots_of(row.blocks, cells + shift, size)


def length_mixups(geometry: Geometry, row: Row) -> Iterator[tuple[str, int]]:
    """Each with the number of cells that attention would then read."""
    end, entry = row.first_position + row.token_count, geometry.entry_tokens
    behind = row.readable.start // entry
    if geometry.ranks > 1:
        yield "the request's length taken for the rank's", end // entry - behind
        for share in (end // geometry.ranks, -(-end // geometry.ranks)):
            yield "an even share of the length taken for the rank's", share // entry
        return
    if entry > 1:
        yield f"tokens taken for entries (an entry is {entry} tokens)", end
        yield "a length in entries that is rounded up", -(-end // entry)
    if behind:
        yield "a window that is one token too wide", end - behind + 1
        yield "a window that is not applied", end
        yield "a window that starts at its block", end - behind + behind % geometry.block_cells
    yield "a length without the drafts", (end - row.draft_tokens) // entry - behind
    yield "the length before this step", row.first_position // entry - behind
    whole = -(-end // geometry.block_tokens) * geometry.block_cells
    yield "a length that is rounded up to whole blocks", whole - behind


def fit_line(names: list[str]) -> str:
    """Few numbers may fit several mix-ups."""
    return "\n  this fits " + ", or ".join(list(dict.fromkeys(names))[:3]) if names else ""
