"""vLLM's KVCacheManager, with and without its Scheduler."""

import re
from pathlib import Path

import pytest
from manager_support import caught, passes
from vllm.v1.core import kv_cache_utils
from vllm.v1.core import single_type_kv_cache_manager as kinds
from vllm.v1.core.kv_cache_manager import KVCacheManager

import kvproof
from kvproof.engines.vllm import factory
from kvproof.managers import Group

FULL, WINDOW, MAMBA = Group("full", 4), Group("window", 4, window_tokens=6), Group("ssm", 4)
LARGE_HYBRID = [Group("full", 8), Group("ssm", 8)]
DENSE = {"prefix_cache_retention_interval": None}
EAGLE = {"draft_tokens": 2, "draft_method": "eagle"}

CONFIGURATIONS = {
    "full": ([FULL], {}),
    "full-16": ([Group("full", 16)], {}),
    "full-ngram": ([FULL], {"draft_tokens": 3}),
    "full-eagle": ([FULL], EAGLE),
    "window": ([WINDOW], DENSE),
    "full-window-ngram": ([FULL, WINDOW], {"draft_tokens": 2}),
    "full-window-eagle": ([FULL, WINDOW], EAGLE | DENSE),
    "two-block-sizes": ([Group("full", 8), WINDOW], DENSE),
    "mamba": ([FULL, MAMBA], {}),
    "mamba-dense": ([FULL, MAMBA], DENSE),
    "mamba-ngram": ([FULL, MAMBA], {"draft_tokens": 3} | DENSE),
    "mamba-eagle": ([FULL, MAMBA], EAGLE),
    "mamba-uncached": ([FULL, MAMBA], {"enable_prefix_caching": False, "draft_tokens": 2}),
    "mamba-partial-hits": (LARGE_HYBRID, {"prefix_match_unit": 2, "draft_tokens": 2}),
    "all-kinds": ([FULL, WINDOW, MAMBA], {"long_prefill_token_threshold": 3} | DENSE),
}

either_way = pytest.mark.parametrize("scheduler", [True, False], ids=["scheduler", "direct"])


@either_way
@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_raises_no_false_alarm(name, scheduler):
    groups, settings = CONFIGURATIONS[name]
    hits = [] if name == "mamba-uncached" else ["a prefix is hit"]
    passes(factory(groups, scheduler=scheduler, **settings), *hits)


def test_honours_a_budget_that_it_is_given():
    report = kvproof.check_manager(factory([FULL], max_num_seqs=1), operations=2000)
    assert "1 running request," in str(report)


def test_refuses_offload():
    with pytest.raises(ValueError, match="kv_offloading_size cannot be checked"):
        factory([FULL], kv_offloading_size=1)


def test_says_that_it_has_no_cache_for_a_drafter():
    report = kvproof.check_manager(factory([FULL], **EAGLE), operations=2000)
    assert "not checked: the drafter's own cache" in str(report)


@either_way
def test_catches_a_hit_on_a_state_of_the_same_step(scheduler, monkeypatch, tmp_path):
    """vllm#29387."""
    real = kinds.MambaManager.get_num_blocks_to_allocate

    def forgetful(self, *arguments, **keywords):
        self.cached_blocks_this_step.clear()
        return real(self, *arguments, **keywords)

    monkeypatch.setattr(kinds.MambaManager, "get_num_blocks_to_allocate", forgetful)
    failure = caught(factory([FULL, MAMBA], scheduler=scheduler), monkeypatch, tmp_path, 6)
    assert failure.invariant == "MGR-5"


@either_way
def test_catches_a_block_freed_twice(scheduler, monkeypatch, tmp_path):
    def free_twice(self, request_id):
        blocks = self.pop_blocks_for_free(request_id)
        self.block_pool.free_blocks(reversed(blocks))
        self.block_pool.free_blocks(block for block in blocks[:1] if block.ref_cnt > 0)

    monkeypatch.setattr(kinds.SingleTypeKVCacheManager, "free", free_twice)
    failure = caught(factory([FULL], scheduler=scheduler), monkeypatch, tmp_path, 10)
    # The second if the block is given away in the very step that frees it.
    assert failure.invariant in ("MGR-6", "MGR-4")
    assert re.search(r'r\d, group "full", position 0', str(failure))


@either_way
def test_catches_a_hit_one_block_too_long(scheduler, monkeypatch, tmp_path):
    real = KVCacheManager.get_computed_blocks

    def too_long(self, request, *arguments):
        blocks, hit, boundary = real(self, request, *arguments)
        return blocks, hit + 4 if 0 < hit < request.num_tokens - 4 else hit, boundary

    monkeypatch.setattr(KVCacheManager, "get_computed_blocks", too_long)
    failure = caught(factory([FULL], scheduler=scheduler), monkeypatch, tmp_path, 6)
    assert failure.invariant == "MGR-4"


@either_way
def test_catches_a_window_block_freed_one_step_early(scheduler, monkeypatch, tmp_path):
    real = kinds.SlidingWindowManager.get_num_skipped_tokens
    monkeypatch.setattr(
        kinds.SlidingWindowManager, "get_num_skipped_tokens", lambda self, n: real(self, n + 1)
    )
    failure = caught(factory([FULL, WINDOW], scheduler=scheduler), monkeypatch, tmp_path, 10)
    assert failure.invariant in ("MGR-2", "MGR-4", "MGR-6")
    assert 'group "window"' in str(failure)


@either_way
def test_catches_a_salt_left_out_of_the_key(scheduler, monkeypatch, tmp_path):
    real = kv_cache_utils.generate_block_hash_extra_keys

    def unsalted(*arguments):
        keys, next_item = real(*arguments)
        return tuple(key for key in keys or () if key[0] != "cache_salt") or None, next_item

    monkeypatch.setattr(kv_cache_utils, "generate_block_hash_extra_keys", unsalted)
    failure = caught(factory([FULL], scheduler=scheduler), monkeypatch, tmp_path, 4)
    assert "under another salt" in str(failure)


def test_says_where_the_api_has_moved(monkeypatch):
    monkeypatch.delattr(KVCacheManager, "get_block_ids")
    with pytest.raises(TypeError, match=r"(?s)API seems to have moved.*vllm.py:\d+.*get_block_ids"):
        kvproof.check_manager(factory([FULL], scheduler=False))


@pytest.mark.parametrize(
    ("groups", "settings"),
    [
        ([FULL], {"long_prefill_token_threshold": 6}),
        ([FULL], {"draft_tokens": 3}),
        ([FULL, WINDOW], {}),
    ],
)
def test_finds_that_priority_preemption_caches_unwritten_blocks(groups, settings):
    with pytest.raises(kvproof.Failure, match=r"(?s)no step has written it.*is preempted"):
        kvproof.check_manager(factory(groups, policy="priority", **settings), out=None)


def test_the_manual_runs_and_its_reproducer_needs_no_kvproof():
    pages = (Path(__file__).parents[2] / "docs" / name for name in ("vllm.md", "findings.md"))
    example, reproducer = (
        re.search(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[1] for page in pages
    )
    assert "kvproof" not in reproducer
    exec(example, {})
    exec(reproducer, {})
