"""Runs `kvproof check` on one mutant, within limits of memory and time."""

import contextlib
import json
import math
import os
import resource
import signal
import subprocess
import tempfile
from pathlib import Path

from mutation.program import MutationError
from mutation.schemata import VARIABLE

_MOST_BYTES = 4 << 30
# A hang is told by processor time, which a busy machine does not stretch. The clock only ends a
# deadlock.
_HANG_FACTOR = 3
_SPARE_SECONDS = 2
_DEADLOCK_FACTOR = 20


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Judge:
    def __init__(self, program: Path, seed: int, operations: int) -> None:
        """Checks the program without a mutant, which must pass and shows how long a run takes."""
        self._command = [str(program), "check", "--json", "--backend", "cpu", "--jobs", "1"]
        self._command += ["--seed", str(seed), "--operations", str(operations)]
        self._command += ["--shrink-time", "0"]
        self._seconds = _SPARE_SECONDS + operations // 1000
        start = _seconds_of_children()
        if cause := self.cause_of_death(0):
            raise MutationError(f"{' '.join(self._command)} fails without a mutant: {cause}")
        self._seconds = _SPARE_SECONDS + math.ceil(_HANG_FACTOR * (_seconds_of_children() - start))

    def cause_of_death(self, number: int) -> str | None:
        """The id of an invariant, "crash" or "hang"; None if the mutant survives."""
        limits = [f"--as={_MOST_BYTES}", f"--cpu={self._seconds}:{self._seconds + 1}", "--core=0"]
        with (
            tempfile.TemporaryDirectory() as failures,
            subprocess.Popen(
                ["prlimit", *limits, *self._command, "--out", failures],
                env={**os.environ, VARIABLE: str(number)},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            ) as run,
        ):
            try:
                report, _ = run.communicate(timeout=_DEADLOCK_FACTOR * self._seconds)
            except subprocess.TimeoutExpired:
                return "hang"
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(run.pid, signal.SIGKILL)
        if run.returncode == 0:
            return None
        if run.returncode == 1:
            return str(json.loads(report)["failures"][0]["invariant"])
        return "hang" if run.returncode == -signal.SIGXCPU else "crash"
