"""Attention of one new token for each request, over a paged cache. The kernel is autotuned."""

import pytest
import torch
import triton
import triton.language as tl

DEVICES = [f"cuda:{index}" for index in range(min(torch.cuda.device_count(), 2))]


@triton.autotune(
    configs=[triton.Config({"TILE": 16}, num_warps=2), triton.Config({"TILE": 64}, num_warps=4)],
    key=["HEAD_SIZE"],
)
@triton.jit
def decode_kernel(
    query, key_cache, value_cache, block_table, seq_lens, out, scale, table_stride, page_stride,
    KV_HEADS: tl.constexpr, GROUP: tl.constexpr, PAGE_SIZE: tl.constexpr, HEAD_SIZE: tl.constexpr,
    TILE: tl.constexpr,
):  # fmt: skip
    request, head = tl.program_id(0), tl.program_id(1)
    channels = tl.arange(0, HEAD_SIZE)
    own = (request * KV_HEADS * GROUP + head) * HEAD_SIZE + channels
    q = tl.load(query + own).to(tl.float32) * scale
    length = tl.load(seq_lens + request)
    peak, total, sums = -float("inf"), 0.0, tl.zeros([HEAD_SIZE], tl.float32)
    for start in range(0, length, TILE):
        at = start + tl.arange(0, TILE)
        seen = at < length
        page = tl.load(block_table + request * table_stride + at // PAGE_SIZE, mask=seen, other=0)
        in_page = (at % PAGE_SIZE * KV_HEADS + head // GROUP) * HEAD_SIZE
        places = (page.to(tl.int64) * page_stride + in_page)[:, None] + channels[None, :]
        k = tl.load(key_cache + places, mask=seen[:, None], other=0).to(tl.float32)
        v = tl.load(value_cache + places, mask=seen[:, None], other=0).to(tl.float32)
        scores = tl.where(seen, tl.sum(k * q[None, :], 1), -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 0))
        weights, fade = tl.exp(scores - new_peak), tl.exp(peak - new_peak)
        total = total * fade + tl.sum(weights, 0)
        sums = sums * fade + tl.sum(weights[:, None] * v, 0)
        peak = new_peak
    tl.store(out + own, sums / total)


def decode_attention(query, key_cache, value_cache, block_table, seq_lens):
    assert query.device.type == "cuda"
    requests, heads, head_size = query.shape
    _, page_size, kv_heads, _ = key_cache.shape
    out = torch.empty_like(query)
    decode_kernel[(requests, heads)](
        query, key_cache, value_cache, block_table, seq_lens, out, head_size**-0.5,
        block_table.stride(0), key_cache.stride(0), kv_heads, heads // kv_heads, page_size,
        head_size,
    )  # fmt: skip
    return out


def reference(query, key_cache, value_cache, block_table, seq_lens):
    group = query.shape[1] // key_cache.shape[2]
    rows = []
    for q, pages, length in zip(query.float(), block_table, seq_lens.tolist(), strict=True):
        k = key_cache[pages].flatten(0, 1)[:length].float().repeat_interleave(group, 1)
        v = value_cache[pages].flatten(0, 1)[:length].float().repeat_interleave(group, 1)
        weights = (torch.einsum("hd,thd->ht", q, k) * q.shape[-1] ** -0.5).softmax(-1)
        rows.append(torch.einsum("ht,thd->hd", weights, v))
    return torch.stack(rows).to(query.dtype)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("heads", "kv_heads"), [(4, 4), (8, 2)])
@torch.inference_mode()
def test_decode_attention(heads, kv_heads, device):
    torch.manual_seed(0)
    pages, page_size, head_size = 32, 16, 64
    with torch.device(device):
        seq_lens = torch.tensor([1, 37, 80], dtype=torch.int32)
        query = torch.randn(len(seq_lens), heads, head_size, dtype=torch.float16)
        key_cache = torch.randn(pages, page_size, kv_heads, head_size, dtype=torch.float16)
        value_cache = torch.randn_like(key_cache)
        block_table = torch.randint(0, pages, (len(seq_lens), 5), dtype=torch.int32)
    inputs = (query, key_cache, value_cache, block_table, seq_lens)
    torch.testing.assert_close(decode_attention(*inputs), reference(*inputs), rtol=2e-3, atol=2e-3)
