"""Attention over chosen tokens, and the indexers that score them."""

from unittest import mock

import torch

from . import batches
from .vllm_support import as_on_rocm, engine, recipe

ROCM = "v1.attention.ops.rocm_aiter_mla_sparse"
MINIMAX = "models.minimax_m3.common.ops"


@recipe
def xpu_mla(draw):
    cache, tokens = draw.pool(24, 1, 576), draw.number(1, 2)
    engine("v1.attention.ops.xpu_mla_sparse").triton_bf16_mla_sparse_interface(
        draw.floats(tokens, 2, 576), cache, batches.picks(draw, len(cache) - 1, tokens, 1, 16), 0.05
    )


@recipe
def rocm_mla_prefill(draw):
    cache, chosen = draw.pool(40, 32), batches.ragged(draw, most=40)
    queries, out = draw.floats(chosen.requests, 2, 32), draw.blank(chosen.requests, 2, 32)
    engine(ROCM)._sparse_attn_prefill_ragged_kernel[chosen.requests, 1](
        queries, cache, batches.picks(draw, len(cache) - 1, chosen.total), chosen.starts,
        draw.floats(2), out, *queries.stride(), *cache.stride(), *out.stride(), 2, 32, len(cache),
        0.25, HAS_ATTN_SINK=True, IS_MXFP4=False, OUT_DV=32, BLOCK_H=16, BLOCK_D=32, BLOCK_K=32,
    )  # fmt: skip


@recipe
def rocm_indexer_scores(draw):
    cache, requests, module = draw.pool(4, 64, 1, 36, dtype=torch.uint8), 2, engine(ROCM)
    with (
        mock.patch.object(module, "_decode_logits_workspace", draw.blank),
        mock.patch.object(module, "_decode_cu_count", return_value=304),
    ):
        module.rocm_fp8_paged_mqa_logits_triton(
            draw.floats(requests, 2, 16, 32, dtype=torch.float8_e4m3fn), cache,
            draw.floats(requests * 2, 16), batches.bounded(draw, 0, 128, requests),
            batches.page_table(draw, len(cache), requests, 2), 128,
        )  # fmt: skip


@recipe
def minimax_prefill_scores(draw):
    cache = draw.pool(4, 128, 16)
    batch = batches.paged(draw, len(cache), 128, columns=2)
    counts = batches.counts_of(draw, batch.queries)
    earlier = batch.lengths - counts
    draw.assume(
        earlier, where=lambda cell, i: cell(earlier, i) == cell(batch.lengths, i) - cell(counts, i)
    )
    engine(f"{MINIMAX}.index_topk").minimax_m3_index_score(
        draw.floats(batch.queries.total, 2, 16), cache, batch.table, batch.queries.starts,
        batch.lengths, earlier, batch.queries.longest, batch.most_tokens, 2,
    )  # fmt: skip


@recipe
def minimax_decode_scores(draw):
    cache = draw.pool(4, 128, 16)
    batch = batches.paged(draw, len(cache), 128, requests=2, most_queries=1, columns=2)
    engine(f"{MINIMAX}.index_topk").minimax_m3_index_decode_score(
        draw.floats(2, 2, 16), cache, batch.table, batch.lengths, batch.most_tokens, 1, 1, 2, 1, 1
    )


@recipe
def minimax_decode(draw):
    cache = draw.pool(4, 1, 128, 32)
    batch = batches.paged(draw, len(cache), 128, requests=2, most_queries=1)
    chosen = draw.ints([[[0, draw.number(-1, 2)] for _ in range(2)]])
    engine(f"{MINIMAX}.sparse_attn").minimax_m3_sparse_attn_decode(
        draw.floats(2, 2, 16), cache, draw.assume(chosen, least=-1, most=2), batch.table,
        batch.lengths, 1, 0.25, draw.blank(2, 2, 16), 1,
    )  # fmt: skip


@recipe
def qwen_decode_scores(draw):
    cache, requests = draw.pool(8, 16, 1, 16), draw.number(1, 3)
    module = engine("models.qwen4_exp.nvidia.ops.qsa_indexer")
    with mock.patch.object(module, "_topk"):  # It is not Triton's.
        module.qsa_select_paged_decode(
            draw.floats(2 * requests, 3, 16), cache,
            batches.page_table(draw, len(cache), requests, 3),
            batches.bounded(draw, 0, 48, 2 * requests), 16, 4, 2,
            draw.blank(2 * requests, 4, dtype=torch.int32),
        )  # fmt: skip


@recipe
def qwen_rocm_scores(draw):
    cache = draw.pool(8, 4, 1, 16, dtype=torch.float16)
    batch = batches.paged(draw, len(cache), 16)
    owners = batches.request_of_rows(draw, batch.queries)
    with as_on_rocm():
        engine("models.qwen4_exp.amd.ops.qsa").qsa_mqa_paged(
            draw.floats(batch.queries.total, 2, 16, dtype=torch.float16), cache, batch.table,
            owners, batches.positions_of_rows(draw, batch, owners), batch.lengths, 4,
        )  # fmt: skip


@recipe
def qwen_rocm_attention(draw):
    draw.stay_with_pools()
    keys, values = draw.pool(8, 4, 1, 32, dtype=torch.bfloat16).split(16, -1)
    batch = batches.paged(draw, len(keys), 4, most_queries=2)
    tokens = batch.queries.total
    with as_on_rocm():
        engine("models.qwen4_exp.amd.ops.qsa").qsa_sparse_paged_attention(
            draw.floats(tokens, 2, 16, dtype=torch.bfloat16), keys, values,
            batches.picks(draw, batch.most_tokens - 1, tokens, 20), batch.table,
            batches.request_of_rows(draw, batch.queries),
        )  # fmt: skip


@recipe
def step_regions(draw):
    keys, values = draw.pool(8, 8, 1, 32).split(16, -1)
    batch = batches.paged(draw, len(keys), 8, most_queries=2)
    tokens, owners = batch.queries.total, batches.request_of_rows(draw, batch.queries)
    with as_on_rocm():
        engine("models.step5.amd.ops.csa_paged").sparse_attention_paged(
            draw.floats(tokens, 2, 16), keys, values, batches.picks(draw, 5, tokens, 1, 3),
            batch.table, owners, batches.positions_of_rows(draw, batch, owners),
            draw.blank(tokens, 2, 16), region_size=4, scale=0.25,
        )  # fmt: skip
