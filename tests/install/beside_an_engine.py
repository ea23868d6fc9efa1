"""Uses kvproof and an engine's Z3 and Triton in one process, and prints the Z3 that each gets.

The argument says which is imported first: "kvproof" or "engine". scripts/test-install runs both.
"""

import ctypes
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path

if sys.argv[1] == "kvproof":
    importlib.import_module("kvproof")
for name in "torch", "triton", "tilelang":
    importlib.import_module(name)
# The worst case: the engine's Z3 is among the process's global symbols, as libstdc++ is by now.
folder = Path(importlib.import_module("z3").__file__).parent
ctypes.CDLL(str(folder / "lib/libz3.so"), ctypes.RTLD_GLOBAL)

import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402
import z3  # noqa: E402

import kvproof  # noqa: E402
from kvproof import _core  # noqa: E402


@triton.jit
def fill(out, size, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, at, mask=at < size)


def proves(size):
    try:
        kvproof.prove_kernel(lambda: fill[(1,)](torch.zeros(5, dtype=torch.int32), size, BLOCK=8))
    except kvproof.Failure:
        return False
    return True


def output_of(*command):
    with tempfile.TemporaryFile() as file:
        screen = os.dup(1)
        os.dup2(file.fileno(), 1)
        status = _core.run_command([word.encode() for word in command])
        os.dup2(screen, 1)
        file.seek(0)
        assert status == 0, file.read()
        return json.load(file)


x = z3.Int("x")
solver = z3.Solver()
solver.add(x * x == 49, x > 0)
assert solver.check() == z3.sat
assert proves(5)
assert not proves(6)
assert solver.check() == z3.sat
assert solver.model()[x] == 7
ours = output_of("prove", "--preset", "hybrid", "--json")["solver"]
print(f"kvproof has {ours}, and the engine has Z3 {z3.get_version_string()}")
