"""Copies to and from a card, by the rules of CUDA and torch.

Only one between a card and packed, pinned memory can be late. From other memory `non_blocking`
reads at once, and to other memory it waits for the stream.
"""

import ctypes
from typing import Any

import numpy as np
import torch

from kvproof._engine.device import work
from kvproof._engine.device.memory import is_on_card, is_pinned, pin, put_on_card
from kvproof._engine.device.streams import by_handle
from kvproof._engine.device.work import DEVICE
from kvproof._engine.processes.tasks import here
from kvproof._outcomes import Undecided
from kvproof._triton.stand_in import names_gpu

# That of cuMemcpyBatchAsync in CUDA 12.8, and of hipMemcpyBatchAsync.
BATCH_COPY = ctypes.CFUNCTYPE(
    ctypes.c_uint,
    *[ctypes.c_void_p] * 3,
    ctypes.c_size_t,
    *[ctypes.c_void_p] * 2,
    ctypes.c_size_t,
    *[ctypes.c_void_p] * 2,
)


def note_host(reads: list[Any], writes: list[Any]) -> None:
    if any(map(is_pinned, reads + writes)):
        work.note(reads, writes)
        DEVICE.note_host(work.label_of("the host"))


def _are_packed_alike(target: Any, source: Any) -> bool:
    is_packed = torch.ops.aten.is_non_overlapping_and_dense(target)
    return bool(is_packed and target.stride() == source.stride())


def copy(target: Any, source: Any, non_blocking: bool = False) -> Any:
    if not isinstance(source, torch.Tensor) or target.is_meta or source.is_meta:
        return target.copy_(source)
    to_card, from_card = is_on_card(target), is_on_card(source)
    if to_card and from_card:
        work.launch("a copy", lambda: target.copy_(source), [source], [target])
        return target
    if not to_card and not from_card:
        target.copy_(source)
        note_host([source], [target])
        return target
    on_host = source if to_card else target
    can_be_late = is_pinned(on_host) and (
        on_host.is_contiguous() or _are_packed_alike(target, source)
    )
    if can_be_late:
        DEVICE.protect(on_host.data_ptr(), work.current_stream().id)
    if to_card:
        if not can_be_late:
            note_host([source], [])
        work.launch("an upload", lambda: target.copy_(source), [source] * can_be_late, [target])
    else:
        _download(target, source, is_late=non_blocking and can_be_late)
    if target.numel() and not (non_blocking and (to_card or can_be_late)):
        work.wait_for_current_stream()
    return target


def _download(target: Any, source: Any, is_late: bool) -> None:
    label = work.label_of("a download")

    def download() -> None:
        stream = work.current_stream().id
        DEVICE.prepare(stream)
        target.copy_(source)
        work.note([source], [target])
        (DEVICE.queue_download if is_late else DEVICE.queue)(stream, label)

    work.do_or_capture(download)


def moved(
    tensor: Any, device: Any, dtype: Any, non_blocking: bool, always_copies: bool = False
) -> Any:
    dtype, from_card = dtype or tensor.dtype, is_on_card(tensor)
    to_card = from_card if device is None else names_gpu(device)
    if tensor.is_meta or (device is not None and str(device) == "meta"):
        return tensor.to("meta", dtype)
    if to_card == from_card and dtype == tensor.dtype and not always_copies:
        return tensor
    target = torch.empty_like(tensor, dtype=dtype, device="cpu")
    if to_card:
        put_on_card(target)
    elif from_card and non_blocking:
        pin(target)
    return copy(target, tensor, non_blocking)


def copy_batch(targets: Any, sources: Any, sizes: Any, stream: Any, what: str = "") -> None:
    """Of raw addresses."""
    if here.capture is not None:
        raise Undecided("kvproof has no model of a batch of copies inside a graph")
    columns = [np.ascontiguousarray(one).astype(np.int64) for one in (targets, sources, sizes)]
    if not what:
        is_to_host = len(columns[0]) > 0 and DEVICE.is_pinned(int(columns[0][0]))
        what = "a copy to the host" if is_to_host else "a copy to the card"
    DEVICE.copy(stream.id, work.label_of(what), *columns)


def copy_batch_as_the_driver(targets: int, sources: int, sizes: int, count: int, *rest: Any) -> int:
    def column(address: int) -> Any:
        return np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(address))

    copy_batch(column(targets), column(sources), column(sizes), by_handle[rest[-1]])
    return 0
