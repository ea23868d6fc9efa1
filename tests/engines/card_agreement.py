"""Compares the executor with a GPU, on the launches of the engines' recipes.

    card_agreement.py export BUNDLE   needs kvproof and the engines, and runs the executor
    card_agreement.py replay BUNDLE   needs only a GPU, torch, Triton and agreement.py

A bundle holds each launch's source, its arguments, and its memory before and after. It is a pickle,
so replay only your own. It has the engines' code in it, so do not commit it.
"""

import argparse
import ast
import collections
import concurrent.futures
import enum
import functools
import importlib
import inspect
import io
import linecache
import lzma
import multiprocessing
import os
import pickle
import re
import sys
import textwrap
import types

import numpy as np
import torch
from agreement import TOLERANCES, View, differences

LARGEST_LAUNCH_BYTES = 2**21
VERDICTS = ("differs", "did not run", "agrees")
# A GPU's floats differ in their last bits, which can carry a quantized value to the next code.
MAY_DIFFER = (":_reshape_cache_int4_kernel",)
# By what the kernel's IR has. A GPU multiplies matrices of float32 as TF32, which keeps ten bits.
LOOSENING = {"": 0.0, "tt.dot": 4e-3, "xbf16": TOLERANCES[torch.bfloat16]}


def function_from(name, source, decorator, options, names):
    import triton

    file = f"<{name} {hash(source)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    names = {**names, "__name__": "bundle"}
    exec(compile(source, file, "exec"), names)
    return getattr(triton, decorator)(names[name], **options)


def triton_object(module, name):
    return getattr(importlib.import_module(module), name)


def reduce_function(function):
    plain = function.fn
    if plain.__module__.startswith("triton."):
        return triton_object, (plain.__module__, plain.__name__)
    source = textwrap.dedent(inspect.getsource(plain))
    source = source[re.search(r"^def ", source, re.MULTILINE).start() :]
    scope = plain.__globals__ | inspect.getclosurevars(plain).nonlocals
    words = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    words -= {plain.__name__, *plain.__code__.co_varnames}
    names = {word: scope[word] for word in sorted(words) if word in scope}
    if type(function).__name__ == "ConstexprFunction":
        return function_from, (plain.__name__, source, "constexpr_function", {}, names)
    options = {"do_not_specialize": function.kwargs.get("do_not_specialize")}
    return function_from, (plain.__name__, source, "jit", options, names)


class Exporter(pickle.Pickler):
    """Triton's functions go by their source, and tensors by their place in the launch's memory."""

    def __init__(self, file, executed):
        super().__init__(file)
        self.addresses = [storage.data_ptr() for storage in executed.memory]

    def persistent_id(self, value):
        if not isinstance(value, torch.Tensor):
            return None
        place = self.addresses.index(value.untyped_storage().data_ptr())
        layout = (tuple(value.shape), value.stride(), value.storage_offset())
        return View("", place, value.dtype, *layout)

    def reducer_override(self, value):
        import triton.language as tl

        if type(value).__name__ in ("InterpretedFunction", "ConstexprFunction"):
            return reduce_function(value)
        if isinstance(value, types.ModuleType):
            return importlib.import_module, (value.__name__,)
        if isinstance(value, torch.finfo):
            return torch.finfo, (getattr(torch, value.dtype),)
        if isinstance(value, enum.IntEnum):
            return int, (value.value,)
        if type(value) is tl.dtype:
            return tl.dtype, (value.name,)
        if type(value) is tl.constexpr:
            return tl.constexpr, (value.value,)
        return NotImplemented


def exported(executed):
    launch, call = executed.launch, io.BytesIO()
    Exporter(call, executed).dump((launch._function, launch.grid, launch._args, launch._kwargs))
    text = launch.lower().text
    changes = zip(executed.before, executed.after, strict=True)
    return {
        "kernel": executed.kernel,
        "call": call.getvalue(),
        "views": executed.views,
        "before": [storage.numpy().tobytes() for storage in executed.before],
        "changes": [(before ^ after).numpy().tobytes() for before, after in changes],
        "addresses": [one.data_ptr() for one in executed.memory] if "int_to_ptr" in text else [],
        "tolerance": max(tolerance for word, tolerance in LOOSENING.items() if word in text),
    }


def export(file, pattern, seeds):
    os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")
    from executed import execute
    from launches import all_recipes

    from kvproof import _core

    launches = []

    def look(executed):
        is_small = sum(map(len, executed.before)) <= LARGEST_LAUNCH_BYTES
        if is_small and executed.changes_memory:
            launches.append(exported(executed))

    for name, recipe in all_recipes().items():
        for seed in range(seeds if re.search(pattern, name) else 0):
            try:
                execute(recipe, seed, look)
            except (_core.Unsupported, pickle.PicklingError, TypeError) as lack:
                print(f"{name} is left out: {lack}")
    with lzma.open(file, "wb", preset=0) as bundle:
        pickle.dump(launches, bundle)
    print(len(launches), "launches of", len({launch["kernel"] for launch in launches}), "kernels")


def as_memory(contents):
    return [torch.tensor(np.frombuffer(content, dtype=np.uint8)) for content in contents]


def relocate(launch, memory, homes):
    """Makes the tables of raw pointers name `homes`."""
    for view in launch["views"]:
        if view.dtype not in (torch.int64, torch.uint64):
            continue
        table = view._replace(dtype=torch.int64).of(memory)
        for address, home in zip(launch["addresses"], homes, strict=False):
            is_inside = (table >= address) & (table < address + len(home))
            if is_inside.any():
                table[is_inside] += home.data_ptr() - address


def replayed(launch, device):
    """The verdict, and the reason for it."""
    before = as_memory(launch["before"])
    after = [a ^ b for a, b in zip(before, as_memory(launch["changes"]), strict=True)]
    memory = [storage.to(device, copy=True) for storage in before]
    for contents in (before, after, memory):
        relocate(launch, contents, memory)
    reader = pickle.Unpickler(io.BytesIO(launch["call"]))
    reader.persistent_load = lambda view: view.of(memory)
    try:
        function, grid, args, kwargs = reader.load()
        function[grid](*args, **kwargs)
        found = [storage.cpu() for storage in memory]
    except Exception as error:  # This machine's Triton may be another than the engine's.
        return "did not run", repr(error.__cause__ or error)[-200:]
    lines = differences(launch["views"], before, after, found, launch["tolerance"])
    return "differs" if lines else "agrees", "; ".join(lines)


def replayed_all(launches, device):
    torch.set_num_threads(1)
    return [replayed(launch, device) for launch in launches]


def replay(file, device, jobs):
    by_kernel = collections.defaultdict(list)
    with lzma.open(file) as bundle:
        for launch in pickle.load(bundle):
            by_kernel[launch["kernel"]].append(launch)
    surprises = 0
    kernels, launches = collections.Counter(), collections.Counter()
    with concurrent.futures.ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(functools.partial(replayed_all, device=device), by_kernel.values())
        for kernel, verdicts in zip(by_kernel, results, strict=True):
            launches.update(verdict for verdict, _ in verdicts)
            worst = min(verdicts, key=lambda one: VERDICTS.index(one[0]))
            kernels[worst[0]] += 1
            surprises += worst[0] != "agrees" and not kernel.endswith(MAY_DIFFER)
            print(worst[0], kernel, worst[1], flush=True)
    print(torch.cuda.get_device_name() if device == "cuda" else device)
    print("kernels:", dict(kernels), "launches:", dict(launches))
    return 0 if kernels["agrees"] and not surprises else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=["export", "replay"])
    parser.add_argument("bundle")
    parser.add_argument("--recipes", default="", help="a pattern of their names")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--device", default="cuda", help='"cpu" needs TRITON_INTERPRET=1')
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    given = parser.parse_args()
    if given.action == "replay":
        sys.exit(replay(given.bundle, given.device, given.jobs))
    export(given.bundle, given.recipes, given.seeds)
