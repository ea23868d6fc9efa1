"""The executor against Triton's interpreter, at each launch of the engines' recipes.

card_agreement.py does the same against a GPU.
"""

import os

import pytest
import torch
from agreement import differences, views_and_memory
from executed import execute, set_memory
from launches import all_recipes
from mended_interpreter import mended_interpreter

from kvproof import _core

SEEDS = int(os.environ.get("KVPROOF_SEEDS", 3))
LEAST_KERNELS = 200
# The interpreter raises an error of its own in each of these.
NOT_INTERPRETED = {
    "chunk_gated_delta_rule_fwd_kernel_h_blockdim64": "its loop counters have no `to`",
    "_qsa_merge_splitk_kernel": "it takes the result of comparing floats for a float",
    "causal_conv1d.py:_causal_conv1d_fwd_kernel": "its grid function replaces an argument",
}

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="hide the GPU to run these")


def execute_all_seeds(recipe, look):
    """Gives what the executor lacks, if it cannot run the recipe."""
    try:
        for seed in range(SEEDS):
            execute(recipe, seed, look)
    except _core.Unsupported as lack:
        if not str(lack).startswith("inline assembly"):
            raise
        return str(lack)
    return None


def interpreter_agrees(executed):
    if executed.kernel.endswith(tuple(NOT_INTERPRETED)):
        return
    set_memory(executed.memory, executed.before)
    with mended_interpreter(executed.globals):
        executed.launch.interpret()
    lines = differences(executed.views, executed.before, executed.after, executed.memory)
    assert not lines, executed.kernel


@pytest.mark.parametrize("name", all_recipes())
def test_the_interpreter_agrees(name):
    if lack := execute_all_seeds(all_recipes()[name], interpreter_agrees):
        pytest.skip(lack)


def test_many_kernels_are_compared():
    """Only a launch that changes memory counts."""
    kernels = []

    def count(executed):
        if executed.changes_memory and not executed.kernel.endswith(tuple(NOT_INTERPRETED)):
            kernels.append(executed.kernel)

    for recipe in all_recipes().values():
        execute_all_seeds(recipe, count)
    of_vllm = sum(kernel.startswith("vllm") for kernel in set(kernels))
    print(f"{len(kernels)} launches of {len(set(kernels))} kernels, {of_vllm} of them vLLM's")
    assert len(set(kernels)) >= LEAST_KERNELS


@pytest.mark.parametrize(
    ("dtype", "at", "value", "agrees"),
    [
        (torch.float32, 0, 100.005, True),
        (torch.float32, 0, 100.02, False),
        (torch.float32, 0, torch.nan, False),
        (torch.float32, 1, 100.005, False),
        (torch.bfloat16, 0, 101, True),
        (torch.bfloat16, 0, 103, False),
        (torch.int64, 0, 101, False),
    ],
)
def test_what_counts_as_a_difference(dtype, at, value, agrees):
    ours, theirs, before = (torch.full((4,), start, dtype=dtype) for start in (100, 100, 0))
    ours[at] = value
    views, _ = views_and_memory(["even"], [ours[::2]])
    memories = ([tensor.view(torch.uint8)] for tensor in (before, ours, theirs))
    assert (not differences(views, *memories)) == agrees
