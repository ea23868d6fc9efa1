"""`prove_kernel` on loops, reductions and kernels that change their own indices."""

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton_proofs import floats, ints, proved, refuted, undecided  # noqa: E402

import kvproof  # noqa: E402

BATCH, WIDTH = 256, 4096


@triton.jit
def pack(table, lens, starts, out, WIDTH: tl.constexpr, FORM: tl.constexpr):
    row = tl.program_id(0)
    count, start = tl.load(lens + row), tl.load(starts + row)
    lanes = tl.arange(0, 128)
    if FORM == "for":
        for first in range(0, count, 128):
            mask = first + lanes < count
            tl.store(
                out + start + first + lanes,
                tl.load(table + row * WIDTH + first + lanes, mask),
                mask,
            )
    elif FORM == "pointers":
        source, target = table + row * WIDTH + lanes, out + start + lanes
        for trip in range(tl.cdiv(count, 128)):
            mask = lanes < count - trip * 128
            tl.store(target, tl.load(source, mask), mask)
            source += 128
            target += 128
    else:
        done = 0
        while done < count:
            mask = done + lanes < count
            tl.store(
                out + start + done + lanes, tl.load(table + row * WIDTH + done + lanes, mask), mask
            )
            done += 128


def packing(form, spare=0, related=True):
    starts = ints(BATCH + 1, least=0, most=BATCH * WIDTH, rising=(0, WIDTH))
    lens = ints(BATCH, least=0, most=WIDTH)
    if related:
        kvproof.assume(
            lens,
            where=lambda cell, i: cell(lens, i) <= cell(starts, i + 1) - cell(starts, i) + spare,
        )
    return lambda: pack[(BATCH,)](
        floats(BATCH, WIDTH), lens, starts, floats(BATCH * WIDTH + 1), WIDTH, form
    )


@pytest.mark.parametrize("form", ["for", "pointers", "while"])
def test_a_ragged_copy(form):
    assert "lens[i] <= starts[i + 1] - starts[i] + 0" in proved(packing(form))
    refuted(packing(form, spare=1), "TRITON-5", "tl.store")


@triton.jit
def walk(pool, out, trips, stride):
    offset, total = 0, 0.0
    for _ in range(tl.load(trips)):
        total += tl.load(pool + offset)
        offset += stride
    tl.store(out, total)


def test_an_offset_that_a_loop_carries_can_overflow():
    def launch(most):
        return lambda: walk[(1,)](
            floats(2**12, 2**20), floats(1), ints(1, least=0, most=most), 2**20
        )

    proved(launch(2**11))
    failure = refuted(launch(2**11 + 1), "TRITON-2", "offset += stride")
    assert failure.counterexample["safe_rows"] == 2**11


@triton.jit
def count_up(ends, out, IS_FOR: tl.constexpr):
    end = tl.load(ends)
    if IS_FOR:
        for at in range(0, end, 2**20):
            tl.store(out + (at >> 20), 1.0)
    else:
        at = 0
        while at < end:
            tl.store(out + (at >> 20), 1.0)
            at += 2**20


@pytest.mark.parametrize("is_for", [True, False])
def test_a_counter_that_can_wrap_is_not_proved(is_for):
    def launch(most):
        return lambda: count_up[(1,)](ints(1, least=0, most=most), floats(2**11), is_for)

    proved(launch(2**31 - 2**20))
    undecided(launch(2**31 - 2**20 + 1), "counter wraps")


@triton.jit
def find_row(starts, table, out, rows, WIDTH: tl.constexpr, STRICT: tl.constexpr):
    token = tl.program_id(0)
    low, high = 0, rows
    while low < high:
        middle = (low + high) // 2
        if tl.load(starts + middle) + STRICT <= token:
            low = middle + 1
        else:
            high = middle
    row = tl.maximum(low - 1, 0)
    if token < tl.load(starts + rows):
        tl.store(out + token, tl.load(table + row * WIDTH + token - tl.load(starts + row)))


def test_a_binary_search_ends_at_its_boundary():
    def launch(is_strict):
        starts = ints(BATCH + 1, least=0, most=2**16, rising=(0, 64))
        kvproof.assume(starts, where=lambda cell, i: cell(starts, 0) == 0)
        table = floats(BATCH, 128)[:, :64]
        return lambda: find_row[(2**16,)](starts, table, floats(2**16), BATCH, 128, is_strict)

    proved(launch(0))
    with pytest.raises((kvproof.Failure, kvproof.Undecided), match="load at"):
        kvproof.prove_kernel(launch(1))


@triton.jit
def compact(values, out, trips, BLOCK: tl.constexpr, SHIFT: tl.constexpr):
    row, kept = tl.program_id(0), 0
    for trip in range(trips):
        found = tl.load(values + (row * trips + trip) * BLOCK + tl.arange(0, BLOCK))
        is_kept = (found >= 0).to(tl.int32)
        places = kept + tl.cumsum(is_kept, 0) - SHIFT
        tl.store(out + row * trips * BLOCK + places, found, mask=found >= 0)
        kept += tl.sum(is_kept)
        tl.debug_barrier()


@pytest.mark.parametrize(("block", "trips"), [(16, 1), (16, 3), (256, 1), (256, 100)])
def test_a_compaction_by_a_scan(block, trips):
    def launch(shift):
        values = ints(4, trips * block, least=0, most=999, pad=-1)
        return lambda: compact[(4,)](values, ints(4, trips * block), trips, block, shift)

    proved(launch(1))
    with pytest.raises(kvproof.Failure if block == 16 else (kvproof.Failure, kvproof.Undecided)):
        kvproof.prove_kernel(launch(0))


@triton.jit
def at_the_longest(lens, table, out, BLOCK: tl.constexpr, EXTRA: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    own = tl.load(lens + lanes)
    tl.store(out + lanes, tl.load(table + tl.max(own) - own + EXTRA))


@pytest.mark.parametrize("block", [8, 1024])
def test_a_maximum_is_one_of_its_lanes_and_no_less_than_any(block):
    def launch(extra):
        lens = ints(block, least=0, most=99)
        return lambda: at_the_longest[(1,)](lens, floats(100), floats(block), block, extra)

    proved(launch(0))
    refuted(launch(-1), "TRITON-1", "tl.load")


@triton.jit
def best_place(scores, count, pool, out):
    best, place = 0.0, 0
    for at in range(count):
        score = tl.load(scores + at).to(tl.float32)
        place = tl.where(score > best, at, place)
        best = tl.maximum(best, score)
    tl.store(out, tl.load(pool + place))


def test_a_place_that_floats_choose_is_one_of_the_trips():
    proved(lambda: best_place[(1,)](floats(1000), 1000, floats(1000), floats(1)))
    undecided(lambda: best_place[(1,)](floats(1000), 1000, floats(999), floats(1)), "carries")


@triton.jit
def append(lens, out, WIDTH: tl.constexpr, READS_AGAIN: tl.constexpr):
    row = tl.program_id(0)
    count = tl.load(lens + row)
    tl.store(lens + row, count + 1)
    if READS_AGAIN:
        count = tl.load(lens + row)
    tl.store(out + row * WIDTH + count, 1.0)


def test_facts_do_not_hold_of_a_cell_that_the_kernel_has_written():
    def launch(reads_again):
        return lambda: append[(4,)](ints(4, least=0, most=7), floats(4, 9)[:, :8], 9, reads_again)

    proved(launch(False))
    with pytest.raises((kvproof.Failure, kvproof.Undecided)):
        kvproof.prove_kernel(launch(True))


@triton.jit
def shift_left(state, BARRIER: tl.constexpr):
    lanes = tl.arange(0, 256)
    later = tl.load(state + lanes + 1)
    if BARRIER:
        tl.debug_barrier()
    tl.store(state + lanes, later)


def test_lanes_of_one_program_need_a_barrier():
    undecided(lambda: shift_left[(1,)](floats(257), False), "no tl.debug_barrier")
    proved(lambda: shift_left[(1,)](floats(257), True))


@triton.jit
def reshaped(places, pool, out):
    square = tl.trans(tl.reshape(tl.load(places + tl.arange(0, 32)), (4, 8)))
    even, odd = tl.split(tl.reshape(square, (16, 2)))
    tl.store(out + tl.arange(0, 16), tl.load(pool + odd - even))


def test_lanes_are_followed_through_changes_of_shape():
    places = ints(32, least=0, most=999, rising=(1, 2))
    proved(lambda: reshaped[(1,)](places, floats(17), floats(16)))
    refuted(lambda: reshaped[(1,)](places, floats(16), floats(16)), "TRITON-1", "pool")
