"""Runs `kvproof check` on one mutant, within limits of memory and time."""

import contextlib
import json
import math
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from mutation.program import MutationError
from mutation.schemata import VARIABLE

_MOST_BYTES = 4 << 30
# A hang is told by processor time, which a busy machine does not stretch. The clock only ends a
# deadlock.
_HANG_FACTOR = 3
_SPARE_SECONDS = 2
_DEADLOCK_FACTOR = 20
_HANGS = ("RUN-1: hang", f"RUN-1: {signal.strsignal(signal.SIGXCPU)}")


class Judge:
    def __init__(self, program: Path, seed: int, operations: int) -> None:
        """Checks the program without a mutant, which must pass and shows how long a run takes."""
        self._command = [str(program), "check", "--json", "--backend", "cpu", "--jobs", "1"]
        self._command += ["--seed", str(seed), "--operations", str(operations)]
        self._command += ["--shrink-time", "0"]
        self._seconds = _SPARE_SECONDS + operations // 1000
        # By the clock, as the time of the program's workers is not reported to this process.
        start = time.monotonic()
        self._require_a_pass()
        self._seconds = _SPARE_SECONDS + math.ceil(_HANG_FACTOR * (time.monotonic() - start))
        # A limit that is too tight would have every mutant caught.
        self._require_a_pass()

    def _require_a_pass(self) -> None:
        if cause := self.cause_of_death(0):
            raise MutationError(f"{' '.join(self._command)} fails without a mutant: {cause}")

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
            failure = json.loads(report)["failures"][0]
            if failure["invariant"] != "RUN-1":
                return str(failure["invariant"])
            return "hang" if failure["cause"] in _HANGS else "crash"
        return "hang" if run.returncode == -signal.SIGXCPU else "crash"
