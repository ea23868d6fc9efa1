"""ZeroMQ's REQ and ROUTER sockets, over which engines greet each other."""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import zmq

from kvproof._engine.processes.tasks import here, wait_until

_listeners: list["Socket"] = []


class Socket:
    def __init__(self, address: str) -> None:
        self.address, self.engine = address, here.process.engine
        self.inbox: collections.deque[list[Any]] = collections.deque()
        self.patience_seconds: float | None = None

    def setsockopt(self, option: int, value: int) -> None:
        if option == zmq.RCVTIMEO:
            self.patience_seconds = value / 1000

    def send(self, message: bytes) -> None:
        # Both lines may name one port, as each would have a machine of its own.
        for listener in _listeners:
            if listener.address == self.address and listener.engine != self.engine:
                listener.inbox.append([self, b"", message])

    def send_multipart(self, parts: Sequence[Any]) -> None:
        asker, _, *answer = parts
        asker.inbox.append(answer)

    def recv_multipart(self) -> list[Any]:
        if not wait_until(lambda: self.inbox, self.patience_seconds):
            raise zmq.Again
        return self.inbox.popleft()

    def recv(self) -> Any:
        return self.recv_multipart()[0]


@contextlib.contextmanager
def opened(kind: int, address: str) -> Iterator[Socket]:
    socket = Socket(address)
    if kind == zmq.ROUTER:
        _listeners.append(socket)
    yield socket
    if kind == zmq.ROUTER:
        _listeners.remove(socket)
