"""Contracts of `kvproof.check_kernel` in numpy, under the default conventions.

numpy_step_kernels.py has the others.

Each function asks for the arguments that it needs, by name, and fills its outputs.
"""

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn

CHANNELS = 128


def table_update(block_table, update_rows, update_ordinals, update_blocks, pages_per_block):
    for row, ordinal, block in zip(update_rows, update_ordinals, update_blocks, strict=True):
        parts = np.arange(pages_per_block)
        pages = 0 if block < 0 else block * pages_per_block + parts
        block_table[row, ordinal * pages_per_block + parts] = pages


def slot_mapping(block_table, token_rows, positions, page_tokens, slots):
    pages = block_table[token_rows, positions // page_tokens].astype(np.int64)
    slots[:] = np.where(token_rows < 0, -1, pages * page_tokens + positions % page_tokens)


def pooled_slot_mapping(block_table, token_rows, positions, page_tokens, entry_tokens, slots):
    slot_mapping(block_table, token_rows, positions, page_tokens, slots)
    slots[:] = np.where((positions + 1) % entry_tokens == 0, slots // entry_tokens, -1)


def ring_slot_mapping(block_table, token_rows, positions, ring_tokens, slots):
    slot_mapping(block_table, token_rows, positions % ring_tokens, ring_tokens, slots)


def draft_slot_mapping(block_table, query_start_loc, token_rows, draft_tokens, slots):
    after = query_start_loc[token_rows + 1] - 1 - np.arange(len(slots))
    columns = np.where(token_rows < 0, 0, np.maximum(draft_tokens[token_rows] - after, 0))
    slots[:] = np.where(token_rows < 0, -1, block_table[token_rows, columns])


def dealt(positions, ranks, rank, interleave_tokens):
    """Each token's position among those of its rank, and whether that is this one."""
    run, offset = np.divmod(positions, interleave_tokens)
    return run // ranks * interleave_tokens + offset, run % ranks == rank


def cp_slot_mapping(
    block_table, token_rows, positions, page_tokens, ranks, rank, interleave_tokens, slots
):
    local, is_own = dealt(positions, ranks, rank, interleave_tokens)
    slot_mapping(block_table, np.where(is_own, token_rows, -1), local, page_tokens, slots)


def kv_write(key, value, slots, key_cache, value_cache, page_tokens):
    places = np.divmod(slots[slots >= 0], page_tokens)
    key_cache[places] = key[slots >= 0]
    value_cache[places] = value[slots >= 0]


def kv_write_fp8(key, value, slots, key_cache, value_cache, page_tokens, key_scale, value_scale):
    key, value = (
        (key / key_scale).astype(float8_e4m3fn),
        (value / value_scale).astype(float8_e4m3fn),
    )
    kv_write(key, value, slots, key_cache, value_cache, page_tokens)


def gathered_places(block_table, gather_start_loc, page_rows):
    """The page and the row in it, for each row of a gather's output."""
    counts = np.diff(gather_start_loc)
    rows = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(rows)) - gather_start_loc[rows]
    return block_table[rows, places // page_rows], places % page_rows


def kv_gather(block_table, gather_start_loc, page_tokens, key_cache, value_cache, key, value):
    places = gathered_places(block_table, gather_start_loc, page_tokens)
    key[:], value[:] = key_cache[places], value_cache[places]


def mla_write(latent, rope, slots, cache, page_tokens):
    cache[np.divmod(slots[slots >= 0], page_tokens)] = np.hstack([latent, rope])[slots >= 0]


def mla_gather(block_table, gather_start_loc, page_tokens, cache, out):
    out[:] = cache[gathered_places(block_table, gather_start_loc, page_tokens)]


def entry_bytes(cache, page, row):
    """An entry's values and its scale. A page holds all values, and then all scales."""
    flat, scales_at = cache[page].reshape(-1), cache.shape[1] * CHANNELS
    return flat[row * CHANNELS :][:CHANNELS], flat[scales_at + 4 * row :][:4]


def pooled(keys, gates):
    weights = np.exp(gates - gates.max(axis=0))
    mean = ((weights * keys).sum(axis=0) / weights.sum(axis=0)).astype(bfloat16).astype(float)
    signs = (-1.0) ** np.bitwise_count(np.arange(CHANNELS)[:, None] & np.arange(CHANNELS))
    return (signs @ mean / np.sqrt(CHANNELS)).astype(bfloat16).astype(float)


def pooled_write(key, gate, bias, query_start_loc, token_rows, slots, cache, ring, ring_slots):
    entry_tokens, ring_tokens = len(bias), ring.shape[2]
    for last in np.flatnonzero(slots >= 0):
        block, ring_row = divmod(ring_slots[last], ring_tokens)
        tokens = [
            (key[last - back], gate[last - back])
            if last - back >= query_start_loc[token_rows[last]]
            else ring[block, :, (ring_row - back) % ring_tokens]
            for back in reversed(range(entry_tokens))
        ]
        keys, gates = np.array(tokens).astype(float).swapaxes(0, 1)
        entry = pooled(keys, gates + bias)
        scale = 2 ** np.ceil(np.log2(max(abs(entry).max(), 1e-4) / 448))
        values, scale_bytes = entry_bytes(cache, *divmod(slots[last], cache.shape[1]))
        values[:] = (entry / scale).astype(float8_e4m3fn).view(np.uint8)
        scale_bytes.view(np.float32)[0] = scale


def ring_write(key, gate, slots, ring, ring_tokens):
    for token in np.flatnonzero(slots >= 0):
        block, row = divmod(slots[token], ring_tokens)
        ring[block, :, row] = key[token], gate[token]


def pooled_gather(block_table, gather_start_loc, cache, values, scales):
    places = gathered_places(block_table, gather_start_loc, cache.shape[1])
    for at, place in enumerate(zip(*places, strict=True)):
        values[at], scale_bytes = entry_bytes(cache, *place)
        scales[at : at + 1].view(np.uint8)[:] = scale_bytes


def topk_expand(positions, picks, entry_tokens, tokens):
    tokens[:] = -1
    for row in np.flatnonzero(positions >= 0):
        length = positions[row] + 1
        picked = picks[row, : length // entry_tokens, None] * entry_tokens + np.arange(entry_tokens)
        open_entry = np.arange(length - length % entry_tokens, length)
        listed = np.append(np.maximum(picked, -1), open_entry)
        tokens[row, : len(listed)] = listed


def topk_to_slots(block_table, token_rows, tokens, page_tokens, page_stride_rows, slots):
    pages = block_table[token_rows[:, None], tokens // page_tokens].astype(np.int64)
    slots[:] = np.where(tokens < 0, -1, pages * page_stride_rows + tokens % page_tokens)


def topk_to_packed_slots(
    block_table, token_rows, tokens, page_tokens, page_stride_rows, slots, counts
):
    topk_to_slots(block_table, token_rows, tokens, page_tokens, page_stride_rows, slots)
    slots[:] = -np.sort(-slots)
    counts[:] = (tokens >= 0).sum(axis=1)


def cp_topk_to_slots(
    block_table,
    token_rows,
    tokens,
    page_tokens,
    page_stride_rows,
    ranks,
    rank,
    interleave_tokens,
    slots,
):
    local, is_own = dealt(tokens, ranks, rank, interleave_tokens)
    own = np.where(is_own & (tokens >= 0), local, -1)
    topk_to_slots(block_table, token_rows, own, page_tokens, page_stride_rows, slots)


def block_transfer(source_cache, sources, destination_cache, destinations):
    destination_cache[destinations] = source_cache[sources]


def block_copy(cache, sources, destinations):
    cache[destinations] = cache[sources]


def attend(query, keys, values, softmax_scale):
    """One token's heads. Consecutive query heads share a key head."""
    grouped = query.astype(float).reshape(keys.shape[1], -1, keys.shape[2])
    weights = np.exp(np.einsum("hgc,thc->hgt", grouped, keys.astype(float)) * softmax_scale)
    weights /= weights.sum(axis=2, keepdims=True)
    return np.einsum("hgt,thc->hgc", weights, values.astype(float)).reshape(query.shape)


def paged_attention(
    query,
    key_cache,
    value_cache,
    block_table,
    token_rows,
    positions,
    window_tokens,
    softmax_scale,
    out,
):
    page_tokens = key_cache.shape[1]
    for token in np.flatnonzero(token_rows >= 0):
        end = positions[token] + 1
        seen = np.arange(max(end - window_tokens, 0) if window_tokens else 0, end)
        places = block_table[token_rows[token], seen // page_tokens], seen % page_tokens
        out[token] = attend(query[token], key_cache[places], value_cache[places], softmax_scale)
