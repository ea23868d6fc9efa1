"""SGLang's dense attention."""

import torch

from . import recipe
from .batches import blank, bounded, counts_of, ragged
from .sglang_support import kv_lists, ops

HALF = torch.float16


def decode(draw, keys, values, heads, **options):
    splits = draw.one_of(2, 4)
    lists, slots = kv_lists(draw, len(keys), most=70)
    count, value_size = lists.requests, values.shape[-1]
    ops("attention.decode_attention").decode_attention_fwd(
        draw.floats(count, heads, keys.shape[-1], dtype=keys.dtype),
        keys,
        values,
        blank(count, heads, value_size, dtype=keys.dtype),
        lists.starts,
        slots,
        blank(count, heads, splits, value_size),
        blank(count, heads, splits),
        bounded(draw, 1, splits, count),
        splits,
        0.25,
        1.0,
        1.0,
        **options,
    )


@recipe
def decode_mha(draw):
    size = draw.one_of(16, 24)
    decode(draw, draw.pool(96, 2, size), draw.pool(96, 2, size), heads=2)


@recipe
def decode_grouped(draw):
    keys, values = (draw.pool(96, 2, 32, dtype=HALF) for _ in "kv")
    decode(draw, keys, values, heads=draw.one_of(4, 6))


@recipe
def decode_mla(draw):
    latents = draw.pool(96, 1, 288, dtype=HALF)
    decode(draw, latents, latents[..., :256], heads=4, has_mla=True)


@recipe
def decode_mla_with_rope(draw):
    latents = draw.pool(96, 1, 48)
    lists, slots = kv_lists(draw, len(latents), dtype=torch.int32)
    count = lists.requests
    ops("attention.rocm_mla_decode_rope")._decode_grouped_att_m_fwd_rope(
        draw.floats(count, 4, 48),
        latents,
        latents[..., :32],
        blank(count, 4, 2, 33),
        None,
        32,
        None,
        None,
        16,
        lists.starts,
        slots,
        2,
        0.25,
        0.0,
        use_rope=False,
    )


@recipe
def extend(draw):
    keys, values = (draw.pool(96, 1, 16, dtype=HALF) for _ in "kv")
    queries = ragged(draw, most=9)
    prefixes, slots = kv_lists(draw, len(keys), queries.requests, least=0)
    ops("attention.extend_attention").extend_attention_fwd(
        draw.floats(queries.total, 2, 16, dtype=HALF),
        draw.floats(queries.total, 1, 16, dtype=HALF),
        draw.floats(queries.total, 1, 16, dtype=HALF),
        blank(queries.total, 2, 16, dtype=HALF),
        keys,
        values,
        queries.starts,
        prefixes.starts,
        slots,
        None,
        True,
        None,
        queries.longest,
        1.0,
        1.0,
        sliding_window_size=draw.one_of(-1, 8),
    )


@recipe
def extend_in_one_stage(draw):
    keys, values = (draw.pool(96, 1, 16, dtype=HALF) for _ in "kv")
    queries = ragged(draw, most=9)
    cached = draw.numbers(0, 30, queries.requests)
    lists = ragged(draw, counts=[a + b for a, b in zip(cached, queries.counts, strict=True)])
    prefixes = draw.ints(cached)
    draw.assume(
        prefixes,
        least=0,
        where=lambda cell, i: (
            cell(prefixes, i) + cell(queries.starts, i + 1) - cell(queries.starts, i)
            == cell(lists.starts, i + 1) - cell(lists.starts, i)
        ),
    )
    ops("attention.extend_attention").extend_attention_fwd_unified(
        draw.floats(queries.total, 2, 16, dtype=HALF),
        blank(queries.total, 2, 16, dtype=HALF),
        keys,
        values,
        1.0,
        1.0,
        queries.starts,
        lists.starts,
        bounded(draw, 0, len(keys) - 1, lists.total, dtype=torch.int64),
        prefixes,
        queries.longest,
    )


@recipe
def prefill(draw):
    batch = ragged(draw, most=20)
    ops("attention.prefill_attention").context_attention_fwd(
        *(draw.floats(batch.total, heads, 16, dtype=HALF) for heads in (2, 1, 1)),
        blank(batch.total, 2, 16, dtype=HALF),
        batch.starts[:-1],
        counts_of(draw, batch),
        batch.longest,
    )


@recipe
def merge_suffix(draw):
    keys, values = (draw.pool(64, 2, 16) for _ in "kv")
    count, width = draw.number(2, 4), draw.number(3, 6)
    ops("attention.suffix_attention_merge").merge_suffix_attention_in_place(
        draw.floats(count, 4, 16),
        keys,
        values,
        bounded(draw, 0, len(keys) - 1, count, width),
        bounded(draw, 1, width, count),
        draw.floats(count, 4, 16),
        draw.floats(4, count),
        0.25,
    )
