"""Serves steps through a pipeline. Reproducers copy from here, so it needs nothing of kvproof."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from kvproof._subjects.devices import to_numpy, wait_for_gpu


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


class Pipeline(Protocol):
    """One cache group of an engine, with the engine's own tables and slots."""

    @property
    def caches(self) -> Sequence[Any]:
        """The arrays that it writes. Block b of n is the bth nth of the first axis."""

    def write(self, step: Step) -> object:
        """Builds tables and slots, and stores the stamps where the tokens' data would go."""

    def read(self, step: Step, row: int, positions: NDArray[np.int64]) -> Any:
        """Returns the stamps at these positions, found as attention would find them."""


class Geometry(NamedTuple):
    block_tokens: int
    is_ring: bool
    null_block: int


class Row(NamedTuple):
    request: int
    table_row: int
    first_position: int
    token_count: int
    blocks: list[int]  # -1 where one is released.
    readable: range  # The positions that the model says can be read back after the row's writes.
    token_runs: list[tuple[int, int]]  # The first token and the count of each.
    scope: tuple[int | None, int | None]


class Plan(NamedTuple):
    num_blocks: int
    max_requests: int
    steps: list[list[Row]]


class Broken(AssertionError):
    """Its arguments are a rule's id and the details."""


class Misfit(TypeError):
    """The pipeline cannot be checked as it is written."""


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
    spans = [np.arange(row.token_count) + row.first_position for row in rows]
    return Step(
        requests=[row.request for row in rows],
        table_rows=[row.table_row for row in rows],
        blocks=[[null_block if block < 0 else block for block in row.blocks] for row in rows],
        query_start_loc=np.cumsum([0, *map(len, spans)], dtype=np.int32),
        seq_lens=np.array([span[-1] + 1 for span in spans], np.int32),
        positions=np.concatenate(spans),
        stamps=np.concatenate([own[span] for own, span in zip(stamps, spans, strict=True)]),
    )


def written_blocks(row: Row, geometry: Geometry) -> list[int]:
    if geometry.is_ring:
        return row.blocks
    last = (row.first_position + row.token_count - 1) // geometry.block_tokens
    return row.blocks[row.first_position // geometry.block_tokens : last + 1]


def bytes_by_block(pipeline: Pipeline, num_blocks: int) -> list[NDArray[np.uint8]]:
    caches = getattr(pipeline, "caches", None)
    if not isinstance(caches, list | tuple) or not caches:
        raise Misfit("`caches` must be a list of the arrays that it writes")
    copies = [np.array(to_numpy(cache), order="C", ndmin=1) for cache in caches]
    for cache in copies:
        if cache.size == 0 or len(cache) % num_blocks:
            raise Misfit(f"a cache of shape {cache.shape} does not split into {num_blocks} blocks")
    return [cache.reshape(num_blocks, -1).view(np.uint8) for cache in copies]


def check_ownership(changed: set[int], rows: list[Row], geometry: Geometry) -> None:
    allowed = sorted({block for row in rows for block in written_blocks(row, geometry)})
    if strays := changed.difference(allowed):
        block = min(strays)
        owners = [row.request for row in rows if block in row.blocks]
        whose = f"another part of r{owners[0]}" if owners else "no request's in this step"
        whose = "the null block" if block == geometry.null_block else whose
        details = f"\n  expected  changes only in blocks {allowed}\n  found     a change in block"
        raise Broken("WIRE-1", f"the cache after write(){details} {block}, which is {whose}")


def check_stamps(row: Row, positions: NDArray[np.int64], stamps: NDArray[Any], read: Any) -> None:
    found = to_numpy(read)
    if found.shape != positions.shape or found.dtype.kind not in "iuf":
        returned = "None" if read is None else f"{found.dtype.name}{list(found.shape)}"
        raise Broken("WIRE-2", f"read() returned {returned} for {len(positions)} positions")
    wrong = np.flatnonzero(found != stamps[positions])
    if wrong.size:
        position, stamp = positions[wrong[0]], found[wrong[0]]
        others = np.flatnonzero(stamps == stamp)
        whose = f"that of its position {others[0]}" if others.size else "none of this request's"
        raise Broken(
            "WIRE-2",
            f"r{row.request}, position {position} ({wrong.size} of {len(positions)} are wrong)\n"
            f"  expected  stamp {stamps[position]}\n  found     {stamp}, {whose}",
        )


class Server:
    def __init__(self, geometry: Geometry, plan: Plan) -> None:
        self.geometry = geometry
        self.plan = plan

    def serve(
        self, factory: Callable[[int, int], Pipeline], begin: Callable[[int], None] = lambda _: None
    ) -> None:
        """`begin` is told the index of each step before it runs."""
        pipeline = factory(self.plan.num_blocks, self.plan.max_requests)
        before = first = bytes_by_block(pipeline, self.plan.num_blocks)
        for number, rows in enumerate(self.plan.steps):
            begin(number)
            stamps = [stamps_of(row) for row in rows]
            step = step_of(rows, stamps, self.geometry.null_block)
            pipeline.write(step)
            wait_for_gpu()
            after = bytes_by_block(pipeline, self.plan.num_blocks)
            differs = [(old != new).any(axis=1) for old, new in zip(before, after, strict=True)]
            changed = set(np.flatnonzero(np.any(differs, axis=0)).tolist())
            check_ownership(changed, rows, self.geometry)
            for index, row in enumerate(rows):
                if row.readable:
                    positions = np.arange(row.readable.start, row.readable.stop, row.readable.step)
                    read = pipeline.read(step, index, positions.copy())
                    check_stamps(row, positions, stamps[index], read)
                    if not changed and before is first:
                        raise Misfit("it reads its stamps back, but its `caches` never changed")
            before = after if changed else before
