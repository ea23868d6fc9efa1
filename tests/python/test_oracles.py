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


def started(kind, tokens, *, host_blocks=0, **config):
    pools = [CONFIG["pools"][0] | {"host_blocks": host_blocks}]
    cache = kind(CONFIG | {"pools": pools} | config)
    assert all([cache.create(0), cache.resume(0), cache.resize(0, 8), cache.step({0: tokens})])
    return cache


def test_only_accepted_drafts_can_be_committed(kind):
    cache = started(kind, range(2), draft_tokens=2)
    assert cache.step({0: [2]}, drafts={0: [3, 99]})
    assert cache.commit(0, 4).detail == "above the history"
    assert cache.accept(0, 1)
    assert cache.commit(0, 5).detail == "above the history"
    assert cache.commit(0, 4)
    assert cache.probe(range(5)).hit_tokens == 4


def test_a_hit_can_end_inside_a_block(kind):
    cache = started(kind, range(4), partial_reuse=True)
    cache.commit(0, 4)
    assert cache.create(1, [0, 1, 2, 9]).hit_tokens == 3
    assert cache.resume(1)
    assert cache.blocks(1)[0] not in cache.blocks(0)


def test_a_fork_shares_only_whole_blocks(kind):
    cache = started(kind, range(6))
    assert cache.fork(0, 1)
    assert [a == b for a, b in zip(cache.blocks(0), cache.blocks(1), strict=True)] == [True, False]


def test_an_item_is_told_by_its_whole_digest(kind):
    cat, dog = (kvproof.Item(7, bytes([first]) + bytes(31)) for first in (1, 2))
    cache = started(kind, [0, cat, 7, 7])
    cache.commit(0, 4)
    assert [cache.probe([0, one, 7, 7]).hit_tokens for one in (cat, dog, 7)] == [4, 0, 0]
    with pytest.raises(ValueError, match="32 bytes"):
        kvproof.Item(7, b"short")


def test_a_block_goes_to_the_host_and_back_and_events_say_so(kind):
    prefix = (0, 1, kvproof.Item(2, bytes(32)), 3)
    cache = started(kind, prefix, host_blocks=2, kv_events=True)
    cache.commit(0, 4)
    assert cache.events() == [kvproof.Event("stored", prefix, "kv")]
    assert all([cache.close(0), cache.create(1), cache.resume(1), cache.resize(1, 12)])
    assert [(one.kind, one.on_host) for one in cache.events()] == [
        ("removed", False),
        ("stored", True),
    ]
    assert cache.free_blocks(on_host=True) == [1]
    assert all([cache.close(1), cache.create(0, prefix).hit_tokens == 4, cache.prefetch(0)])
    assert cache.free_blocks(on_host=True) == [2]
    with pytest.raises(ValueError, match="kv_events"):
        kind(CONFIG).events()


def test_an_abort_waits_for_the_steps_in_flight(kind):
    cache = started(kind, [0])
    assert all([cache.schedule({0: [1]}), cache.schedule({0: [2]}), cache.close(0), cache.settle()])
    assert cache.free_blocks() == [1]
    assert cache.settle()
    assert cache.free_blocks() == [3]


def test_a_failed_allocation_is_a_refusal(kind):
    cache = started(kind, [0])
    assert cache.fail_allocation()
    assert cache.resize(0, 12).outcome == "out of memory"
    assert cache.resize(0, 12)


def test_each_token_has_a_slot_on_one_rank(kind):
    cache = started(kind, range(4), ranks=2)
    first = 2 * cache.blocks(0)[0]
    assert cache.slots(0, range(4)) == [first, -1, first + 1, -1]
    assert cache.slots(0, range(4), rank=1) == [-1, first, -1, first + 1]
    with pytest.raises(ValueError, match="rank"):
        cache.slots(0, [0], rank=2)


def test_bad_input_is_named(kind):
    with pytest.raises(ValueError, match="block_tokens"):
        kind(CONFIG | {"block_tokens": 0})
    with pytest.raises(ValueError, match="tiny-full"):
        kind("tiny")
    with pytest.raises(ValueError, match="request"):
        kind("hybrid").blocks(2**70)
    with pytest.raises(ValueError, match="prompt"):
        kind("hybrid").create(0, [-1])
