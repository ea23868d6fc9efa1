"""The layouts and sizes that kernels get. KVPROOF_CASES=1000 gives the long form."""

import concurrent.futures
import ctypes
import os
import re

import ml_dtypes
import numpy as np
import numpy_kernels
import numpy_step_kernels
import pytest
from numpy.lib.stride_tricks import as_strided
from test_step_contracts import failure_text
from test_subjects import reads_past_positions, slots_of

import kvproof
from kvproof import Conventions

CASES = int(os.environ.get("KVPROOF_CASES", 30))
write = numpy_kernels.kv_write


def dense_pages(cache):
    """As a kernel sees it that takes only the first stride."""
    inner = np.empty(cache.shape[1:], cache.dtype).strides
    return as_strided(cache, strides=(cache.strides[0], *inner))


def assumes_strides(key, value, slots, key_cache, value_cache, page_tokens):
    write(key, value, slots, dense_pages(key_cache), dense_pages(value_cache), page_tokens)


def flat(key, value, slots, key_cache, value_cache):
    write(key, value, slots, key_cache[:, None], value_cache[:, None], 1)


def flat_by_page(key, value, slots, key_cache, value_cache, page_tokens):
    flat(key, value, slots // page_tokens, key_cache, value_cache)


def by_slots(key, value, slots, key_cache, value_cache, page_tokens):
    write(key[: len(slots)], value[: len(slots)], slots, key_cache, value_cache, page_tokens)


def by_keys(key, value, slots, key_cache, value_cache, page_tokens):
    write(key, value, as_strided(slots, key.shape[:1]), key_cache, value_cache, page_tokens)


def skips_0(key, value, slots, key_cache, value_cache, page_tokens):
    write(key, value, np.where(slots == 0, -1, slots), key_cache, value_cache, page_tokens)


def one_size(key, value, slots, key_cache, value_cache, page_tokens):
    size = key.shape[2]
    write(key, value[..., :size], slots, key_cache, value_cache[..., :size], page_tokens)


def shifts(key, value, slots, key_cache, value_cache, page_tokens):
    write(key, value, np.where(slots < 0, -1, slots // page_tokens * page_tokens
          + (slots & page_tokens - 1)), key_cache, value_cache, page_tokens)  # fmt: skip


def quantizing(limit):
    def write_fp8(key, value, slots, key_cache, value_cache, page_tokens, key_scale, value_scale):
        key, value = (np.clip(one, -limit, limit) for one in (key / key_scale, value / value_scale))
        write(key, value, slots, key_cache, value_cache, page_tokens)

    return write_fp8


E5M2 = {"fp8_format": "e5m2", "fp8_overflow": True}
# The contract, what is declared, a right kernel, a wrong one, and what its failure says.
LAYOUTS = [
    ("kv_write", {"packed_kv": True}, write, assumes_strides, "key_cache .* with strides"),
    ("kv_write", {"inner_strides": True}, write, assumes_strides, "key_cache .* with strides"),
    ("kv_write", {"flat_slots": True}, flat, flat_by_page, r"key_cache\[\d+, 0, 0\]: slot"),
    ("kv_write", {"padded_keys": True}, by_slots, by_keys, "KERNEL-2.*which no row owns"),
    ("kv_write", {"pad_slot": 0, "keeps_slot_zero": True}, skips_0, write, "KERNEL-2.*slot 0,"),
    ("kv_write", {"value_head_sizes": (8, 96)}, write, one_size, "value_cache.*as before the call"),
    ("kv_write", {"page_tokens": (3, 16, 48)}, write, shifts, "page_tokens +(3|48)"),
    ("kv_write_fp8", {"fp8_overflow": True}, quantizing(448), quantizing(np.inf), "448.*nan"),
    ("kv_write_fp8", E5M2, quantizing(57344), quantizing(448), "found +-?448"),
]


@pytest.mark.parametrize(
    ("kernel", "fields", "right", "wrong", "words"), LAYOUTS, ids=[str(one[1]) for one in LAYOUTS]
)
def test_a_declared_layout_tells_right_from_wrong(kernel, fields, right, wrong, words):
    kvproof.check_kernel(kernel, right, Conventions(**fields), cases=CASES)
    text = failure_text(kernel, wrong, Conventions(**fields))
    assert re.search(words, text, re.DOTALL), text


def test_a_pass_lists_the_layouts_that_are_not_declared():
    text = kvproof.check_kernel("kv_write", assumes_strides, cases=CASES).text
    assert "not declared: page_tokens that are no power of two, value_head_sizes, packed_kv" in text


def test_a_packed_cache_is_vllms():
    def check(kv_cache, key_cache, value_cache, key, value, slots, page_tokens):
        views = np.split(kv_cache.swapaxes(1, 2), [key.shape[2]], axis=-1)
        for view, given in zip(views, (key_cache, value_cache), strict=True):
            assert (view.ctypes.data, view.strides) == (given.ctypes.data, given.strides)
        write(key, value, slots, *views, page_tokens)

    kvproof.check_kernel("kv_write", check, Conventions(packed_kv=True), cases=10)


@pytest.mark.parametrize(
    "fields",
    [
        {"packed_kv": True, "inner_strides": True, "value_head_sizes": (8, 48)},
        {"joint_kv": True, "inner_strides": True, "kv_dtype": ml_dtypes.bfloat16},
    ],
)
def test_attention_reads_those_layouts(fields):
    subject = numpy_step_kernels.decode_attention
    kvproof.check_kernel("decode_attention", subject, Conventions(**fields), cases=CASES)


def test_a_subject_that_cannot_be_pickled_has_its_stray_reads_seen():
    with concurrent.futures.ThreadPoolExecutor() as threads:

        def in_a_thread(block_table, token_rows, positions, page_tokens):
            threads.submit(ctypes.string_at, token_rows.ctypes.data - 4, 1).result()
            return slots_of(block_table, token_rows, positions, page_tokens)

        text = failure_text("slot_mapping", in_a_thread)
    assert "it reaches before token_rows, at element -1" in text
    assert "guard pages in half" in kvproof.check_kernel("slot_mapping", slots_of, cases=CASES).text


def test_a_stray_read_has_a_reproducer(tmp_path):
    file = tmp_path / "test_found.py"
    assert f"reproducer: {file}" in failure_text(
        "slot_mapping", reads_past_positions, reproducer=file
    )


def in_32_bits(latent, rope, slots, cache, page_tokens):
    step = cache.strides[0] // cache.itemsize
    wrapped = slots // page_tokens * step % 2**32 // step * page_tokens + slots % page_tokens
    numpy_kernels.mla_write(latent, rope, np.where(slots < 0, -1, wrapped), cache, page_tokens)


def test_a_pool_goes_past_2_to_the_32_elements(tmp_path):
    report = kvproof.check_kernel("mla_write", numpy_kernels.mla_write, cases=CASES)
    assert "cache past 2^32 bytes" in report.reached
    assert "look for a product of 32 bits" in failure_text("mla_write", in_32_bits, out=tmp_path)
    failure_text("mla_write", in_32_bits, replay=next(tmp_path.glob("*.jsonl")))
    kvproof.check_kernel("mla_write", in_32_bits, Conventions(max_cache_bytes=1 << 26), cases=CASES)


def test_a_state_past_2_to_the_32_elements_must_echo_a_low_one():
    def update(state, state_indices, query_start_loc, x):
        wrapped = np.where(state_indices < 0, -1, state_indices.astype(int) % 2**27)
        numpy_step_kernels.state_update(state, wrapped, query_start_loc, x)

    assert "look for a product of 32 bits" in failure_text("state_update", update)


def test_a_subject_that_copies_its_pool_is_spared_a_large_one():
    def copies(latent, rope, slots, cache, page_tokens):
        numpy_kernels.mla_write(latent, rope, slots, copy := cache.copy(), page_tokens)
        cache[:] = copy

    text = kvproof.check_kernel("mla_write", copies, cases=30).text
    assert re.search(r"no pool past 2\^32 elements where it (copies or fills|takes too long)", text)
    assert "not checked: caches past 2^32 bytes" in text


def test_a_case_that_is_larger_than_memory_is_refused():
    huge = Conventions(pools="state: float32[1024, 1024, 1024]", max_cache_bytes=1 << 40)
    with pytest.raises(ValueError, match=r"state of float32.* needs about [\d,]+ MiB of memory"):
        kvproof.check_kernel("state_update", lambda: None, huge)


@pytest.mark.parametrize(
    "fields",
    [
        {"keeps_slot_zero": True},
        {"packed_kv": True, "joint_kv": True},
        {"flat_slots": True, "heads_first": True},
        {"value_head_sizes": 8, "joint_kv": True},
        {"padded_keys": True, "padded_tokens": False},
    ],
)
def test_conventions_that_contradict_each_other_are_named(fields):
    with pytest.raises(ValueError, match=f"conventions: {next(iter(fields))} "):
        kvproof.check_kernel("kv_write", write, Conventions(**fields))
