"""What `check_kernel`, `check_manager` and `check_pipeline` share."""

import os
from collections.abc import Callable
from typing import NamedTuple

from kvproof import _core
from kvproof._outcomes import Failure, Report, Undecided
from kvproof._subjects.running import printable, seconds, whole_number
from kvproof._subjects.subject import Subject
from kvproof._subjects.worker import Worker

File = str | os.PathLike[str]


class Budget(NamedTuple):
    cases: int | None
    operations: int | None
    seed: int
    timeout: float | None  # Without one, the subject runs in this process.
    shrink_seconds: float
    out: bytes
    replay: bytes
    seconds: float | None = None
    known: bytes = b""  # A file of known causes.


class Found(NamedTuple):
    """A failure, for whoever writes its reproducer."""

    conclusion: _core.Conclusion
    text: str
    trouble: str | None  # "hang", "crash", or an exception's class.


def budget_of(
    *,
    cases: int | None = None,
    operations: int | None = None,
    seed: int,
    timeout: float | None,
    shrink_seconds: float,
    out: File | None,
    replay: File | None,
) -> Budget:
    return Budget(
        cases,
        operations,
        whole_number("seed", seed, 0, 2**64 - 1),
        None if timeout is None else seconds("timeout", timeout),
        seconds("shrink_seconds", shrink_seconds),
        os.fsencode(out or ""),
        os.fsencode(replay or ""),
    )


def require_saved_settings(subject: Subject, file: bytes) -> None:
    """Under other settings a case is another case, and may pass. Where it runs may differ."""
    saved, own = _core.saved_settings(file), subject.settings()
    for name in sorted({*saved, *own} - {"device", "detector"}):
        if saved.get(name) != own.get(name):
            then, now = (one.get(name, "the default") for one in (saved, own))
            raise ValueError(
                printable(f"{os.fsdecode(file)} was saved with {name} of {then}, not {now}")
            )


def check(
    subject: Subject, budget: Budget, reproduce: Callable[[Found], str] | None = None
) -> Report:
    """`reproduce` returns lines to add to a failure's text."""
    __tracebackhide__ = True
    domain = subject.domain()
    if budget.replay:
        require_saved_settings(subject, budget.replay)
    worker = None if budget.timeout is None else Worker(subject)
    conclusion = _core.conclude(domain, worker, budget)
    text = conclusion.text.decode(errors="replace")
    if conclusion.is_undecided:
        raise Undecided(text)
    if not conclusion.rule:
        return Report(text, conclusion.reached)
    if reproduce is not None:
        has_crashed = worker is not None and conclusion.trouble in worker.crashes
        text += reproduce(
            Found(conclusion, text, "crash" if has_crashed else conclusion.trouble or None)
        )
    raise Failure(text, conclusion.rule, file=os.fsdecode(conclusion.file) or None)
