"""Pooling and compression of keys, and copies of blocks and states."""

import types

import torch

from . import batches
from .vllm_support import (
    addressed_pool,
    addresses_of,
    engine,
    recipe,
    slots_in,
    states_in,
    with_null_block,
)

COMPRESSOR = "models.deepseek_v41.common.ops.fused_compress_quant_cache"


def copy_for_hf3fs(draw, kernel_name):
    """Its wrappers take a list, and make it int32."""
    layers = [addressed_pool(draw, 6, 2, 4, 8) for _ in range(2)]
    slots = 4 * len(layers[0])
    module = engine("distributed.kv_transfer.kv_connector.v1.hf3fs.utils.gather_scatter_helper")
    getattr(module, kernel_name)[2, 4](
        addresses_of(draw, *layers, dtype=torch.int64), draw.floats(2, 2, 4, 8),
        batches.distinct_rows(draw, slots, 4), 4, slots, 2, 4, *layers[0].stride(), num_heads=2,
        content_size=8, BLOCK_SIZE=128,
    )  # fmt: skip


@recipe
def hf3fs_load(draw):
    copy_for_hf3fs(draw, "kv_cache_scatter_kernel")


@recipe
def hf3fs_save(draw):
    copy_for_hf3fs(draw, "kv_cache_gather_kernel")


@recipe
def final_states(draw):
    """Only prefills come here, and they are never padded."""
    draw.stay_with_pools()
    states, requests = with_null_block(draw, 8, 2, 3, 4), draw.number(2, 5)
    engine("model_executor.layers.mamba.ops.scatter_states").scatter_states(
        states,
        draw.floats(requests, 2, 3, 4),
        batches.distinct_rows(draw, len(states), requests, first=1),
    )


@recipe
def state_checkpoints(draw):
    batch = batches.ragged(draw, most=9)
    columns, states = with_null_block(draw, 8, 3, 8).mT, with_null_block(draw, 8, 24)
    offsets = draw.ints([draw.number(0, count) for count in batch.counts])

    def is_inside(cell, i):
        return cell(offsets, i) <= cell(batch.starts, i + 1) - cell(batch.starts, i)

    targets = states_in(draw, states, batch.requests)
    kernel = engine("model_executor.layers.mamba.checkpoint").store_cache_checkpoints_kernel
    kernel[batch.requests, 1](
        draw.floats(batch.total, 8), columns, draw.floats(batch.requests, 24), states, batch.starts,
        draw.assume(offsets, least=0, where=is_inside), targets, targets, batch.starts, 8, 1,
        *columns.stride(), 24, 24, 1, 3, 8, 24, 0, True, False, False, 512,
    )  # fmt: skip


@recipe
def partial_states(draw):
    states, tokens = with_null_block(draw, 6, 4, 24), draw.number(2, 6)
    keys, scores = draw.floats(tokens, 24).split(12, -1)
    engine("models.deepseek_v4.common.ops.save_partial_states")._SAVE_PARTIAL_STATES_KERNEL(
        keys, scores, draw.floats(4, 12),
        batches.bounded(draw, 0, 2**20, tokens, dtype=torch.int64),
        states, slots_in(draw, states, tokens), 4, 12, 4,
    )  # fmt: skip


@recipe
def ring_rows(draw):
    rings, tokens = with_null_block(draw, 4, 2, 1024), draw.number(2, 4)
    engine(COMPRESSOR).save_ring_rows(
        draw.floats(tokens, 1024), slots_in(draw, rings, tokens), rings
    )


def ring_batch(draw, pool, ring_tokens):
    """Each request has one block, and a position's row in it is its remainder."""
    batch = batches.paged(draw, len(pool), 8, requests=2)
    owners = batches.request_of_rows(draw, batch.queries)
    positions = batches.positions_of_rows(draw, batch, owners)
    rings = batches.distinct_rows(draw, len(pool), 2, first=1)
    slots = rings.long()[owners.long()] * ring_tokens + positions % ring_tokens

    def is_in_ring(cell, i):
        row = cell(positions, i) % ring_tokens
        return cell(slots, i) == cell(rings, cell(owners, i)) * ring_tokens + row

    return batch.queries, owners, positions, draw.assume(slots, where=is_in_ring)


@recipe
def compress_pairs(draw):
    rings = with_null_block(draw, 4, 2, 1024)
    queries, owners, positions, slots = ring_batch(draw, rings, 2)
    engine(COMPRESSOR).fused_save_compress_norm(
        draw.floats(queries.total, 1024), positions, rings, slots, queries.starts, owners,
        draw.floats(512), 1e-6, 2, draw.blank(queries.total, 512, dtype=torch.bfloat16),
    )  # fmt: skip


@recipe
def seed_pool_tails(draw):
    tails = with_null_block(draw, 4, 2, 4, 16, dtype=torch.bfloat16)
    queries, _, _, slots = ring_batch(draw, tails, 4)
    keys, gates = (draw.floats(queries.total, 16, dtype=torch.bfloat16) for _ in range(2))
    engine("models.glm5next.nvidia.ops.kpool_compress").kpool_seed_tail_cache(
        tails, keys, gates, slots, 4, 16
    )


@recipe
def pool_keys(draw):
    cache, pools = with_null_block(draw, 4, 4, 132, dtype=torch.uint8), draw.number(2, 4)
    keys, gates = (draw.floats(pools, 2, 128, dtype=torch.bfloat16) for _ in range(2))
    slots = slots_in(draw, cache, pools)
    is_written = slots >= 0
    draw.assume(
        is_written, where=lambda cell, i: (cell(is_written, i) == 0) | (cell(slots, i) >= 0)
    )
    engine("models.glm5next.nvidia.ops.kpool_compress").kpool_compress_and_write_cache(
        cache, keys, gates, draw.floats(2, 128), slots, 2, write_mask=is_written
    )


def compress_groups(draw, size, quantized_together, data_bytes, scale_bytes):
    states = draw.pool(12, 4, 4 * size)
    cache = with_null_block(draw, 4, 4, data_bytes + scale_bytes, dtype=torch.uint8)
    batch = batches.paged(draw, len(states), 4, requests=2, most_queries=5)
    tokens, owners = batch.queries.total, batches.request_of_rows(draw, batch.queries)
    module = engine("models.deepseek_v4.common.ops.fused_compress_quant_cache")
    module.compress_norm_rope_store_triton(
        states, tokens, owners, batches.positions_of_rows(draw, batch, owners),
        slots_in(draw, states, tokens), batch.table, 4, 2 * size,
        draw.floats(batch.most_tokens, 64), cache,
        types.SimpleNamespace(slot_mapping=slots_in(draw, cache, tokens)), {}, size, 64, 4, True,
        False, draw.floats(size), 1e-6, quantized_together, data_bytes, scale_bytes,
    )  # fmt: skip


@recipe
def compress_latents(draw):
    compress_groups(draw, 512, 64, 576, 8)


@recipe
def compress_indexer_keys(draw):
    compress_groups(draw, 128, 128, 128, 4)


@recipe
def move_running_states(draw):
    """A convolution's state and a recurrent one follow a request into its next block."""
    pools = [addressed_pool(draw, 24, 4, 6), addressed_pool(draw, 24, 24)]
    table = batches.distinct_rows(draw, len(pools[0]), 4, 5, first=1)

    def layout(values, dtype=torch.int32):
        return draw.assume(draw.ints(values, dtype), as_is=True)

    engine("v1.worker.mamba_utils").precopy_mamba_align_fused_kernel[3, 2, 2](
        batches.bounded(draw, 0, 4, 4), batches.bounded(draw, -1, 3, 4),
        batches.bounded(draw, 0, 1, 4),
        addresses_of(draw, table, dtype=torch.int64), 5,
        addresses_of(draw, *pools, dtype=torch.int64), layout([96, 96], torch.int64),
        layout([4, 4]), layout([6, 24], torch.int64), layout([4, 0]), layout([0, 0]),
        layout([0, 0]), layout([0, 0], torch.int64),
        batches.distinct_rows(draw, 4, 3, pad=-1, dtype=torch.int64), 3, COPY_BLOCK_SIZE=1024,
        CONV_STATE_DIM_FIRST=False, TEMPORAL_TILES=2,
    )  # fmt: skip
