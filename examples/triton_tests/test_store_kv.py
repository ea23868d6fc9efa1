"""Stores keys and values in a paged cache, as they are or as FP8."""

import pytest
import torch
import triton
import triton.language as tl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@triton.jit
def store_kv_kernel(
    key, value, key_cache, value_cache, slots, scale, token_stride, page_stride,
    PAGE_SIZE: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    token = tl.program_id(0)
    slot = tl.load(slots + token).to(tl.int64)
    if slot < 0:
        return
    channels = tl.arange(0, BLOCK)
    mask = channels < WIDTH
    k = tl.load(key + token * token_stride + channels, mask=mask)
    v = tl.load(value + token * token_stride + channels, mask=mask)
    if scale is not None:
        k = k.to(tl.float32) / tl.load(scale)
        v = v.to(tl.float32) / tl.load(scale)
    place = slot // PAGE_SIZE * page_stride + slot % PAGE_SIZE * WIDTH + channels
    tl.store(key_cache + place, k, mask=mask)
    tl.store(value_cache + place, v, mask=mask)


def store_kv(key, value, key_cache, value_cache, slots, scale=None):
    assert key.is_cuda
    assert key.device == key_cache.device
    tokens, heads, head_size = key.shape
    width = heads * head_size
    with torch.cuda.device(key.device):
        store_kv_kernel[(tokens,)](
            key, value, key_cache, value_cache, slots, scale, key.stride(0), key_cache.stride(0),
            PAGE_SIZE=key_cache.shape[1], WIDTH=width, BLOCK=triton.next_power_of_2(width),
        )  # fmt: skip


def make_inputs(heads, head_size, page_size, dtype, cache_dtype):
    torch.manual_seed(0)
    tokens, pages = 13, 8
    qkv = torch.randn(tokens, 3, heads, head_size, dtype=dtype, device="cuda")
    cache = torch.zeros(pages, 2, page_size, heads, head_size, dtype=cache_dtype, device="cuda")
    slots = torch.randperm(pages * page_size, device="cuda")[:tokens].int()
    slots[-2:] = -1  # Padding for a CUDA graph.
    return qkv[:, 1], qkv[:, 2], cache, slots


def reference(key, value, cache, slots):
    expected = torch.zeros(cache.shape, device=cache.device)
    live = slots >= 0
    pages, offsets = slots[live] // cache.shape[2], slots[live] % cache.shape[2]
    expected[pages, 0, offsets] = key[live].float()
    expected[pages, 1, offsets] = value[live].float()
    return expected


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("heads", "head_size", "page_size"), [(2, 64, 16), (3, 40, 4)])
def test_store_kv(heads, head_size, page_size, dtype):
    key, value, cache, slots = make_inputs(heads, head_size, page_size, dtype, dtype)
    store_kv(key, value, cache[:, 0], cache[:, 1], slots)
    torch.cuda.synchronize()
    assert torch.equal(cache.float(), reference(key, value, cache, slots))


def test_store_kv_fp8():
    if torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("needs FP8")
    key, value, cache, slots = make_inputs(2, 64, 16, torch.float16, torch.float8_e4m3fn)
    scale = torch.tensor([0.5]).cuda()
    store_kv(key, value, cache[:, 0], cache[:, 1], slots, scale)
    expected = reference(key, value, cache, slots)
    torch.testing.assert_close(cache.float() * scale, expected, rtol=0.07, atol=0.002)
