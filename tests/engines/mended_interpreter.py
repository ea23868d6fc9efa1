"""Triton's interpreter, with the faults mended that would make it differ from a GPU.

It keeps bfloat16 and FP8 as unsigned integers and computes on those, rounds to them wrongly, and
has no libdevice. The mends use torch and numpy, and nothing of kvproof's executor.
"""

import contextlib
import inspect
import sys
from unittest import mock

import numpy as np
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime.interpreter import InterpreterBuilder as Builder
from triton.runtime.interpreter import TensorHandle

from kvproof._triton.patching import patched

KEPT_AS_BITS = {
    "bf16": torch.bfloat16,
    "fp8e4nv": torch.float8_e4m3fn,
    "fp8e4b8": torch.float8_e4m3fnuz,
    "fp8e5": torch.float8_e5m2,
    "fp8e5b16": torch.float8_e5m2fnuz,
}
LIBDEVICE = {
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "rint": np.rint,
    "nearbyint": np.rint,
    "round": lambda x: np.trunc(x.astype(np.float64) + np.copysign(0.5, x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "div_rn": np.divide,
    "fast_dividef": np.divide,
}


def is_kept_as_bits(dtype):
    return dtype.scalar.name in KEPT_AS_BITS


def widened(handle):
    if not is_kept_as_bits(handle.dtype):
        return handle
    bits = torch.from_numpy(np.array(handle.data)).view(KEPT_AS_BITS[handle.dtype.scalar.name])
    return TensorHandle(bits.float().numpy(), tl.float32)


def narrowed(handle, dtype):
    if not is_kept_as_bits(dtype) or handle.data.dtype == bool:
        return handle
    narrow = KEPT_AS_BITS[dtype.scalar.name]
    values = torch.from_numpy(np.array(handle.data, dtype=np.float32))
    if narrow.itemsize == 2:
        return TensorHandle(values.to(narrow).view(torch.uint16).numpy(), dtype.scalar)
    most = torch.finfo(narrow).max
    return TensorHandle(
        values.clamp(-most, most).to(narrow).view(torch.uint8).numpy(), dtype.scalar
    )


def in_float32(method, like):
    """The result has the type of the argument at `like`."""

    def mended(builder, *args):
        wide = [widened(arg) if isinstance(arg, TensorHandle) else arg for arg in args]
        return narrowed(method(builder, *wide), args[like].dtype)

    return mended


def cast(builder, value, dtype, _rounding=None, usual=Builder.cast_impl):
    if is_kept_as_bits(dtype):
        return narrowed(TensorHandle(widened(value).data.astype(np.float32), tl.float32), dtype)
    return usual(builder, widened(value), dtype)


def from_numpy(function):
    def call(first, *rest):
        data = (tl.cast(value, first.dtype).handle.data for value in (first, *rest))
        result = function(*data).astype(first.handle.data.dtype)
        return tl.tensor(TensorHandle(result, first.dtype), first.type)

    return call


def late_bound(names):
    """The interpreter replaces `tl.exp`, but not a module's own `exp = tl.exp`."""
    return {
        name: lambda *args, _name=value.__name__: getattr(tl, _name)(*args)
        for name, value in names.items()
        if inspect.isfunction(value) and tl.core.is_builtin(value) and hasattr(tl, value.__name__)
    }


@contextlib.contextmanager
def mended_interpreter(names):
    """`names` are the globals of the kernel."""
    methods = {
        "cast_impl": cast,
        "create_fp_to_fp": cast,
        "binary_op": in_float32(Builder.binary_op, 0),
        "unary_op": in_float32(Builder.unary_op, 0),
        "create_fma": in_float32(Builder.create_fma, 2),
        "create_dot": in_float32(Builder.create_dot, 2),
        "get_bf16": lambda builder, value: narrowed(builder.get_fp32(value), tl.bfloat16),
    }
    functions = {name: from_numpy(function) for name, function in LIBDEVICE.items()}
    with (
        mock.patch.multiple(Builder, create=True, **methods),
        mock.patch.multiple(libdevice, **functions),
        mock.patch.multiple(cuda_libdevice, **functions),
        mock.patch.multiple(tl.extra.cuda, gdc_wait=lambda: 0, gdc_launch_dependents=lambda: 0),
        patched(sys.modules[names["__name__"]], **late_bound(names)),
        np.errstate(all="ignore"),
    ):
        yield
