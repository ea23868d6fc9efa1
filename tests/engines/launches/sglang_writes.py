"""SGLang's writes to a cache, most of them fused or quantized."""

import torch

from . import recipe
from .batches import bounded, slots
from .sglang_support import (
    byte_pool,
    flags,
    module,
    new_slots,
    on_one_device,
    ops,
    set_mla_rows,
    skipped_slots,
    some_bytes,
)

HALF, BRAIN, FP8 = torch.float16, torch.bfloat16, torch.float8_e4m3fn


def latent_parts(draw, pool, rope):
    """Slots, and the two parts of their rows. Slot 0 is reserved for padding."""
    tokens = draw.number(3, 6)
    draw.assume(pool, reserved=1)
    rows = draw.floats(tokens, 1, pool.shape[-1], dtype=HALF)
    nope = pool.shape[-1] - rope
    return skipped_slots(draw, len(pool), tokens), rows[..., :nope], rows[..., nope:]


@recipe
def set_mla(draw):
    pool = draw.pool(32, 1, 40, dtype=HALF)
    set_mla_rows(pool, *latent_parts(draw, pool, 8))


@recipe
def set_mla_without_rope(draw):
    pool = draw.pool(32, 1, 24, dtype=HALF)
    set_mla_rows(pool, *latent_parts(draw, pool, 0))


@recipe
def set_mla_as_fp8(draw):
    pool = byte_pool(draw, 32, 1, 192)
    parts = latent_parts(draw, pool, 32)
    ops("kvcache.mla_buffer").set_mla_kv_buffer_triton_fp8_quant(pool, *parts, FP8)


@recipe
def set_mla_scales(draw):
    pool = draw.pool(32, 1, 36, dtype=HALF)
    ops("kvcache.mla_buffer").set_mla_kv_scale_buffer_triton(pool, *latent_parts(draw, pool, 4))


@recipe
def set_mla_as_mxfp4(draw):
    draw = on_one_device(draw)
    pool, tokens = draw.assume(byte_pool(draw, 16, 1, 400), reserved=1), draw.number(2, 4)
    ops("kvcache.dsa_quant_mxfp4").set_mla_kv_buffer_mxfp4(
        pool,
        skipped_slots(draw, len(pool), tokens),
        *(draw.floats(tokens, 1, size, dtype=BRAIN) for size in (512, 64)),
    )


def keys_and_values(draw, tokens, heads, size, dtype=HALF):
    """As views of one projection."""
    return draw.floats(tokens, 2, heads, size, dtype=dtype).unbind(1)


@recipe
def flash(draw):
    tokens, heads, size = draw.number(3, 6), draw.one_of(2, 5), draw.one_of(8, 12)
    keys, values = (draw.pool(8, 4, heads, size, dtype=HALF) for _ in "kv")
    ops("kvcache.cache_ops").launch_reshape_and_cache_flash(
        *keys_and_values(draw, tokens, heads, size),
        keys,
        values,
        slots(draw, 4 * len(keys), tokens),
    )


@recipe
def rope_and_write(draw):
    tokens = draw.number(3, 5)
    keys, values = (draw.pool(8, 4, 2, 16) for _ in "kv")
    ops("attention.fused_qk_rope_reshape_and_cache").fused_qk_rope_reshape_and_cache(
        draw.floats(tokens, 4, 16),
        *keys_and_values(draw, tokens, 2, 16, torch.float32),
        keys,
        values,
        slots(draw, 4 * len(keys), tokens),
        bounded(draw, 0, 31, tokens, dtype=torch.int64),
        draw.floats(32, 16),
        None,
        None,
        is_neox=draw.one_of(True, False),
        flash_layout=True,
        output_zeros=False,
    )


def shuffled_pools(draw):
    """Pages of 16 tokens with 2 heads of 16, in vectors of 8."""
    return draw.pool(4, 2, 2, 16, 8, dtype=HALF), draw.pool(4, 2, 2, 16, 8, dtype=HALF)


@recipe
def shuffled(draw):
    keys, values = shuffled_pools(draw)
    tokens = draw.number(3, 6)
    ops("kvcache.shuffle_5d_cache").launch_reshape_and_cache_shuffle_5d(
        *keys_and_values(draw, tokens, 2, 16), keys, values, slots(draw, 16 * len(keys), tokens)
    )


@recipe
def masked(draw):
    keys, values = (draw.pool(32, 2, 72, dtype=HALF) for _ in "kv")
    tokens = draw.number(3, 6)
    new_keys, new_values = keys_and_values(draw, tokens, 2, 72)
    module("srt.mem_cache.memory_pool").masked_set_kv_buffer_kernel[(tokens,)](
        *(new_keys, new_values, keys, values, new_slots(draw, len(keys), tokens)),
        *(flags(draw, tokens), tokens, 2, 72, 128),
        *(*new_keys.stride()[:2], *new_values.stride()[:2], keys.stride(0), values.stride(0)),
    )


def accepted_drafts(draw, pools):
    """The arguments that two kernels begin with, for 3 requests of 4 drafts."""
    return (
        *(draw.floats(12, 2, 16, dtype=HALF) for _ in "kv"),
        *pools,
        new_slots(draw, len(pools[0]), 3, 4),
        bounded(draw, 0, 4, 3),
    )


@recipe
def accepted(draw):
    pools = [draw.pool(32, 2, 16, dtype=HALF) for _ in "kv"]
    ops("kvcache.cache_move").set_kv_buffer_prefix_valid_tiled[3, 4, 2](
        *accepted_drafts(draw, pools), 64, 64, 64, 64, 4, ROW_BYTES=64, BYTES_PER_TILE=32
    )


@recipe
def accepted_as_fp8(draw):
    pools = [byte_pool(draw, 32, 2, 16).view(FP8) for _ in "kv"]
    ops("kvcache.cache_move").set_kv_buffer_prefix_valid_tiled_fp8[3, 4, 2](
        *accepted_drafts(draw, pools),
        *(0.5, 2.0, 32, 32, 32, 32, 4),
        ROW_ELEMS=32,
        ELEMS_PER_TILE=16,
        FP8_MAX=448.0,
    )


@recipe
def index_keys_and_scales(draw):
    pool, tokens = byte_pool(draw, 3, 64 * 132), draw.number(3, 6)
    ops("kvcache.dsa_index_k_cache")._set_k_and_s_triton(
        pool,
        new_slots(draw, 64 * len(pool), tokens),
        draw.floats(tokens, 128, dtype=FP8),
        draw.floats(tokens, 1),
        64,
    )


@recipe
def normed_index_keys(draw):
    pool, tokens = byte_pool(draw, 3, 64, 132).view(FP8), draw.number(3, 6)
    ops("attention.dsa.index_k_norm_store").index_k_norm_store(
        draw.floats(tokens, 128, dtype=BRAIN),
        draw.floats(128),
        draw.floats(128),
        1e-6,
        pool,
        slots(draw, 64 * len(pool), tokens),
    )


@recipe
def index_keys_as_fp4(draw):
    pool, tokens = byte_pool(draw, 4, 16 * 68), draw.number(3, 6)
    ops("kvcache.dsv4_fp4_index_k_cache").store_fp4_index_k_cache(
        draw.floats(tokens, 128), pool, slots(draw, 16 * len(pool), tokens), page_size=16
    )


@recipe
def index_keys_in_fp4(draw):
    """The wrapper takes this kernel only for 4,096 tokens or more."""
    pool, tokens = byte_pool(draw, 4, 16 * 68), draw.number(3, 6)
    ops("kvcache.dsv4_fp4_index_k_cache")._store_fp4_index_k_cache_kernel[(tokens,)](
        draw.assume(some_bytes(draw, tokens, 64)),
        bounded(draw, 0, 2**31 - 1, tokens),
        *(pool, slots(draw, 16 * len(pool), tokens), 16, pool.stride(0), 1, 0),
        BLOCK=64,
    )


@recipe
def v4_packed(draw):
    pool, tokens = byte_pool(draw, 4, 5 * 576), draw.number(3, 6)
    store = ops("kvcache.dsv4_main_kv_store")
    packed = store.NopeFp8RopeBf16Pack(
        draw.floats(tokens, 448, dtype=FP8),
        draw.floats(tokens, 64, dtype=BRAIN),
        some_bytes(draw, tokens, 7),
    )
    store._set_k_and_s_triton(pool, new_slots(draw, 4 * len(pool), tokens), packed, 4)


def store_v4(draw, pool, page_tokens):
    tokens = draw.number(2, 4)
    ops("kvcache.triton_store_cache").triton_fused_store_flashmla(
        draw.floats(tokens, 512, dtype=BRAIN),
        pool,
        new_slots(draw, page_tokens * len(pool), tokens, dtype=torch.int32),
        page_tokens,
    )


@recipe
def v4_quantized(draw):
    store_v4(draw, byte_pool(draw, 4, 5 * 576), page_tokens=4)


@recipe
def v4_index_keys(draw):
    pool, tokens = byte_pool(draw, 3, 16 * 132), draw.number(3, 6)
    ops("kvcache.triton_store_cache").triton_fused_store_indexer(
        draw.floats(tokens, 128),
        pool,
        new_slots(draw, 16 * len(pool), tokens, dtype=torch.int32),
        16,
    )


@recipe
def v4_rows(draw):
    pool, tokens = draw.pool(32, 24, dtype=HALF), draw.number(3, 6)
    ops("kvcache.dsv4_unified_kv_store").scatter_bf16_into_unified(
        kv=draw.floats(tokens, 24, dtype=HALF), loc=slots(draw, len(pool), tokens), unified_kv=pool
    )


@recipe
def v4_window_rings(draw):
    """A step of decoding. The rings of all requests are the first rows of the pool."""
    pool, tokens, ring = draw.pool(64, 24, dtype=HALF), draw.number(3, 6), 8
    rings = min(len(pool) // ring, 4097)
    ops("kvcache.dsv4_unified_kv_store").store_swa_into_unified(
        kv=draw.floats(tokens, 24, dtype=HALF),
        state_slot=new_slots(draw, rings, tokens),
        positions=bounded(draw, 0, 2**20, tokens, dtype=torch.int64),
        unified_kv=pool,
        win=ring,
        ring_stride=ring,
    )


@recipe
def mxfp8_scales_interleaved(draw):
    pool, tokens = byte_pool(draw, 3, 2, 32, 4, 4), draw.number(3, 6)
    ops("kvcache.mxfp8_interleave_sf").store_sf_interleaved(
        some_bytes(draw, tokens, 2, 4), pool, skipped_slots(draw, 128 * len(pool), tokens)
    )


@recipe
def mxfp8_scales_by_token(draw):
    pool, tokens = draw.assume(byte_pool(draw, 32, 3, 4), reserved=1), draw.number(3, 6)
    ops("kvcache.mxfp8_interleave_sf").store_sf_token_major(
        some_bytes(draw, tokens, 3, 4), pool, skipped_slots(draw, len(pool), tokens)
    )


@recipe
def as_mxfp8(draw):
    keys, values = (byte_pool(draw, 32, 2, 64).view(FP8) for _ in "kv")
    tokens = draw.number(3, 5)
    ops("kvcache.mxfp8_quant_store_kv").quant_store_kv_mxfp8(
        *keys_and_values(draw, tokens, 2, 64),
        skipped_slots(draw, len(keys), tokens),
        keys,
        values,
        *(byte_pool(draw, 32, 2, 2)[: len(keys)] for _ in "kv"),
    )
