"""What a pipeline is, and the steps that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Step:
    """What a scheduler hands to its worker. Lists have one item for each row of the batch."""

    requests: list[int]
    table_rows: list[int]
    """Below `max_requests`, and the same for as long as a request lives."""
    blocks: list[list[int]]
    """All of the request's block ids, by ordinal. Earlier ones may have changed."""
    query_start_loc: NDArray[np.int32]
    seq_lens: NDArray[np.int32]
    """With this step's tokens."""
    positions: NDArray[np.int64]
    stamps: NDArray[np.int32]
    """What to store for each token, from 1 to 2^24 - 1."""
    draft_tokens: list[int] = field(default_factory=list)
    """How many of the row's last tokens are drafts. A later step may write there again."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An older pickle has no drafts.
        self.__dict__.update({"draft_tokens": []} | state)


class Pipeline(Protocol):
    """One cache group of an engine, with the engine's own tables and slots.

    Two more methods are optional. `copy(source, destination)` copies a block, and
    `attended(step, row)` returns the stamps of all that attention would read, by its own lengths.
    """

    @property
    def caches(self) -> Sequence[Any]:
        """The arrays that it writes. Block b of n is the bth nth of the first axis."""

    def write(self, step: Step) -> object:
        """Builds tables and slots, and stores the stamps where the tokens' data would go."""

    def read(self, step: Step, row: int, positions: NDArray[np.int64]) -> Any:
        """Returns the stamps at these positions, found as attention would find them."""


class Row(NamedTuple):
    request: int
    table_row: int
    first_position: int
    token_count: int
    blocks: list[int]  # -1 where one is released.
    readable: range  # The positions that the model says can be read back after the row's writes.
    token_runs: list[tuple[int, int]]  # The first token and the count of each.
    scope: tuple[int | None, int | None]
    draft_tokens: int

    @property
    def positions(self) -> Numbers:
        return np.arange(self.token_count) + self.first_position


class Plan(NamedTuple):
    num_blocks: int
    max_requests: int
    steps: list[list[Row]]
    copies: list[list[tuple[int, int]]]  # Before each step: the source and the destination.


class Geometry(NamedTuple):
    """A cell is what is stored at once: a token, an entry, or a row of a ring."""

    block_tokens: int
    entry_tokens: int
    ring_tokens: int
    null_block: int
    ranks: int
    interleave_tokens: int

    @property
    def block_cells(self) -> int:
        """On one rank."""
        return self.ring_tokens or self.block_tokens // self.ranks // self.entry_tokens

    def rank_of(self, positions: Any) -> Any:
        return positions // self.interleave_tokens % self.ranks

    def on_rank(self, rank: int, positions: Numbers) -> Numbers:
        own: Numbers = positions if self.ring_tokens else positions[self.rank_of(positions) == rank]
        return own

    def cells(self, positions: Numbers) -> Numbers:
        """How many of the request's cells on the same rank come before each."""
        if self.ring_tokens:
            return positions % self.ring_tokens
        run = self.interleave_tokens
        return (positions // (run * self.ranks) * run + positions % run) // self.entry_tokens

    def blocks(self, row: Row, positions: Numbers) -> Numbers:
        return np.array(row.blocks, np.int64)[self.cells(positions) // self.block_cells]


def scrambled(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return bits


def stamps_of(row: Row) -> NDArray[np.int32]:
    """By position. Each follows from the scope and every token so far, as real data does."""
    runs = [np.arange(first, first + count, dtype=np.uint64) for first, count in row.token_runs]
    tokens = np.concatenate(runs)
    places = np.arange(1, len(tokens) + 1, dtype=np.uint64) << np.uint64(32)
    scope = np.uint64(int.from_bytes(repr(row.scope).encode(), "little") % (2**61 - 1))
    digests = scrambled(np.cumsum(scrambled(tokens | places)) + scope) >> np.uint64(32)
    return (digests % np.uint64(2**24 - 1)).astype(np.int32) + 1


def step_of(rows: list[Row], stamps: list[NDArray[np.int32]], null_block: int) -> Step:
    spans = [row.positions for row in rows]
    return Step(
        requests=[row.request for row in rows],
        table_rows=[row.table_row for row in rows],
        blocks=[[null_block if block < 0 else block for block in row.blocks] for row in rows],
        query_start_loc=np.cumsum([0, *map(len, spans)], dtype=np.int32),
        seq_lens=np.array([span[-1] + 1 for span in spans], np.int32),
        positions=np.concatenate(spans),
        stamps=np.concatenate([own[span] for own, span in zip(stamps, spans, strict=True)]),
        draft_tokens=[row.draft_tokens for row in rows],
    )
