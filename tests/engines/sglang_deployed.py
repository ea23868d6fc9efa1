"""Launches of SGLang's kernels on "meta", at a deployment's size and with its facts."""

import torch
from launches import Draw, sglang_sparse
from launches.sglang_support import module, ops, set_mla_rows

from kvproof import assume

REQUESTS, CONTEXT, CHUNK_TOKENS = 256, 131_072, 8192
# With 8 heads of 128, or rows of 576, these are past 2^32 elements.
SLOTS, PAGE_TOKENS = 2**23, 64
INT, LONG = torch.int32, torch.int64


def floats(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def ints(*shape, dtype=INT, **facts):
    return assume(torch.empty(shape, dtype=dtype, device="meta"), **facts)


def list_starts(lists, longest, total):
    return ints(lists + 1, least=0, most=total, rising=(0, longest))


def decode(heads, kv_heads):
    splits, total = 8, REQUESTS * CONTEXT
    ops("attention.decode_attention").decode_attention_fwd(
        floats(REQUESTS, heads, 128),
        *(floats(SLOTS, kv_heads, 128) for _ in "kv"),
        floats(REQUESTS, heads, 128),
        list_starts(REQUESTS, CONTEXT, total),
        ints(total, dtype=LONG, least=0, most=SLOTS - 1),
        floats(REQUESTS, heads, splits, 128, dtype=torch.float32),
        floats(REQUESTS, heads, splits, dtype=torch.float32),
        ints(REQUESTS, least=1, most=splits),
        *(splits, 128**-0.5, 1.0, 1.0),
    )


def set_mla():
    """The slots are int32, for which the kernel has its cast."""
    set_mla_rows(
        assume(floats(SLOTS, 1, 576), reserved=1),
        ints(CHUNK_TOKENS, least=1, most=SLOTS - 1, distinct=True, sink=0),
        *(floats(CHUNK_TOKENS, 1, size) for size in (512, 64)),
    )


def get_mla():
    ops("kvcache.mla_buffer").get_mla_kv_buffer_triton(
        floats(SLOTS, 1, 576),
        ints(CONTEXT, least=0, most=SLOTS - 1),
        *(floats(CONTEXT, 1, size) for size in (512, 64)),
    )


def write_of_a_chunk():
    """New keys and values, both pools, and the slots."""
    return (
        *(floats(CHUNK_TOKENS, 8, 128) for _ in "kv"),
        *(floats(SLOTS // PAGE_TOKENS, PAGE_TOKENS, 8, 128) for _ in "kv"),
        ints(CHUNK_TOKENS, dtype=LONG, least=0, most=SLOTS - 1, distinct=True, pad=-1),
    )


def flash():
    ops("kvcache.cache_ops").launch_reshape_and_cache_flash(*write_of_a_chunk())


def rope_and_write():
    ops("attention.fused_qk_rope_reshape_and_cache").fused_qk_rope_reshape_and_cache(
        floats(CHUNK_TOKENS, 64, 128),
        *write_of_a_chunk(),
        ints(CHUNK_TOKENS, dtype=LONG, least=0, most=CONTEXT - 1),
        *(floats(CONTEXT, 128), None, None),
        is_neox=True,
        flash_layout=True,
        output_zeros=False,
    )


def kv_indices():
    rows, total = 4097, REQUESTS * CONTEXT
    starts = list_starts(REQUESTS, CONTEXT, total)
    lengths = torch.empty(REQUESTS, dtype=LONG, device="meta")
    assume(lengths, where=lambda cell, i: cell(lengths, i) == cell(starts, i + 1) - cell(starts, i))
    ops("attention.kv_indices").create_flashinfer_kv_indices_triton[(REQUESTS,)](
        ints(rows, CONTEXT, least=0, most=SLOTS - 1),
        ints(REQUESTS, dtype=LONG, least=0, most=rows - 1),
        *(lengths, starts, None, floats(total, dtype=LONG), CONTEXT),
    )


def lightning_decode(states):
    """One layer's view of a unified pool, where a state holds 24 layers of 32 heads."""
    requests = 128
    ops("attention.linear.lightning_attn").linear_decode_forward_triton(
        *(floats(requests, 32, 1, 128) for _ in "qkv"),
        floats(states, 24, 32, 128, 128, dtype=torch.float32)[:, 5],
        floats(32, dtype=torch.float32),
        ints(requests, least=0, most=states - 1, distinct=True, pad=-1),
    )


def v4_paged_decode(rows, splits):
    longest = 128 + 1024
    sglang_sparse.v4_decode(
        floats(REQUESTS, 128, 512),
        floats(rows, 512),
        ints(REQUESTS * longest, least=0, most=rows - 1),
        list_starts(REQUESTS, longest, REQUESTS * longest),
        floats(128, dtype=torch.float32),
        splits,
    )


def v4_paged_prefill(rows):
    longest = 128 + 1024
    total = CHUNK_TOKENS * longest
    ops("attention.dsv4.unified_kv_kernels.paged_prefill").sparse_attn_v4_paged_prefill(
        floats(CHUNK_TOKENS, 128, 512),
        floats(rows, 512),
        ints(total, least=-1, most=rows - 1),
        list_starts(CHUNK_TOKENS, longest, total),
        floats(CHUNK_TOKENS, 512),
        ints(total, least=-1, most=CHUNK_TOKENS - 1),
        list_starts(CHUNK_TOKENS, 128, total),
        floats(128, dtype=torch.float32),
        512**-0.5,
    )


def compress_keys(slots):
    pool = floats(slots, 2, 128)
    draw = Draw(0, states_facts=True)
    sglang_sparse.compress_keys(draw, pool, window=32, stride=16, context=1024)


def gather_shuffled(pages):
    """A page is 64 tokens of 8 heads of 64, in vectors of 8."""
    ops("kvcache.shuffle_5d_cache").launch_gather_shuffle_5d_to_linear(
        *(floats(pages, 8, 8, 64, 8) for _ in "kv"), ints(CONTEXT, least=0, most=64 * pages - 1)
    )


def gather_window(tokens):
    module("srt.layers.attention.swa_mla_fallback.ops").gather_page64_kv_latent(
        floats(tokens, 1, 576),
        ints(REQUESTS, CONTEXT // 64, least=0, most=(tokens - 1) // 64),
        ints(REQUESTS, least=1, most=CONTEXT),
        window_size=512,
        s_q=1,
        kv_cache_dim=576,
    )


def store_v4(pages):
    """A page is 256 tokens of 584 bytes, padded to a multiple of 576."""
    ops("kvcache.triton_store_cache").triton_fused_store_flashmla(
        floats(CHUNK_TOKENS, 512),
        floats(pages, 149_760, dtype=torch.uint8),
        ints(CHUNK_TOKENS, least=1, most=256 * pages - 1, distinct=True, sink=0),
        256,
    )
