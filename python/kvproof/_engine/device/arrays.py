"""numpy's view of pinned memory, which tells the device of the host's reads and writes.

What gets past it is found later, but without its line: a write when the work ends that read those
bytes, and a read by the rubbish that it gets.
"""

from typing import Any

import numpy as np

from kvproof._engine.device.work import DEVICE, label_of


def _plain(value: Any) -> Any:
    if isinstance(value, PinnedArray):
        return value.view(np.ndarray)
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


def _note_read(value: Any) -> None:
    if (
        isinstance(value, PinnedArray)
        and value.flags.c_contiguous
        and DEVICE.is_busy(value.address)
    ):
        DEVICE.touches(np.array([value.ctypes.data]), value.nbytes, False)
        DEVICE.note_host(label_of("the host"))


def _note_write(value: Any) -> None:
    if isinstance(value, PinnedArray):
        DEVICE.note_host_wrote_near(value.address, _label)


def _label() -> int:
    return label_of("the host")


class PinnedArray(np.ndarray[Any, Any]):
    address = 0  # One that lies in the same allocation.

    def __array_finalize__(self, parent: Any) -> None:
        self.address = getattr(parent, "address", 0)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if isinstance(index, int | np.integer) and self.ndim == 1:
            _note_read(super().__getitem__(slice(index, index + 1 or None)))
        return found

    def __setitem__(self, index: Any, value: Any) -> None:
        _note_read(value)
        super().__setitem__(index, value)
        _note_write(self)

    def fill(self, value: Any) -> None:
        self[...] = value

    def tolist(self) -> Any:
        _note_read(self)
        return super().tolist()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _applied(getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        return _applied(function, inputs, options)


def _applied(function: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    for value in inputs:
        _note_read(value)
    result = function(*_plain(inputs), **{name: _plain(one) for name, one in options.items()})
    given = options.get("out")
    targets = given if isinstance(given, tuple) else (given,)
    for target in targets:
        _note_write(target)
    # `array += 1` must leave it watched.
    return targets[0] if len(targets) == 1 and targets[0] is not None else result


def watched(tensor: Any) -> PinnedArray:
    array: PinnedArray = tensor.numpy().view(PinnedArray)
    array.address = tensor.data_ptr()
    return array
