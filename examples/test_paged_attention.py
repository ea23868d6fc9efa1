"""A Triton attention kernel under test, with FlashInfer's page lists in place of a table."""

import pytest

import kvproof

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def attend(
    query, query_stride, keys, values, page_stride, indptr, indices, rows, positions, out,
    scale, window, page_tokens, group, kv_heads, SIZE: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    token, head = tl.program_id(0), tl.program_id(1)
    row = tl.load(rows + token)
    if row >= 0:
        end = tl.load(positions + token) + 1
        channels = tl.arange(0, SIZE)
        q = tl.load(query + token * query_stride + head * SIZE + channels).to(tl.float32)
        peak, total, sums = -1e30, 0.0, tl.zeros([SIZE], tl.float32)
        start = tl.where(window > 0, tl.maximum(end - window, 0), 0)
        while start < end:
            at = start + tl.arange(0, TILE)
            seen = at < end
            page = tl.load(indices + tl.load(indptr + row) + at // page_tokens, mask=seen, other=0)
            in_page = (at % page_tokens * kv_heads + head // group) * SIZE
            places = (page.to(tl.int64) * page_stride + in_page)[:, None] + channels[None, :]
            k = tl.load(keys + places, mask=seen[:, None], other=0).to(tl.float32)
            v = tl.load(values + places, mask=seen[:, None], other=0).to(tl.float32)
            scores = tl.where(seen, tl.sum(k * q[None, :], 1) * scale, -1e30)
            new_peak = tl.maximum(peak, tl.max(scores, 0))
            weights, fade = tl.exp(scores - new_peak), tl.exp(peak - new_peak)
            total = total * fade + tl.sum(weights, 0)
            sums = sums * fade + tl.sum(weights[:, None] * v, 0)
            peak = new_peak
            start += TILE
        tl.store(out + (token * tl.num_programs(1) + head) * SIZE + channels, sums / total)


def attention(
    query, key_cache, value_cache, kv_indptr, kv_indices, token_rows, positions, softmax_scale,
    window_tokens, out,
):  # fmt: skip
    _, page_tokens, kv_heads, size = key_cache.shape
    attend[query.shape[:2]](
        query, query.stride(0), key_cache, value_cache, key_cache.stride(0), kv_indptr, kv_indices,
        token_rows, positions, out, softmax_scale, window_tokens, page_tokens,
        query.shape[1] // kv_heads, kv_heads, size, TILE=128,
    )  # fmt: skip


def test_attention(device):
    # Small, so that it is quick on a CPU.
    conventions = kvproof.Conventions(
        window_tokens=(0, 5), kv_heads=(1, 2), queries_per_kv_head=(1, 2), max_step_tokens=6
    )
    kvproof.check_kernel("paged_attention", attention, conventions, device=device, cases=20)
