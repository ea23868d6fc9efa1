"""Padding is followed into an address by every way, and into no other address."""

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton_proofs import floats, ints, proved, refuted, undecided  # noqa: E402


@triton.jit
def write(slots, rows, x, pool, WAY: tl.constexpr):
    token = tl.program_id(0)
    slot = tl.load(slots + token)
    row = slot
    if WAY == "through a table" or WAY == "guarded":
        row = tl.load(rows + tl.maximum(slot, 0))
    elif WAY == "clamped to one":
        row = tl.maximum(slot, 1)
    elif WAY == "replaced by zero":
        row = tl.where(slot < 0, 0, slot)
    tl.store(pool + row, tl.load(x + token), mask=(slot >= 0) | (WAY != "guarded"))


def writing(way):
    slots = ints(4, least=2, most=7, distinct=True, pad=-1)
    rows = ints(8, least=0, most=15, distinct=True)
    return lambda: write[(4,)](slots, rows, floats(4), floats(16), way)


@pytest.mark.parametrize("way", ["through a table", "clamped to one", "replaced by zero"])
def test_padding_that_is_disguised_is_still_padding(way):
    assert refuted(writing(way), "TRITON-3", "tl.store").counterexample["slots[0]"] == -1


def test_a_table_may_be_read_for_padding():
    proved(writing("guarded"))


@triton.jit
def picked(slots, x, pool):
    lanes = tl.arange(0, 4)
    slot = tl.sum(tl.where(lanes == tl.program_id(0), tl.load(slots + lanes), 0))
    tl.store(pool + slot, tl.load(x + tl.program_id(0)), mask=slot >= 0)


def test_the_padding_of_a_lane_that_is_left_out_does_not_count():
    slots = ints(4, least=0, most=7, distinct=True, pad=-1)
    proved(lambda: picked[(4,)](slots, floats(4), floats(8)))


@triton.jit
def rewritten(slots, flag, pool):
    if tl.load(flag) > 0:
        tl.store(slots, 3)
    tl.store(pool + (tl.load(slots) & 7), 1.0)


def test_padding_in_a_cell_that_may_have_been_written_is_not_proved():
    slots = ints(1, least=0, most=7, pad=-1)
    undecided(lambda: rewritten[(1,)](slots, ints(1), floats(8)), "writes nothing for padding")


@triton.jit
def carried_beside(slots, steps, pool, out):
    slot, place = tl.load(slots), tl.load(steps) * 0
    for trip in range(100):
        slot = tl.maximum(slot, slot * trip % 5)
        place = (place * 3 + tl.load(steps)) & 7
    tl.store(pool + place, 1.0)
    tl.store(out, slot)


def test_padding_that_a_loop_carries_refutes_no_other_value():
    slots, steps = ints(1, least=0, most=7, pad=-1), ints(1, least=0, most=7)
    undecided(lambda: carried_beside[(1,)](slots, steps, floats(8), ints(1)), "approximation")


@triton.jit
def beside_the_sink(slots, x, pool, SPARE_ROW: tl.constexpr):
    token = tl.program_id(0)
    tl.store(pool + tl.load(slots + token), tl.load(x + token))
    if token == 0:
        tl.store(pool + SPARE_ROW, tl.load(x + 4))


def test_a_sink_holds_no_live_data():
    def launch(spare_row):
        slots = ints(4, least=2, most=7, distinct=True, sink=0)
        return lambda: beside_the_sink[(4,)](slots, floats(5), floats(8), spare_row)

    proved(launch(1))
    refuted(launch(0), "TRITON-5", "tl.store")


@triton.jit
def update(slots, pool):
    slot = tl.load(slots + tl.program_id(0))
    state = tl.load(pool + tl.maximum(slot, 0))
    tl.store(pool + slot, state + 1, mask=slot >= 0)


def test_a_load_for_padding_races_with_nothing():
    proved(lambda: update[(4,)](ints(4, least=0, most=7, distinct=True, pad=-1), floats(8)))
