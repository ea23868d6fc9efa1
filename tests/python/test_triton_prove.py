"""Each property of `prove_kernel` is refuted at its line, and proved in a near miss."""

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton_proofs import floats, ints, proved, refuted, undecided  # noqa: E402

import kvproof  # noqa: E402

ROW = 256


@triton.jit
def write_rows(rows, slots, pool, stride, WIDTH: tl.constexpr, FLAW: tl.constexpr):
    token = tl.program_id(0)
    slot = tl.load(slots + token)
    if FLAW != "narrow":
        slot = slot.to(tl.int64)
    if FLAW == "clamped":
        slot = tl.maximum(slot, 0)
    if FLAW != "unguarded" and slot < 0:
        return
    lanes = tl.arange(0, 256)
    mask = lanes < WIDTH + (FLAW == "wide")
    row = tl.load(rows + token * WIDTH + lanes, mask=lanes < WIDTH)
    start = slot * stride
    tl.store(pool + start + lanes, row, mask=mask)


def writing(flaw="", rows=2**25, width=ROW, pool=None, **facts):
    pool = floats(rows, ROW)[:, :width] if pool is None else pool
    slots = ints(64, **{"least": 0, "most": len(pool) - 1, "distinct": True, "pad": -1} | facts)
    return lambda: write_rows[(64,)](floats(64, width), slots, pool, pool.stride(0), width, flaw)


def test_a_proof_says_what_it_holds_for():
    text = proved(writing())
    assert "no stray access, overflow, race or write for padding in its 3 accesses" in text
    assert "grid of (64, 1, 1)" in text
    assert "pool float16[33554432, 256]" in text
    assert "assumed  slots: from 0 to 33,554,431, distinct, or -1 for padding" in text


def test_a_dropped_cast_gives_the_smallest_slot_and_the_largest_safe_pool():
    failure = refuted(writing("narrow"), "TRITON-2", "slot * stride")
    assert failure.file == __file__
    assert failure.counterexample == {"slots[0]": 2**23, "safe_rows": 2**23, "safe_bytes": 2**32}
    assert '"pool" has 8,388,608 rows: 4.00 GiB' in str(failure)
    assert "program (0, 0, 0), lane [0]" in str(failure)
    proved(writing("narrow", rows=2**23))
    refuted(writing("narrow", rows=2**23 + 1), "TRITON-2", "slot * stride")


def test_the_gap_between_rows_is_outside():
    proved(writing(width=192))
    assert "gap" in str(refuted(writing("wide", width=192), "TRITON-1", "tl.store"))


def test_a_range_one_too_long_is_outside():
    failure = refuted(writing(rows=100, most=100), "TRITON-1", "tl.store")
    assert failure.counterexample == {"slots[0]": 100}


@pytest.mark.parametrize("flaw", ["unguarded", "clamped"])
def test_padding_writes_nothing(flaw):
    assert refuted(writing(flaw), "TRITON-3", "tl.store").counterexample == {"slots[0]": -1}


def test_a_sink_may_be_written_by_all():
    proved(writing(least=1, pad=None, sink=0))
    refuted(writing(least=1, pad=0), "TRITON-3", "tl.store")


def test_a_reserved_row_is_not_written():
    pool = kvproof.assume(floats(1000, ROW), reserved=2)
    assert "write to a reserved row" in proved(writing(pool=pool, least=2))
    failure = refuted(writing(pool=pool, least=1), "TRITON-4", "tl.store")
    assert failure.counterexample == {"slots[0]": 1}


def test_equal_slots_race():
    failure = refuted(writing(distinct=False), "TRITON-5", "tl.store")
    assert failure.counterexample == {"slots[0]": 0, "slots[1]": 0}


@triton.jit
def scatter(values, places, out, SAME: tl.constexpr):
    lanes = tl.arange(0, 16)
    tl.store(out + tl.load(places + lanes), tl.load(values + lanes * (not SAME)))


def test_two_lanes_of_one_store_race_unless_they_store_the_same():
    def launch(same, **facts):
        return lambda: scatter[(1,)](
            floats(16), ints(16, least=0, most=99, **facts), floats(100), same
        )

    refuted(launch(False), "TRITON-5", "tl.store")
    proved(launch(False, distinct=True))
    proved(launch(True))


@triton.jit
def group_sums(x, out, GROUP: tl.constexpr):
    head = tl.program_id(0)
    total = tl.sum(tl.load(x + head // GROUP * 16 + tl.arange(0, 16)))
    tl.store(out + head // 4, total)


def test_programs_that_compute_the_same_do_not_race():
    proved(lambda: group_sums[(8,)](floats(8, 16), floats(2), 4))
    refuted(lambda: group_sums[(8,)](floats(8, 16), floats(2), 2), "TRITON-5", "tl.store")


@triton.jit
def move(source, target, shift):
    at = tl.program_id(0)
    tl.store(target + at + shift, tl.load(source + at))


def test_arguments_that_share_memory_race():
    both = floats(32)
    proved(lambda: move[(16,)](both[:16], both[16:], 0))
    proved(lambda: move[(16,)](both, both, 0))
    proved(lambda: move[(16,)](both, both, 16))
    refuted(lambda: move[(16,)](both, both[15:], 0), "TRITON-5", "tl.load")


@triton.jit
def count(places, totals, READS: tl.constexpr):
    place = tl.load(places + tl.program_id(0))
    tl.atomic_add(totals + place, 1 + (tl.load(totals) if READS else 0))


def test_atomics_race_only_with_plain_accesses():
    places = ints(8, least=0, most=3)
    proved(lambda: count[(8,)](places, ints(4), False))
    refuted(lambda: count[(8,)](places, ints(4), True), "TRITON-5", "tl.atomic_add")


@triton.jit
def harmless_wraps(places, pool, out, KIND: tl.constexpr):
    place = tl.load(places)
    if KIND == "cancels":
        offset = place * 4096 - place * 4095
    elif KIND == "unsigned":
        offset = (place.to(tl.uint32) * 4096).to(tl.int64)
    else:
        offset = place * 4096
    tl.store(out, tl.load(pool + offset, mask=(place < 2**19) | (KIND != "masked")))


@pytest.mark.parametrize("kind", ["cancels", "unsigned", "masked"])
def test_an_overflow_counts_only_where_it_changes_an_address(kind):
    places = ints(1, least=0, most=2**20 - 1)
    proved(lambda: harmless_wraps[(1,)](places, floats(2**32), floats(1), kind))
    refuted(lambda: harmless_wraps[(1,)](places, floats(2**32), floats(1), ""), "TRITON-2", "4096")


@triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 32, 64)], key=[])
@triton.jit
def unmasked(out, count, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 0.0)


def test_every_autotune_config_is_proved():
    def launch(count):
        return lambda: unmasked[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](
            floats(count), count
        )

    assert proved(launch(64)).count("PROVED") == 3
    assert "BLOCK=64" in str(refuted(launch(96), "TRITON-1", "tl.store"))


@triton.jit
def through_pointers(pointers, slots, BLOCK: tl.constexpr):
    layer = tl.load(pointers + tl.program_id(0)).to(tl.pointer_type(tl.float16))
    tl.store(layer + tl.load(slots) * BLOCK + tl.arange(0, BLOCK), 1.0)


def test_a_table_of_raw_pointers():
    layers = [torch.zeros(rows, 16, dtype=torch.float16) for rows in (10, 9)]
    pointers = kvproof.assume(torch.tensor([layer.data_ptr() for layer in layers]), as_is=True)
    proved(lambda: through_pointers[(2,)](pointers, ints(1, least=0, most=8), 16))
    too_far = ints(1, least=0, most=9)
    failure = refuted(lambda: through_pointers[(2,)](pointers, too_far, 16), "TRITON-1", "tl.store")
    assert "program (1, 0, 0)" in str(failure)
    assert not any(layer.any() for layer in layers)


@triton.jit
def either_pool(places, near, far, out):
    place = tl.load(places)
    tl.store(out, tl.load(tl.where(place < 10, near + place, far + place - 10)))


def test_a_pointer_chosen_between_tensors():
    def launch(most):
        return lambda: either_pool[(1,)](
            ints(1, least=0, most=most), floats(10), floats(5), floats(1)
        )

    proved(launch(14))
    assert '"far"' in str(refuted(launch(15), "TRITON-1", "tl.load"))


@triton.jit
def by_a_float(x, pool, out, CLAMPED: tl.constexpr):
    place = (tl.load(x) * 0.001).to(tl.int32)
    if CLAMPED:
        place = place & 7
    tl.store(out, tl.load(pool + place))


def test_an_approximation_is_no_refutation():
    undecided(lambda: by_a_float[(1,)](floats(1), floats(8), floats(1), False), "arith.fptosi")
    proved(lambda: by_a_float[(1,)](floats(1), floats(8), floats(1), True))


@triton.jit
def in_assembly(out):
    tl.store(out, 0.0)
    tl.inline_asm_elementwise(
        "st.b32 [$1], 0;", "=r,l", [out.to(tl.int64) + 64], tl.int32, False, 1
    )


def test_assembly_that_may_touch_memory_is_undecided():
    undecided(lambda: in_assembly[(1,)](floats(1)), "may touch memory")


def test_an_empty_proof_is_undecided():
    undecided(lambda: None, "launched no Triton kernel")
    undecided(lambda: move[(0,)](floats(1), floats(1), 0), "no programs")
    undecided(writing(least=-5, most=-2, distinct=False), "no store can happen")
    undecided(writing(most=9, pad=None), "64 cells, which cannot be distinct with 10 values")
    slots = ints(64, least=0, most=99, rising=(2, 3))
    launch = lambda: write_rows[(64,)](floats(64, ROW), slots, floats(100, ROW), ROW, ROW, "")  # noqa: E731
    undecided(launch, "contradict")


def test_a_time_out_is_no_proof():
    with pytest.raises(kvproof.Undecided, match="time-out"):
        kvproof.prove_kernel(writing(), timeout=0)
