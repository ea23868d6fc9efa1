"""Each contract passes its numpy kernel, and catches a mistake made in that kernel."""

import inspect

import numpy as np
import numpy_kernels
import numpy_step_kernels
import pytest

import kvproof
from kvproof import Conventions

WINDOWS = Conventions(window_tokens=(0, 3, 20))

# The contract, the text that is replaced in numpy_kernels.py, and what replaces it.
MISTAKES = [
    ("table_update", "block * pages_per_block + parts", "block + 0 * parts"),
    ("table_update", "0 if block < 0 else ", ""),
    ("slot_mapping", "np.where(token_rows < 0, -1,", "np.where(token_rows < -1, -1,"),
    ("slot_mapping", "positions // page_tokens]", "positions.astype(np.uint16) // page_tokens]"),
    ("pooled_slot_mapping", "(positions + 1) % entry_tokens", "positions % entry_tokens"),
    ("ring_slot_mapping", "positions % ring_tokens,", "np.minimum(positions, ring_tokens - 1),"),
    ("kv_write", "slots >= 0", "slots >= -1"),
    ("kv_write_fp8", "value / value_scale", "value / key_scale"),
    ("kv_gather", "places // page_rows]", "places // (page_rows + 1)]"),
    ("mla_write", "[latent, rope]", "[rope, latent]"),
    ("mla_gather", "block_table[rows,", "block_table[0 * rows,"),
    ("pooled_write", "query_start_loc[token_rows[last]]", "0"),
    ("pooled_write", "gates + bias", "gates"),
    ("ring_write", "token in np.flatnonzero(slots >= 0)", "token in np.where(slots >= 0)[0][::-1]"),
    ("pooled_gather", "scales_at + 4 * row", "scales_at"),
    ("topk_expand", "positions[row] + 1", "positions[row]"),
    ("topk_to_slots", "pages * page_stride_rows", "pages * page_tokens"),
    ("topk_to_packed_slots", "-np.sort(-slots)", "np.sort(slots)"),
    ("topk_to_packed_slots", "(tokens >= 0).sum", "(tokens > 0).sum"),
    ("block_copy", "cache[sources]", "cache[sources[0]]"),
    ("block_transfer", "= source_cache[sources]", "= destination_cache[sources]"),
    ("draft_slot_mapping", "draft_tokens[token_rows] - after", "draft_tokens[0] - after"),
    ("draft_slot_mapping", "[token_rows] - after, 0)", "[token_rows] - after - 1, 0)"),
    # vllm#51031: the page takes the place of the block.
    ("cp_slot_mapping", "dealt(positions, ranks, rank, interleave_tokens)\n",
     "dealt(positions, ranks, rank, min(interleave_tokens, page_tokens))\n"),
    ("cp_slot_mapping", "run % ranks == rank", "run % ranks == min(rank, 1)"),
    ("cp_topk_to_slots", "is_own & (tokens >= 0)", "tokens >= 0"),
    ("paged_attention", "end - window_tokens,", "end - window_tokens - 1,"),
    ("paged_attention", "block_table[token_rows[token],", "block_table[0,"),
    ("paged_attention", " * softmax_scale)", ")"),
]  # fmt: skip
KERNELS = sorted({kernel for kernel, _, _ in MISTAKES})


def edited(kernel, right, wrong):
    source = inspect.getsource(numpy_kernels)
    assert right in source
    names = {}
    exec(source.replace(right, wrong), names)
    return names[kernel]


def test_every_contract_has_a_mistake_here():
    with pytest.raises(ValueError, match="is no kernel") as refusal:
        kvproof.check_kernel("slots", print)
    names = str(refusal.value).partition("those are ")[2].split(", ")
    assert sorted(name for name in names if not hasattr(numpy_step_kernels, name)) == KERNELS


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_right_kernel_passes(kernel):
    report = kvproof.check_kernel(kernel, getattr(numpy_kernels, kernel), WINDOWS, cases=100)
    assert "passed 100 cases" in report.text
    assert {"several rows", "empty row", "padded strides"} <= report.reached.keys()


@pytest.mark.parametrize(("kernel", "right", "wrong"), MISTAKES, ids=[one[0] for one in MISTAKES])
def test_a_mistake_is_found(kernel, right, wrong):
    with pytest.raises(kvproof.Failure) as failure:
        kvproof.check_kernel(kernel, edited(kernel, right, wrong), WINDOWS, shrink_seconds=2)
    assert failure.value.invariant in ("KERNEL-1", "KERNEL-2"), failure.value


@pytest.mark.parametrize(("dtype", "tokens_per_channel"), [("float16", 16), ("bfloat16", 4)])
@pytest.mark.parametrize("seed", range(5))
def test_attention_misses_no_lone_token_up_to_its_stated_length(dtype, tokens_per_channel, seed):
    most = 32 * tokens_per_channel
    lacks_one = f"np.delete(seen, {seed} * len(seen) // 5) if len(seen) > {most * 3 // 4} else seen"
    subject = edited(
        "paged_attention",
        "places = block_table[token_rows[t",
        f"seen = {lacks_one}; places = block_table[token_rows[t",
    )
    conventions = Conventions(kv_dtype=dtype, head_sizes=32, max_model_len=most)
    reached = []

    def watched(positions, **rest):
        reached.append(positions.max() >= most * 3 // 4)
        subject(
            positions=positions,
            **{k: rest[k] for k in inspect.signature(subject).parameters.keys() & rest.keys()},
        )

    with pytest.raises(kvproof.Failure):
        kvproof.check_kernel("paged_attention", watched, conventions, seed=seed, shrink_seconds=0)
    assert sum(reached) == 1


def masks_after_loading(query, key_cache, value_cache, block_table, token_rows, positions, out):
    """Takes whole pages, and gives what lies past the query a weight of zero."""
    for token in np.flatnonzero(token_rows >= 0):
        pages = block_table[token_rows[token], : positions[token] // key_cache.shape[1] + 1]
        keys, values = np.concatenate(key_cache[pages]), np.concatenate(value_cache[pages])
        end = positions[token] + 1
        seen = numpy_kernels.attend(query[token], keys[:end], values[:end], query.shape[2] ** -0.5)
        out[token] = seen + 0 * values[end:].astype(float).sum()


def test_attention_must_not_depend_on_unowned_memory():
    with pytest.raises(kvproof.Failure) as failure:
        kvproof.check_kernel("paged_attention", masks_after_loading, shrink_seconds=2)
    assert failure.value.invariant == "KERNEL-5"
    finite = Conventions(unowned_nans=False)
    kvproof.check_kernel("paged_attention", masks_after_loading, finite, cases=30)


def test_page_lists_say_what_the_table_says():
    def from_lists(kv_indptr, kv_indices, kv_last_page_len, page_tokens, **given):
        counts = np.diff(kv_indptr)
        assert (
            np.maximum(counts - 1, 0) * page_tokens + kv_last_page_len == given["seq_lens"]
        ).all()
        given["block_table"] = np.zeros_like(given["block_table"])
        for row, count in enumerate(counts):
            given["block_table"][row, :count] = kv_indices[kv_indptr[row] :][:count]
        names = inspect.signature(numpy_kernels.paged_attention).parameters
        numpy_kernels.paged_attention(*map(given.get, names))

    kvproof.check_kernel("paged_attention", from_lists, WINDOWS, cases=50)


SWAPPED = "    key_cache, value_cache = key_cache.swapaxes(1, 2), value_cache.swapaxes(1, 2)\n"
FNUZ = "        from ml_dtypes import float8_e4m3fnuz as float8_e4m3fn\n"
TILED = "[2048 * (row // 16) + 16 * (row % 16) + np.arange(128) // 16 * 256 + np.arange(128) % 16]"
IN_TILES = {"page_layout": "tiled", "page_tokens": (64, 128)}
CONVENTIONS = [
    ("slot_mapping", {"pad_slot": -7}, "token_rows < 0, -1", "token_rows < 0, -7"),
    ("slot_mapping", {"pad_slot": 0}, "token_rows < 0, -1", "token_rows < 0, 0"),
    ("table_update", {"null_block": -1}, "0 if block < 0", "-1 if block < 0"),
    ("kv_write", {"heads_first": True}, "    places = np", SWAPPED + "    places = np"),
    ("pooled_write", {"fp8_format": "e4m3fnuz", "fp8_limit": 240}, "448))\n", "240))\n" + FNUZ),
    ("pooled_write", {"fp8_limit": 224}, "/ 448", "/ 224"),
    ("pooled_gather", IN_TILES, "[row * CHANNELS :][:CHANNELS]", TILED),
]  # fmt: skip


@pytest.mark.parametrize(
    ("kernel", "fields", "usual", "own"), CONVENTIONS, ids=[str(one[1]) for one in CONVENTIONS]
)
def test_a_convention_changes_what_is_right(kernel, fields, usual, own):
    conventions = Conventions(**fields)
    kvproof.check_kernel(kernel, edited(kernel, usual, own), conventions, cases=50)
    with pytest.raises(kvproof.Failure):
        kvproof.check_kernel(kernel, getattr(numpy_kernels, kernel), conventions, shrink_seconds=0)


def test_dtypes_and_a_joint_cache_reach_the_subject():
    def write(key, value, slots, kv_cache, page_tokens):
        assert (key.dtype.name, slots.dtype.name) == ("bfloat16", "int32")
        numpy_kernels.kv_write(key, value, slots, kv_cache[:, 0], kv_cache[:, 1], page_tokens)

    conventions = Conventions(kv_dtype="bfloat16", slot_dtype=np.int32, joint_kv=True)
    kvproof.check_kernel("kv_write", write, conventions, cases=30)


@pytest.mark.parametrize(
    ("field", "situation"),
    [
        ("empty_rows", "empty row"),
        ("padded_tokens", "padded tokens"),
        ("padded_strides", "padded strides"),
        ("stale_cells", "stale cells"),
        ("unaligned_chunks", "chunk starts inside an entry"),
    ],
)
def test_a_situation_can_be_ruled_out(field, situation):
    for occurs in (True, False):
        conventions = Conventions(**{field: occurs})
        report = kvproof.check_kernel(
            "pooled_slot_mapping", numpy_kernels.pooled_slot_mapping, conventions, cases=60
        )
        assert (situation in report.reached) == occurs


@pytest.mark.parametrize(
    "fields",
    [
        {"null_block": 1},
        {"page_tokens": ()},
        {"page_tokens": 0},
        {"kv_dtype": "int8"},
        {"max_slots": 1.5},
    ],
)
def test_a_bad_convention_is_named(fields):
    with pytest.raises(ValueError, match=f"conventions: {next(iter(fields))} "):
        kvproof.check_kernel("kv_write", numpy_kernels.kv_write, Conventions(**fields))
