"""Reads that gather a cache's rows, most of which also dequantize them."""

import torch

from . import batches
from .vllm_support import engine, recipe, rocm_engine


@recipe
def flashinfer_fp8_pages(draw):
    cache = draw.pool(8, 2, 2, 4, 8, dtype=torch.float8_e4m3fn)
    table = batches.page_table(draw, len(cache), draw.number(1, 3), 3)
    engine("v1.attention.backends.flashinfer").trtllm_prefill_attn_kvfp8_dequant(
        cache, table, draw.floats(1), draw.floats(1), torch.float16
    )


@recipe
def rocm_context_chunk(draw):
    keys, values = draw.pool(8, 4, 2, 16).split(8, -1)
    chunk, one = batches.ragged(draw, most=5), draw.floats(1)
    firsts = draw.ints([draw.number(0, 12 - count) for count in chunk.counts])

    def fits(cell, i):
        return cell(firsts, i) + cell(chunk.starts, i + 1) - cell(chunk.starts, i) <= 12

    rocm_engine("v1.attention.backends.rocm_aiter_fa").cp_mha_gather_cache(
        keys, values, draw.blank(chunk.total, 2, 8), draw.blank(chunk.total, 2, 8),
        batches.page_table(draw, len(keys), chunk.requests, 3), one, one, chunk.starts,
        batches.request_of_rows(draw, chunk), draw.assume(firsts, least=0, where=fits), False,
        "NHD", chunk.total,
    )  # fmt: skip


@recipe
def rocm_indexer_keys(draw):
    cache, keys = draw.pool(6, 16, 36, dtype=torch.uint8), batches.ragged(draw, most=20)
    engine("v1.attention.ops.rocm_aiter_mla_sparse").cp_gather_indexer_k_quant_cache_triton(
        cache, draw.blank(keys.total, 32, dtype=torch.float8_e4m3fn),
        draw.blank(keys.total, 4, dtype=torch.uint8),
        batches.page_table(draw, len(cache), keys.requests, 2), keys.starts,
        batches.request_of_rows(draw, keys), cache_layout=draw.one_of("SHUFFLE", "NORMAL"),
    )  # fmt: skip


def deepseek_latents(draw, token_bytes):
    cache = draw.pool(6, 2, token_bytes, dtype=torch.uint8)
    batch = batches.paged(draw, len(cache), 2, requests=2, most_queries=3)
    out = draw.blank(2, 1 + batch.queries.longest, 512, dtype=torch.bfloat16)
    engine("models.deepseek_v41.common.ops.cache_utils").dequantize_and_gather_k_cache_triton(
        out, cache, batch.lengths, batches.counts_of(draw, batch.queries), batch.table, 2, 1,
        max_gather_len=batch.queries.longest,
    )  # fmt: skip


@recipe
def deepseek_fp8(draw):
    deepseek_latents(draw, 584)


@recipe
def deepseek_mxfp8(draw):
    deepseek_latents(draw, 528)


@recipe
def deepseek_nvfp4(draw):
    deepseek_latents(draw, 288)


@recipe
def xpu_picked_slots(draw):
    cache, count = draw.pool(6, 2, 584, dtype=torch.uint8), draw.number(2, 5)
    engine("models.deepseek_v4.xpu.xpu_sparse_decode_fp8").dequant_gather_slots(
        draw.blank(count, 512, dtype=torch.bfloat16), cache,
        batches.picks(draw, 2 * len(cache) - 1, count), 2,
    )  # fmt: skip


@recipe
def minimax_indexer_pages(draw):
    cache, pages = draw.pool(4, 128, 72, dtype=torch.uint8), batches.ragged(draw, 2, most=2)
    module = engine("models.minimax_m3.nvidia.ops.gather_nvfp4_index_k")
    module.minimax_m3_gather_nvfp4_index_k_fp8(
        cache, batches.page_table(draw, len(cache), 2, 2), batches.counts_of(draw, pages),
        pages.starts[:-1], pages.longest,
        draw.blank(pages.total, 128, 128, dtype=torch.float8_e4m3fn),
    )  # fmt: skip


@recipe
def initial_states(draw):
    draw.stay_with_pools()
    states, requests = draw.pool(8, 2, 3, 4), draw.number(2, 5)
    engine("model_executor.layers.mamba.ops.gather_initial_states").gather_initial_states(
        states, batches.bounded(draw, 0, len(states) - 1, requests), draw.flags(requests)
    )
