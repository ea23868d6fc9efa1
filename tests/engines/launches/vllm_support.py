"""What vLLM needs to launch its kernels with no GPU, and the layouts of its caches."""

import contextlib
import functools
import importlib.util
import mmap
import sys
import tempfile
from unittest import mock

import torch

from . import batches
from . import recipe as register

NULL_BLOCK = 0


def engine(module):
    """One of vLLM's modules, as in "v1.worker.utils"."""
    return importlib.import_module(f"vllm.{module}")


@contextlib.contextmanager
def vllm_platform():
    """Where vLLM has found no card, its platform answers for an H100."""
    platform = engine("platforms").current_platform
    answers = {
        "get_device_capability": engine("platforms.interface").DeviceCapability(9, 0),
        "get_device_name": "NVIDIA H100 80GB HBM3",
        "num_compute_units": 132,
    }
    with contextlib.ExitStack() as stack:
        if platform.is_unspecified():
            stack.enter_context(mock.patch.object(type(platform), "device_type", "cuda"))
            for name, answer in answers.items():
                stack.enter_context(mock.patch.object(type(platform), name, return_value=answer))
        yield


def recipe(function):
    return register(vllm_platform()(function))


def with_null_block(draw, rows, *row_shape, dtype=torch.float32):
    """A pool of blocks or states. No request is given the first."""
    return draw.assume(draw.pool(rows, *row_shape, dtype=dtype), reserved=1)


def slots_in(draw, cache, tokens, page_tokens=None):
    """The runner's slots for a cache whose axis 1 is the page's tokens."""
    page_tokens = page_tokens or cache.shape[1]
    return batches.slots(draw, len(cache) * page_tokens, tokens, first=page_tokens)


def states_in(draw, pool, *shape):
    """Each request's states. Those that pad the batch have the null block."""
    return batches.distinct_rows(draw, len(pool), *shape, first=1, pad=NULL_BLOCK)


def addressed_pool(draw, rows, *row_shape):
    """A pool that has an address even when it is large, since it lies in an empty file."""
    pool = draw.pool(rows, *row_shape)
    if not pool.is_meta:
        return pool
    with tempfile.TemporaryFile() as file:
        file.truncate(pool.nbytes)
        return torch.frombuffer(mmap.mmap(file.fileno(), 0), dtype=pool.dtype).view(pool.shape)


def addresses_of(draw, *tensors, dtype=torch.uint64):
    """A table of raw pointers. Hold the tensors until the launch is over."""
    return draw.assume(draw.ints([tensor.data_ptr() for tensor in tensors], dtype), as_is=True)


@functools.cache
def rocm_engine(module):
    """A copy of a module that defines its kernels only on AMD's cards."""
    copy = importlib.util.module_from_spec(engine(module).__spec__)
    with mock.patch.object(engine("platforms").current_platform, "is_rocm", return_value=True):
        copy.__spec__.loader.exec_module(copy)
    return copy


@contextlib.contextmanager
def as_on_rocm():
    """Answers, for wrappers that ask which AMD card they have."""
    answers = {"get_cdna_version": 3, "on_rdna": False, "use_rocm_custom_paged_attention": False}
    rocm = mock.Mock(**{f"{name}.return_value": answer for name, answer in answers.items()})
    name = "vllm.platforms.rocm"
    # `mock.patch.dict` would also forget the modules that were imported meanwhile.
    before = sys.modules.get(name)
    sys.modules[name] = rocm
    try:
        yield
    finally:
        del sys.modules[name]
        if before:
            sys.modules[name] = before
