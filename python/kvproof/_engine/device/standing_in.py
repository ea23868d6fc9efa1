"""Puts the device model, and the processes that use it, in the place of the real ones."""

import contextlib
import types
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kvproof._engine.cards import Card
from kvproof._engine.device import graphs, memory, streams
from kvproof._engine.device.operations import OnCards
from kvproof._engine.device.work import DEVICE
from kvproof._engine.kernels import KERNELS
from kvproof._engine.processes import clock, collectives, tasks, threads
from kvproof._triton.front_end import intercepting
from kvproof._triton.stand_in import answering_as, names_gpu

_for_good = contextlib.ExitStack()


class _Success(int):
    value = 0


class Runtime:
    """The calls of CUDA's runtime library that engines make themselves."""

    cudaError = types.SimpleNamespace(success=_Success())

    def __init__(self, *_: object) -> None:
        pass

    def cudaHostRegister(self, first: int, size_bytes: int, _: int = 0) -> int:
        memory.pin_range(first, size_bytes)
        return _Success()

    def cudaHostUnregister(self, first: int) -> int:
        DEVICE.release(first)
        return _Success()

    def cudaGetLastError(self) -> int:
        return _Success()


def _defaults() -> tuple[Any, ...]:
    modes = torch.overrides._get_current_function_mode_stack()
    return modes, torch.get_default_dtype(), torch.utils._device.CURRENT_DEVICE


def _set_defaults(defaults: tuple[Any, ...]) -> None:
    modes, dtype, torch.utils._device.CURRENT_DEVICE = defaults
    torch.set_default_dtype(dtype)
    while torch._C._len_torch_function_stack():
        torch.overrides._pop_mode()
    for mode in modes:
        torch.overrides._push_mode(mode)


def stand_in_for(card: Card) -> None:
    """For the rest of this process. Call it before the engine is imported."""
    _for_good.enter_context(answering_as(card))
    # There these are the same for all tensors. Here the mode answers for each.
    for name in ("is_cuda", "is_pinned", "pin_memory"):
        delattr(torch.Tensor, name)
    torch.Tensor.record_stream = lambda tensor, stream: DEVICE.protect(tensor.data_ptr(), stream.id)
    for part in (clock, threads, collectives, streams, graphs):
        part.install()
    tasks.thread_states.append((_defaults, _set_defaults))
    torch.cuda.cudart = Runtime
    torch.set_num_threads(1)
    torch.set_num_threads = lambda _: None
    # Tasks would enter and leave it out of order, as it belongs to the thread that they share.
    torch.set_grad_enabled(False)
    torch.inference_mode.__enter__ = torch.inference_mode.__exit__ = lambda *_: None


def use_cards() -> None:
    """From now on a tensor can be made on "cuda", and a Triton kernel can be launched."""
    _for_good.enter_context(OnCards())
    _for_good.enter_context(intercepting(KERNELS))


class _WithoutWeights(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, _: object, arguments: tuple[Any, ...] = (), options: Any = None
    ) -> Any:
        options = dict(options or {})
        name = getattr(function, "__name__", "")
        if name == "cuda":
            return arguments[0]
        if name == "to" and (arguments[0].is_meta or any(map(names_gpu, arguments[1:2]))):
            dtypes = [one for one in (*arguments, options.get("dtype")) if type(one) is torch.dtype]
            return arguments[0].to(*dtypes) if dtypes else arguments[0]
        if names_gpu(options.get("device")) and function is not torch.device:
            options["device"] = "meta"
        return function(*arguments, **options)


@contextlib.contextmanager
def without_weights(dtype: torch.dtype) -> Iterator[None]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        with torch.device("meta"), _WithoutWeights():
            yield
    finally:
        torch.set_default_dtype(usual)
