"""With its default pools, `check_kernel` catches a 32-bit offset in the engines' own kernels."""

import contextlib
import importlib
from unittest import mock

import pytest
import torch
from launches.sglang_support import module, ops
from planting import planted

import kvproof

SPLITS = 2


def vllms_decode():
    return importlib.import_module("vllm.v1.attention.ops.triton_decode_attention")


def vllm_decode(
    query, key_cache, value_cache, block_table, token_rows, positions, softmax_scale, out
):
    """Each token is the decode of a request that ends there."""
    vllms_decode().decode_attention_fwd(
        query, key_cache, value_cache, out, torch.empty(query.shape[:2]),
        block_table[token_rows.clamp(min=0)], torch.where(token_rows < 0, 0, positions + 1).int(),
        torch.empty(*query.shape[:2], SPLITS, query.shape[2] + 1), SPLITS, softmax_scale,
        key_cache.shape[1],
    )  # fmt: skip


def sglang_decode(
    query, key_cache, value_cache, block_table, token_rows, positions, softmax_scale, out
):
    """SGLang's lists of slots are int64, and its pool has no pages."""
    page_tokens = key_cache.shape[1]
    lengths = torch.where(token_rows < 0, 0, positions + 1)
    slots = [
        block_table[row, at // page_tokens].long() * page_tokens + at % page_tokens
        for row, at in zip(token_rows, map(torch.arange, lengths), strict=True)
    ]
    ops("attention.decode_attention").decode_attention_fwd(
        query, key_cache.flatten(0, 1), value_cache.flatten(0, 1), out,
        torch.cat([lengths[:1] * 0, lengths.cumsum(0)]).int(), torch.cat(slots),
        torch.empty(*query.shape[:2], SPLITS, query.shape[2]),
        torch.empty(*query.shape[:2], SPLITS), torch.full([len(query)], SPLITS, dtype=torch.int32),
        SPLITS, softmax_scale, 1.0, 1.0, page_size=page_tokens,
    )  # fmt: skip


def sglang_set_mla(latent, rope, slots, cache):
    """With 32-bit slots, as SGLang's own tables hold them."""
    rows = cache.flatten(0, 1) if cache.is_contiguous() else cache.unsqueeze(2)
    platform = module("srt.platforms").current_platform
    with mock.patch.object(platform, "capabilities", mock.Mock(supports_triton=True)):
        ops("kvcache.mla_buffer").set_mla_kv_buffer_triton(
            rows, slots.int(), latent, rope, reserved_skip_index=-1
        )


@contextlib.contextmanager
def in_vllms_grouped_decode(old, new):
    """Its wrapper is an object that holds the kernel."""
    decode = vllms_decode()
    with (
        planted(decode._fwd_grouped_kernel_stage1, old, new),
        mock.patch.object(
            decode._decode_grouped_att_m_fwd, "kernel", decode._fwd_grouped_kernel_stage1
        ),
    ):
        yield


NO_CAST = (").to(tl.int64)  # page", ")  # page")
# This kernel has no cast to drop, so its slots are narrowed as a caller's might be.
NARROWED = ("other=0,\n{0})\n", "other=0,\n{0}).to(tl.int32)\n")
MISTAKES = {
    "vllm_decode": lambda: planted(vllms_decode()._fwd_kernel_stage1, *NO_CAST),
    "vllm_decode_grouped": lambda: in_vllms_grouped_decode(*NO_CAST),
    "sglang_decode": lambda: planted(
        ops("attention.decode_attention")._fwd_kernel_stage1,
        *(text.format(" " * 12) for text in NARROWED),
    ),
    "sglang_decode_grouped": lambda: planted(
        ops("attention.decode_attention")._fwd_grouped_kernel_stage1,
        *(text.format(" " * 16) for text in NARROWED),
    ),
    "sglang_set_mla": lambda: planted(
        ops("kvcache.mla_buffer").set_mla_kv_buffer_kernel, ".to(tl.int64)", ""
    ),
}
CONTRACTS = {
    vllm_decode: "paged_attention",
    sglang_decode: "paged_attention",
    sglang_set_mla: "mla_write",
}


@pytest.mark.parametrize("subject", CONTRACTS)
def test_the_kernel_passes_as_it_is_shipped(subject):
    report = kvproof.check_kernel(CONTRACTS[subject], subject, device="cpu")
    print(report)
    assert ", 0 unchecked" in report.text
    assert report.reached["cache past 2^32 bytes"] > 50


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_32_bit_offset_is_caught(mistake):
    subject = globals()[mistake.removesuffix("_grouped")]
    with MISTAKES[mistake](), pytest.raises(kvproof.Failure) as caught:
        kvproof.check_kernel(CONTRACTS[subject], subject, device="cpu")
    print(caught.value)
    assert caught.value.invariant == "TRITON-2"
    assert "does not fit in 32 bits" in str(caught.value)
    assert ("_grouped_" in str(caught.value)) == mistake.endswith("_grouped")
