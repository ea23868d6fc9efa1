"""`check_pipeline`, on variations of the example."""

import numpy as np
import pytest
from test_pipeline import BLOCK_TOKENS, MAX_MODEL_LEN, PAGE_TOKENS, Group

import kvproof


def check(factory, **options):
    return kvproof.check_pipeline(
        factory, block_tokens=BLOCK_TOKENS, max_model_len=MAX_MODEL_LEN, **options
    )


def failure_of(factory, **options):
    with pytest.raises(kvproof.Failure) as failure:
        check(factory, **options)
    return failure.value


class BlocksForPages(Group):
    def pages(self, blocks):
        return np.array(blocks)


class OnlyAppends(Group):
    """Misses that a commit may swap a request's block for the tree's copy."""

    def write(self, step):
        self.known = getattr(self, "known", {})
        for row, request in enumerate(step.requests):
            old = self.known.get(request, [])
            step.blocks[row] = self.known[request] = old + step.blocks[row][len(old) :]
        super().write(step)


class NarrowTable(Group):
    def __init__(self, num_blocks, max_requests):
        super().__init__(num_blocks, max_requests)
        self.table = self.table[:, :-1]


class ReadsByBatchRow(Group):
    def read(self, step, row, positions):
        return self.caches[0][self.places(row, positions)]


class Ring(Group):
    def places(self, table_row, positions):
        return self.table[table_row, 0], positions % PAGE_TOKENS


@pytest.mark.parametrize(
    ("factory", "options"),
    [
        (Group, {"window_tokens": 70}),
        (Group, {"entry_tokens": 4, "null_block": -1}),
        (Group, {"timeout": 60}),
        (Ring, {"ring_tokens": PAGE_TOKENS}),
    ],
)
def test_right_wiring_passes(factory, options):
    assert check(factory, **options).text.startswith("ok")


@pytest.mark.parametrize(
    ("factory", "options", "rule"),
    [
        (BlocksForPages, {}, "WIRE-1"),
        (Group, {"ring_tokens": PAGE_TOKENS}, "WIRE-1"),
        (ReadsByBatchRow, {}, "WIRE-2"),
        (OnlyAppends, {}, "WIRE-"),
        (NarrowTable, {}, "WIRE-3"),
    ],
)
def test_wrong_wiring_is_found(factory, options, rule):
    failure = failure_of(factory, **options)
    assert failure.invariant.startswith(rule)
    assert factory.__name__ in str(failure)


def test_a_pipeline_that_hides_its_cache_is_refused():
    class Hidden(Group):
        def __init__(self, num_blocks, max_requests):
            self.inner = Group(num_blocks, max_requests)
            self.caches = [np.zeros(num_blocks)]
            self.write, self.read = self.inner.write, self.inner.read

    with pytest.raises(TypeError, match="never changed"):
        check(Hidden)
