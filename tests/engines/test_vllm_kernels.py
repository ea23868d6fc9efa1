"""docs/vllm.md explains each convention and each finding."""

import os

import pytest
import torch
import vllm_subjects as theirs

import kvproof
from kvproof import Conventions

CASES = int(os.environ.get("KVPROOF_CASES", 1000))

TOPK = Conventions(slot_dtype="int32", topk_widths=(128, 256), max_step_tokens=12)
ATTENTION = Conventions(
    page_tokens=(16, 32, 64),
    head_sizes=(32, 64),
    kv_heads=(1, 2),
    window_tokens=(0, 0, 5, 40),
    max_step_tokens=40,
    max_model_len=1024,
)
KERNELS = {
    "slot_mapping": Conventions(indirect_rows=True),
    "pooled_slot_mapping": Conventions(),
    "ring_slot_mapping": Conventions(),
    "topk_expand": Conventions(max_step_tokens=12),
    "topk_to_slots": TOPK,
    "topk_to_packed_slots": TOPK,
    "kv_write": Conventions(),
    "pooled_write": Conventions(unaligned_chunks=False),
    "paged_attention": ATTENTION,
}


@pytest.fixture(autouse=True)
def any_card(device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel(kernel, device):
    print(
        kvproof.check_kernel(
            kernel,
            getattr(theirs, kernel),
            KERNELS[kernel],
            device=device,
            cases=CASES,
            shrink_seconds=10,
        )
    )


def test_the_paged_mapper_is_caught_on_a_ring(device):
    conventions = KERNELS["slot_mapping"]
    with pytest.raises(kvproof.Failure, match="KERNEL-1"):
        kvproof.check_kernel(
            "ring_slot_mapping", theirs.paged_mapper_on_a_ring, conventions, device=device
        )
