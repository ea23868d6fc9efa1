"""transformers' continuous batching. docs/findings.md explains each failure."""

from functools import partial

import pytest
import transformers_mends as mends
from mending import fails_for_want_of, passes
from transformers_adapter import Transformers

FULL, SLIDING = ("full_attention",), ("sliding_attention",)


@pytest.mark.parametrize(
    ("layers", "scheduler", "overlaps"),
    [
        (FULL, "fifo", False),
        (FULL, "fifo", True),
        (FULL, "prefill_first", False),
        (FULL, "prefill_first", True),
        (FULL + SLIDING, "fifo", False),
        (FULL + SLIDING, "prefill_first", True),
    ],
)
def test_it_passes_once_mended(layers, scheduler, overlaps, monkeypatch):
    factory = partial(Transformers, layers=layers, scheduler=scheduler, overlaps=overlaps)
    passes(factory, mends.ALL, monkeypatch)


@pytest.mark.parametrize(
    ("mend", "overlaps", "rule"),
    [
        (mends.cancelled_request_is_updated, True, "MGR-10"),
        (mends.cancelling_leaves_admission_closed, False, "MGR-11"),
        (mends.last_blocks_are_not_cached, False, "MGR-8"),
        (mends.chunk_before_the_last_is_not_cached, True, "MGR-8"),
    ],
)
def test_finding(mend, overlaps, rule, monkeypatch, tmp_path):
    factory = partial(Transformers, overlaps=overlaps)
    assert fails_for_want_of(mend, mends.ALL, factory, monkeypatch, tmp_path).invariant == rule
