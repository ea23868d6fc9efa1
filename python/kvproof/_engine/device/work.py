"""Queues work on the current stream, with the place in the engine that asked for it."""

import functools
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any

import torch

from kvproof import _core
from kvproof._engine.processes.tasks import here
from kvproof._subjects.trouble import PACKAGE

DEVICE = _core.Device()
LIBRARIES = {"torch", "triton", "numpy", "contextlib.py"}
# Files of the engine that only wrap a copy or a launch. Their callers tell more.
wrappers: set[str] = set()
_labels: dict[tuple[str, str, int], int] = {}


@functools.cache
def _is_passed_over(file: str) -> bool:
    path = PurePath(file)
    is_a_wrapper = any(map(path.match, wrappers))
    return path.is_relative_to(PACKAGE) or is_a_wrapper or bool(LIBRARIES & set(path.parts))


def engines_frame() -> types.FrameType | None:
    frame: types.FrameType | None = sys._getframe(2)  # Its caller is ours too.
    while frame is not None and _is_passed_over(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def label_of(what: str) -> int:
    frame = engines_frame()
    # A code object is hashed by its whole contents.
    key = (what, frame.f_code.co_filename, frame.f_lineno) if frame else (what, "", 0)
    if (label := _labels.get(key)) is None:
        place = (
            (frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno)
            if frame
            else ("", "", 0)
        )
        label = _labels[key] = DEVICE.add_label(what, *place)
    return label


def current_stream(*_: object) -> Any:
    return here.stream or torch.cuda.default_stream()


def do_or_capture(work: Callable[[], None]) -> None:
    """It is called with torch's own meaning of every function."""
    if here.capture is not None:
        here.capture.append(work)
        return
    with torch._C.DisableTorchFunction():
        work()


def note(reads: Sequence[Any], writes: Sequence[Any]) -> None:
    for tensor in reads:
        DEVICE.reads(tensor)
    for tensor in writes:
        DEVICE.writes(tensor)


def launch(
    what: str | int, kernel: Callable[[], object], reads: Sequence[Any], writes: Sequence[Any]
) -> None:
    """`what` may be a label. A kernel may note further accesses itself."""
    label = label_of(what) if isinstance(what, str) else what

    def work() -> None:
        stream = current_stream().id
        DEVICE.prepare(stream)
        kernel()
        note(reads, writes)
        DEVICE.queue(stream, label)

    do_or_capture(work)


def synchronize(mark: _core.DeviceMark) -> None:
    if here.capture is not None:
        raise RuntimeError("the host waits for the card while a graph is being captured")
    DEVICE.synchronize(mark)


def wait_for_current_stream() -> None:
    synchronize(DEVICE.record(current_stream().id))
