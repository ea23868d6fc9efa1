"""What the tests of `prove_kernel` share."""

import linecache

import pytest
import torch

import kvproof


def floats(*shape):
    return torch.empty(shape, dtype=torch.float16, device="meta")


def ints(*shape, dtype=torch.int32, **facts):
    return kvproof.assume(torch.empty(shape, dtype=dtype, device="meta"), **facts)


def proved(launch):
    text = str(kvproof.prove_kernel(launch))
    assert text.startswith("PROVED")
    return text


def refuted(launch, rule, source):
    """At a line that has `source` in it."""
    with pytest.raises(kvproof.Failure) as caught:
        kvproof.prove_kernel(launch)
    failure = caught.value
    assert failure.invariant == rule, failure
    assert source in linecache.getline(failure.file, failure.line), failure
    return failure


def undecided(launch, why):
    with pytest.raises(kvproof.Undecided, match=why) as caught:
        kvproof.prove_kernel(launch)
    return str(caught.value)
