"""The bytes that an index picks. All of a pool would clash with every copy in flight."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from kvproof._engine.device.work import DEVICE

BASIC = (int, slice, type(None), type(...), np.integer)


def parts_of(index: Any) -> tuple[Any, ...]:
    return index if type(index) is tuple else (index,)


def is_basic(index: Any) -> bool:
    """It then gives a view."""
    kind = type(index)
    return kind is slice or kind is int or all(isinstance(one, BASIC) for one in parts_of(index))


def axes_reached(tensor: Any, index: Any) -> int:
    """Those after them are taken whole."""
    parts = [one for one in parts_of(index) if one is not None]
    while parts and (parts[-1] is ... or (type(parts[-1]) is slice and parts[-1] == slice(None))):
        parts.pop()
    if any(one is ... for one in parts):
        return int(tensor.dim())
    return sum(one.dim() if getattr(one, "dtype", None) is torch.bool else 1 for one in parts)


def note_picked(tensor: Any, pick: Callable[[Any], Any], axes: int, writes: bool) -> None:
    """`pick` indexes a tensor with as many axes, but only the first so many have a choice."""
    sizes, strides, run = list(tensor.shape), tensor.stride(), 1
    for axis in range(len(sizes) - 1, axes - 1, -1):
        if strides[axis] != run and sizes[axis] != 1:
            break
        run, sizes[axis] = run * sizes[axis], 1
    addresses = torch.tensor(tensor.data_ptr())
    for axis, size in enumerate(sizes):
        if size > 1 or axis == 0:
            offsets = torch.arange(size) * (strides[axis] * tensor.itemsize)
            along = offsets.view([-1 if other == axis else 1 for other in range(len(sizes))])
            addresses = addresses + pick(along.expand(sizes))
    DEVICE.touches(addresses.reshape(-1).numpy(), run * tensor.itemsize, writes)
