"""How a kernel is called, and what becomes of one that misbehaves."""

import ctypes
import os
import sys
import time

import numpy as np
import numpy_kernels
import pytest

import kvproof


def slots_of(block_table, token_rows, positions, page_tokens):
    slots = np.empty(len(positions), np.int64)
    numpy_kernels.slot_mapping(block_table, token_rows, positions, page_tokens, slots)
    return slots


def failure_of(subject, kernel="slot_mapping", **options):
    with pytest.raises(kvproof.Failure) as failure:
        kvproof.check_kernel(kernel, subject, **options)
    return failure.value


def test_an_output_may_be_returned():
    assert "slots_of (test_subjects.py:" in kvproof.check_kernel("slot_mapping", slots_of).text


def first_page_only(block_table, token_rows, positions, page_tokens):
    return slots_of(block_table, token_rows, positions % page_tokens, page_tokens)


def test_a_failure_is_small_and_shows_the_input_and_both_outputs():
    failure = failure_of(first_page_only)
    assert isinstance(failure, AssertionError)
    for line in (
        "slots[0]: row 0, position 1",
        "block_table       int32[1, 2]  [[1, 2]]",
        "expected  [2]\n    found     [1]",
    ):
        assert line in str(failure)


def throws(positions):
    raise KeyError("no such \x1b[2Jpage")


@pytest.mark.parametrize(
    ("subject", "rule", "words"),
    [
        (throws, "KERNEL-3", r"it raised KeyError: 'no such \x1b[2Jpage'"),
        (lambda: sys.exit(3), "KERNEL-3", "it raised SystemExit: 3"),
        (
            lambda positions: positions[:, None],
            "KERNEL-4",
            "returned int64[1, 1] for `slots`, which is int64[1]",
        ),
        (
            lambda token_rows: token_rows,
            "KERNEL-4",
            "returned int32[1] for `slots`, which is int64[1]",
        ),
        (
            lambda positions: None,
            "KERNEL-4",
            "it must return `slots`, or take it to fill, but returned None",
        ),
    ],
)
def test_an_exception_or_a_wrong_return_names_the_subject(subject, rule, words):
    failure = failure_of(subject)
    assert failure.invariant == rule
    assert words in str(failure)
    assert f"{subject.__name__} (test_subjects.py:{subject.__code__.co_firstlineno})" in str(
        failure
    )


def test_an_unknown_argument_is_refused_with_the_known_ones():
    with pytest.raises(TypeError, match=r"<lambda>.*asks for `table`.*block_table, "):
        kvproof.check_kernel("slot_mapping", lambda table: None)


def test_ctrl_c_is_no_failure_of_the_subject():
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kvproof.check_kernel("slot_mapping", interrupted)


def misbehaving(action):
    def subject(block_table, token_rows, positions, page_tokens):
        if positions.max() >= 2:
            action()
        return slots_of(block_table, token_rows, positions, page_tokens)

    return subject


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: ctypes.string_at(0), "Segmentation fault"),
        (lambda: os._exit(7), "exited with status 7"),
    ],
)
def test_a_crash_in_a_worker_is_shrunk(action, words):
    failure = failure_of(misbehaving(action), timeout=30)
    assert failure.invariant == "KERNEL-3"
    assert words in str(failure)
    assert "positions         int64[1]  [2]" in str(failure)


def test_a_hang_in_a_worker_is_a_failure():
    failure = failure_of(misbehaving(lambda: time.sleep(600)), timeout=1, shrink_seconds=1)
    assert "it did not return within 1 s" in str(failure)


def reads_past_positions(block_table, token_rows, positions, page_tokens):
    ctypes.string_at(positions.ctypes.data + positions.nbytes, 1)
    return slots_of(block_table, token_rows, positions, page_tokens)


def test_a_discarded_read_is_seen_by_default_and_by_guard_pages():
    assert "it reaches past the end of positions" in str(failure_of(reads_past_positions))
    assert (
        "guard pages"
        in kvproof.check_kernel("slot_mapping", slots_of, detector="guard-pages", cases=30).text
    )
    assert "guard pages" in str(failure_of(reads_past_positions, detector="guard-pages"))


def test_torch_arrays_of_every_dtype(device):
    import torch

    def write(key, value, slots, key_cache, value_cache, key_scale, value_scale, page_tokens):
        assert (key.dtype, key.device.type) == (torch.bfloat16, device)
        for data, scale, cache in ((key, key_scale, key_cache), (value, value_scale, value_cache)):
            codes = (data.float() / scale).to(cache.dtype).view(torch.uint8)[slots >= 0]
            kept = slots[slots >= 0]
            cache.view(torch.uint8)[kept // page_tokens, kept % page_tokens] = codes

    conventions = kvproof.Conventions(kv_dtype=torch.bfloat16)
    kvproof.check_kernel("kv_write_fp8", write, conventions, device=device, cases=30)
