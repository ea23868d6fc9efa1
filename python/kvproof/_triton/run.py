"""`run_triton`. torch and Triton are imported only when it is entered."""

from __future__ import annotations

import contextlib
import linecache
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kvproof import _core
from kvproof._outcomes import Failure, Undecided
from kvproof._subjects.running import one_line, printable

if TYPE_CHECKING:
    from kvproof._triton.front_end import Launch
    from kvproof._triton.native import Native

    Found = _core.TritonRun | _core.TritonFinding


@dataclass
class KernelRuns:
    checked: int = 0
    unchecked: Counter[str] = field(default_factory=Counter)  # By reason.
    on_gpu: int = 0


class Runs:
    """The launches so far. Its text lists them by kernel."""

    def __init__(self) -> None:
        self._kernels: defaultdict[str, KernelRuns] = defaultdict(KernelRuns)

    @property
    def checked(self) -> int:
        """How many ran with every access checked."""
        return sum(runs.checked for runs in self._kernels.values())

    @property
    def unchecked(self) -> int:
        """How many ran in Triton's interpreter, or on a GPU."""
        return sum(runs.unchecked.total() + runs.on_gpu for runs in self._kernels.values())

    def __str__(self) -> str:
        lines = [f"Triton launches: {self.checked:,} checked, {self.unchecked:,} unchecked"]
        for name, runs in self._kernels.items():
            counts = {
                "checked": runs.checked,
                "unchecked, on a GPU": runs.on_gpu,
                **{
                    f"unchecked, in the interpreter ({why})": n for why, n in runs.unchecked.items()
                },
            }
            lines.append(
                f"  {name}: " + "; ".join(f"{n:,} {how}" for how, n in counts.items() if n)
            )
        return printable("\n".join(lines))


class Executor:
    """Runs each launch where its tensors are."""

    def __init__(self, kernels: defaultdict[str, KernelRuns]) -> None:
        from kvproof._triton.native import native
        from kvproof._triton.stand_in import has_gpu

        self.kernels = kernels
        self.native = native
        self.has_gpu = has_gpu()

    def __call__(self, launch: Launch) -> object:
        __tracebackhide__ = True
        runs = self.kernels[launch.name]
        if self.has_gpu and is_for_gpu(launch):
            runs.on_gpu += 1
            return launch.run_as_usual()
        try:
            made = self.native(launch)
            if not made.is_on_host:
                runs.on_gpu += 1
                return launch.run_as_usual()
            found = self.finding_in(launch, made)
        except _core.Unsupported as error:
            reason = one_line(error)
        else:
            runs.checked += 1
            if found is not None:
                raise failure_of(found)
            return None
        interpret(launch, reason)
        runs.unchecked[reason] += 1
        if runs.unchecked[reason] == 1:
            self.note_unchecked(launch, reason)
        return None

    def finding_in(self, launch: Launch, made: Native) -> Found | None:
        """Runs it."""
        run = _core.run_launch(made.launch)
        return run if run.rule else None

    def note_unchecked(self, launch: Launch, reason: str) -> None:
        text = f"{launch.name} ran in Triton's interpreter, unchecked: {reason}"
        warnings.warn_explicit(text, RuntimeWarning, launch.file, launch.line)


def is_for_gpu(launch: Launch) -> bool:
    tensors = launch.tensors
    return not tensors or any(not (tensor.is_cpu or tensor.is_meta) for _, tensor in tensors)


def interpret(launch: Launch, reason: str) -> None:
    """`reason` is why the executor does not run it."""
    start = f"kvproof cannot run {launch.name} ({reason}), and Triton's interpreter cannot either"
    if any(tensor.is_meta for _, tensor in launch.tensors):
        raise Undecided(f"{start}: a meta tensor has no data")
    try:
        launch.interpret()
    except Exception as error:
        raise Undecided(f"{start}: {one_line(error)}") from error


def source_lines(file: str, line: int) -> str:
    """To follow a finding's detail."""
    source = linecache.getline(file, line).strip()
    return f"\n{file}:{line}" + (f"\n  {source}" if source else "") if file else ""


def failure_of(found: Found) -> Failure:
    detail = printable(found.detail + source_lines(found.file, found.line))
    text = f"{_core.headline(found.rule)}\n{detail}".replace("\n", "\n  ")
    return Failure(text, found.rule, file=found.file or None, line=found.line or None)


@contextlib.contextmanager
def run_triton() -> Iterator[Runs]:
    """Inside it, Triton launches on CPU tensors run natively, with every access checked.

    A meta tensor stands for one of any size that starts as zeros in each launch. Launches on a GPU
    run as usual. A kernel that kvproof cannot run goes to Triton's interpreter, with a warning.

    Yields:
        An object whose text says what ran, and whose `checked` and `unchecked` count launches.

    Raises:
        Failure: From a launch that breaks a rule. It has the kernel's `file` and `line`.
        Undecided: From a launch that the interpreter cannot run either.
    """
    from kvproof._triton.front_end import intercepting

    runs = Runs()
    with intercepting(Executor(runs._kernels)):
        yield runs
