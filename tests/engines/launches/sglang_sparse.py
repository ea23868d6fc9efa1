"""SGLang's sparse and MLA attention, and the scores of its indexers."""

from unittest import mock

import torch

from . import recipe
from .batches import blank, bounded, ceil_div, distinct_rows, ragged, running_totals
from .sglang_support import (
    byte_pool,
    kv_lists,
    module,
    module_without_cuda_kernels,
    ops,
    output,
    picks,
    requests,
)

HALF = torch.float16


def v4_decode(queries, pool, slots, starts, sinks, splits):
    paged_decode = ops("attention.dsv4.unified_kv_kernels.paged_decode")
    # It asks a package of ROCm's for the number of compute units.
    with mock.patch.object(paged_decode, "_cu_count", return_value=8):
        paged_decode.sparse_attn_v4_paged_decode(
            queries, pool, slots, starts, sinks, 0.25, kv_splits=splits
        )


def drawn_v4_decode(draw, splits):
    pool = draw.pool(64, 512, dtype=HALF)
    lists, slots = kv_lists(draw, len(pool), least=0, dtype=torch.int32)
    queries = draw.floats(lists.requests, 4, 512, dtype=HALF, scale=0.2)
    v4_decode(queries, pool, slots, lists.starts, draw.floats(4), splits)


@recipe
def v4_decode_fused(draw):
    drawn_v4_decode(draw, splits=1)


@recipe
def v4_decode_split(draw):
    drawn_v4_decode(draw, splits=2)


@recipe
def v4_prefill(draw):
    pool = draw.pool(64, 512, dtype=HALF)
    tokens = draw.number(2, 4)
    old, old_slots = kv_lists(draw, len(pool), tokens, least=0, dtype=torch.int32)
    new, new_rows = kv_lists(draw, tokens, tokens, most=tokens, dtype=torch.int32)
    ops("attention.dsv4.unified_kv_kernels.paged_prefill")._sparse_attn_v4_paged_prefill_triton(
        draw.floats(tokens, 4, 512, dtype=HALF, scale=0.2),
        pool,
        old_slots,
        old.starts,
        draw.floats(tokens, 512, dtype=HALF),
        new_rows,
        new.starts,
        draw.floats(4),
        0.25,
    )


@recipe
def v4_decode_of_fp8_pages(draw):
    pool = byte_pool(draw, 6, 5 * 576)
    pages = pool[:, : 4 * 584].unflatten(1, (4, 1, 584))
    ops("attention.flash_mla_sm120_triton")._run_triton_sparse_decode(
        draw.floats(2, 1, 2, 512, dtype=torch.bfloat16),
        pages,
        picks(draw, 4 * len(pool) - 1, 2, 1, 20),
        bounded(draw, 1, 20, 2),
        0.25,
    )


@recipe
def selected_decode(draw):
    keys, values = (draw.pool(64, 2, 16, dtype=HALF) for _ in "kv")
    batch = requests(draw, slots=len(keys))
    module("srt.layers.attention.qsa.sparse_attn").sparse_gqa_decode_splitk_triton(
        draw.floats(batch.count, 4, 16, dtype=HALF),
        keys,
        values,
        batch.table,
        batch.rows,
        picks(draw, batch.context - 1, batch.count, 70),
        batch.lengths(dtype=torch.int32),
        0.25,
    )


def index_queries(draw, count):
    return draw.floats(count, 16, 128, dtype=torch.bfloat16), draw.floats(count, 16)


@recipe
def fp4_scores_of_slots(draw):
    pool = byte_pool(draw, 4, 16 * 68)
    count, width = draw.number(2, 3), 80
    ops("attention.dsv4.fp4_indexer").fp4_index_logits_decode(
        *index_queries(draw, count),
        bounded(draw, 0, 16 * len(pool) - 1, count, width, dtype=torch.int64),
        bounded(draw, 0, width, count, dtype=torch.int64),
        pool,
        16,
    )


@recipe
def fp4_scores_of_requests(draw):
    """The wrapper takes this kernel only for a large batch."""
    pool = byte_pool(draw, 4, 16 * 68)
    batch = requests(draw, slots=16 * len(pool))
    queries, weights = index_queries(draw, batch.count)
    scores = output(draw, batch.count, batch.context, dtype=torch.float32)
    ops("attention.dsv4.fp4_indexer")._fp4_index_logits_paged_kernel[batch.count, 2](
        *(queries, weights.bfloat16(), batch.rows, batch.table, batch.lengths(), pool, None),
        *(scores, batch.context, 16, pool.stride(0), batch.context, 0, batch.context),
        *(*queries.stride()[:2], weights.stride(0)),
        H=16,
        HALF_D=64,
        RATIO=1,
        HAS_MASK=False,
        BLOCK_L=64,
    )


@recipe
def block_scores(draw):
    """A block of 16 tokens lies in one page."""
    keys = draw.pool(128, 1, 16, dtype=HALF)
    count, blocks = draw.number(2, 3), 4
    firsts = draw.numbers(0, 7, 5 * blocks)
    table = draw.ints([16 * page + i for page in firsts for i in range(16)]).view(5, -1)
    draw.assume(
        table,
        least=0,
        most=len(keys) - 1,
        where=lambda cell, row, column: cell(table, row, column) % 16 == column % 16,
    )
    queries, scores = draw.floats(count, 2, 16, dtype=HALF), blank(2, count, blocks)
    kernels = ops("attention.minimax_sparse.decode.flash_with_topk_idx")
    kernels._decode_score_paged_kernel[2 * count, 1](
        *(queries, keys, table, scores, bounded(draw, 1, 16 * blocks, count, dtype=torch.int64)),
        bounded(draw, 0, 4, count, dtype=torch.int64),
        *(len(keys), count, 2, 16, 16, 2, 0.25, 1.0, 1, 1),
        *(*queries.stride(), *keys.stride(), table.stride(0), *scores.stride()),
        BLOCK_SIZE_H=16,
        BLOCK_SIZE_D=16,
        NUM_KV_CHUNKS=2,
        SCORE_TYPE=draw.one_of("max", "lse"),
        SKIP_TRIVIAL_TOPK_SCORE=False,
        IS_FP8=False,
    )


def compress_keys(draw, keys, window=4, stride=2, context=12):
    """MiniCPM keeps the mean of each window of keys in a slot of the same pool."""
    count, columns = 2, ceil_div(context, stride)
    lengths = draw.numbers(window + stride, context, count)
    chunks = [(length - window) // stride + 1 for length in lengths]
    old = [draw.number(1, total - 1) for total in chunks]
    unread = draw.ints(running_totals(a - b * stride for a, b in zip(lengths, old, strict=True)))
    # No slot holds both a token and a mean.
    slots = distinct_rows(draw, len(keys), count * (context + columns), first=1)
    tokens, means = slots.split([count * context, count * columns])
    done, packed = draw.ints(old), draw.ints(running_totals(chunks))
    draw.assume(unread, least=0, most=count * context, rising=(0, context))
    draw.assume(packed, least=0, most=count * columns, rising=(0, columns))

    def new_tokens(cell, i):
        return cell(unread, i + 1) - cell(unread, i)

    def new_means(cell, i):
        return cell(packed, i + 1) - cell(packed, i) - cell(done, i)

    draw.assume(
        done,
        least=0,
        most=columns,
        where=[
            lambda cell, i: cell(done, i) * stride + new_tokens(cell, i) <= context,
            lambda cell, i: (new_tokens(cell, i) >= window) | (new_means(cell, i) == 0),
            lambda cell, i: (
                (new_tokens(cell, i) < window)
                | (new_means(cell, i) == (new_tokens(cell, i) - window) // stride + 1)
            ),
        ],
    )
    module_without_cuda_kernels("srt.layers.attention.minicpm.sparse_utils").compress_k_core_new(
        blank(count * columns, *keys.shape[1:], dtype=keys.dtype),
        count,
        keys,
        tokens.view(count, context),
        means.view(count, columns),
        unread,
        done,
        packed,
        window,
        stride,
        context,
    )


@recipe
def minicpm_compress_keys(draw):
    compress_keys(draw, draw.pool(64, 2, 128, dtype=HALF))


def gather_window(draw, latents, count, columns):
    module("srt.layers.attention.swa_mla_fallback.ops").gather_page64_kv_latent(
        latents,
        bounded(draw, 0, ceil_div(len(latents), 64) - 1, count, columns),
        bounded(draw, 1, 64 * columns, count),
        window_size=12,
        s_q=draw.one_of(1, 4),
        kv_cache_dim=576,
    )


@recipe
def gather_window_of_latents(draw):
    gather_window(draw, draw.pool(192, 1, 576, dtype=HALF), count=2, columns=2)


@recipe
def compact_selected(draw):
    keys, values = (draw.pool(64, 2, 16, dtype=HALF) for _ in "kv")
    batch = requests(draw, slots=len(keys))
    kept = ragged(draw, batch.count, most=20)
    module("srt.layers.attention.qsa.sparse_attn").qwen_sparse_kv_extraction_compact_triton(
        keys,
        values,
        batch.table,
        batch.rows,
        picks(draw, batch.context - 1, batch.count, 20),
        batch.lengths(dtype=torch.int32),
        kept.starts,
        *(blank(kept.total, 2, 16, dtype=HALF) for _ in "kv"),
        batch.count,
        20,
    )
