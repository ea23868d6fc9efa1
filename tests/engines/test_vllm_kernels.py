"""docs/vllm.md explains each convention, and docs/findings.md each finding."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
import vllm_subjects as theirs
from triton.runtime import interpreter

import kvproof
from kvproof import Conventions

CASES = int(os.environ.get("KVPROOF_CASES", 1000))
SEEDS = 10  # So that the cases spread over cores.

TOPK = Conventions(slot_dtype="int32", topk_widths=(128, 256), max_step_tokens=12)
ATTENTION = Conventions(
    page_tokens=(16, 32, 64),
    head_sizes=(32, 64),
    kv_heads=(1, 2),
    window_tokens=(0, 0, 5, 40),
    max_step_tokens=40,
    max_model_len=1024,
)
DEALT = {"page_tokens": (16, 64), "interleave_tokens": (1, 4, 16), "ranks": (2, 3)}
KERNELS = {
    "slot_mapping": Conventions(indirect_rows=True),
    "pooled_slot_mapping": Conventions(),
    "ring_slot_mapping": Conventions(),
    "topk_expand": Conventions(max_step_tokens=12),
    "topk_to_slots": TOPK,
    "topk_to_packed_slots": TOPK,
    "cp_slot_mapping": Conventions(indirect_rows=True, **DEALT),
    "cp_topk_to_slots": replace(TOPK, max_step_tokens=6, **DEALT),
    "kv_write": Conventions(),
    "pooled_write": Conventions(unaligned_chunks=False, max_step_tokens=24),
    "paged_attention": ATTENTION,
}


FLOATS = {
    "fp32": np.float32,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
}


def round_to_nearest(values, source, target, _rounding):
    return np.ascontiguousarray(values).view(FLOATS[source.name]).astype(FLOATS[target.name])


@pytest.fixture(autouse=True)
def like_a_card(device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
        # The interpreter loses the carry when it rounds to FP8, so that 127 becomes 64.
        monkeypatch.setattr(interpreter, "_convert_float", round_to_nearest)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("seed", range(SEEDS))
def test_kernel(kernel, seed, device):
    subject, cases = getattr(theirs, kernel), math.ceil(CASES / SEEDS)
    kvproof.check_kernel(kernel, subject, KERNELS[kernel], device=device, cases=cases, seed=seed)


def test_the_paged_mapper_is_caught_on_a_ring(device):
    conventions = KERNELS["slot_mapping"]
    with pytest.raises(kvproof.Failure, match="KERNEL-1"):
        kvproof.check_kernel(
            "ring_slot_mapping", theirs.paged_mapper_on_a_ring, conventions, device=device
        )


def test_a_chunk_that_starts_inside_an_entry_is_pooled_wrongly(device):
    conventions = Conventions(max_step_tokens=8)
    with pytest.raises(kvproof.Failure, match="KERNEL-1") as failure:
        kvproof.check_kernel("pooled_write", theirs.pooled_write, conventions, device=device)
    print(failure.value)


def test_the_manual_reproduces_that_without_kvproof(device):
    page = (Path(__file__).parents[2] / "docs/findings.md").read_text()
    source = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1]
    exec(source.replace('"cuda"', repr(device)), {})


def test_an_interleave_longer_than_a_page_is_dealt_wrongly(device):
    conventions = Conventions(indirect_rows=True, page_tokens=2, interleave_tokens=4, ranks=2)
    with pytest.raises(kvproof.Failure, match="KERNEL-1") as failure:
        kvproof.check_kernel("cp_slot_mapping", theirs.cp_slot_mapping, conventions, device=device)
    print(failure.value)


def test_a_slot_past_32_bits_wraps(device):
    conventions = Conventions(indirect_rows=True, max_slots=1 << 34)
    with pytest.raises(kvproof.Failure, match="found     -2147483648"):
        kvproof.check_kernel("slot_mapping", theirs.slot_mapping, conventions, device=device)
