"""LMDeploy's paging scheduler. docs/findings.md explains each failure."""

from functools import partial

import lmdeploy_mends as mends
import numpy as np
import pytest
from lmdeploy.pytorch.config import CacheConfig, SchedulerConfig
from lmdeploy.pytorch.messages import SequenceMeta, UpdateTokenMode
from lmdeploy.pytorch.paging import Scheduler
from lmdeploy.pytorch.strategies.ar.sequence import ARSequenceStrategy
from lmdeploy_adapter import Lmdeploy
from mending import fails_for_want_of, passes

CACHING = partial(Lmdeploy, prefix_caching=True)


@pytest.mark.parametrize("window_tokens", [0, 3, 8])
def test_it_passes_without_prefix_caching(window_tokens, monkeypatch):
    passes(partial(Lmdeploy, window_tokens=window_tokens), [], monkeypatch)


def test_prefix_caching_passes_once_mended(monkeypatch):
    passes(CACHING, mends.ALL, monkeypatch)


@pytest.mark.parametrize(
    ("mend", "rule"),
    [
        (mends.hit_is_appended_after_a_private_block, "MGR-4"),
        (mends.shared_block_is_written_again, "MGR-3"),
    ],
)
def test_finding(mend, rule, monkeypatch, tmp_path):
    assert fails_for_want_of(mend, mends.ALL, CACHING, monkeypatch, tmp_path).invariant == rule


@pytest.mark.parametrize("is_mended", [False, True])
def test_the_appended_hit_at_its_own_sizes_and_without_the_adapter(is_mended, monkeypatch):
    if is_mended:
        mends.hit_is_appended_after_a_private_block(monkeypatch)
    cache = CacheConfig(2, 64, 0, 4, enable_prefix_caching=True)
    scheduler = Scheduler(SchedulerConfig(2, 4096), cache, SequenceMeta(64, ARSequenceStrategy()))
    short = scheduler.add_session(0).add_sequence(np.arange(60))
    long = scheduler.add_session(1).add_sequence(np.arange(70))
    scheduler.activate_seqs(scheduler.schedule(True, prealloc_size=16).running)
    while scheduler.schedule_running([short], 1, prealloc_size=16)[0]:
        short.update_token_ids(np.array([short.num_all_ids]), mode=UpdateTokenMode.DECODE)
    scheduler.schedule(True, prealloc_size=16)
    shorts, longs = scheduler.get_block_tables([short, long])
    # Positions from 128 on go to the block with the other request's first 64.
    assert (longs[0] in shorts[2:]) != is_mended
