"""A pipeline's caches at one moment, and where in them something was written or read."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kvproof._subjects.devices import to_numpy, wait_for_gpu
from kvproof._wiring.steps import Numbers, Pipeline


class Misfit(TypeError):
    """The pipeline cannot be checked as it is written."""


def overwrite(cache: Any, values: NDArray[Any]) -> None:
    cache[...] = cache.new_tensor(values) if hasattr(cache, "new_tensor") else values


class Memory:
    """An *element* is an index into the first cache, as if that were flat."""

    def __init__(self, pipeline: Pipeline, num_blocks: int) -> None:
        wait_for_gpu()
        caches = getattr(pipeline, "caches", None)
        if not isinstance(caches, list | tuple) or not caches:
            raise Misfit("`caches` must be a list of the arrays that it writes")
        self.num_blocks = num_blocks
        self.copies = [np.array(to_numpy(cache), order="C", ndmin=1) for cache in caches]
        for cache in self.copies:
            if cache.size == 0 or len(cache) % num_blocks:
                raise Misfit(
                    f"a cache of shape {cache.shape} does not split into {num_blocks} blocks"
                )
        self.flat = self.copies[0].ravel()
        self.block_elements = self.flat.size // num_blocks

    def changed_blocks(self, before: "Memory") -> set[int]:
        differs = [
            (old.view(np.uint8) != new.view(np.uint8)).reshape(self.num_blocks, -1).any(axis=1)
            for old, new in zip(before.copies, self.copies, strict=True)
        ]
        return set(np.flatnonzero(np.any(differs, axis=0)).tolist())

    def page_sizes(self, block_cells: int) -> list[int]:
        """The cells of a page, as the cache's shape says, or else all that a page could have."""
        pages = len(self.copies[0]) // self.num_blocks
        if 1 < pages < block_cells and block_cells % pages == 0:
            return [block_cells // pages]
        is_blocks = pages == 1 and self.copies[0].ndim > 1
        return [size for size in range(2, block_cells) if block_cells % size == 0 and not is_blocks]

    def place_words(self, element: int, block_cells: int) -> str:
        block, offset = divmod(element, self.block_elements)
        unit = "offset" if self.block_elements == block_cells else "element"
        return f"block {block}, {unit} {offset}"

    def written(self, before: "Memory", stamps: NDArray[np.int32]) -> Numbers:
        """The element that has newly got each stamp, or -1."""
        changed = np.flatnonzero(self.flat != before.flat)[::-1]
        elements = dict(zip(self.flat[changed].tolist(), changed.tolist(), strict=True))
        return np.array([elements.get(stamp, -1) for stamp in stamps.tolist()], np.int64)

    def sources(self, pipeline: Pipeline, read: Callable[[], Any], found: Any) -> Numbers | None:
        """The elements that `read` got `found` from, if a cache of their numbers shows that."""
        cache = self.copies[0]
        try:
            try:
                overwrite(pipeline.caches[0], np.arange(1, cache.size + 1).reshape(cache.shape))
                elements: Numbers = to_numpy(read()).astype(np.int64) - 1
            finally:
                overwrite(pipeline.caches[0], cache)
            is_shown = elements.min() >= 0 and np.array_equal(self.flat[elements], found)
        except Exception:  # The failure stands without this detail.
            return None
        return elements if is_shown else None
