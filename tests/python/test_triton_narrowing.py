"""A guess narrows no stated fact, and is not itself narrowed until a fault is gone."""

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

import triton_guessed_kernels as kernels  # noqa: E402
from triton_proofs import proved, refuted, undecided  # noqa: E402

import kvproof  # noqa: E402


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def gather(slots, rows=8):
    out, pool = torch.zeros(len(slots), 4), torch.zeros(rows, 4)
    return lambda: kernels.gather[(len(slots),)](out, pool, slots, 4, 4)


def test_facts_of_a_part_are_not_narrowed_by_a_guess_for_the_whole():
    slots = ints(1, 2, 3, 4)
    kvproof.assume(slots[:2], least=0, most=8)
    kvproof.assume(slots[2:], least=0, most=7)
    assert "guessed" not in proved(gather(slots, rows=9))
    assert set(refuted(gather(slots), "TRITON-1", "tl.load").counterexample.values()) == {8}


def test_cells_beside_a_stated_part_are_a_doubt():
    slots = ints(1, 2, 3, 4)
    kvproof.assume(slots[:2], least=0, most=7)
    undecided(gather(slots), r"guess: .*slots\[[23]\] is .*state what holds of slots")


def test_facts_of_another_type_are_not_replaced_by_a_guess():
    slots = ints(1, 0, 3, 0)
    kvproof.assume(slots.view(torch.int64), least=0, most=100)
    undecided(gather(slots), "state what holds of slots")


def test_a_column_beside_a_stated_one_is_still_guessed():
    records = ints((1, 50), (2, 60))
    kvproof.assume(records[:, 1], least=0, most=100)
    out, pool = torch.zeros(1, 4), torch.zeros(8, 4)
    report = proved(lambda: kernels.gather[(1,)](out, pool, records[1:, 0], 4, 4))
    assert "guessed  slots" in report


def list_slots(lengths, starts, total=14):
    out, table = torch.zeros(total, dtype=torch.int32), torch.zeros(5, 12, dtype=torch.int32)
    return lambda: kernels.list_slots[(3,)](out, table, ints(4, 0, 2), lengths, starts, 12, 8)


@pytest.mark.parametrize("lengths", [(3, 9, 2), (4, 4, 4)])
@pytest.mark.parametrize("most", [12, 13])
def test_guessed_offsets_do_not_narrow_stated_lengths(lengths, most):
    starts = ints(0, *lengths).cumsum(0).int()
    launch = list_slots(kvproof.assume(ints(*lengths), least=0, most=most), starts)
    report = undecided(launch, "state what holds of .*starts")
    assert "lengths[i] == starts[i + 1] - starts[i]" in report.partition("narrow what was")[2]


def test_guessed_offsets_go_with_lengths_that_are_stated_as_they_are():
    lengths = kvproof.assume(ints(3, 9, 2), as_is=True)
    assert "guessed  starts" in proved(list_slots(lengths, ints(0, 3, 12, 14)))


def test_a_guess_does_not_narrow_a_fact_through_a_stated_relation():
    lengths, starts = ints(3, 9, 2), ints(0, 3, 12, 14)

    def are_steps(cell, i):
        return cell(lengths, i) == cell(starts, i + 1) - cell(starts, i)

    kvproof.assume(lengths, least=0, most=13, where=are_steps)
    with pytest.raises(kvproof.Failure, match=r"lengths\[0\] = 13"):
        kvproof.prove_kernel(list_slots(lengths, starts))
    kvproof.assume(lengths, most=12)
    undecided(list_slots(lengths, starts), "state what holds of starts")
    kvproof.assume(starts, least=0, most=14, rising=(0, 12))
    proved(list_slots(lengths, starts))


def pack_rows(lengths, unmasked, spare=0):
    starts = ints(0, *lengths).cumsum(0).int()
    out = torch.zeros(sum(lengths) + spare, dtype=torch.int32)
    table, rows = torch.zeros(5, 20, dtype=torch.int32), ints(*range(len(lengths)))
    return lambda: kernels.pack_rows[(len(lengths),)](out, table, rows, starts, 20, 8, unmasked)


@pytest.mark.parametrize("lengths", [(7, 16, 3), (8, 8, 8), (20, 1), (3, 2)])
def test_a_length_is_not_cut_down_until_an_unmasked_load_fits(lengths):
    assert "narrowed" not in proved(pack_rows(lengths, None))
    undecided(pack_rows(lengths, "load"), "guess: an access leaves table")


@pytest.mark.parametrize("spare", [0, 64])
def test_whole_tiles_in_the_data_do_not_hide_an_unmasked_store(spare):
    undecided(pack_rows((8, 16, 8), "store", spare), "guess: .* out ")


def test_an_index_is_not_pinned_until_an_unmasked_load_fits():
    def launch(tile):
        table = torch.zeros(5, 6, dtype=torch.int32)
        return lambda: kernels.sum_row[(2,)](ints(0, 0), table, ints(0, 2), 6, tile)

    proved(launch(4))
    undecided(launch(8), r"an access leaves table .* rows\[0\] is 4")


def test_lengths_add_up_to_no_more_than_the_list_that_they_fill():
    def launch(masks):
        out, table = torch.zeros(30), torch.zeros(4, 20)
        return lambda: kernels.pack_by_sum[(4,)](out, table, ints(7, 16, 3, 4), 20, 4, 8, masks)

    assert "sum(lengths) <= 30" in proved(launch(True))
    undecided(launch(False), "an access leaves table")


def test_the_first_of_rows_that_only_have_ends_starts_at_zero():
    out, table = torch.zeros(30), torch.zeros(3, 20)
    report = proved(lambda: kernels.pack_by_ends[(3,)](out, table, ints(7, 23, 30), 20))
    assert "ends[i] <= 20 if i is 0" in report


def test_a_token_lies_between_the_offsets_of_its_request():
    out, table = torch.zeros(5), torch.zeros(2, 4)
    requests, starts = ints(0, 0, 0, 1, 1), ints(0, 3, 5)
    report = proved(lambda: kernels.from_the_end[(5,)](out, table, requests, starts, 4))
    assert "i < starts[requests[i] + 1]" in report


def test_a_safe_size_holds_for_other_lengths_than_the_launch_has():
    """Rows of 64 wrap from 2^25. These lengths reach only the last row of a page."""
    out, pool = torch.zeros(2, 64), torch.zeros(24, 64)
    table, lengths = ints((1, 2), (0, 3)), ints(6, 12)
    failure = refuted(
        lambda: kernels.gather_last[(2,)](out, pool, table, lengths, 6, 64), "TRITON-2", "slot *"
    )
    assert failure.counterexample["safe_rows"] == 2**25


def test_a_safe_size_holds_for_other_indices_than_those_that_failed():
    out, pool = torch.zeros(1, 64), torch.empty(2**26, 64, device="meta")
    failure = refuted(
        lambda: kernels.gather[(1,)](out, pool, ints(2**25 + 9), 64, 64, False),
        "TRITON-2",
        "slot * slot_stride",
    )
    assert failure.counterexample["safe_rows"] == 2**25
