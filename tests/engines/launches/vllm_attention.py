"""Dense attention over pages."""

from . import batches
from .vllm_support import as_on_rocm, engine, recipe


def split_decode(draw, heads, kv_heads, key_size, value_size, *, is_mla=False):
    page_tokens, splits = draw.size(draw.one_of(4, 16), 16), draw.size(2, 8)
    # 200,000 tokens. With a power of two, no tile of a split would pass the end of a row.
    requests, columns = draw.size(draw.number(2, 3), 256), draw.size(3, 12504)
    if is_mla:
        keys = draw.pool(12, page_tokens, 1, key_size)
        values = keys[..., :value_size]
    else:
        cache = draw.pool(12, page_tokens, kv_heads, key_size + value_size)
        keys, values = cache.split([key_size, value_size], -1)
    engine("v1.attention.ops.triton_decode_attention").decode_attention_fwd(
        draw.floats(requests, heads, key_size), keys, values,
        draw.blank(requests, heads, value_size), draw.blank(requests, heads),
        batches.page_table(draw, len(keys), requests, columns),
        batches.bounded(draw, 1, columns * page_tokens, requests),
        draw.blank(requests, heads, splits, value_size + 1), splits, 0.25, page_tokens,
        is_mla=is_mla,
    )  # fmt: skip


@recipe
def decode_grouped(draw):
    split_decode(draw, *draw.size((4, 2, 16, 16), (32, 8, 128, 128)))


@recipe
def decode_mha(draw):
    split_decode(draw, *draw.size((2, 2, 12, 12), (32, 32, 128, 128)))


@recipe
def decode_mla(draw):
    split_decode(draw, *draw.size((4, 1, 48, 32), (16, 1, 576, 512)), is_mla=True)


def unified_batch(draw, pages, most_queries):
    # The kernel reads a whole tile of the table. The runner rounds a row up to 128 tokens for that.
    return batches.paged(
        draw, pages, 16, requests=draw.size(None, 256), most_queries=most_queries,
        columns=draw.size(4, 8192),
    )  # fmt: skip


def unified(draw, most_queries, segments=None):
    heads, kv_heads, size = draw.size((4, 2, 16), (32, 8, 128))
    keys, values = draw.pool(12, 16, kv_heads, 2 * size).split(size, -1)
    batch = unified_batch(draw, len(keys), most_queries)
    tokens, scratch = batch.queries.total, {}
    if segments:
        scratch = {
            "seq_threshold_3D": tokens,
            "num_par_softmax_segments": segments,
            "softmax_segm_output": draw.blank(tokens, heads, segments, size),
            "softmax_segm_max": draw.blank(tokens, heads, segments),
            "softmax_segm_expsum": draw.blank(tokens, heads, segments),
        }
    engine("v1.attention.ops.triton_unified_attention").unified_attention(
        draw.floats(tokens, heads, size), keys, values, draw.blank(tokens, heads, size),
        batch.queries.starts, batch.queries.longest, batch.lengths, batch.most_tokens, 0.25, True,
        (draw.size(draw.one_of(-1, 20), -1), 0), batch.table, 0, None, None, None, **scratch,
    )  # fmt: skip


@recipe
def unified_prefill(draw):
    unified(draw, draw.size(10, 128))


@recipe
def unified_segments(draw):
    unified(draw, 1, segments=draw.size(2, 16))


@recipe
def mla_verify(draw):
    requests, drafts, heads, splits = draw.number(1, 3), 2, 2, 2
    cache = draw.pool(12, 16, 1, 48)
    rows = requests * drafts
    engine("v1.attention.ops.triton_decode_attention").decode_attention_fwd_verify(
        draw.floats(rows, heads, 48), cache, cache[..., :32], draw.blank(rows, heads, 32),
        draw.blank(rows, heads), batches.page_table(draw, len(cache), requests, 10),
        batches.bounded(draw, drafts, 160, requests), None, drafts,
        draw.blank(rows, heads, splits, 33), splits, 0.25, 16,
    )  # fmt: skip


@recipe
def unified_diff_kv(draw):
    keys, values = draw.pool(12, 16, 2, 40).split([24, 16], -1)
    batch = unified_batch(draw, len(keys), 1)
    tokens = batch.queries.total
    engine("v1.attention.ops.triton_unified_attention_diffkv").unified_attention_diffkv(
        draw.floats(tokens, 4, 24), keys, values, draw.blank(tokens, 4, 16), batch.queries.starts,
        batch.lengths, 0.25, True, (-1, -1), batch.table, 0, seq_threshold_3D=tokens,
        num_par_softmax_segments=2, softmax_segm_output=draw.blank(tokens, 4, 2, 16),
        softmax_segm_max=draw.blank(tokens, 4, 2), softmax_segm_expsum=draw.blank(tokens, 4, 2),
    )  # fmt: skip


@recipe
def rocm_paged_decode(draw):
    keys, values = draw.pool(12, 2, 4, 16, 4), draw.pool(12, 2, 16, 16)
    batch, one = batches.paged(draw, len(keys), 16, most_queries=1), draw.floats(1)
    tokens = batch.queries.total
    module = engine("v1.attention.ops.chunked_prefill_paged_decode")
    with as_on_rocm():
        module.chunked_prefill_paged_decode(
            draw.floats(tokens, 4, 16), None, None, draw.blank(tokens, 4, 16), "auto", keys, values,
            batch.table, batch.queries.starts, batch.lengths, batch.most_tokens, 1, one, one,
        )  # fmt: skip


@recipe
def rocm_prefix_prefill(draw):
    keys, values = draw.pool(12, 1, 4, 16, 4), draw.pool(12, 1, 16, 16)
    batch, one = unified_batch(draw, len(keys), 6), draw.floats(1)
    tokens = batch.queries.total
    engine("v1.attention.ops.prefix_prefill").context_attention_fwd(
        draw.floats(tokens, 2, 16), draw.floats(tokens, 1, 16), draw.floats(tokens, 1, 16),
        draw.blank(tokens, 2, 16), "auto", keys, values, batch.table, batch.queries.starts,
        batch.lengths, batch.most_tokens, batch.queries.longest, one, one,
    )  # fmt: skip
