"""Each thing that the executor finds, beside a near miss that passes."""

import linecache

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

import torch
import triton
import triton.language as tl
from triton_executor import executed, passes

OUTSIDE, WRAP, RACE, ASSERTION = "TRITON-1", "TRITON-2", "TRITON-5", "TRITON-6"


def ints(*values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype)


def found(rule, source, *launch):
    """`source` is part of the line that is blamed."""
    run = executed(*launch)
    assert run.rule == rule, run.detail
    assert source in linecache.getline(run.file, run.line)
    return run.detail


@triton.jit
def fill(pointers, mask):
    tl.store(pointers, 1, mask=mask)


@triton.jit
def fill_rows(out, first, stride, count):
    lanes = tl.arange(0, 8)
    fill(out + first + tl.program_id(0) * stride + lanes, lanes < count)


def test_a_view_has_two_ends_and_gaps():
    whole = torch.zeros(5, 8)
    view = whole[1:4, 2:7]
    assert passes(fill_rows, 3, view, 0, 8, 5).accesses == 15 == whole.sum()
    assert "index [3, 0], past its end" in found(OUTSIDE, "tl.store", fill_rows, 4, view, 0, 8, 5)
    assert "offset -1, " in found(OUTSIDE, "tl.store", fill_rows, 3, view, -1, 8, 5)
    detail = found(OUTSIDE, "tl.store", fill_rows, 3, view, 0, 8, 6)
    line = fill_rows.fn.__code__.co_firstlineno
    assert detail == (
        f"in fill_rows: a store at test_triton_hazards.py:{line - 3} (called from "
        f"test_triton_hazards.py:{line + 3}), program (0, 0, 0), lane [5]\n"
        'tensor "out", float32[3, 5] with strides [8, 1]\n'
        "  expected  one of its elements\n"
        "  found     offset 5, index [0, 5], in a gap between its elements"
    )
    assert whole.sum() == 15


@triton.jit
def look_up(table, indices, out):
    lanes = tl.arange(0, 8)
    tl.store(out + lanes, tl.load(table + tl.load(indices + lanes, mask=lanes < 2, other=3)))


def test_lanes_that_repeat_an_address_are_checked_and_counted():
    out = torch.zeros(8)
    assert passes(look_up, 1, torch.arange(4.0), ints(2, 1), out).accesses == 18
    assert out.tolist() == [2, 1, 3, 3, 3, 3, 3, 3]
    assert "lane [2]" in found(OUTSIDE, "table +", look_up, 1, torch.zeros(3), ints(2, 1), out)


def test_an_empty_tensor_holds_nothing():
    passes(fill_rows, 1, torch.zeros(0), 0, 8, 0)
    found(OUTSIDE, "tl.store", fill_rows, 1, torch.zeros(0), 0, 8, 1)


@triton.jit
def read_word(source, offset, out):
    tl.store(out, tl.load((source + offset).to(tl.pointer_type(tl.int32))))


def test_a_wider_access_must_fit_and_be_aligned():
    source, out = torch.arange(10, dtype=torch.uint8), ints(0)
    passes(read_word, 1, source, 4, out)
    assert out.item() == 0x07060504
    assert "past its end" in found(OUTSIDE, "tl.load", read_word, 1, source, 8, out)
    assert "aligned to 4 bytes" in found(OUTSIDE, "tl.load", read_word, 1, source, 2, out)


@triton.jit
def interleave(a, b, out, shift):
    lanes = tl.arange(0, 4)
    tl.store(out + lanes, tl.load(tl.where(lanes % 2 == 0, a, b) + lanes + shift))


def test_each_lane_keeps_its_own_tensor():
    whole, out = torch.arange(12.0), torch.zeros(4)
    passes(interleave, 1, whole[:4], whole[4:9], out, 1)
    assert out.tolist() == [1, 6, 3, 8]
    assert 'tensor "b"' in found(OUTSIDE, "tl.load", interleave, 1, whole, whole[4:8], out, 1)


@triton.jit
def through_table(table, offset, AS_INTEGER: tl.constexpr):
    address = tl.load(table + tl.program_id(0))
    if AS_INTEGER:
        tl.store((address + 4 * offset).to(tl.pointer_type(tl.float32)), 1.0)
    else:
        tl.store(address.to(tl.pointer_type(tl.float32)) + offset, 1.0)


@pytest.mark.parametrize("as_integer", [False, True])
def test_a_raw_pointer_may_not_stray_into_another_tensor(as_integer):
    a, b = sorted((torch.zeros(4), torch.zeros(4)), key=torch.Tensor.data_ptr)
    table = torch.tensor([a.data_ptr(), b.data_ptr()])
    passes(through_table, 2, table, 3, as_integer)
    assert a.tolist() == b.tolist() == [0, 0, 0, 1]
    distance = (b.data_ptr() - a.data_ptr()) // 4
    assert "*table[0]" in found(OUTSIDE, "tl.store", through_table, 2, table, distance, as_integer)
    detail = found(OUTSIDE, "tl.store", through_table, 1, torch.tensor([64]), 0, as_integer)
    assert "address 0x40, which is in no known tensor" in detail


@triton.jit
def there_and_back(a, b, offset):
    tl.store((a.to(tl.int64) + 4 * offset).to(tl.pointer_type(tl.float32)), tl.load(b))


def test_a_pointer_keeps_its_view_as_an_integer():
    whole = torch.arange(8.0)
    passes(there_and_back, 1, whole[:4], whole[4:], 3)
    assert whole[3] == 4
    assert 'tensor "a"' in found(OUTSIDE, "tl.store", there_and_back, 1, whole[:4], whole[4:], 5)


@triton.jit
def scatter(pool, slots, stride, WAY: tl.constexpr):
    slot = tl.load(slots + tl.arange(0, 2))
    start = slot * stride
    live = slot >= 0
    if WAY == "widened too late":
        start = (start + 8).to(tl.int64) // 2
    elif WAY == "clamped":
        start = tl.maximum(start, 0)
    elif WAY == "chosen":
        start = tl.where(slot > 0, start, 0)
    elif WAY == "reduced":
        start = tl.min(start) + tl.arange(0, 2)
    elif WAY == "carried":
        for _ in range(stride // 512):
            start = start // 2
    elif WAY == "cast":
        start = slot.to(tl.int64) * stride
    elif WAY == "unsigned":
        start = slot.to(tl.uint32) * stride
    elif WAY == "cancelled":
        start = start - (slot - 1) * stride
    elif WAY == "not chosen":
        start = tl.where(slot < 9, start // 2, 0)
    elif WAY == "masked":
        live = slot < 9
    elif WAY == "only a value":
        slot, start = start // 3, tl.arange(0, 2)
    tl.store(pool + start, slot, mask=live)


def huge_pool():
    return torch.empty(2**35, device="meta")


@pytest.mark.parametrize(
    "way", ["plain", "widened too late", "clamped", "chosen", "reduced", "carried"]
)
def test_a_wrap_that_reaches_an_address_is_blamed_on_its_overflow(way):
    passes(scatter, 1, huge_pool(), ints(3, 2**21 - 1), 1024, way)
    detail = found(WRAP, "= slot * stride", scatter, 1, huge_pool(), ints(3, 2**21), 1024, way)
    assert "2,097,152 * 1,024 = 2,147,483,648 does not fit in 32 bits" in detail


@pytest.mark.parametrize(
    "way", ["cast", "unsigned", "cancelled", "not chosen", "masked", "only a value"]
)
def test_a_harmless_overflow_passes(way):
    assert passes(scatter, 1, huge_pool(), ints(2**21, 2**21), 1024, way).accesses >= 2


@pytest.mark.parametrize("way", ["plain", "unsigned"])
def test_a_wrap_that_lands_inside_the_view_is_found(way):
    assert "reaches offset 1,024" in found(
        WRAP, "* stride", scatter, 1, huge_pool(), ints(3, 2**22 + 1), 1024, way
    )


@triton.jit
def narrow(pool, slots):
    tl.store(pool + tl.load(slots).to(tl.int32), 1.0)


@triton.jit
def stride_through(pool, end, step):
    for at in range(0, end, step):
        tl.store(pool + at, 1.0)


@triton.jit
def divide(pool, slot, size):
    tl.store(pool + slot // size, 1.0)


@triton.jit
def fill_from(pool, start, count):
    lanes = tl.arange(0, 1024)
    tl.store(pool + (start + lanes), 1.0, mask=lanes < count)


def test_other_integers_that_go_wrong():
    passes(fill_from, 1, huge_pool(), 2**31 - 900, 900)
    assert "lane [900]" in found(WRAP, "start + lanes", fill_from, 1, huge_pool(), 2**31 - 900, 901)
    passes(narrow, 1, huge_pool(), torch.tensor([2**31 - 1]))
    found(WRAP, "to(tl.int32)", narrow, 1, huge_pool(), torch.tensor([2**32]))
    passes(stride_through, 1, huge_pool(), 2**30, 2**30)
    assert "counter" in found(WRAP, "range", stride_through, 1, huge_pool(), 2**30 + 1, 2**30)
    passes(divide, 1, torch.zeros(4), 7, 2)
    assert "7 is divided by zero" in found(WRAP, "//", divide, 1, torch.zeros(4), 7, 0)


@triton.jit
def round_trip(pool, out, far):
    tl.store(pool + far, 7.0)
    tl.store(out + tl.arange(0, 2), tl.load(pool + far + tl.arange(0, 2)))


def test_sparse_memory_keeps_what_was_stored():
    out = torch.ones(2)
    passes(round_trip, 1, huge_pool(), out, 2**35 - 1025)
    assert out.tolist() == [7, 0]


@triton.jit
def act(cell, actions, values, out):
    """Each program does two things to one cell."""
    program = tl.program_id(0)
    for turn in range(2):
        action, value = tl.load(actions + 2 * program + turn), tl.load(values + program)
        if action == 1:
            tl.store(out + program, tl.load(cell))
        elif action == 2:
            tl.store(cell, value)
        elif action == 3:
            tl.atomic_add(cell, value)


def acting(first, second, values):
    actions = [" LSA".index(letter) for letter in first.ljust(2) + second.ljust(2)]
    return act, 2, ints(0), ints(*actions), ints(*values), ints(0, 0)


@pytest.mark.parametrize(
    ("first", "second", "racing", "harmless"),
    [
        ("S", "S", (1, 2), (1, 1)),
        ("S", "S", (0, 2), (0, 0)),
        ("S", "L", (1, 0), (0, 0)),
        ("L", "S", (0, 1), (0, 0)),
        ("A", "L", (1, 0), (0, 0)),
        ("L", "A", (0, 1), (0, 0)),
        ("S", "A", (0, 1), (0, 0)),
        ("A", "S", (1, 1), (0, 0)),
        ("LS", "S", (1, 1), (0, 0)),
        ("SL", "SL", (1, 2), (1, 1)),
    ],
)
def test_a_race_is_an_order_that_matters(first, second, racing, harmless):
    passes(*acting(first, second, harmless))
    detail = found(RACE, "(cell", *acting(first, second, racing))
    assert detail.index("program (1, 0, 0)") < detail.index("program (0, 0, 0)")
    passes(*acting(first, second, racing), finds_races=False)


def test_atomics_and_one_program_do_not_race():
    passes(*acting("AA", "A", (1, 2)))
    passes(*acting("LS", "", (1, 2)))


@triton.jit
def put_lanes(out, places, values):
    lanes = tl.arange(0, 4)
    tl.store(out + tl.load(places + lanes), tl.load(values + lanes))


def test_two_lanes_of_a_store_race():
    out = ints(0, 0, 0)
    detail = found(RACE, "tl.store", put_lanes, 1, out, ints(2, 0, 1, 0), ints(5, 6, 7, 8))
    assert "lane [3]" in detail
    assert "lane [1], which stores another value" in detail
    assert not out.any()
    passes(put_lanes, 1, out, ints(2, 0, 1, 0), ints(5, 6, 7, 6))


@triton.jit
def two_widths(words, halves, half):
    if tl.program_id(0) == 0:
        tl.store(words, 0x10001)
    else:
        tl.store(halves + half, 2)


def test_views_of_one_storage_race():
    words = ints(0, 0)
    passes(two_widths, 2, words, words.view(torch.int16), 2)
    found(RACE, "halves + half", two_widths, 2, words, words.view(torch.int16), 1)


@triton.jit
def last_one_sums(parts, counter, out, SEMANTIC: tl.constexpr, IS_EARLY: tl.constexpr):
    if IS_EARLY:
        arrived = tl.atomic_add(counter, 1, sem=SEMANTIC)
    tl.store(parts + tl.program_id(0), tl.program_id(0) + 1)
    tl.debug_barrier()
    if not IS_EARLY:
        arrived = tl.atomic_add(counter, 1, sem=SEMANTIC)
    if arrived == 3:
        tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 4))))
        tl.store(counter, 0)


def test_the_last_program_may_read_what_was_released():
    def launch(semantic, is_early, out):
        return last_one_sums, 4, ints(0, 0, 0, 0), ints(0), out, semantic, is_early

    out = ints(0)
    passes(*launch("acq_rel", False, out))
    assert out.item() == 10
    found(RACE, "tl.sum", *launch("relaxed", False, out))
    found(RACE, "tl.sum", *launch("acq_rel", True, out))


@triton.jit
def add_under_lock(total, locks, spacing):
    lock = locks + tl.program_id(0) * spacing
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total, tl.load(total) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_a_lock_orders_only_those_that_share_it():
    total = ints(0)
    passes(add_under_lock, 3, total, ints(0, 0, 0), 0)
    assert total.item() == 3
    found(RACE, "tl.load(total)", add_under_lock, 3, total, ints(0, 0, 0), 1)


@triton.jit
def asserts(values, stride):
    tl.assume(stride > 0)
    tl.device_assert(tl.load(values + tl.arange(0, 2)) < 5, "too large")


def test_assertions_and_assumptions():
    passes(asserts, 1, ints(1, 4), 2)
    detail = found(ASSERTION, "device_assert", asserts, 1, ints(1, 5), 2)
    assert 'lane [1]\n  is false: "too large"' in detail
    assert "an assumption" in found(ASSERTION, "tl.assume", asserts, 1, ints(1, 4), 0)
