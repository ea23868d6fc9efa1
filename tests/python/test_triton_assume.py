"""Where the facts of `assume` reach, and what it refuses."""

import gc
import weakref

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton_proofs import floats, ints, proved, refuted, undecided  # noqa: E402

import kvproof  # noqa: E402


@triton.jit
def pick(places, stride, pool, out):
    at = tl.program_id(0)
    tl.store(out + at, tl.load(pool + tl.load(places + at * stride)))


def picking(places, rows=10):
    """`places` is called inside the launch, as a wrapper would work it out."""

    def launch():
        given = places()
        pick[(len(given),)](given, given.stride(0), floats(rows), floats(len(given)))

    return launch


@pytest.mark.parametrize(
    "part",
    [
        lambda table: table[1],
        lambda table: table[:, 2],
        lambda table: table.view(-1)[3:9],
        lambda table: table[:, 2].contiguous(),
        lambda table: table[0].to(torch.int64),
        lambda table: table.T.reshape(-1),
    ],
)
def test_facts_hold_of_slices_and_copies(part):
    table = ints(4, 8, least=0, most=9)
    assert "guessed" not in proved(picking(lambda: part(table)))
    refuted(picking(lambda: part(table), rows=9), "TRITON-1", "tl.load")


def test_a_copy_that_is_changed_loses_its_facts():
    places = kvproof.assume(torch.arange(4), least=0, most=9)
    refuted(picking(lambda: places.clone().sub_(1)), "TRITON-1", "tl.load")


def four_places(device="cpu"):
    """Its contents stay legal when they are scaled, so only its facts can tell."""
    return kvproof.assume(torch.zeros(4, dtype=torch.int32, device=device), least=0, most=9)


CHANGES = {
    "itself": lambda places: places.mul_(16),
    "a view": lambda places: places[1:].add_(3),
    "a cell": lambda places: places.__setitem__(0, 3),
    "as out": lambda places: torch.mul(places, 16, out=places),
    "its data": lambda places: places.data.mul_(16),
    "an operator": lambda places: torch.ops.aten.mul_.Scalar(places, 16),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("in_inference_mode", [False, True])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_facts_lapse_when_the_launcher_changes_their_tensor(change, in_inference_mode, device):
    with torch.inference_mode(in_inference_mode):
        places = four_places(device)
        text = undecided(picking(lambda: [CHANGES[change](places), places][1]), "changed: places")
    assert "lapsed   facts of places" in text
    assert "assumed" not in text


def test_a_fault_is_still_found_once_facts_have_lapsed():
    places = kvproof.assume(torch.arange(4), least=0, most=9)
    assert "lapsed" in str(refuted(picking(lambda: places.mul_(16)), "TRITON-1", "tl.load"))


def test_a_kernel_that_needs_no_facts_is_proved_once_they_have_lapsed():
    places = four_places()
    assert "lapsed" in proved(lambda: mirror[(4,)](places.add_(1)))


@pytest.mark.parametrize("in_inference_mode", [False, True])
def test_a_tensor_may_be_filled_between_its_facts_and_the_proof(in_inference_mode):
    with torch.inference_mode(in_inference_mode):
        places = four_places()
        places.copy_(torch.arange(4))
        assert "assumed  places: from 0 to 9" in proved(picking(lambda: places))
        assert "guessed" not in proved(picking(places.long))


def test_facts_that_are_stated_after_a_change_hold_without_the_older_ones():
    places = four_places()
    proved(picking(lambda: kvproof.assume(places.mul_(16), least=0, most=144), rows=145))
    refuted(picking(lambda: kvproof.assume(places.sub_(1), most=9)), "TRITON-1", "tl.load")


def test_a_relation_lapses_when_a_tensor_that_it_names_is_changed():
    sizes, places = ints(4, least=1, most=5), ints(4, least=0)
    kvproof.assume(places, where=lambda cell, i: cell(places, i) < cell(sizes, i))
    proved(picking(lambda: places))
    undecided(picking(lambda: [kvproof.assume(sizes.zero_(), 0, 1), places][1]), "changed: places")


def test_a_copy_has_no_more_facts_than_are_left_to_its_source():
    places = four_places()
    undecided(picking(lambda: places.mul_(16).long()), "changed: places")
    undecided(picking(lambda: places.long().mul_(16)), "changed: places")


@triton.jit
def mirror(cells):
    tl.store(cells + tl.program_id(0), 9 - tl.load(cells + tl.program_id(0)))


@triton.jit
def pick_by_difference(first, second, pool, out):
    at = tl.program_id(0)
    tl.store(out + at, tl.load(pool + (tl.load(first + at) - tl.load(second + at))))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32])
@pytest.mark.parametrize(
    "change",
    [
        lambda source, copy: kvproof.assume(source.neg_().add_(9), least=0, most=9),
        lambda source, copy: mirror[(4,)](source),
        lambda source, copy: mirror[(4,)](copy),
    ],
    ids=["torch", "a store to the source", "a store to the copy"],
)
def test_a_copy_equals_its_source_only_until_one_is_changed(change, dtype):
    def launch(change):
        source = kvproof.assume(torch.arange(4, dtype=dtype), least=0, most=9)
        copy = source.clone()
        change(source, copy)
        pick_by_difference[(4,)](source, copy, floats(1), floats(4))

    proved(lambda: launch(lambda *_: None))
    refuted(lambda: launch(change), "TRITON-1", "tl.load")


def test_a_copy_keeps_its_range_when_its_source_is_changed():
    places = four_places()
    assert "guessed" not in proved(picking(lambda: [places.long(), places.mul_(16)][0]))


@triton.jit
def scatter(places, pool):
    tl.store(pool + tl.load(places + tl.program_id(0)), tl.program_id(0).to(tl.float16))


@pytest.mark.parametrize(
    "repeating",
    [
        lambda places: places.unfold(0, 2, 1).contiguous(),
        lambda places: places.unfold(0, 2, 1).reshape(-1),
        lambda places: places.expand(2, 4).contiguous(),
        lambda places: places.expand(2, 4).flatten(),
        lambda places: places.repeat(2),
    ],
)
def test_a_copy_that_repeats_cells_is_neither_distinct_nor_rising(repeating):
    places = kvproof.assume(torch.arange(4), least=0, most=9, distinct=True, rising=(1, 2))

    def launch(given):
        scatter[(given.numel(),)](given, floats(10))

    proved(lambda: launch(places[::2].contiguous()))
    with pytest.raises((kvproof.Failure, kvproof.Undecided)) as caught:
        kvproof.prove_kernel(lambda: launch(repeating(places)))
    assert "TRITON-5" in str(caught.value)


def test_a_call_with_no_facts_takes_back_the_earlier_ones():
    places = ints(4, least=0, most=9)
    kvproof.assume(places[:2], least=0, most=9)
    proved(picking(lambda: places))
    kvproof.assume(places)
    refuted(picking(lambda: places), "TRITON-1", "tl.load")
    refuted(picking(lambda: places[:2]), "TRITON-1", "tl.load")


def test_conditions_can_be_compared():
    places = ints(4, least=0)
    kvproof.assume(places, where=lambda cell, i: (cell(places, i) < 10) == (i >= 0))
    assert "(places[i] < 10) == (i >= 0)" in proved(picking(lambda: places))
    refuted(picking(lambda: places, rows=9), "TRITON-1", "tl.load")
    kvproof.assume(places, where=lambda cell, i: (cell(places, i) < 10) != (i < 0))
    proved(picking(lambda: places))


def test_a_negative_constant_counts_from_the_end():
    sizes, places = ints(3, least=0, most=10), ints(4, least=0)
    kvproof.assume(places, where=lambda cell, i: cell(places, i) < cell(sizes, -1))
    assert "places[i] < related1[2]" in proved(picking(lambda: places))


def test_parts_of_one_buffer_have_their_own_facts():
    both = torch.empty(2, 8, dtype=torch.int32, device="meta")
    kvproof.assume(both[0], least=0, most=9)
    kvproof.assume(both[1], least=100, most=109)
    proved(picking(lambda: both[0]))
    failure = refuted(picking(lambda: both.view(-1), rows=109), "TRITON-1", "tl.load")
    assert set(failure.counterexample.values()) == {109}


def test_a_later_call_changes_only_what_it_names():
    places = ints(4, least=0, most=10)
    refuted(picking(lambda: places), "TRITON-1", "tl.load")
    assert kvproof.assume(places, most=9) is places
    assert "from 0 to 9" in proved(picking(lambda: places))


def test_a_relation_may_name_a_tensor_that_the_kernel_does_not_get():
    sizes, places = ints(4, least=1, most=5), ints(4, least=0)
    kvproof.assume(places, where=lambda cell, i: cell(places, i) // 2 < cell(sizes, i))
    assert "places[i] // 2 < related1[i]" in proved(picking(lambda: places))
    refuted(picking(lambda: places, rows=9), "TRITON-1", "tl.load")


def test_facts_keep_no_tensor_alive():
    places = torch.arange(4)
    kvproof.assume(places, where=lambda cell, i, places=places: cell(places, i) >= i)
    storage = weakref.ref(places.untyped_storage())
    del places
    gc.collect()
    assert storage() is None


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"least": 5, "most": 3}, "least is 5, which is more than most, 3"),
        ({"most": 2.5}, "most must be a whole number"),
        ({"most": 2**31}, "most is 2,147,483,648, but torch.int32 holds"),
        ({"least": -(2**31) - 1}, "least is -2,147,483,649, but"),
        ({"pad": -1, "dtype": torch.uint8}, "pad is -1, but torch.uint8 holds 0 to 255"),
        ({"sink": 128, "dtype": torch.int8}, "sink is 128, but"),
        ({"where": lambda cell, i: cell(ints(2), 2) > 0}, "index 2 is outside an axis of 2"),
        ({"where": lambda cell, i: cell(ints(2), -3) > 0}, "index -3 is outside"),
        ({"where": lambda cell, i: (i > 0) == i}, "a comparison is needed"),
        ({"pad": -1, "sink": 0}, "a pad or a sink"),
        ({"rising": 1}, "the least step and the most"),
        ({"rising": (0, 4), "pad": -1}, "cannot hold padding"),
        ({"reserved": 5}, "5 rows are reserved, of 4"),
        ({"as_is": True}, "no contents"),
        ({"where": lambda cell: True}, r"function of \(cell, i\)"),
        ({"where": lambda cell, i: 0 < i < 3}, "write `&`"),
        ({"where": lambda cell, i: i + 1}, "a comparison is needed"),
        ({"where": lambda cell, i: cell(ints(2, 2), i) > 0}, "2 axes is read with 1"),
        ({"where": lambda cell, i: i // 0 > 0}, "divisor must be positive"),
    ],
)
def test_facts_that_make_no_sense_are_refused(facts, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ints(4, **facts)


def test_other_things_than_index_tensors_are_refused():
    with pytest.raises(TypeError, match="not a list"):
        kvproof.assume([1, 2], least=0)
    with pytest.raises(ValueError, match="only `reserved`"):
        kvproof.assume(floats(4), least=0)
    with pytest.raises(TypeError, match="takes a function"):
        kvproof.prove_kernel(None)
