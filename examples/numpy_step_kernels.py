"""The contracts for further kinds of attention, its metadata, allocation and states, in numpy.

numpy_kernels.py has the others.
"""

import numpy as np


def attend(query, keys, values, softmax_scale):
    """One token's output and log-sum-exp. Consecutive query heads share a key head."""
    grouped = query.astype(float).reshape(keys.shape[1], -1, keys.shape[2])
    scores = np.einsum("hgc,thc->hgt", grouped, keys.astype(float)) * softmax_scale
    sums = np.logaddexp.reduce(scores, axis=2, keepdims=True)
    means = np.einsum("hgt,thc->hgc", np.exp(scores - sums), values.astype(float))
    return means.reshape(len(query), -1), sums.reshape(-1)


def places_of(pages, seen, page_tokens):
    return pages[seen // page_tokens], seen % page_tokens


def window_of(end, window_tokens):
    return np.arange(max(end - window_tokens, 0) if window_tokens else 0, end)


def decode_attention(
    query, key_cache, value_cache, block_table, seq_lens, window_tokens, softmax_scale, out
):
    for row in np.flatnonzero(seq_lens):
        seen = window_of(seq_lens[row], window_tokens)
        places = places_of(block_table[row], seen, key_cache.shape[1])
        out[row], _ = attend(query[row], key_cache[places], value_cache[places], softmax_scale)


def mla_attention(
    query, cache, block_table, token_rows, positions, latent_size, window_tokens, softmax_scale, out
):
    for token in np.flatnonzero(token_rows >= 0):
        seen = window_of(positions[token] + 1, window_tokens)
        rows = cache[places_of(block_table[token_rows[token]], seen, cache.shape[1])][:, None]
        out[token], _ = attend(query[token], rows, rows[..., :latent_size], softmax_scale)


def sparse_attention(query, key_cache, value_cache, topk_slots, softmax_scale, out):
    for token in np.flatnonzero((topk_slots >= 0).any(axis=1)):
        listed = topk_slots[token]
        places = np.divmod(listed[listed >= 0], key_cache.shape[1])
        out[token], _ = attend(query[token], key_cache[places], value_cache[places], softmax_scale)


def sparse_mla_attention(query, cache, topk_slots, latent_size, softmax_scale, out):
    rows = cache[:, :, None]
    sparse_attention(query, rows, rows[..., :latent_size], topk_slots, softmax_scale, out)


def on_rank(lengths, ranks, rank, interleave_tokens):
    """How many of a request's first tokens this rank has."""
    rounds, rest = np.divmod(lengths, ranks * interleave_tokens)
    return rounds * interleave_tokens + np.clip(
        rest - rank * interleave_tokens, 0, interleave_tokens
    )


def cp_attention(
    query, key_cache, value_cache, block_table, token_rows, positions, ranks, rank,
    interleave_tokens, softmax_scale, out, lse,
):  # fmt: skip
    counts = on_rank(positions + 1, ranks, rank, interleave_tokens)
    lse[:] = -np.inf
    for token in np.flatnonzero((token_rows >= 0) & (counts > 0)):
        pages = block_table[token_rows[token]]
        places = places_of(pages, np.arange(counts[token]), key_cache.shape[1])
        keys, values = key_cache[places], value_cache[places]
        out[token], lse[token] = attend(query[token], keys, values, softmax_scale)


def fill_page_lists(block_table, lengths, page_cells, kv_indptr, kv_indices, kv_last_page_len):
    counts = -(-lengths // page_cells)
    kv_indptr[:] = np.append(0, np.cumsum(counts))
    kv_indices[:] = block_table[np.arange(block_table.shape[1]) < counts[:, None]]
    kv_last_page_len[:] = (lengths - 1) % page_cells + 1


def attention_metadata(
    block_table, query_start_loc, seq_lens, positions, page_tokens, window_tokens, page_counts,
    kv_indptr, kv_indices, kv_last_page_len, slot_indptr, kv_slots, causal_lens,
):  # fmt: skip
    fill_page_lists(block_table, seq_lens, page_tokens, kv_indptr, kv_indices, kv_last_page_len)
    page_counts[:] = np.diff(kv_indptr)
    window = window_tokens or 2**30
    causal_lens[:] = np.minimum(positions + 1, window)
    starts = np.maximum(seq_lens - np.diff(query_start_loc) + 1 - window, 0)
    slot_indptr[:] = np.append(0, np.cumsum(seq_lens - starts))
    for row, pages in enumerate(block_table.astype(np.int64)):
        page, place = places_of(pages, np.arange(starts[row], seq_lens[row]), page_tokens)
        kv_slots[slot_indptr[row] : slot_indptr[row + 1]] = page * page_tokens + place


def pooled_attention_metadata(
    block_table, seq_lens, positions, page_tokens, entry_tokens, kv_lens, kv_indptr, kv_indices,
    kv_last_page_len, causal_lens,
):  # fmt: skip
    kv_lens[:], causal_lens[:] = seq_lens // entry_tokens, (positions + 1) // entry_tokens
    page_entries = page_tokens // entry_tokens
    fill_page_lists(block_table, kv_lens, page_entries, kv_indptr, kv_indices, kv_last_page_len)


def cp_attention_metadata(
    block_table, seq_lens, positions, page_tokens, ranks, rank, interleave_tokens, kv_lens,
    kv_indptr, kv_indices, kv_last_page_len, causal_lens,
):  # fmt: skip
    kv_lens[:] = on_rank(seq_lens, ranks, rank, interleave_tokens)
    causal_lens[:] = on_rank(positions + 1, ranks, rank, interleave_tokens)
    fill_page_lists(block_table, kv_lens, page_tokens, kv_indptr, kv_indices, kv_last_page_len)


def slot_allocation(prefix_lens, seq_lens, last_slots, free_pages, page_tokens, slots):
    free, at = iter(free_pages), 0
    for prefix, length, slot in zip(prefix_lens, seq_lens, last_slots, strict=True):
        for position in range(prefix, length):
            slot = next(free) * page_tokens if position % page_tokens == 0 else slot + 1
            slots[at] = slot
            at += 1


def state_update(state, state_indices, query_start_loc, x):
    """Any arithmetic would do."""
    for row in np.flatnonzero(state_indices >= 0):
        index = state_indices[row]
        for token in range(query_start_loc[row], query_start_loc[row + 1]):
            state[index] = np.tanh(state[index] + x[token])


def fused_write(cache, slots, positions, x, page_tokens):
    """Any arithmetic would do."""
    stored = np.flatnonzero(slots >= 0)
    rotated = x[stored] * np.cos(positions[stored, None])
    cache[np.divmod(slots[stored], page_tokens)] = rotated
