"""States of convolutions, state-space layers and linear attention."""

import types

import torch

from . import batches
from .vllm_support import engine, recipe, states_in, with_null_block

MAMBA = "model_executor.layers.mamba.ops"
FLA = "third_party.flash_linear_attention.ops"


def conv_states(draw, channels, columns):
    return with_null_block(draw, 12, columns, channels).transpose(1, 2)


def accepted_counts(draw, requests, most):
    return batches.bounded(draw, 1, most, requests)


@recipe
def conv_update(draw):
    requests, channels = draw.size((draw.number(2, 5), 24), (256, 8192))
    states = conv_states(draw, channels, 3)
    engine(f"{MAMBA}.causal_conv1d").causal_conv1d_update(
        draw.floats(requests, channels), states, draw.floats(channels, 4), draw.floats(channels),
        "silu", states_in(draw, states, requests),
    )  # fmt: skip


@recipe
def conv_update_drafts(draw):
    batch, states = batches.ragged(draw, most=3), conv_states(draw, 24, 3 + 2)
    engine(f"{MAMBA}.causal_conv1d").causal_conv1d_update(
        draw.floats(batch.total, 24), states, draw.floats(24, 4), None, "silu",
        states_in(draw, states, batch.requests), accepted_counts(draw, batch.requests, 3),
        batch.starts, 3,
    )  # fmt: skip


def chunk_list(draw, batch, chunk_tokens):
    """A row for each chunk of each request: the request, and the chunk's number in it."""
    counts = [batches.ceil_div(count, chunk_tokens) for count in batch.counts]
    chunks = draw.ints([(i, chunk) for i, count in enumerate(counts) for chunk in range(count)])
    firsts = draw.assume(draw.ints(batches.running_totals(counts)), least=0, most=len(chunks))

    def is_listed_once(cell, i, _):
        request, chunk = cell(chunks, i, 0), cell(chunks, i, 1)
        count = cell(batch.starts, request + 1) - cell(batch.starts, request)
        return (chunk * chunk_tokens < count) & (i == cell(firsts, request) + chunk)

    def names_a_request(cell, i, _):
        return cell(chunks, i, 0) < batch.requests

    return draw.assume(chunks, least=0, most=len(chunks), where=[names_a_request, is_listed_once])


def column_of(draw, table, column):
    copy = table[:, column].clone(memory_format=torch.contiguous_format)
    return draw.assume(copy, where=lambda cell, i: cell(copy, i) == cell(table, i, column))


@recipe
def conv_prefill(draw):
    batch, states = batches.ragged(draw, most=12), conv_states(draw, 24, 3)
    listed = chunk_list(draw, batch, 8)
    requests, chunks = (column_of(draw, listed, column) for column in range(2))
    lists = {"batch_ptr": requests, "token_chunk_offset_ptr": chunks}
    sizes = {"tot": len(chunks), "mlist": None, "mlist_len": len(chunks), "offsetlist": None}
    engine(f"{MAMBA}.causal_conv1d").causal_conv1d_fn(
        draw.floats(batch.total, 24).T, draw.floats(24, 4), draw.floats(24), states, batch.starts,
        states_in(draw, states, batch.requests), draw.flags(batch.requests),
        metadata=types.SimpleNamespace(nums_dict={8: lists | sizes}, **lists),
    )  # fmt: skip


def state_space_step(draw, tokens, **indices_of):
    heads, size, state_size, groups = draw.size((2, 6, 8, 1), (128, 64, 128, 8))
    states = with_null_block(draw, 16, heads, size, state_size)

    def for_heads(*shape):
        return draw.floats(*shape, heads, 1).expand(*shape, heads, size)

    decay = -draw.floats(heads, 1, 1).abs()
    engine(f"{MAMBA}.mamba_ssm").selective_state_update(
        states, draw.floats(tokens, heads, size), for_heads(tokens),
        decay.expand(heads, size, state_size), draw.floats(tokens, groups, state_size),
        draw.floats(tokens, groups, state_size), for_heads(), for_heads(), dt_softplus=True,
        state_batch_indices=states_in(draw, states, *indices_of.pop("shape")),
        out=draw.blank(tokens, heads, size), **indices_of,
    )  # fmt: skip


@recipe
def state_update(draw):
    requests = draw.size(draw.number(2, 4), 256)
    state_space_step(draw, requests, shape=[requests])


@recipe
def state_update_drafts(draw):
    batch = batches.ragged(draw, most=3)
    state_space_step(
        draw, batch.total, shape=[batch.requests, 3], cu_seqlens=batch.starts,
        num_accepted_tokens=accepted_counts(draw, batch.requests, 3),
    )  # fmt: skip


def packed_delta_rule(draw, module):
    draw.stay_with_pools()
    requests, key_heads, heads, size = draw.size((draw.number(2, 4), 1, 2, 8), (256, 16, 32, 128))
    states = with_null_block(draw, 8, heads, size, size)
    engine(module).fused_recurrent_gated_delta_rule_packed_decode(
        draw.floats(requests, (2 * key_heads + heads) * size), draw.floats(requests, heads),
        draw.floats(requests, heads), draw.floats(heads), draw.floats(heads), 0.25, states,
        draw.blank(requests, 1, heads, size), states_in(draw, states, requests), True,
    )  # fmt: skip


@recipe
def gdn_packed_decode(draw):
    packed_delta_rule(draw, f"{FLA}.fused_recurrent")


@recipe
def gdn_recurrent(draw):
    batch, states = batches.ragged(draw, most=3), with_null_block(draw, 16, 2, 8, 8)
    tokens = batch.total
    engine(f"{FLA}.fused_recurrent").fused_recurrent_gated_delta_rule_fwd(
        draw.floats(1, tokens, 1, 8), draw.floats(1, tokens, 1, 8), draw.floats(1, tokens, 2, 8),
        -draw.floats(1, tokens, 2).abs(), draw.floats(1, tokens, 2), 0.25, states, True,
        batch.starts, states_in(draw, states, batch.requests, 3),
        accepted_counts(draw, batch.requests, 3), True,
    )  # fmt: skip


@recipe
def glm_packed_decode(draw):
    packed_delta_rule(draw, "models.glm5next.nvidia.ops.third_party.kda.fused_recurrent")


@recipe
def gdn_gated_update(draw):
    batch, states = batches.ragged(draw, most=3), with_null_block(draw, 16, 2, 8, 8)
    tokens = batch.total
    engine(f"{FLA}.fused_sigmoid_gating").fused_sigmoid_gating_delta_rule_update(
        draw.floats(2), draw.floats(tokens, 2), draw.floats(tokens, 2), draw.floats(2),
        draw.floats(1, tokens, 1, 8), draw.floats(1, tokens, 1, 8), draw.floats(1, tokens, 2, 8),
        initial_state=states, cu_seqlens=batch.starts,
        ssm_state_indices=states_in(draw, states, batch.requests, 3),
        num_accepted_tokens=accepted_counts(draw, batch.requests, 3), use_qk_l2norm_in_kernel=True,
    )  # fmt: skip


@recipe
def gdn_drafts(draw):
    batch, states = batches.ragged(draw, most=3), with_null_block(draw, 16, 1, 64, 8)
    tokens = batch.total
    engine(f"{FLA}.fused_gdn_decode_post_conv_mtp").fused_gdn_decode_post_conv_mtp_triton(
        draw.floats(tokens, 2 * 8 + 64), draw.floats(tokens, 1), draw.floats(tokens, 1),
        draw.floats(1), draw.floats(1), states_in(draw, states, batch.requests, 3), batch.starts,
        accepted_counts(draw, batch.requests, 3), states, draw.floats(tokens, 1, 64),
        draw.floats(64), draw.blank(tokens, 1, 64), 0.25, 1e-6, "silu",
    )  # fmt: skip


@recipe
def kda_packed_decode(draw):
    draw.stay_with_pools()
    requests, states = draw.number(2, 4), with_null_block(draw, 8, 2, 8, 8)
    module = engine("models.kimi_k3.nvidia.ops.third_party.kda.fused_recurrent")
    module.fused_recurrent_kda_packed_decode(
        draw.floats(requests, 48), draw.floats(1, requests, 2, 8), draw.floats(1, requests, 2),
        draw.floats(2), draw.floats(16), draw.one_of(None, -5.0), states,
        states_in(draw, states, requests),
    )  # fmt: skip


@recipe
def lightning_decode(draw):
    requests, states = draw.number(2, 4), with_null_block(draw, 8, 2, 16, 16)
    queries, keys, values = (draw.floats(requests, 2, 1, 16) for _ in range(3))
    engine("model_executor.layers.lightning_attn").linear_decode_forward_triton(
        queries, keys, values, states, draw.floats(2).abs(),
        batches.distinct_rows(draw, len(states), requests, first=1, pad=-1), 8,
    )  # fmt: skip


@recipe
def bailing_drafts(draw):
    batch, states = batches.ragged(draw, most=2), with_null_block(draw, 12, 2, 8, 8)
    queries, keys, values = (draw.floats(batch.total, 2, 8) for _ in range(3))
    module = engine("model_executor.layers.mamba.linear.bailing_linear_attn")
    module.bailing_linear_attention_decode_spec(
        queries, keys, values, states, draw.floats(2).abs(),
        batches.distinct_rows(draw, len(states), batch.requests, 2, first=1, pad=-1), batch.starts,
        accepted_counts(draw, batch.requests, 2), 0, batch.total, 0, batch.requests, 8,
    )  # fmt: skip


@recipe
def inkling_paged_conv(draw):
    """No pages are shared here, though requests may share those that neither writes."""
    cache, page_tokens = with_null_block(draw, 16, 2, 4, 12), 4
    batch = batches.paged(draw, len(cache), page_tokens)
    table = batches.distinct_rows(draw, len(cache), *batch.table.shape, first=1)
    owners = batches.request_of_rows(draw, batch.queries)
    positions = batches.positions_of_rows(draw, batch, owners)
    pages = table[owners.long(), positions // page_tokens].long()
    slots, firsts = (
        pages * page_tokens + positions % page_tokens,
        batch.queries.starts[owners.long()],
    )

    def is_mapped(cell, i):
        page = cell(table, cell(owners, i), cell(positions, i) // page_tokens)
        return cell(slots, i) == page * page_tokens + cell(positions, i) % page_tokens

    draw.assume(slots, where=is_mapped)
    draw.assume(
        firsts, where=lambda cell, i: cell(firsts, i) == cell(batch.queries.starts, cell(owners, i))
    )
    engine("models.inkling.nvidia.ops.sconv").fused_sconv(
        draw.floats(batch.queries.total, 8), draw.floats(8, 3), cache, positions, table, owners,
        slots, firsts, 4, 4, page_tokens,
    )  # fmt: skip


def in_chunks(draw):
    batch = batches.ragged(draw, 2, most=24)
    return batch.total, {"cu_seqlens": batch.starts, "chunk_indices": chunk_list(draw, batch, 16)}


@recipe
def chunk_gate_sums(draw):
    tokens, chunks = in_chunks(draw)
    sums = engine(f"{FLA}.cumsum")
    sums.chunk_local_cumsum_scalar(draw.floats(1, tokens, 2), 16, **chunks)
    sums.chunk_local_cumsum_vector(draw.floats(1, tokens, 2, 8), 16, **chunks)


@recipe
def chunk_key_products(draw):
    tokens, chunks = in_chunks(draw)
    engine(f"{FLA}.chunk_scaled_dot_kkt").chunk_scaled_dot_kkt_fwd(
        draw.floats(1, tokens, 1, 16), draw.floats(1, tokens, 2), draw.floats(1, tokens, 2),
        chunk_size=16, **chunks,
    )  # fmt: skip


@recipe
def chunk_updates(draw):
    tokens, chunks = in_chunks(draw)
    engine(f"{FLA}.wy_fast").recompute_w_u_fwd(
        draw.floats(1, tokens, 1, 16), draw.floats(1, tokens, 2, 16), draw.floats(1, tokens, 2),
        draw.floats(1, tokens, 2), draw.floats(1, tokens, 2, 16), **chunks,
    )  # fmt: skip
