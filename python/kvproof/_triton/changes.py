"""Tells whether a tensor has changed since something was said of it."""

import contextlib
import hashlib
import weakref
from collections.abc import Iterator
from typing import Any, Literal

import torch

Writer = Literal["torch", "kernel"]
_of_stated_facts: "weakref.WeakSet[Watch]" = weakref.WeakSet()
_proofs_under_way = 0


def note_write(tensor: Any, writer: Writer) -> None:
    """torch's own count misses kernels, inference mode and `tensor.data`."""
    storage = tensor.untyped_storage()
    setattr(storage, f"_kvproof_{writer}_writes", writes_to(storage, writer) + 1)


def writes_to(storage: Any, writer: Writer) -> int:
    return getattr(storage, f"_kvproof_{writer}_writes", 0)


class Watch:
    """It keeps no tensor alive. A change to another view of the same tensor counts too.

    A user's facts are trusted of what a kernel stores. Those that kvproof derives are not.
    """

    def __init__(self, tensor: Any, *, is_stated: bool) -> None:
        self._storage = weakref.ref(tensor.untyped_storage())
        self._is_stated = is_stated
        self._counter = None
        with torch._C.DisableTorchFunction():
            if not tensor.is_inference():
                # It shares the tensor's count of changes, but not its memory.
                with torch.inference_mode(False):
                    self._counter = tensor.detach()
                    self._counter.data = tensor.new_empty(0)
        self.start()
        if is_stated:
            _of_stated_facts.add(self)

    def start(self) -> None:
        self._first = self._state()

    def has_changed(self) -> bool:
        return self._state() != self._first

    def was_stored_to(self) -> bool:
        return self._state()[0] != self._first[0]

    def _state(self) -> tuple[int, int, object]:
        storage = self._storage()
        stores = 0 if self._is_stated else writes_to(storage, "kernel")
        with torch._C.DisableTorchFunction():
            version = digest_of(storage) if self._counter is None else self._counter._version
        return stores, writes_to(storage, "torch"), version


def digest_of(storage: Any) -> bytes:
    if storage is None or storage.device.type == "meta":
        return b""
    as_bytes = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    return hashlib.sha256(as_bytes.cpu().numpy()).digest()


def is_proving() -> bool:
    return _proofs_under_way > 0


@contextlib.contextmanager
def proving() -> Iterator[None]:
    """Facts are about what tensors hold at its start, so one may be filled after `assume`."""
    global _proofs_under_way
    if not is_proving():
        for watch in list(_of_stated_facts):
            watch.start()
    _proofs_under_way += 1
    try:
        yield
    finally:
        _proofs_under_way -= 1
