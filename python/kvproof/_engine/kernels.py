"""Runs an engine's Triton kernels on the executor, as work of the current stream."""

import collections
import functools
import math

import torch

from kvproof import _core
from kvproof._engine.device import work
from kvproof._outcomes import Failure
from kvproof._triton.front_end import Launch
from kvproof._triton.native import Native
from kvproof._triton.run import Executor, KernelRuns, failure_of

# Looking for races costs more than all else in a kernel that fills or copies whole blocks.
MOST_PROGRAMS_FOR_RACES = 64


class Kernels(Executor):
    def __init__(self) -> None:
        super().__init__(collections.defaultdict(KernelRuns))
        self.unchecked: list[str] = []  # Those that only Triton's interpreter could run.
        # It may be in every step, and its value thrown away. So it must not hide all that follows.
        # Here is the first of each line, with its operation.
        self.stray_loads: dict[tuple[str, int], tuple[int, Failure]] = {}

    def forget(self) -> None:
        self.kernels.clear()
        self.unchecked.clear()
        self.stray_loads.clear()

    def __call__(self, launch: Launch) -> None:
        with torch._C.DisableTorchFunction():
            work.launch(launch.name, functools.partial(self.run, launch), [], [])

    def run(self, launch: Launch) -> None:
        super().__call__(launch)

    def finding_in(self, launch: Launch, made: Native) -> _core.TritonRun | None:
        finds_races = math.prod(launch.grid) <= MOST_PROGRAMS_FOR_RACES
        run = _core.run_launch(
            made.launch, finds_races, survives_stray_loads=True, device=work.DEVICE
        )
        if run.rule and run.is_whole and (run.file, run.line) not in self.stray_loads:
            self.stray_loads[run.file, run.line] = (_core.operation_noted(), failure_of(run))
        return None if run.is_whole else run

    def note_unchecked(self, launch: Launch, reason: str) -> None:
        self.unchecked.append(f"{launch.name} ({reason})")


KERNELS = Kernels()  # A graph keeps it from its capture on.
