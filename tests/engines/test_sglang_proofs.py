"""Proofs of SGLang's Triton kernels, of mistakes planted in them, and of the overflows it ships."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest
import sglang_deployed as deployed
from launches import Draw, sglang_gathers, sglang_sparse, sglang_states
from launches.sglang_support import ops
from planting import planted

import kvproof
from kvproof._triton.prove import proofs_of

BOUNDS, OVERFLOW, PADDING, RESERVED, RACE = (f"TRITON-{number}" for number in range(1, 6))


def refutation(launch):
    with pytest.raises(kvproof.Failure) as raised:
        kvproof.prove_kernel(launch)
    return raised.value


def overflow_of(failure):
    assert failure.invariant == OVERFLOW, str(failure)
    return Path(failure.file).name, failure.line, failure.counterexample["safe_rows"]


def kernel_named(name):
    holder, _, kernel = name.rpartition(".")
    return getattr(ops(holder), kernel)


PROVED = {
    "decode-grouped": (partial(deployed.decode, 64, 8), "_fwd_grouped_kernel_stage1"),
    "decode-mha": (partial(deployed.decode, 32, 32), "_fwd_kernel_stage2"),
    "set-mla": (deployed.set_mla, "set_mla_kv_buffer_kernel"),
    "get-mla": (deployed.get_mla, "get_mla_kv_buffer_kernel"),
    "flash": (deployed.flash, "reshape_and_cache_flash"),
    "rope-and-write": (deployed.rope_and_write, "_fused_qk_rope_reshape_and_cache_kernel"),
    "kv-indices": (deployed.kv_indices, "create_flashinfer_kv_indices_triton"),
}


@pytest.mark.parametrize("name", PROVED)
def test_proves_at_a_deployments_size(name):
    launch, kernel = PROVED[name]
    assert kernel in str(kvproof.prove_kernel(launch))


SET_MLA = (deployed.set_mla, "kvcache.mla_buffer.set_mla_kv_buffer_kernel")
GET_MLA = (deployed.get_mla, "kvcache.mla_buffer.get_mla_kv_buffer_kernel")
FLASH = (deployed.flash, "kvcache.cache_ops.reshape_and_cache_flash")
ROPE = (
    deployed.rope_and_write,
    "attention.fused_qk_rope_reshape_and_cache._fused_qk_rope_reshape_and_cache_kernel",
)
KV_INDICES = (deployed.kv_indices, "attention.kv_indices.create_flashinfer_kv_indices_triton")
# The launch and its kernel, the first occurrence that is changed, the rule broken, and the line.
MISTAKES = {
    "set-mla-writes-slot-0": (*SET_MLA, "mask & is_valid", "mask", RESERVED, 88),
    "flash-writes-padding": (*FLASH, "slot_idx < 0", "slot_idx < -1", PADDING, 146),
    "rope-writes-padding": (*ROPE, "slot >= 0", "slot >= -1", PADDING, 457),
    "kv-indices-mask-too-wide": (*KV_INDICES, "offset < kv", "offset <= kv", BOUNDS, 137),
    "get-mla-wrong-stride": (*GET_MLA, "* rope_stride", "* nope_stride", BOUNDS, 618),
    "flash-wrong-offset": (*FLASH, "% block_size", "% (block_size // 2)", RACE, 146),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_blames_the_store_that_a_planted_mistake_spoils(name):
    launch, kernel_name, old, new, rule, line = MISTAKES[name]
    kernel = kernel_named(kernel_name)
    with planted(kernel, old, new, occurrence=0):
        failure = refutation(launch)
    assert (failure.invariant, failure.line) == (rule, line)
    assert failure.file == kernel.fn.__code__.co_filename


def test_blames_the_product_that_needed_a_dropped_cast():
    with planted(kernel_named(SET_MLA[1]), ".to(tl.int64)", ""):
        failure = refutation(deployed.set_mla)
    assert overflow_of(failure) == ("paged_rows.py", 35, 3_728_271)
    assert "called from mla_buffer.py:51" in str(failure)


class Shipped(NamedTuple):
    launch: Callable[[int], None]
    file: str
    lines: set[int]
    safe_rows: int
    tiny: Callable[[Draw], None]
    tiny_safe_rows: int


SHIPPED = {
    "minicpm": Shipped(
        *(deployed.compress_keys, "sparse_kernels.py", {98, 161, 178}, 8_388_608),
        *(sglang_sparse.minicpm_compress_keys, 8_388_608),
    ),
    "v4-decode-fused": Shipped(
        *(partial(deployed.v4_paged_decode, splits=1), "paged_decode.py", {345}, 4_194_304),
        *(sglang_sparse.v4_decode_fused, 4_194_304),
    ),
    "v4-decode-split": Shipped(
        *(partial(deployed.v4_paged_decode, splits=4), "paged_decode.py", {511}, 4_194_304),
        *(sglang_sparse.v4_decode_split, 4_194_304),
    ),
    "v4-prefill": Shipped(
        *(deployed.v4_paged_prefill, "paged_prefill.py", {148}, 4_194_304),
        *(sglang_sparse.v4_prefill, 4_194_304),
    ),
    "lightning": Shipped(
        *(deployed.lightning_decode, "lightning_attn.py", {633}, 171),
        *(sglang_states.lightning_decode, 2**31 // (2 * 64 * 64)),
    ),
    "window-of-latents": Shipped(
        *(deployed.gather_window, "ops.py", {57}, 3_728_271),
        *(sglang_sparse.gather_window_of_latents, 3_728_271),
    ),
    "shuffled-gather": Shipped(
        *(deployed.gather_shuffled, "shuffle_5d_cache.py", {239}, 65_536),
        *(sglang_gathers.shuffled, 2**31 // (2 * 16 * 16)),
    ),
}


@pytest.mark.parametrize("name", SHIPPED)
def test_finds_each_line_of_a_shipped_overflow_at_its_limit(name):
    launch, file, lines, safe_rows, *_ = SHIPPED[name]
    proofs = proofs_of(partial(launch, 2 * safe_rows), timeout=60)
    found = {overflow_of(failure) for proof in proofs for failure in proof.failures}
    assert found == {(file, line, safe_rows) for line in lines}


@pytest.mark.parametrize("name", SHIPPED)
def test_proves_the_largest_safe_pool_and_refutes_one_more_row(name):
    launch, _, _, safe_rows, *_ = SHIPPED[name]
    assert "PROVED" in str(kvproof.prove_kernel(partial(launch, safe_rows)))
    assert overflow_of(refutation(partial(launch, safe_rows + 1)))[2] == safe_rows


@pytest.mark.parametrize("name", SHIPPED)
def test_finds_a_shipped_overflow_from_a_tiny_launch_with_no_facts(name):
    shipped = SHIPPED[name]
    file, line, safe_rows = overflow_of(refutation(partial(shipped.tiny, Draw(0))))
    assert (file, line) in {(shipped.file, line) for line in shipped.lines}
    assert safe_rows == shipped.tiny_safe_rows


STORE_V4 = "kvcache.triton_store_cache._triton_fused_store_flashmla_kernel"
# The pool in the report of sglang#40351.
store_in_the_reported_pool = partial(deployed.store_v4, pages=123_932)


def test_proves_the_store_that_sglang_mended():
    assert "PROVED" in str(kvproof.prove_kernel(store_in_the_reported_pool))


def test_gives_the_reported_slot_for_the_product_that_sglang_mended():
    product = "page * BYTES_PER_PAGE + slot"
    with planted(
        kernel_named(STORE_V4), product, product.replace(" ", ".to(tl.int32) ", 1)
    ) as line:
        failure = refutation(store_in_the_reported_pool)
    assert overflow_of(failure) == ("triton_store_cache.py", line, 14_340)
    assert failure.counterexample["indices_ptr[0]"] == 3_671_040


def test_finds_that_without_its_cast_that_store_wraps_a_page_sooner():
    """Page 14,339 starts below 2^31 bytes, but ends above."""
    with planted(kernel_named(STORE_V4), ".to(tl.int64)", ""):
        failure = refutation(store_in_the_reported_pool)
    assert overflow_of(failure) == ("triton_store_cache.py", 99, 14_339)
