"""Engines report a run of blocks in one event."""

from collections.abc import Hashable, Sequence

from kvproof.managers import Stored


def chain(
    parent: Hashable | None, keys: Sequence[Hashable], tokens: Sequence[int], block_tokens: int
) -> list[Stored]:
    parents = [parent, *keys]
    return [
        Stored(key, parents[at], list(tokens[at * block_tokens : (at + 1) * block_tokens]))
        for at, key in enumerate(keys)
    ]
