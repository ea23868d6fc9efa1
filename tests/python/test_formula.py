import signal
import subprocess
import sys

import numpy as np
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


@pytest.mark.parametrize(
    "formula",
    [
        lambda layer, stride: layer * stride,
        lambda layer, stride: (layer + 1) * stride // 2**20,
        lambda stride: 60 * stride,
        lambda stride: np.int32(60) * stride,
        lambda stride: stride << 4,
        lambda stride: sum([stride] * 16),
        lambda layer, stride: abs(-layer) * divmod(stride, 1)[0],
        lambda layer: -layer // 8 + 8,
    ],
)
@pytest.mark.parametrize("number", [int, np.int64])
def test_plain_numbers_are_refuted_as_ints_are(formula, number):
    ranges = {"layer": Int(60, 60), "stride": Int(2**27, 2**27)}
    plain = {"layer": number(60), "stride": number(2**27)}
    reasons = [counterexample(formula, one, below=2**40)[1] for one in (ranges, plain)]
    assert reasons[0].partition("with")[0] == reasons[1].partition("with")[0]


@pytest.mark.parametrize(
    ("formula", "inputs"),
    [
        (lambda shape: shape[0] * shape[1], {"shape": (60, 2**27)}),
        (lambda layer=60, stride=2**27: layer * stride, {}),
        (lambda shift: 1 << shift, {"shift": 2**30}),
        (lambda size: size**2, {"size": 2**16}),
        (lambda size: (size | 1) * (~size & 0xFFFF), {"size": 2**16}),
    ],
)
def test_plain_numbers_overflow_wherever_they_come_from(formula, inputs):
    assert "does not fit 32 bits" in counterexample(formula, inputs, below=2**40)[1]


def test_plain_numbers_widen_and_are_exact_in_bounds():
    inputs = {"layer": 60, "stride": 2**27, "page": Int(0, 9)}
    kvproof.prove_formula(
        lambda layer, stride, page: layer.to(64) * stride + page,
        inputs,
        where=lambda layer, stride: layer * stride > 0,
        below=lambda layer, stride: layer * stride + 10,
    )
    kvproof.prove_formula(lambda stride: stride * 60, {"stride": 2**31}, below=2**40)
    narrow = {"page": Int(0, 1024, bits=16), "size": 32}
    assert "16 bits" in counterexample(lambda page, size: page * size, narrow, below=2**20)[1]


def test_plain_numbers_still_shift_mask_loop_and_index():
    def slot(position, size, ranks, is_tiled):
        assert is_tiled is True
        assert pow(size, 2, 7) == 4
        column = position >> size.bit_length() - 1
        rank = sum([0, 1, 2][rank] for rank in range(ranks))
        return np.int32(1) * column * int(size / 1) + (position & size - 1) + rank

    inputs = {"position": Int(0, 99), "size": 16, "ranks": 3, "is_tiled": True}
    kvproof.prove_formula(slot, inputs, below=103)
    assert counterexample(slot, inputs, below=102)[0] == {"position": 99}


@pytest.mark.parametrize("typed", ["strid", "stirde", "Stride", "str", "stride_bytes"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (lambda page, stride=1: page * stride, {}),
        (lambda page, stride=1, **others: page * stride, {}),
        (lambda page, stride: page * stride, {}),
        (lambda page: page, {"where": lambda page, stride=1: page < stride}),
        (lambda page: page, {"least": lambda stride=0: stride}),
    ],
)
def test_a_misspelt_input_is_refused(formula, options, typed):
    with pytest.raises(TypeError, match=f'input "{typed}"; did you mean "stride"'):
        kvproof.prove_formula(formula, {**OFFSETS, typed: 2**16}, below=PAGES, **options)


def test_a_missing_input_is_refused_even_where_no_path_needs_it():
    with pytest.raises(TypeError, match='`below` takes "limit", but the inputs are: page, row'):
        kvproof.prove_formula(lambda page: page // 0, OFFSETS, below=lambda limit: limit)


def test_a_proof_names_the_defaults_and_the_inputs_that_it_left_alone():
    inputs = {"page": Int(0, 9), "page_tokens": 16}
    report = kvproof.prove_formula(lambda page, entry_tokens=1: page, inputs, below=10)
    assert report.text.splitlines()[1:] == [
        "  only for the default of entry_tokens in the formula",
        "  inputs that nothing takes: page_tokens",
    ]


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (lambda page: page | 1, TypeError),
        (lambda page: page.bit_length(), TypeError),
        (lambda page: round(page), TypeError),
        (lambda page: divmod(2**20, page + 1)[0], kvproof.Failure),
        (lambda page: +page, kvproof.Failure),
        (lambda page: next(n for n in range(PAGES) if n == page) // 200, kvproof.Undecided),
    ],
)
def test_a_formula_cannot_hide_a_step_by_catching_everything(step, error):
    def formula(page):
        try:
            return step(page)
        except BaseException:
            return 0

    with pytest.raises(error):
        kvproof.prove_formula(formula, OFFSETS, below=1)


def test_an_input_is_an_int_to_a_formula_that_asks():
    values, _ = counterexample(lambda page: page if isinstance(page, int) else 0, OFFSETS, below=5)
    assert values == {"page": 5, "row": 0}


ENDLESS_PROOF = """
import signal, kvproof
signal.signal(signal.SIGINT, signal.default_int_handler)

def cubes(x, y, z):
    return int(x * x * x + y * y * y == z * z * z)

inputs = dict.fromkeys("xyz", kvproof.Int(1, 10**6, bits=64))
print(flush=True)
kvproof.prove_formula(cubes, inputs, below=1, timeout=3600)
"""


@pytest.mark.usefixtures("in_a_folder")
def test_ctrl_c_stops_the_solver():
    command = [sys.executable, "-c", ENDLESS_PROOF]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as prover:
        try:
            prover.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                prover.wait(1)
            prover.send_signal(signal.SIGINT)
            assert prover.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n")
        finally:
            prover.kill()
