"""Runs one case of a kernel. Reproducers copy from here, so it needs nothing of kvproof."""

import ctypes
import inspect
import mmap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kvproof._subjects.devices import is_array, numpy_dtype, to_numpy

GUARD_BYTES = 16 << 20
# Inputs that `paged_attention` did not have at first. A subject may pass its `**kwargs` on.
ONLY_BY_NAME = ("slot_indptr", "kv_slots")
# With Linux's flag, a pool may be larger than memory. Only the pages that are touched exist.
MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)


class View(NamedTuple):
    """An argument. Strides are in elements, and the offset in bytes."""

    name: str
    role: str
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int


class Segment(NamedTuple):
    """A part of a memory that is set and watched."""

    offset: int
    before: bytes
    after: bytes | None = None


class Memory(NamedTuple):
    """One allocation."""

    views: Sequence[View]
    size: int
    segments: Sequence[Segment]
    leeways: Sequence[tuple[int, str, float, float]] = ()  # Offset, dtype, least and most.
    unordered: Sequence[tuple[int, int]] = ()  # The offset and bytes of integers in any order.
    free: Sequence[tuple[int, int]] = ()  # Those of what may hold anything.
    # Key, offset and bytes of what must be as the first call left it under that key.
    echoes: Sequence[tuple[int, int, int]] = ()


class Case(NamedTuple):
    numbers: dict[str, float]
    memories: Sequence[Memory]


class WrongReturn(Exception):
    pass


def guarded_bytes(size: int, guard_before: bool) -> NDArray[np.uint8]:
    """Between pages that cannot be touched, and flush against those before it or after it."""
    inner = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    flags = mmap.MAP_PRIVATE | MAP_NORESERVE
    whole = np.frombuffer(mmap.mmap(-1, inner + 2 * GUARD_BYTES, flags), np.uint8)
    for start in (0, GUARD_BYTES + inner):
        guard = ctypes.c_void_p(whole.ctypes.data + start)
        if ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(GUARD_BYTES), 0) != 0:
            raise OSError("cannot protect a guard page")
    return whole[GUARD_BYTES + (0 if guard_before else inner - size) :][:size]


def numpy_view(view: View, raw: NDArray[np.uint8]) -> NDArray[Any]:
    dtype = numpy_dtype(view.dtype)
    strides = [stride * dtype.itemsize for stride in view.strides]
    return np.ndarray(view.shape, dtype, raw, view.offset, strides)


def load_memory(memory: Memory, device: str | None, guard_before: bool) -> tuple[Any, list[Any]]:
    """Its bytes and its views: numpy's without a device, and otherwise torch's."""
    if device is None:
        host = guarded_bytes(memory.size, guard_before)
        for offset, before, _ in memory.segments:
            host[offset : offset + len(before)] = np.frombuffer(before, np.uint8)
        return host, [numpy_view(view, host) for view in memory.views]

    import torch

    if device == "cpu":
        raw = torch.from_dlpack(guarded_bytes(memory.size, guard_before))
    else:
        raw = torch.empty(memory.size, dtype=torch.uint8, device=device)
    for offset, before, _ in memory.segments:
        raw[offset : offset + len(before)] = torch.tensor(np.frombuffer(before, np.uint8))
    views = []
    for view in memory.views:
        empty = torch.empty(0, dtype=getattr(torch, view.dtype), device=device)
        first = view.offset // empty.element_size()
        views.append(empty.set_(raw.untyped_storage(), first, view.shape, view.strides))
    return raw, views


class Call:
    """A case in memory, and the arguments that the subject asks for by name."""

    def __init__(
        self, subject: Callable[..., Any], case: Case, device: str | None, guard_before: bool
    ) -> None:
        self.case = case
        self.raws = []
        offered: dict[str, Any] = {}
        for memory in case.memories:
            raw, arrays = load_memory(memory, device, guard_before)
            self.raws.append(raw)
            offered.update(zip((view.name for view in memory.views), arrays, strict=True))
        offered.update(case.numbers)

        parameters = inspect.signature(subject).parameters
        self.takes_all = any(one.kind == one.VAR_KEYWORD for one in parameters.values())
        for name, one in parameters.items():
            is_needed = one.default is one.empty and one.kind != one.VAR_KEYWORD
            if is_needed and (name not in offered or one.kind == one.POSITIONAL_ONLY):
                raise TypeError(
                    f"it asks for `{one}`; the kernel has, by name: {', '.join(offered)}"
                )
        inputs = {one.views[0].name for one in case.memories if one.views[0].role == "input"}
        unasked = inputs.intersection(ONLY_BY_NAME) if self.takes_all else set(offered)
        self.arguments = {
            name: value
            for name, value in offered.items()
            if name in parameters or name not in unasked
        }
        optional = [one.views[0].name for one in case.memories if one.views[0].role == "optional"]
        self.asked = [name for name in self.arguments if name in parameters or name in optional]
        self.to_return = [
            memory.views[0]
            for memory in case.memories
            if memory.views[0].role == "output" and memory.views[0].name not in parameters
        ]

    def returned_arrays(self, result: Any) -> dict[str, NDArray[Any]]:
        """The outputs that the subject did not name."""
        values = result if isinstance(result, tuple | list) else [result]
        if not self.to_return or (self.takes_all and not any(map(is_array, values))):
            return {}
        names = " and ".join(f"`{view.name}`" for view in self.to_return)
        if len(values) != len(self.to_return) or not all(map(is_array, values)):
            found = (
                f"a {type(result).__name__} of {len(values)}" if values is result else repr(result)
            )
            raise WrongReturn(
                f"it must return {names}, or take it to fill, but returned {found[:60]}"
            )
        arrays = {}
        for view, array in zip(self.to_return, map(to_numpy, values), strict=True):
            if (array.dtype.name, array.shape) != (view.dtype, tuple(view.shape)):
                raise WrongReturn(
                    f"it returned {array.dtype.name}{list(array.shape)} for `{view.name}`, "
                    f"which is {view.dtype}{list(view.shape)}"
                )
            arrays[view.name] = array
        return arrays

    def segments_after(self, result: Any) -> list[list[bytes]]:
        returned = self.returned_arrays(result)
        found = []
        for memory, raw in zip(self.case.memories, self.raws, strict=True):
            parts = [to_numpy(raw[at : at + len(before)]) for at, before, _ in memory.segments]
            if memory.views[0].name in returned:
                numpy_view(memory.views[0], parts[0])[...] = returned[memory.views[0].name]
            found.append([part.tobytes() for part in parts])
        return found
