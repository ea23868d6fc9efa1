"""One mistake for each rule of Triton kernels, for test_rules.py."""

import torch
import triton
import triton.language as tl
from triton_proofs import floats, ints

import kvproof


@triton.jit
def write(keys, slots, cache, stride):
    slot = tl.load(slots + tl.program_id(0))
    tl.assume(slot < 2**30)
    tl.store(cache + tl.maximum(slot, 0) * stride, tl.load(keys + tl.program_id(0)))


def prove(cache, tokens=4, **facts):
    slots = ints(tokens, **{"least": 0, "most": len(cache) - 1, "distinct": True} | facts)
    kvproof.prove_kernel(lambda: write[(tokens,)](floats(tokens), slots, cache, cache.stride(0)))


def has_a_slot_past_the_pool():
    prove(floats(16, 8), most=16)


def multiplies_in_32_bits():
    prove(floats(2**22, 1024))


def writes_for_padding():
    prove(floats(16, 8), tokens=1, pad=-1)


def writes_the_null_block():
    prove(kvproof.assume(floats(16, 8), reserved=1))


def gives_two_tokens_one_slot():
    prove(floats(16, 8), distinct=False)


def breaks_its_own_hint():
    with kvproof.run_triton():
        write[(1,)](torch.ones(1), torch.tensor([2**30]), torch.ones(1), 0)
