"""Runs a recipe on the executor, and shows each launch's memory before and after."""

from typing import Any, NamedTuple

import torch
from agreement import copy_of, views_and_memory
from launches import Draw

from kvproof import _core
from kvproof._triton.front_end import intercepting
from kvproof._triton.native import native
from kvproof._triton.stand_in import stand_in_gpu


class Executed(NamedTuple):
    launch: Any
    views: list
    memory: list
    before: list
    after: list

    @property
    def globals(self):
        return self.launch._function.fn.__globals__

    @property
    def changes_memory(self):
        return not all(map(torch.equal, self.before, self.after))

    @property
    def kernel(self):
        """Several files have kernels of one name."""
        parts = self.launch.file.split("/")
        engine = max(at for at, part in enumerate(parts) if part in ("vllm", "sglang"))
        return f"{'/'.join(parts[engine:])}:{self.launch.name}"


class SinkNotingDraw(Draw):
    has_sink = False

    def assume(self, tensor, **facts):
        self.has_sink |= facts.get("sink") is not None
        return tensor


def set_memory(memory, contents):
    for storage, content in zip(memory, contents, strict=True):
        storage.copy_(content)


def execute(recipe, seed, look):
    """`look` takes an `Executed`, and may change the memory. Raises `_core.Unsupported`."""

    def run(launch):
        with torch._C.DisableTorchFunction():
            made = native(launch)
            views, memory = views_and_memory(made.names, made.tensors)
            before = copy_of(memory)
            result = _core.run_launch(made.launch)
            # Padding may race in its sink. What is left there depends on the order.
            if result.rule == "TRITON-5" and draw.has_sink:
                set_memory(memory, before)
                result = _core.run_launch(made.launch, finds_races=False)
                assert not result.rule, f"{result.rule} {result.detail}"
                return
            assert not result.rule, f"{result.rule} {result.detail}"
            after = copy_of(memory)
            look(Executed(launch, views, memory, before, after))
            set_memory(memory, after)

    draw = SinkNotingDraw(seed)
    torch.manual_seed(seed)
    with stand_in_gpu(), intercepting(run):
        recipe(draw)
