import pytest

import kvproof
from kvproof import Int, Table

PAGES = 91_780
OFFSETS = {"page": Int(0, PAGES - 1), "row": Int(0, 31)}


def counterexample(formula, inputs, **options):
    with pytest.raises(kvproof.Failure) as failure:
        kvproof.prove_formula(formula, inputs, **options)
    return failure.value.counterexample, str(failure.value)


def test_an_overflow_is_refuted_at_the_least_page_and_widening_cures_it():
    stride = 1 << 16
    values, text = counterexample(lambda page, row: page * stride + row, OFFSETS, below=2**40)
    assert values == {"page": 32_768, "row": 0}
    assert "does not fit 32 bits" in text
    kvproof.prove_formula(
        lambda page, row: page.to(64) * stride + row, OFFSETS, below=PAGES * stride
    )


def test_a_bound_is_exact():
    kvproof.prove_formula(lambda page, row: page * 32 + row, OFFSETS, below=PAGES * 32)
    values, _ = counterexample(lambda page, row: page * 32 + row, OFFSETS, below=PAGES * 32 - 1)
    assert values == {"page": PAGES - 1, "row": 31}


def test_a_narrow_table_is_refuted():
    def slot(table, position):
        return table[position // 128] * 32 + position // 4 % 32

    def inputs(columns):
        return {"table": Table(columns, Int(0, PAGES - 1)), "position": Int(0, 262_143)}

    kvproof.prove_formula(slot, inputs(2048), below=PAGES * 32)
    assert counterexample(slot, inputs(410), below=PAGES * 32)[0]["position"] == 52_480


def test_both_sides_of_a_branch_count():
    inputs = {"position": Int(-1, 100)}
    assert (
        "rounds towards zero" in counterexample(lambda position: position % 8, inputs, below=8)[1]
    )
    kvproof.prove_formula(
        lambda position: -1 if position < 0 else position % 8, inputs, least=-1, below=8
    )
    values, _ = counterexample(lambda position: 8 if position == 77 else 0, inputs, below=8)
    assert values == {"position": 77}


def test_bounds_and_conditions_may_be_functions():
    inputs = {"position": Int(0, 1 << 20), "length": Int(1, 1 << 20)}
    bound = {"below": lambda length: (length + 15) // 16}
    counterexample(lambda position: position >> 4, inputs, **bound)
    kvproof.prove_formula(
        lambda position: position >> 4,
        inputs,
        where=lambda position, length: position < length,
        **bound,
    )


def test_an_impossible_condition_proves_nothing():
    with pytest.raises(kvproof.Undecided):
        kvproof.prove_formula(lambda page: page, OFFSETS, below=0, where=lambda page: page < 0)


def test_a_loop_over_an_input_is_undecided():
    def counts_down(page):
        while page > 0:
            page = page - 1
        return page

    with pytest.raises(kvproof.Undecided, match="loop"):
        kvproof.prove_formula(counts_down, OFFSETS, below=1)


@pytest.mark.parametrize(
    "formula", [lambda page: page / 2, lambda page: [0][page], lambda page: None]
)
def test_what_cannot_be_proved_is_refused(formula):
    with pytest.raises(TypeError, match="test_formula"):
        kvproof.prove_formula(formula, OFFSETS, below=1)
