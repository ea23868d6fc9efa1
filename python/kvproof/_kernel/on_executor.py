"""Runs a subject's Triton launches on the executor, with every access checked.

A finding stops the subject. The case is then run again, past the finding, so that the contract
judges the output as it would on any device, and the finding explains that verdict.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import torch

from kvproof import _core
from kvproof._kernel.harness import Call
from kvproof._kernel.outcome import Around, Outcome
from kvproof._kernel.sparse_pools import TooLarge, touching_little
from kvproof._outcomes import Undecided
from kvproof._subjects.running import one_line, printable
from kvproof._subjects.trouble import Trouble
from kvproof._triton.front_end import Launch, intercepting
from kvproof._triton.native import Native, native
from kvproof._triton.run import interpret, source_lines

RACE, OVERFLOW = "TRITON-5", "TRITON-2"
TOLERABLE = {"TRITON-1", RACE, "TRITON-6"}
# No case needs as much, unless the work grows with the pool.
MOST_ACCESSES = 2**28
MOST_PROGRAMS = 2**20


class Stopped(BaseException):
    """Passes a subject by that catches exceptions."""


class Attempt:
    """One call of the subject."""

    def __init__(self, tolerated: set[str], is_enlarged: bool) -> None:
        self.tolerated, self.is_enlarged = tolerated, is_enlarged
        self.checked = 0
        self.unchecked: Counter[str] = Counter()
        self.finding: _core.TritonFinding | None = None
        self.declined = ""
        self.is_hopeless = False  # Every enlarged case would be declined, and slowly.
        self.undecided: Undecided | None = None
        # Kept, so that no address is used twice.
        self.launched: list[Native] = []
        self.call: Call | None = None
        self.result: Any = None
        self.runner = _core.TritonRunner(MOST_ACCESSES if is_enlarged else None)

    def __call__(self, call: Call, action: Callable[[], Any]) -> Any:
        self.call = call
        with intercepting(self.launch):
            try:
                self.result = touching_little(action) if self.is_enlarged else action()
            except TooLarge as error:
                self.declined = str(error)
                raise
        return self.result

    def launch(self, launch: Launch) -> None:
        try:
            made = native(launch)
        except Exception as error:
            # The interpreter takes Python that the compiler does not.
            if not (isinstance(error, _core.Unsupported) or launch.is_interpreted):
                raise
            return self.interpret(launch, reason_of(error))
        if not made.is_on_host:
            self.unchecked[f"{launch.name}, which ran on a GPU"] += 1
            launch.run_as_usual()
            return None
        self.launched.append(made)
        try:
            if self.is_enlarged and math.prod(launch.grid) > MOST_PROGRAMS:
                raise _core.TooManyAccesses
            finding = self.runner.run(made.launch, self.tolerated)
        except _core.Unsupported as error:
            return self.interpret(launch, reason_of(error))
        except _core.TooManyAccesses:
            self.is_hopeless = True
            raise TooLarge(f"the work of {launch.name} grows with the pool") from None
        self.checked += 1
        if finding is not None:
            self.finding = self.finding or finding
            raise Stopped
        return None

    def interpret(self, launch: Launch, reason: str) -> None:
        if self.is_enlarged:
            raise TooLarge(f"{launch.name} needs Triton's interpreter")
        self.unchecked[f"{launch.name}, which ran in Triton's interpreter: {reason}"] += 1
        if launch.is_interpreted:
            launch.interpret()
            return
        try:
            interpret(launch, reason)
        except Undecided as error:
            self.undecided = error
            raise Stopped from None


def reason_of(error: Exception) -> str:
    if isinstance(error, _core.Unsupported):
        return one_line(error)
    return f"it does not compile ({type(error).__name__})"


def trouble_at(finding: _core.TritonFinding) -> Trouble:
    text = printable(finding.detail + source_lines(finding.file, finding.line))
    return Trouble(text, place=printable(f"{PurePath(finding.file).name}:{finding.line}"))


class OnExecutor:
    def __init__(self, may_race: bool) -> None:
        self.tolerated = {RACE} if may_race else set()
        self.last: Attempt | None = None
        self.hopeless = ""

    def run(self, call: Callable[[Around], Outcome], is_enlarged: bool) -> Outcome:
        if is_enlarged and self.hopeless:
            return Outcome(declined=self.hopeless)
        first = Attempt(self.tolerated, is_enlarged)
        outcome = self.outcome_of(call, first)
        finding = first.finding
        if finding is None:
            return outcome
        hazard = (finding.rule, trouble_at(finding))
        if is_enlarged:
            return Outcome(trouble=hazard)
        again = Attempt(TOLERABLE, is_enlarged)
        outcome = self.outcome_of(call, again)
        if (last := again.finding) is None:
            return replace(outcome, hazard=hazard)
        if last.rule == OVERFLOW and last.is_in_storage:
            words, rule = "it uses the wrong element", "KERNEL-1"
        else:
            words, rule = "it reaches memory that it does not own, so it may crash", "KERNEL-3"
        return Outcome(trouble=(rule, trouble_at(last)._replace(text=words)), hazard=hazard)

    def outcome_of(self, call: Callable[[Around], Outcome], attempt: Attempt) -> Outcome:
        self.last = attempt
        try:
            outcome = call(attempt)
        except OSError:
            if not attempt.is_enlarged:
                raise
            return Outcome(declined="the system maps no such memory")
        if attempt.undecided is not None:
            raise attempt.undecided
        if attempt.is_hopeless:
            self.hopeless = attempt.declined
        if attempt.is_enlarged and outcome.trouble is not None and outcome.trouble[1].kind:
            return Outcome(declined=attempt.declined or f"it raises {outcome.trouble[1].kind}")
        return replace(
            outcome, checked_launches=attempt.checked, unchecked_launches=dict(attempt.unchecked)
        )

    def writer_of(self, memory: int, offset: int) -> str:
        """Of a byte of the last call."""
        attempt = self.last
        if attempt is None or attempt.call is None or attempt.unchecked:
            return ""
        address = address_of(attempt.call, attempt.result, memory, offset)
        if address is None:
            return ""
        writer = attempt.runner.writer_at(address)
        if writer is None:
            return "  no Triton kernel wrote there"
        file, line, program = writer
        place = f"{PurePath(file).name}:{line}, program {tuple(program)}"
        return printable(f"  written at {place}{source_lines(file, line)}")


def address_of(call: Call, result: Any, memory: int, offset: int) -> int | None:
    view = call.case.memories[memory].views[0]
    values = result if isinstance(result, tuple | list) else [result]
    if view not in call.to_return or len(values) != len(call.to_return):
        return int(call.raws[memory].data_ptr()) + offset
    returned = values[call.to_return.index(view)]
    if isinstance(returned, torch.Tensor) and returned.is_contiguous():
        return int(returned.data_ptr()) + offset - view.offset
    return None if returned is not None else int(call.raws[memory].data_ptr()) + offset
