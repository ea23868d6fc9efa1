"""`prove_kernel` on tiny launches with no stated facts: what it guesses, and what it grows."""

import re

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

import triton_guessed_kernels as kernels  # noqa: E402

import kvproof  # noqa: E402

WIDTH = 64
ROWS_AT_2_TO_THE_32 = 2**32 // WIDTH


def ints(*values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype)


def floats(*shape):
    return torch.arange(torch.Size(shape).numel(), dtype=torch.float32).view(shape)


def proof(launch):
    """The report, with numbers written plainly."""
    return re.sub(r"(?<=\d),(?=\d{3})", "", str(kvproof.prove_kernel(launch)))


def facts(report, name):
    return re.search(rf"guessed  {name}: (.*)$", report, re.MULTILINE)[1]


def failure(launch):
    with pytest.raises(kvproof.Failure) as caught:
        kvproof.prove_kernel(launch)
    return caught.value


def write(slots, pool=None, rows=None, **flags):
    pool = floats(8, WIDTH) if pool is None else pool
    rows = floats(len(slots), WIDTH) if rows is None else rows
    return lambda: kernels.write[(len(slots),)](
        rows, pool, slots, rows.stride(0), pool.stride(0), WIDTH, **flags
    )


def gather(slots, pool=None, stride=WIDTH, **flags):
    pool, out = floats(8, WIDTH) if pool is None else pool, floats(len(slots), WIDTH)
    return lambda: kernels.gather[(len(slots),)](out, pool, slots, stride, WIDTH, **flags)


def write_paged(keys, values, slots=None, **flags):
    slots = ints(5, 2, 12) if slots is None else slots
    return lambda: kernels.write_paged[(len(slots),)](
        floats(len(slots), WIDTH), keys, values, slots, keys.stride(0), 4, WIDTH, **flags
    )


def halves_of_one_pool(**flags):
    return write_paged(*floats(2, 4, 4, WIDTH), **flags)


def interleaved(**flags):
    return write_paged(*floats(4, 2, 4, WIDTH).unbind(1), **flags)


def heads_outermost(**flags):
    pool = floats(4, 8, WIDTH)
    return lambda: kernels.write_by_head[(3, 4)](
        floats(3, WIDTH), pool, ints(5, 2, 7), pool.stride(0), WIDTH, **flags
    )


def flat_heads(*shape, **flags):
    return lambda: kernels.write_flat[(3, 4)](
        floats(3, WIDTH), floats(*shape), ints(5, 2, 7), 8, WIDTH, **flags
    )


def guarded(guard, slots=(5, 2, 3), **flags):
    return lambda: kernels.gather_guarded[(3,)](
        floats(3, WIDTH), floats(8, WIDTH), ints(*slots), 8, 8, guard, WIDTH, **flags
    )


def sum_paged(table=((3, 1, 0, 0), (4, 0, 0, 0)), lengths=(6, 3), **flags):
    table = ints(*table)
    return lambda: kernels.sum_paged[(2,)](
        floats(2, WIDTH), floats(6, 4, WIDTH), table, ints(*lengths), table.stride(0), 4, 8, WIDTH,
        **flags,
    )  # fmt: skip


def copy_rows(sources=(1, 2), targets=(5, 3), **flags):
    return lambda: kernels.copy_rows[(len(sources),)](
        floats(8, WIDTH), ints(*sources), ints(*targets), WIDTH, **flags
    )


def through_pointers(**flags):
    layers = [floats(8, WIDTH), floats(8, 2 * WIDTH)]

    def launch():
        pointers = ints(*(layer.data_ptr() for layer in layers), dtype=torch.int64)
        strides = ints(*(layer.stride(0) for layer in layers))
        kernels.clear_in_layers[(3, 2)](pointers, strides, ints(5, 2, 7), WIDTH, **flags)

    return launch


def restore(has_state, **flags):
    return lambda: kernels.restore[(2,)](
        floats(2, WIDTH), floats(8, WIDTH), ints(5, 2), torch.tensor(has_state), WIDTH, **flags
    )


POOLS = {
    "rows": lambda **flags: write(ints(5, -1, 7), **flags),
    "one token": lambda **flags: write(ints(5), **flags),
    "one row": lambda **flags: gather(ints(0, 0), floats(1, WIDTH), **flags),
    "flat": lambda **flags: gather(ints(5, 2), floats(8 * WIDTH), **flags),
    "slots of blocks": lambda **flags: gather(ints(5, 2), floats(3, 4, WIDTH), **flags),
    "no data": lambda **flags: write(ints(5, 2).to("meta"), floats(8, WIDTH).to("meta"), **flags),
    "k and v apart": halves_of_one_pool,
    "k and v interleaved": interleaved,
    "heads outermost": heads_outermost,
    "heads and slots in one axis": lambda **flags: flat_heads(4 * 8, WIDTH, **flags),
    "heads and pages in one axis": lambda **flags: flat_heads(4 * 2, 4, WIDTH, **flags),
    "heads, slots and lanes in one axis": lambda **flags: flat_heads(4 * 8 * WIDTH, **flags),
    "heads as lanes": lambda **flags: (
        lambda: kernels.sum_flat_heads[(2,)](floats(2), floats(4 * 8), ints(5, 2), 8, 4, **flags)
    ),
    "size in a scalar": lambda **flags: guarded("scalar", **flags),
    "size in a constant": lambda **flags: guarded("constant", **flags),
    "size in a product": lambda **flags: guarded("product", **flags),
    "size in a clamp": lambda **flags: guarded("clamp", **flags),
    "size in a modulus": lambda **flags: guarded("modulus", **flags),
    "size as padding": lambda **flags: guarded("scalar", (5, 8, 3), **flags),
    "block table": sum_paged,
    "sources and targets": copy_rows,
    "one source twice": lambda **flags: copy_rows((1, 1), **flags),
    "raw pointers": through_pointers,
    "rows of integers": lambda **flags: write(
        ints(5, 2), floats(8, WIDTH).int(), floats(2, WIDTH).int(), **flags
    ),
    "runs of rows": lambda **flags: (
        lambda: kernels.clear_runs[(2,)](floats(16, WIDTH), ints(0, 8), ints(3, 4), WIDTH, **flags)
    ),
    "a column of records": lambda **flags: (
        lambda: kernels.clear_by_plan[(2,)](floats(8, WIDTH), ints((6, 40), (1, 9)), WIDTH, **flags)
    ),
    "behind a flag": lambda **flags: restore([True, False], **flags),
}


@pytest.mark.parametrize("kind", POOLS)
def test_a_pool_is_grown_until_a_dropped_cast_shows(kind):
    report = proof(POOLS[kind]())
    assert "grew" in report
    assert "would not reach" not in report
    assert failure(POOLS[kind](CAST=False)).invariant == "TRITON-2"


def test_an_overflow_gives_the_largest_safe_pool():
    assert failure(write(ints(5, 2), CAST=False)).counterexample["safe_rows"] == 2**31 // WIDTH


def test_a_flat_pool_grows_by_its_slots_and_not_by_its_heads():
    report = proof(flat_heads(4 * 8, WIDTH))
    assert f"pool is taken for [4, 8, {WIDTH}]" in report
    assert f"pool float32[4, {ROWS_AT_2_TO_THE_32 // 4}, {WIDTH}]" in report


def test_a_flat_pool_with_spare_rows_is_said_not_to_be_grown():
    assert "not grown as pools: pool" in proof(flat_heads(4 * 8 + 1, WIDTH, CAST=False))


def test_a_size_that_cannot_be_followed_is_not_claimed():
    report = proof(guarded("bits", CAST=False))
    assert "pool was not grown" in report
    assert str(ROWS_AT_2_TO_THE_32) not in report


def test_a_size_in_a_tensor_does_not_hide_an_overflow():
    def launch(**flags):
        return lambda: kernels.gather_below[(2,)](
            floats(2, WIDTH), floats(8, WIDTH), ints(5, 2), ints(8), WIDTH, **flags
        )

    assert "grew pool" in proof(launch())
    with pytest.raises(kvproof.Undecided, match="overflows"):
        kvproof.prove_kernel(launch(CAST=False))


def test_a_pool_grows_only_as_far_as_its_index_can_name():
    assert "32767" in facts(proof(gather(ints(5, 2, dtype=torch.int16), CAST=False)), "slots")


def test_stated_facts_are_kept_and_nothing_grows():
    slots = kvproof.assume(ints(5, 2), least=0, most=7, distinct=True)
    assert "grew" not in proof(write(slots, CAST=False))


def test_guessed_indices_spare_reserved_rows_unless_the_data_names_them():
    def pool():
        return kvproof.assume(floats(8, WIDTH), reserved=2)

    assert facts(proof(write(ints(5, 2), pool())), "slots").startswith("from 2 to")
    assert failure(write(ints(5, 2), pool(), CAST=False)).invariant == "TRITON-2"
    assert failure(write(ints(5, 1), pool())).invariant == "TRITON-4"


def test_a_range_comes_from_the_shape_and_not_from_the_stride():
    assert str(ROWS_AT_2_TO_THE_32 - 1) in facts(proof(gather(ints(1, 0))), "slots")
    for stride in (WIDTH + 8, 2 * WIDTH):
        assert failure(gather(ints(1, 0), stride=stride)).invariant == "TRITON-1"


def test_a_negative_pad_is_guessed_and_must_not_be_written():
    assert "-1" in facts(proof(write(ints(5, -1, -1))), "slots")
    assert "-1" not in facts(proof(write(ints(5, 2, 1))), "slots")
    assert failure(write(ints(5, -1), SKIPS=False)).invariant in ("TRITON-1", "TRITON-3")


def test_a_repeated_zero_is_a_sink_and_any_other_repeat_a_race():
    assert "distinct" in facts(proof(write(ints(5, 0, 0))), "slots")
    assert failure(write(ints(5, 3, 3))).invariant == "TRITON-5"


def test_indices_are_distinct_only_if_they_choose_where_to_write():
    assert "distinct" in facts(proof(write(ints(5, 2))), "slots")
    assert "distinct" not in facts(proof(gather(ints(5, 2))), "slots")


def test_a_race_that_the_data_misses_is_found():
    assert failure(interleaved(OFFSETS=2)).invariant == "TRITON-5"


def test_an_index_that_the_shapes_rule_out_fails_as_it_is():
    assert failure(gather(ints(5, 8))).invariant == "TRITON-1"


def test_sources_and_targets_are_kept_apart():
    assert "none is also in" in proof(copy_rows())
    assert "none is also in another row" in proof(copy_rows((1, 2), (1, 3)))
    assert failure(copy_rows((1, 2), (2, 3))).invariant == "TRITON-5"


def test_too_many_targets_to_keep_apart_still_show_an_overflow():
    def launch(**flags):
        sources = torch.arange(40, dtype=torch.int32)
        return lambda: kernels.copy_rows[(40,)](
            floats(80, WIDTH), sources, sources + 40, WIDTH, **flags
        )

    assert "only bounds and overflow are proved" in proof(launch())
    assert failure(launch(CAST=False)).invariant == "TRITON-2"


def test_cells_that_are_not_read_may_be_garbage():
    report = proof(sum_paged(table=((3, 1, 999, -7), (4, 2**30, -1, 77))))
    assert "-" not in facts(report, "table")


def test_a_length_is_bounded_by_its_table_and_both_grow():
    report = proof(sum_paged())
    assert str(2**20) in facts(report, "lengths")
    rows, columns = map(int, re.search(r"table int32\[(\d+), (\d+)\]", report).groups())
    assert columns == 2**20 // 4
    assert 4096 <= rows < 2**31 // columns


def test_a_length_that_fits_the_table_and_fails_is_a_doubt():
    launch = sum_paged(table=((3, 1, 0), (4, 0, 0)), MASKS_TABLE=False)
    with pytest.raises(kvproof.Undecided, match=r"lengths\[1\] is \d+.*kvproof\.assume"):
        kvproof.prove_kernel(launch)


def test_an_overflow_behind_a_flag_that_is_never_set_is_a_doubt():
    with pytest.raises(kvproof.Undecided, match="overflows"):
        kvproof.prove_kernel(restore([False, False], CAST=False))


def test_lengths_are_related_to_the_offsets_that_they_add_up_to():
    table = torch.zeros(5, 12, dtype=torch.int32)
    report = proof(
        lambda: kernels.list_slots[(3,)](
            ints(*range(14)), table, ints(4, 0, 2), ints(3, 9, 2), ints(0, 3, 12, 14), 12, 8
        )
    )
    assert "lengths[i] == starts[i + 1] - starts[i]" in report
    assert "starts[0] == 0" in report
    assert "as they are" not in report


def test_a_query_is_no_longer_than_its_sequence():
    table = torch.zeros(2, 12, dtype=torch.int32)
    report = proof(
        lambda: kernels.positions_of_queries[(2,)](
            ints(*range(5)), table, ints(0, 3, 5), ints(7, 2), 12, 8
        )
    )
    assert "starts[i + 1] <= " in report
    assert "as they are" not in report


def test_what_nothing_explains_is_taken_as_it_is():
    report = proof(lambda: kernels.mark_columns[(2,)](floats(2, 16), ints(3, 1), 16))
    assert "present contents" in facts(report, "columns")


def test_a_rotary_table_grows_to_the_longest_context_and_no_further():
    def launch(width):
        return lambda: kernels.rotate[(2,)](floats(2, width), floats(8, width), ints(3, 1), width)

    assert f"cos_sin float32[{2**20}, {WIDTH}]" in proof(launch(WIDTH))
    assert failure(launch(4096)).invariant == "TRITON-2"


def test_the_batch_grows_until_a_row_overflows():
    def launch(width):
        out, pool = floats(2, width), floats(2, width)
        return lambda: kernels.gather[(2,)](out, pool, ints(1, 0), width, width)

    assert "slots int32[65535]" in proof(launch(WIDTH))
    assert failure(launch(2**16)).invariant == "TRITON-2"


def test_the_batch_grows_less_where_each_row_is_a_whole_context():
    out, pool = (torch.empty(2, 2**20, device="meta") for _ in range(2))
    report = proof(lambda: kernels.gather[(2,)](out, pool, ints(1, 0), 2**20, 2**20))
    assert "slots int32[1024]" in report


def test_offsets_span_a_context_unless_they_also_find_rows_of_the_batch():
    def listed(has_rows):
        report = proof(
            lambda: kernels.clear_listed[(2,)](
                floats(3, 4096), floats(4, 4096), ints(0, 2, 3), ints(3, 1, 2), 4096, has_rows
            )
        )
        return int(re.search(r"slots int32\[(\d+)\]", report)[1])

    assert listed(False) == 2**20
    assert 2**15 < listed(True) < 2**17


def test_the_count_of_tokens_grows_with_the_grid():
    def launch(**flags):
        slots = ints(*range(6))
        return lambda: kernels.clear_tiles[(2,)](floats(8, 4), slots, 6, 4, **flags)

    assert "slots int32[65534]" in proof(launch())
    assert failure(launch(MASKS=False)).invariant == "TRITON-1"


def test_proving_leaves_the_data_as_it_was():
    slots = ints(5, -1, 7)
    proof(write(slots))
    assert slots.tolist() == [5, -1, 7]
