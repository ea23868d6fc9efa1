"""At the edges of what the prover follows it is undecided, and neither wrong nor stuck."""

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton_proofs import floats, ints, proved, refuted, undecided  # noqa: E402

import kvproof  # noqa: E402


@triton.jit
def reverse_in_place(x, trips, GATHERS: tl.constexpr):
    lanes = tl.arange(0, 256)
    values = tl.load(x + lanes)
    for _ in range(trips):
        values = values * (tl.sum(values) if GATHERS else 2)
    tl.store(x + 255 - lanes, values.to(x.dtype.element_ty))


def test_a_loop_does_not_make_lanes_wait_for_each_other():
    undecided(lambda: reverse_in_place[(1,)](floats(256), 5, False), "lane order")
    proved(lambda: reverse_in_place[(1,)](floats(256), 5, True))


@triton.jit
def running_total(x, out, APART: tl.constexpr):
    total = 0.0
    for trip in range(2):
        total += tl.load(x + tl.program_id(0) * APART * (1 - trip))
        tl.store(out, total, mask=trip == 1)


def test_equal_last_trips_do_not_make_equal_totals():
    refuted(lambda: running_total[(2,)](floats(2), floats(1), 1), "TRITON-5", "tl.store")


@triton.jit
def after_the_last(limits, pool, out):
    place = tl.load(limits) * 0 + 100
    for trip in range(tl.load(limits)):
        count = trip * 0
        while count != trip:
            count += 1
        place = count
    tl.store(out, tl.load(pool + place))


def test_a_loop_with_no_trips_leaves_its_first_value():
    launch = lambda: after_the_last[(1,)](ints(1, least=0, most=9), floats(10), floats(1))  # noqa: E731
    with pytest.raises((kvproof.Failure, kvproof.Undecided)):
        kvproof.prove_kernel(launch)


@triton.jit
def look_up(places, pool, out):
    tl.store(out + tl.program_id(0), tl.load(pool + tl.load(places + tl.program_id(0))))


def chain(cells, most):
    places = ints(cells, least=0, most=most)
    return kvproof.assume(places, where=lambda cell, i: cell(places, i + 1) > cell(places, i))


def test_facts_that_only_all_cells_together_contradict_prove_nothing():
    undecided(lambda: look_up[(200,)](chain(200, 150), floats(1), floats(200)), "vacuous")


def test_a_counterexample_keeps_the_relations_of_a_long_tensor():
    # Only the last cell can be 2,999, and no program reads it.
    launch = lambda: look_up[(1,)](chain(3000, 2999), floats(10), floats(1))  # noqa: E731
    undecided(launch, "no contents were found")


def test_a_relation_may_chain_every_cell_of_a_long_tensor():
    places = ints(65_536, least=0, most=99)
    kvproof.assume(places, where=lambda cell, i: cell(places, i + 1) >= cell(places, i) - 50)
    refuted(lambda: look_up[(1,)](places, floats(10), floats(1)), "TRITON-1", "tl.load")


@triton.jit
def keys_and_values(slots, pool, half, row, TOGETHER: tl.constexpr):
    start = tl.load(slots) * row
    tl.store(pool + start, 0.0)
    tl.store(pool + (half + start) if TOGETHER else pool + half + start, 0.0)


@pytest.mark.parametrize(("together", "rows"), [(True, 2**20), (False, 2**21)])
def test_the_safe_size_of_a_pool_with_keys_before_values(together, rows):
    def launch(rows):
        pool, slots = floats(2, rows, 1024), ints(1, least=0, most=rows - 1)
        return lambda: keys_and_values[(1,)](slots, pool, *pool.stride()[:2], together)

    failure = refuted(launch(rows * 3 // 2), "TRITON-2", "")
    assert failure.counterexample["safe_rows"] == rows
    proved(launch(rows))
    refuted(launch(rows + 1), "TRITON-2", "")


@triton.jit
def long_chain(places, pool, STEPS: tl.constexpr):
    place = tl.load(places)
    for _ in tl.static_range(STEPS):
        place = (place * 5 + 1) % 7
    tl.store(pool + place, 0.0)


def test_a_very_long_chain_of_operations_is_refused():
    launch = lambda: long_chain[(1,)](ints(1, least=0, most=6), floats(7), 600)  # noqa: E731
    undecided(launch, "a chain of over")


@triton.jit
def by_sorted_places(places, pool):
    tl.store(pool + tl.sort(tl.load(places + tl.arange(0, 256))), 0.0)


def test_the_time_also_ends_between_questions():
    with pytest.raises(kvproof.Undecided):
        kvproof.prove_kernel(
            lambda: by_sorted_places[(1,)](ints(256, least=0, most=9), floats(10)), timeout=1
        )
