"""CUDA graphs. A capture runs nothing, and a replay does the same work on the same buffers."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kvproof._engine.device.work import DEVICE
from kvproof._engine.processes.tasks import here


class Graph:
    def __init__(self, *_: object, **__: object) -> None:
        self.works: list[Callable[[], None]] = []

    def capture_begin(self, *_: object, **__: object) -> None:
        here.capture = self.works = []

    def capture_end(self) -> None:
        here.capture = None

    def replay(self) -> None:
        DEVICE.note_replay()
        with torch._C.DisableTorchFunction():
            for work in self.works:
                work()

    def reset(self) -> None:
        self.works = []

    def pool(self) -> tuple[int, int]:
        return 0, 1


@contextlib.contextmanager
def _capturing(
    graph: Graph, pool: object = None, stream: Any = None, **_: object
) -> Iterator[None]:
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        graph.capture_begin()
        try:
            yield
        finally:
            graph.capture_end()


def install() -> None:
    torch.cuda.CUDAGraph, torch.cuda.graph = Graph, _capturing
    torch.cuda.graph_pool_handle = lambda: Graph().pool()
    torch.cuda.is_current_stream_capturing = lambda: here.capture is not None
