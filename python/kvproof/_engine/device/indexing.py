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


def picks_rows(tensor: Any, index: Any) -> bool:
    is_numbers = type(index) is torch.Tensor and index.dtype in (torch.int32, torch.int64)
    return bool(is_numbers and tensor.is_contiguous() and len(tensor))


def note_rows(tensor: Any, rows: Any, writes: bool) -> None:
    """The usual case of `note_picked`, at a fifth of its cost."""
    count = len(tensor)
    row_bytes = tensor.nbytes // count
    own = rows.numpy().ravel().astype(np.int64) % count
    DEVICE.touches(own * row_bytes + tensor.data_ptr(), row_bytes, writes)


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
