import pytest

import kvproof

CONFIG = {
    "version": 1,
    "block_tokens": 4,
    "max_model_len": 64,
    "max_requests": 2,
    "pools": [{"num_blocks": 4, "first_block": 1, "stride_bytes": [128]}],
    "groups": [{"name": "kv", "kind": "full", "page_tokens": 2, "kv_heads": 1, "head_bytes": 16}],
}


@pytest.fixture(params=[kvproof.Model, kvproof.Manager])
def kind(request):
    return request.param


def test_a_prefix_is_shared_within_its_scope(kind):
    cache = kind(CONFIG)
    assert cache.create(0) and cache.resume(0) and cache.resize(0, 6)  # noqa: PT018
    assert cache.step({0: range(6)})
    assert cache.commit(0, 6)
    assert cache.probe(range(9)).hit_tokens == 4
    assert cache.probe(range(9), salt=1).hit_tokens == 0
    assert cache.create(1, [0, 1, 2, 3, 7]).hit_tokens == 4
    assert cache.resume(1)
    assert cache.blocks(1) == cache.blocks(0)[:1]
    first, second = cache.blocks(0, "kv")
    assert cache.table_row(0) == [2 * first, 2 * first + 1, 2 * second, 2 * second + 1]
    assert cache.slots(0, [3, 5]) == [4 * first + 3, 4 * second + 1]
    assert cache.free_blocks() == [1]


def test_a_refusal_is_false_and_says_why(kind):
    cache = kind(CONFIG)
    assert cache.resume(0).outcome == "broken precondition"
    cache.create(0)
    cache.resume(0)
    refusal = cache.resize(0, 13)
    assert not refusal
    assert refusal.outcome == "out of memory"


def test_bad_input_is_named(kind):
    with pytest.raises(ValueError, match="block_tokens"):
        kind(CONFIG | {"block_tokens": 0})
    with pytest.raises(ValueError, match="tiny-full"):
        kind("tiny")
    with pytest.raises(ValueError, match="prompt"):
        kind("hybrid").create(0, [-1])
