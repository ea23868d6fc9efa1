"""Writes to the cache: plain, quantized, or fused with norms and rotations."""

import torch

from . import batches
from .vllm_support import engine, recipe, rocm_engine, slots_in, with_null_block

FLASH = "v1.attention.ops.triton_reshape_and_cache_flash"


def keys_and_values(draw, heads, key_size, value_size):
    """As the model makes them: columns of one projection."""
    tokens = draw.size(draw.number(3, 7), 8192)
    projected = draw.floats(tokens, heads * (3 * key_size + value_size))
    _, keys, values = projected.split([heads * n for n in (2 * key_size, key_size, value_size)], -1)
    return keys.unflatten(1, (heads, -1)), values.unflatten(1, (heads, -1))


@recipe
def flash(draw):
    keys, values = keys_and_values(draw, 2, 12, 12)
    cache, one = with_null_block(draw, 6, 4, 2, 24), draw.floats(1)
    engine(FLASH).triton_reshape_and_cache_flash(
        keys, values, *cache.split(12, -1), slots_in(draw, cache, len(keys)), "auto", one, one
    )


@recipe
def diff_kv(draw):
    heads, key_size, value_size = draw.size((2, 12, 8), (8, 192, 128))
    keys, values = keys_and_values(draw, heads, key_size, value_size)
    cache, one = with_null_block(draw, 6, 16, heads, key_size + value_size), draw.floats(1)
    engine(FLASH).triton_reshape_and_cache_flash_diffkv(
        keys, values, cache, slots_in(draw, cache, len(keys)), "auto", one, one
    )


def scaled_halves(cache, size):
    """Keys, values and their scales, of a cache whose heads end in a float32."""
    halves = cache.split(size + 4, -1)
    scales = [half[..., size:].view(torch.float32)[..., 0] for half in halves]
    return [half[..., :size] for half in halves] + scales


@recipe
def int8_per_token(draw):
    keys, values = keys_and_values(draw, 2, 16, 16)
    cache = with_null_block(draw, 6, 4, 2, 40, dtype=torch.int8)
    mode = engine("v1.kv_cache_interface").KVQuantMode.INT8_PER_TOKEN_HEAD
    engine(FLASH).triton_reshape_and_cache_flash_per_token_head_quant(
        keys, values, *scaled_halves(cache, 16), slots_in(draw, cache, len(keys)), mode
    )


def positions_and_angles(draw, tokens, width):
    return batches.bounded(draw, 0, 31, tokens, dtype=torch.int64), draw.floats(32, width)


def latents(draw):
    return draw.floats(draw.number(2, 4), 512, dtype=torch.bfloat16)


@recipe
def rocm_shuffled(draw):
    keys, values = keys_and_values(draw, 2, 8, 8)
    key_cache, value_cache = (with_null_block(draw, 6, 8, 2, 8) for _ in range(2))
    one = draw.floats(1)
    rocm_engine("v1.attention.backends.rocm_aiter_fa").reshape_and_cache_shuffle_triton(
        keys, values, key_cache, value_cache, slots_in(draw, key_cache, len(keys)), "auto", one, one
    )


@recipe
def mla_mxfp4(draw):
    cache, tokens = with_null_block(draw, 6, 4, 34, dtype=torch.uint8), draw.number(2, 6)
    engine("v1.attention.ops.mxfp4_mla.store").store_mxfp4_mla(
        draw.floats(tokens, 64), slots_in(draw, cache, tokens), cache
    )


@recipe
def rocm_indexer_keys(draw):
    cache, tokens = with_null_block(draw, 4, 16, 36, dtype=torch.uint8), draw.number(2, 6)
    engine("v1.attention.ops.rocm_aiter_mla_sparse").indexer_k_quant_and_cache_triton(
        draw.floats(tokens, 32), cache, slots_in(draw, cache, tokens), 32, "ue8m0",
        cache_layout=draw.one_of("SHUFFLE", "NORMAL"),
    )  # fmt: skip


@recipe
def deepseek_v4_keys(draw):
    keys, cache = latents(draw), with_null_block(draw, 4, 4, 584, dtype=torch.uint8)
    engine("models.deepseek_v4.common.ops.cache_utils").quantize_and_insert_k_cache(
        keys, cache, slots_in(draw, cache, len(keys)), 4
    )


@recipe
def deepseek_v41_keys(draw):
    keys, cache = latents(draw), with_null_block(draw, 4, 4, 528, dtype=torch.uint8)
    engine("models.deepseek_v41.common.ops.cache_utils").quantize_and_insert_k_cache(
        keys, cache, slots_in(draw, cache, len(keys)), 4, bytes_per_token=528
    )


def rotate_and_insert(draw, width, dtype=torch.uint8):
    keys, cache = latents(draw), with_null_block(draw, 4, 4, width, dtype=dtype)
    engine("models.deepseek_v41.common.ops.fused_compress_quant_cache").rope_quant_insert(
        keys, *positions_and_angles(draw, len(keys), 64), cache, slots_in(draw, cache, len(keys)),
        draw.one_of(1, 2),
    )  # fmt: skip


@recipe
def rotated_fp8(draw):
    rotate_and_insert(draw, 584)


@recipe
def rotated_mxfp8(draw):
    rotate_and_insert(draw, 528)


@recipe
def rotated_nvfp4(draw):
    rotate_and_insert(draw, 288)


@recipe
def rotated_plain(draw):
    rotate_and_insert(draw, 512, torch.bfloat16)


@recipe
def flint_norm_and_rotate(draw):
    cache, tokens = with_null_block(draw, 6, 4, 1, 32), draw.number(2, 6)
    positions, angles = positions_and_angles(draw, tokens, 16)
    engine("models.flint.ops.qk_norm_rope").qk_norm_rope_cache(
        draw.floats(tokens, 4 * 16), positions, draw.floats(16), draw.floats(16), 1e-6, angles,
        *cache.split(16, -1), slots_in(draw, cache, tokens), 2, 1, 16,
    )  # fmt: skip


@recipe
def kimi_indexer_keys(draw):
    cache, tokens = with_null_block(draw, 6, 4, 36, dtype=torch.uint8), draw.number(2, 6)
    engine("models.kimi_k3.nvidia.ops.dsa_indexer").indexer_k_norm_quant_insert(
        draw.floats(tokens, 32), draw.floats(32), draw.floats(32), 1e-6,
        slots_in(draw, cache, tokens), cache, draw.blank(tokens, 8, dtype=torch.int32), tokens,
    )  # fmt: skip


@recipe
def minimax_indexer_keys(draw):
    cache, tokens = with_null_block(draw, 6, 4, 12), draw.number(2, 6)
    engine("models.minimax_m3.amd.ops.sparse_pa").minimax_m3_insert_index_cache(
        draw.floats(tokens, 12), cache, slots_in(draw, cache, tokens)
    )


@recipe
def qwen_indexer_rows(draw):
    cache, tokens = with_null_block(draw, 6, 4, 1, 12), draw.number(2, 6)
    engine("models.qwen4_exp.nvidia.ops.qsa").qsa_store_cache_rows(
        cache, slots_in(draw, cache, tokens), draw.floats(tokens, 12)
    )


@recipe
def int4_per_token(draw):
    keys, values = keys_and_values(draw, 2, 16, 16)
    cache = with_null_block(draw, 6, 4, 2, 24, dtype=torch.uint8)
    key_cache, value_cache, key_scales, value_scales = scaled_halves(cache, 8)
    engine("v1.attention.ops.int4_per_token_head").reshape_and_cache_int4(
        keys, values, key_cache, value_cache, slots_in(draw, cache, len(keys)),
        k_scale_cache=key_scales, v_scale_cache=value_scales,
    )  # fmt: skip


@recipe
def deepseek_indexer_keys(draw):
    cache, tokens = with_null_block(draw, 4, 4, 132, dtype=torch.uint8), draw.number(2, 5)
    engine("models.deepseek_v41.common.ops.indexer_k_store").indexer_k_norm_rope_store(
        draw.floats(tokens, 128, dtype=torch.bfloat16), *positions_and_angles(draw, tokens, 64),
        draw.floats(128), 1e-6, cache, slots_in(draw, cache, tokens), draw.one_of(1, 2), False,
    )  # fmt: skip
