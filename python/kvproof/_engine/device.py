"""A card whose memory is the host's, and whose work is done as soon as it is queued."""

import contextlib
import functools
import math
import mmap
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed
import torch.utils._device
from torch.overrides import TorchFunctionMode

from kvproof._engine.cards import Card
from kvproof._triton.stand_in import answering_as, names_gpu

LEAST_SPARSE_ELEMENTS = 2**18
MAP_NORESERVE = 0x4000
FACTORIES = ("tensor", "empty", "zeros", "ones", "full", "arange", "empty_like", "zeros_like")
_mapped: "weakref.WeakValueDictionary[int, mmap.mmap]" = weakref.WeakValueDictionary()
_for_good = contextlib.ExitStack()


def _on_host(make: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(make)
    def made(*arguments: Any, pin_memory: object = None, **options: Any) -> Any:
        if names_gpu(options.get("device")):
            options["device"] = "cpu"
        return make(*arguments, **options)

    return made


def _sparse_if_large(make: Callable[..., Any]) -> Callable[..., Any]:
    """So a pool costs only the pages that are written."""

    @functools.wraps(make)
    def made(*shape: Any, **options: Any) -> Any:
        sizes = shape[0] if len(shape) == 1 and not isinstance(shape[0], int) else shape
        elements = math.prod(sizes) if isinstance(sizes, tuple | list) else 0
        if elements < LEAST_SPARSE_ELEMENTS or (like := make(0, **options)).is_meta:
            return make(*shape, **options)
        size_bytes = elements * like.element_size()
        memory = mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
        tensor = torch.frombuffer(memory, dtype=like.dtype).view(tuple(sizes))
        _mapped[tensor.data_ptr()] = memory
        return tensor

    return made


def zero_storages(tensors: list[Any]) -> None:
    for storage in {
        tensor.untyped_storage().data_ptr(): tensor.untyped_storage() for tensor in tensors
    }.values():
        if (memory := _mapped.get(storage.data_ptr())) is not None:
            memory.madvise(mmap.MADV_DONTNEED)
        else:
            storage.fill_(0)


def _copying(move: Callable[..., Any]) -> Callable[..., Any]:
    """Between a host and a card it always copies, and engines count on that."""

    @functools.wraps(move)
    def moved(tensor: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("non_blocking"):
            options["copy"] = True
        return move(tensor, *arguments, **options)

    return moved


def stand_in_for(card: Card) -> None:
    """For the rest of this process."""
    # It remembers the factories that a default device applies to, before they are wrapped.
    torch.utils._device._device_constructors()
    _for_good.enter_context(answering_as(card))
    for name in FACTORIES:
        setattr(torch, name, _on_host(getattr(torch, name)))
    torch.zeros, torch.empty = _sparse_if_large(torch.zeros), _sparse_if_large(torch.empty)
    torch.Tensor.to = _copying(torch.Tensor.to)
    torch.set_num_threads(1)
    torch.set_num_threads = lambda _: None


class _Redirecting(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device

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
            options["device"] = self.device
        return function(*arguments, **options)


def starting() -> contextlib.AbstractContextManager[object]:
    """Catches the rarer ways to name the card. That is too slow for every step."""
    return _Redirecting("cpu")


@contextlib.contextmanager
def without_weights(dtype: torch.dtype) -> Iterator[None]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        with torch.device("meta"), _Redirecting("meta"):
            yield
    finally:
        torch.set_default_dtype(usual)


def be_the_first_of(ranks: int) -> None:
    """The other ranks do not exist, so no group opens a socket or starts a thread."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=ranks, store=FakeStore())
    new_group = torch.distributed.new_group
    torch.distributed.new_group = lambda ranks=None, *_, **__: new_group(ranks, backend="fake")
