"""Seeded launches of the engines' own Triton kernels, made through their wrappers.

A recipe takes a `Draw`, makes legal inputs on "cuda", states what the engine guarantees of its
index tensors with `draw.assume`, and calls the wrapper. It imports the engine only when called.
"""

import importlib
import pkgutil

import numpy as np
import torch

import kvproof

RECIPES = {}
LARGE_POOL_ELEMENTS = 2**32


def recipe(function):
    """It is known by its module and name, as in "vllm_attention.decode_grouped"."""
    RECIPES[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return function


def all_recipes():
    for module in pkgutil.iter_modules(__path__):
        if module.name.startswith(("vllm_", "sglang_")):
            importlib.import_module(f"{__name__}.{module.name}")
    return RECIPES


class Draw:
    """With `large`, pools have the size of a deployment's and hold no data.

    With `deployed`, so has every tensor, in the recipes that give both sizes to `size`.
    """

    def __init__(self, seed, *, large=False, deployed=False, states_facts=False):
        self.random = np.random.default_rng(seed)
        self.large = large or deployed
        self.deployed = deployed
        self.states_facts = states_facts
        self.device = "meta" if deployed else "cuda"

    def stay_with_pools(self):
        """For wrappers that insist on one device for all their arguments."""
        if self.large:
            self.device = "meta"

    def size(self, tiny, deployed):
        return deployed if self.deployed else tiny

    def number(self, least, most):
        return int(self.random.integers(least, most + 1))

    def numbers(self, least, most, count):
        return self.random.integers(least, most + 1, count).tolist()

    def distinct(self, least, most, count):
        return (least + self.random.choice(most - least + 1, count, replace=False)).tolist()

    def one_of(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def ints(self, values, dtype=torch.int32):
        return torch.tensor(values, dtype=dtype, device=self.device)

    def floats(self, *shape, dtype=torch.float32, scale=1.0):
        if self.device == "meta":
            return self.blank(*shape, dtype=dtype)
        values = torch.from_numpy(self.random.standard_normal(shape) * scale)
        return values.float().to(dtype).to("cuda")

    def bytes(self, *shape):
        """Quantized data. No byte is a NaN of FP8."""
        if self.device == "meta":
            return self.blank(*shape, dtype=torch.uint8)
        return torch.from_numpy(self.random.integers(0, 64, shape, dtype=np.uint8)).to("cuda")

    def flags(self, *shape):
        return self.ints(self.random.integers(0, 2, shape), torch.bool)

    def blank(self, *shape, dtype=torch.float32):
        """A tensor that the kernel fills."""
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def pool(self, rows, *row_shape, dtype=torch.float32):
        """A cache or the like. Take its size from its shape, since it may have more than `rows`."""
        if not self.large and dtype == torch.uint8:
            return self.bytes(rows, *row_shape)
        if not self.large:
            return self.floats(rows, *row_shape, dtype=dtype)
        rows = min(-(-LARGE_POOL_ELEMENTS // int(np.prod(row_shape))), 2**31 - 1)
        return torch.empty(rows, *row_shape, dtype=dtype, device="meta")

    def assume(self, tensor, **facts):
        return kvproof.assume(tensor, **facts) if self.states_facts else tensor
