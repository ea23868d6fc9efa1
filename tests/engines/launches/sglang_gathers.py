"""SGLang's gathers from a cache, and their dequantizing."""

import torch

from . import recipe
from .batches import blank, bounded, ceil_div, counts_of, page_table, ragged
from .sglang_support import byte_pool, module, ops, requests
from .sglang_writes import shuffled_pools

HALF, FP8 = torch.float16, torch.float8_e4m3fn


def some_slots(draw, slots, dtype=torch.int32):
    return bounded(draw, 0, slots - 1, draw.number(3, 6), dtype=dtype)


@recipe
def get_mla(draw):
    pool = draw.pool(32, 1, 40, dtype=HALF)
    slots = some_slots(draw, len(pool))
    ops("kvcache.mla_buffer").get_mla_kv_buffer_triton(
        pool, slots, *(blank(len(slots), 1, size, dtype=HALF) for size in (32, 8))
    )


@recipe
def get_mla_without_rope(draw):
    pool = draw.pool(32, 1, 32, dtype=HALF)
    slots = some_slots(draw, len(pool))
    ops("kvcache.mla_buffer").get_mla_kv_buffer_triton(
        pool, slots, blank(len(slots), 1, 32, dtype=HALF)
    )


@recipe
def shuffled(draw):
    keys, values = shuffled_pools(draw)
    ops("kvcache.shuffle_5d_cache").launch_gather_shuffle_5d_to_linear(
        keys, values, some_slots(draw, 16 * len(keys))
    )


@recipe
def index_keys_and_scales(draw):
    pool = byte_pool(draw, 4, 64 * 132)
    batch = ragged(draw, most=150)
    ops("kvcache.dsa_index_k_cache")._get_k_and_s_triton(
        pool,
        page_table(draw, len(pool), batch.requests, ceil_div(batch.longest, 64)),
        counts_of(draw, batch, torch.int64),
        batch.total,
        batch.longest,
        64,
        128,
    )


@recipe
def index_keys_in_fp4(draw):
    pool = byte_pool(draw, 4, 16 * 68)
    ops("kvcache.dsv4_fp4_index_k_cache").gather_fp4_index_k(
        pool, some_slots(draw, 16 * len(pool), torch.int64), page_size=16
    )


@recipe
def dequantize_latents(draw):
    pool = byte_pool(draw, 16, 1, 656).view(FP8)
    dequantizing = ops("attention.dsa.dequant_k_cache")
    dequantizing.dequantize_k_cache_paged_dsa(pool, some_slots(draw, len(pool)))


@recipe
def requantize_latents(draw):
    pool = byte_pool(draw, 16, 1, 656).view(FP8)
    ops("attention.dsa.dequant_k_cache").gather_dequant_requant_fp8_paged_dsa(
        pool, some_slots(draw, len(pool)), extra_rows=draw.number(0, 3)
    )


@recipe
def latents_as_fp8(draw):
    pool = draw.pool(16, 1, 64, dtype=torch.bfloat16)
    slots = some_slots(draw, len(pool))
    ops("attention.dsa.dequant_k_cache").gather_cast_kv_fp8_pad_paged(
        blank(len(slots) + 2, 64, dtype=FP8), pool, slots, 64
    )


@recipe
def dequantize_v4(draw):
    pool = byte_pool(draw, 4, 5 * 576)
    ops("attention.dsv4.dequant_k_cache").dequantize_k_cache_paged_dsv4(
        pool, some_slots(draw, 4 * len(pool)), 4
    )


@recipe
def compressed_keys(draw):
    pool = draw.pool(16, 1, 16, dtype=HALF)
    batch = requests(draw, slots=4 * len(pool))
    blocks = ragged(draw, batch.count, most=16)
    module("srt.layers.attention.qsa.kernel").gather_qsa_compressed_keys(
        pool, batch.table[: batch.count], blocks.starts, blocks.total, blocks.longest, 4
    )
