"""Where the facts of `assume` reach, and what it refuses."""

import gc
import weakref

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton_proofs import floats, ints, proved, refuted  # noqa: E402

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
