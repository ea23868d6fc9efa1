"""SGLang's convolution, SSM, GDN, KDA and linear-attention states."""

import torch

from . import recipe
from .batches import blank, bounded, counts_of, distinct_rows, ragged
from .sglang_support import flags, on_one_device, ops, sources_and_targets, states

BRAIN, LONG = torch.bfloat16, torch.int64


@recipe
def conv_prefill(draw):
    pool, batch = draw.pool(8, 24, 3), ragged(draw, most=20)
    ops("mamba.causal_conv1d_triton")._causal_conv1d_fn_triton(
        draw.floats(batch.total, 24).t(),
        *(draw.floats(24, 4), draw.floats(24), pool, batch.starts, batch.counts),
        cache_indices=states(draw, pool, batch.requests),
        has_initial_state=flags(draw, batch.requests),
    )


@recipe
def conv_decode(draw):
    pool, count = draw.pool(8, 24, 3), draw.number(2, 5)
    ops("mamba.causal_conv1d_triton").causal_conv1d_update(
        *(draw.floats(count, 24), pool, draw.floats(24, 4), draw.floats(24), "silu"),
        conv_state_indices=states(draw, pool, count),
    )


def gated_inputs(draw, tokens):
    return (*draw.floats(tokens, 3, 24, dtype=BRAIN).unbind(1), draw.floats(24, 3, dtype=BRAIN))


@recipe
def gated_conv_prefill(draw):
    pool, batch = draw.pool(8, 24, 2, dtype=BRAIN), ragged(draw, most=40)
    ops("mamba.lfm_short_conv").fused_lfm_short_conv_prefill(
        *(*gated_inputs(draw, batch.total), pool, batch.starts),
        *(states(draw, pool, batch.requests, LONG), flags(draw, batch.requests), batch.longest),
    )


@recipe
def gated_conv_decode(draw):
    pool, count = draw.pool(8, 24, 2, dtype=BRAIN), draw.number(2, 5)
    ops("mamba.lfm_short_conv").fused_lfm_short_conv_decode(
        *gated_inputs(draw, count), pool, states(draw, pool, count, LONG)
    )


@recipe
def shift_conv_state(draw):
    pool, batch = draw.pool(8, 3, 24), ragged(draw, most=5)
    ops("mamba.inkling_sconv_triton").update_sconv_cache(
        draw.floats(batch.total, 24),
        *(pool, states(draw, pool, batch.requests), flags(draw, batch.requests), batch.starts),
    )


@recipe
def shift_conv_state_in_decode(draw):
    pool, count = draw.assume(draw.pool(8, 24, 3, dtype=torch.float16), reserved=1), 4
    ops("mamba.qwen4_short_conv").fused_qwen4_short_conv_state(
        pool,
        distinct_rows(draw, len(pool), count, first=1, pad=0, dtype=LONG),
        draw.floats(count, 24, dtype=torch.float16),
    )


@recipe
def ssm_decode(draw):
    pool, count = draw.pool(8, 2, 12, 16), draw.number(2, 4)
    ops("mamba.triton_ops.mamba_ssm").selective_state_update(
        *(pool, draw.floats(count, 2, 12), draw.floats(count, 2, 12)),
        *(-draw.floats(2, 12, 16).abs(), draw.floats(count, 1, 16), draw.floats(count, 1, 16)),
        D=draw.floats(2, 12),
        dt_bias=draw.floats(2, 12),
        dt_softplus=True,
        state_batch_indices=states(draw, pool, count),
        out=blank(count, 2, 12),
    )


def packed_decode(draw, wrapper, gates):
    """One head of keys and two of values, all of 16."""
    draw = on_one_device(draw)
    pool, count = draw.pool(8, 2, 16, 16), draw.number(2, 4)
    wrapper(
        *(draw.floats(count, 64), draw.floats(count, gates), draw.floats(count, 2)),
        *(draw.floats(2), draw.floats(gates), 0.25, pool, draw.floats(count, 1, 2, 16)),
        states(draw, pool, count),
    )


@recipe
def gdn_decode(draw):
    recurrent = ops("attention.fla.fused_recurrent")
    packed_decode(draw, recurrent.fused_recurrent_gated_delta_rule_packed_decode, gates=2)


@recipe
def kda_decode(draw):
    recurrent = ops("attention.fla.fused_recurrent")
    packed_decode(draw, recurrent.fused_recurrent_kda_packed_decode, gates=32)


def delta_inputs(draw, tokens):
    """Queries, keys and values."""
    return [draw.floats(1, tokens, heads, 16, scale=0.25) for heads in (1, 1, 2)]


@recipe
def gdn_steps(draw):
    pool, batch = draw.pool(8, 2, 16, 16), ragged(draw, most=4)
    ops("attention.fla.fused_recurrent").fused_recurrent_gated_delta_rule_update_fwd(
        *delta_inputs(draw, batch.total),
        -draw.floats(1, batch.total, 2).abs(),
        draw.floats(1, batch.total, 2).sigmoid(),
        *(0.25, pool, states(draw, pool, batch.requests)),
        cu_seqlens=batch.starts,
    )


@recipe
def gdn_steps_with_gates(draw):
    pool, batch = draw.pool(8, 2, 16, 16), ragged(draw, most=4)
    ops("attention.linear.fused_sigmoid_gating_recurrent").fused_sigmoid_gating_delta_rule_update(
        *(draw.floats(2), draw.floats(batch.total, 2), draw.floats(2), 1.0, 20.0),
        *(*delta_inputs(draw, batch.total), draw.floats(batch.total, 2)),
        *(pool, states(draw, pool, batch.requests)),
        use_qk_l2norm_in_kernel=True,
        cu_seqlens=batch.starts,
    )


@recipe
def gdn_chunks(draw):
    pool, batch = draw.pool(8, 2, 16, 16), ragged(draw, 2, most=100)
    chunks = ragged(draw, counts=[(count + 63) // 64 for count in batch.counts])
    starts = draw.ints(chunks.starts.tolist(), LONG)
    draw.assume(
        starts,
        least=0,
        most=chunks.total,
        where=lambda cell, i: (
            cell(starts, i + 1) - cell(starts, i)
            == (cell(batch.starts, i + 1) - cell(batch.starts, i) + 63) // 64
        ),
    )
    ops("attention.fla.chunk_delta_h").chunk_gated_delta_rule_fwd_h(
        *(draw.floats(1, batch.total, heads, 16, scale=0.1) for heads in (1, 2, 2)),
        initial_state=pool,
        initial_state_indices=states(draw, pool, batch.requests),
        cu_seqlens=batch.starts,
        chunk_indices=range(chunks.total),
        chunk_offsets=starts,
    )


def lightning(draw, pool, count):
    heads, size = pool.shape[1:3]
    ops("attention.linear.lightning_attn").linear_decode_forward_triton(
        *(draw.floats(count, heads, 1, size) for _ in "qkv"),
        *(pool, draw.floats(heads).abs(), states(draw, pool, count)),
    )


@recipe
def lightning_decode(draw):
    lightning(draw, draw.pool(8, 2, 64, 64), draw.number(2, 4))


def segmented(draw, batch, size):
    pool, linear = draw.pool(6, 1, size, size), ops("attention.linear.seg_la")
    segments = linear.SegLaMeta(
        *(batch.requests, batch.longest, batch.starts, states(draw, pool, batch.requests)),
        *(counts_of(draw, batch), draw.assume(draw.ints([1] * batch.requests), least=0, most=1)),
    )
    inputs = (draw.floats(batch.total, 1, size, scale=0.25) for _ in "qkv")
    linear.seg_la_fwd(*inputs, pool, draw.floats(1, scale=0.1).abs(), segments)


@recipe
def segmented_prefill(draw):
    segmented(draw, ragged(draw, 2, least=2, most=40), size=64)


@recipe
def segmented_decode(draw):
    segmented(draw, ragged(draw, most=1), size=128)


def tracked_window(draw, wrapper, pool):
    count, tokens = draw.number(2, 4), 20
    wrapper(
        *(pool, draw.floats(tokens, 24), bounded(draw, 0, 2, count)),
        bounded(draw, -3, tokens, count),
        distinct_rows(draw, len(pool), count, first=1, dtype=LONG),
        bounded(draw, 1, tokens, 1),
    )


@recipe
def track_gdn_window(draw):
    tracked_window(draw, ops("mamba.gdn_prefill_track").gdn_track_conv_window, draw.pool(8, 24, 3))


@recipe
def track_kda_window(draw):
    tracked_window(draw, ops("mamba.kda_prefill_track").kda_track_conv_window, draw.pool(8, 3, 24))


@recipe
def track_gdn_state(draw):
    pool, count = draw.pool(12, 2, 8, 8), draw.number(2, 4)
    sources, targets = sources_and_targets(draw, len(pool), count)
    ops("mamba.gdn_prefill_track").gdn_track_ssm_state(
        *(pool, draw.floats(1, 5, 2, 8, 8), bounded(draw, 0, 2, count)),
        *(bounded(draw, 0, 4, count), targets, sources),
    )


@recipe
def track_kda_state(draw):
    pool, count = draw.pool(12, 2, 8, 8), draw.number(2, 4)
    sources, targets = sources_and_targets(draw, len(pool), count)
    ops("mamba.kda_prefill_track").kda_track_ssm_state(
        pool, draw.floats(count, 2, 8, 8), bounded(draw, 0, 2, count), targets, sources
    )


@recipe
def track_states_in_decode(draw):
    pool, count = draw.pool(12, 2, 8, 8), draw.number(2, 4)
    windows = draw.pool(12, 24, 3)[: len(pool)]
    sources, targets = sources_and_targets(draw, len(pool), count)
    ops("mamba.mamba_state_scatter_triton").track_mamba_states_if_needed(
        windows, pool, sources, flags(draw, count), targets, count
    )


def keep_accepted(draw, wrapper, drafted):
    """`drafted` has a state for each of 2 layers, 3 requests and 4 drafts."""
    layers = draw.pool(8, 2, *drafted.shape[3:]).transpose(0, 1)
    wrapper(
        *(layers, drafted, states(draw, layers[0], 3)),
        *(bounded(draw, -1, 3, 3), bounded(draw, 0, 2, 3)),
    )


@recipe
def keep_accepted_states(draw):
    draw, scatter = on_one_device(draw), ops("mamba.mamba_state_scatter_triton")
    keep_accepted(draw, scatter.fused_mamba_state_scatter_with_mask, draw.floats(2, 3, 4, 8, 8))


@recipe
def keep_accepted_windows(draw):
    draw, scatter = on_one_device(draw), ops("mamba.mamba_state_scatter_triton")
    overlapping = draw.floats(2, 3, 24, 6).unfold(3, 3, 1).transpose(2, 3)
    keep_accepted(draw, scatter.fused_conv_window_scatter_with_mask, overlapping)
