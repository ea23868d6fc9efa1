"""vLLM's and SGLang's kernels under the contracts for states, fused writes, decodes and MLA.

docs/kernel-contracts.md lists them. Nothing here computes an address.
"""

import contextlib
import os

import pytest
import torch
from launches.sglang_support import ops, set_mla_rows
from launches.vllm_support import engine, vllm_platform

import kvproof
from kvproof import Conventions

CASES = int(os.environ.get("KVPROOF_CASES", 1000))
MAMBA = "model_executor.layers.mamba.ops"
FLASH = "v1.attention.ops.triton_reshape_and_cache_flash"
SUBJECTS = {}

DECODES = {"decode_only": True}
# vLLM pads a batch with the null block, which no kernel may write.
NULL_STATE = {"pad_slot": 0, "keeps_slot_zero": True, **DECODES}
SMALL = {"max_model_len": 256, "kv_heads": (1, 2), "head_sizes": (16, 32)}


def under(contract, **fields):
    def register(subject):
        SUBJECTS[subject.__name__] = (contract, subject, Conventions(**fields))
        return subject

    return register


def weights(like, *shape):
    """The same in every call."""
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)).to(like.device)


CONV = {"inputs": "x: float32[24]", "outputs": "y: float32[24]"}


@under("state_update", pools="state: float32[3, 24]", **CONV, **NULL_STATE)
def vllm_conv_update(state, state_indices, x):
    return engine(f"{MAMBA}.causal_conv1d").causal_conv1d_update(
        x.clone(), state.transpose(1, 2), weights(x, 24, 4), weights(x, 24), "silu", state_indices
    )


@under("state_update", pools="state: float32[24, 3]", **CONV, **DECODES)
def sglang_conv_update(state, state_indices, x):
    return ops("mamba.causal_conv1d_triton").causal_conv1d_update(
        x.clone(), state, weights(x, 24, 4), weights(x, 24), "silu",
        conv_state_indices=state_indices,
    )  # fmt: skip


@under("state_update", pools="state: float32[24, 3]", **CONV)
def sglang_conv_prefill(state, state_indices, query_start_loc, has_initial_state, x):
    counts = query_start_loc.diff()
    return ops("mamba.causal_conv1d_triton")._causal_conv1d_fn_triton(
        x.t(), weights(x, 24, 4), weights(x, 24), state, query_start_loc, counts.tolist(),
        cache_indices=state_indices, has_initial_state=(has_initial_state > 0) | (counts == 0),
    ).t()  # fmt: skip


SSM = {
    "pools": "state: float32[2, 8, 16]",
    "inputs": "x: float32[2, 8], dt: float32[2, 8], b: float32[1, 16], c: float32[1, 16]",
    "outputs": "y: float32[2, 8]",
}


def ssm_step(module, state, state_indices, x, dt, b, c, y):
    module.selective_state_update(
        state, x, dt, -weights(x, 2, 8, 16), b, c, D=weights(x, 2, 8), dt_bias=weights(x, 2, 8),
        dt_softplus=True, state_batch_indices=state_indices, out=y,
    )  # fmt: skip


@under("state_update", **SSM, **NULL_STATE)
def vllm_ssm_update(state, state_indices, x, dt, b, c, y):
    ssm_step(engine(f"{MAMBA}.mamba_ssm"), state, state_indices, x, dt, b, c, y)


@under("state_update", **SSM, **DECODES)
def sglang_ssm_update(state, state_indices, x, dt, b, c, y):
    ssm_step(ops("mamba.triton_ops.mamba_ssm"), state, state_indices, x, dt, b, c, y)


DELTA_RULE = {
    "pools": "state: float32[2, 16, 16]",
    "inputs": "qkv: float32[64], a: float32[2], b: float32[2]",
    "outputs": "y: float32[1, 2, 16]",
}


def delta_step(module, state, state_indices, qkv, a, b, y):
    module.fused_recurrent_gated_delta_rule_packed_decode(
        qkv, a, b, weights(a, 2), weights(a, 2), 0.25, state, y, state_indices, True
    )


@under("state_update", **DELTA_RULE, **NULL_STATE)
def vllm_gdn_decode(state, state_indices, qkv, a, b, y):
    module = engine("third_party.flash_linear_attention.ops.fused_recurrent")
    delta_step(module, state, state_indices, qkv, a, b, y)


@under("state_update", **DELTA_RULE, **DECODES)
def sglang_gdn_decode(state, state_indices, qkv, a, b, y):
    delta_step(ops("attention.fla.fused_recurrent"), state, state_indices, qkv, a, b, y)


# Its wrapper refuses a stride that is no whole number of rows.
@under(
    "fused_write",
    pools="cache: uint8[page_tokens, 34]",
    inputs="x: float32[64]",
    padded_strides=False,
)
def vllm_mla_as_mxfp4(cache, slots, x):
    engine("v1.attention.ops.mxfp4_mla.store").store_mxfp4_mla(x, slots, cache)


@under(
    "fused_write", pools="cache: float32[page_tokens, 1, 32]", inputs="qkv: float32[64]",
    max_model_len=256,
)  # fmt: skip
def vllm_norm_rotate_and_write(cache, slots, positions, qkv):
    engine("models.flint.ops.qk_norm_rope").qk_norm_rope_cache(
        qkv.clone(), positions, weights(qkv, 16), weights(qkv, 16), 1e-6, weights(qkv, 256, 16),
        *cache.split(16, -1), slots, 2, 1, 16,
    )  # fmt: skip


@under(
    "fused_write", pools="cache: uint8[page_tokens, 2, 40]",
    inputs="key: float32[2, 16], value: float32[2, 16]",
)  # fmt: skip
def vllm_write_as_int8(cache, slots, key, value):
    halves = cache.view(torch.int8).split(20, -1)
    scales = [half[..., 16:].view(torch.float32)[..., 0] for half in halves]
    engine(FLASH).triton_reshape_and_cache_flash_per_token_head_quant(
        key, value, *(half[..., :16] for half in halves), *scales, slots,
        engine("v1.kv_cache_interface").KVQuantMode.INT8_PER_TOKEN_HEAD,
    )  # fmt: skip


@under("kv_write", packed_kv=True, inner_strides=True, padded_keys=True, page_tokens=(3, 16, 48))
def vllm_packed_write(key, value, slots, key_cache, value_cache):
    scale = torch.ones(1, device=key.device)
    engine(FLASH).triton_reshape_and_cache_flash(
        key, value, key_cache, value_cache, slots, "auto", scale, scale
    )


@under("mla_write", flat_slots=True, pad_slot=0, keeps_slot_zero=True)
def sglang_mla_write(cache, slots, latent, rope):
    set_mla_rows(cache[:, None], slots, latent[:, None], rope[:, None])


def vllm_split_decode(query, keys, values, block_table, seq_lens, softmax_scale, out, is_mla):
    rows, heads, size = out.shape
    engine("v1.attention.ops.triton_decode_attention").decode_attention_fwd(
        query, keys, values, out, out.new_empty(rows, heads), block_table, seq_lens,
        out.new_empty(rows, heads, 2, size + 1, dtype=torch.float32), 2, softmax_scale,
        keys.shape[1], is_mla=is_mla,
    )  # fmt: skip


@under("decode_attention", packed_kv=True, value_head_sizes=(0, 16), **SMALL)
def vllm_decode(query, key_cache, value_cache, block_table, seq_lens, softmax_scale, out):
    vllm_split_decode(
        query, key_cache, value_cache, block_table, seq_lens, softmax_scale, out, False
    )


@under("mla_attention", latent_sizes=32, rope_sizes=16, queries_per_kv_head=4, **SMALL, **DECODES)
def vllm_mla_decode(query, cache, block_table, seq_lens, latent_size, softmax_scale, out):
    keys = cache[:, :, None]
    vllm_split_decode(
        query, keys, keys[..., :latent_size], block_table, seq_lens, softmax_scale, out, True
    )


@under("decode_attention", flat_slots=True, **SMALL)
def sglang_decode(query, key_cache, value_cache, slot_indptr, kv_slots, softmax_scale, out):
    rows, heads, size = out.shape
    ops("attention.decode_attention").decode_attention_fwd(
        query, key_cache, value_cache, out, slot_indptr, kv_slots,
        out.new_empty(rows, heads, 2, size, dtype=torch.float32),
        out.new_empty(rows, heads, 2, dtype=torch.float32), slot_indptr.new_full((rows,), 2), 2,
        softmax_scale, 1.0, 1.0,
    )  # fmt: skip


@under("slot_allocation", index_dtype="int64", page_tokens=(2, 4, 16, 64))
def sglang_alloc_extend(prefix_lens, seq_lens, last_slots, free_pages, page_tokens, slots):
    ops("memory.allocator").alloc_extend_kernel[(len(seq_lens),)](
        prefix_lens, seq_lens, last_slots, free_pages, slots, page_tokens
    )


@under("slot_allocation", index_dtype="int64", **DECODES)
def sglang_alloc_decode(seq_lens, last_slots, free_pages, page_tokens, slots):
    ops("memory.allocator").alloc_decode_kernel[(len(seq_lens),)](
        seq_lens, last_slots, free_pages, slots, page_tokens
    )


@pytest.mark.parametrize("name", SUBJECTS)
def test_kernel(name, device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
        monkeypatch.setattr(torch.cpu, "device", contextlib.nullcontext, raising=False)
    with vllm_platform():
        report = kvproof.check_kernel(*SUBJECTS[name], device=device, cases=CASES, shrink_seconds=5)
    print(report.text)
    assert device != "cpu" or ", 0 unchecked" in report.text
