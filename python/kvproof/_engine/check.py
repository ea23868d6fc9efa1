"""`check_engine`, and the same for the command."""

import os
import shlex
from collections.abc import Mapping, Sequence

from kvproof import _core
from kvproof._engine.deployment import Deployment
from kvproof._engine.questions import Question
from kvproof._outcomes import Report, Undecided
from kvproof._subjects import running
from kvproof._subjects.checking import File, budget_of, check
from kvproof._subjects.worker import Worker

DEFAULT_SECONDS = 60
MOST_ANSWER_SECONDS = 3600


def check_engine(
    argv: str | Sequence[str | os.PathLike[str]],
    *,
    gpu: str = "h100",
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    known: File | None = None,
    strict_drafts: bool = False,
    timeout: float = 60,
    shrink_seconds: float = 30,
    out: File | None = "failures",
    replay: File | None = None,
) -> Report:
    """Runs an engine as it is deployed, with no GPU and no weights, on random histories.

    Args:
        argv: Its command, as in `["vllm", "serve", MODEL, ...]`. A text is split into words, and
            is never given to a shell.
        gpu: The card that the engine believes it has: "h100", "b200" or "mi300x".
        seconds: How long to go on, from the first step. Without it or `steps`, a minute.
        steps: Stop after at least so many steps.
        seed: The same seed makes the same histories.
        known: A file of causes to pass over, one a line.
        strict_drafts: Fail also for a fault that harms only drafts.
        timeout: After so many seconds, one step is a hang.
        shrink_seconds: The most for shrinking a failure.
        out: The folder in which a failing history is saved, or None.
        replay: A saved history, to run in place of the random ones.

    Raises:
        Failure: With the rule, and the smallest history found.
        Undecided: If this deployment cannot be checked.
    """
    __tracebackhide__ = True
    words = shlex.split(argv) if isinstance(argv, str) else [os.fspath(word) for word in argv]
    budget = budget_of(
        operations=None if steps is None else running.whole_number("steps", steps, 1),
        seed=seed,
        timeout=timeout,
        shrink_seconds=shrink_seconds,
        out=out,
        replay=replay,
    )
    if seconds is not None or steps is None:
        budget = budget._replace(
            seconds=running.seconds("seconds", DEFAULT_SECONDS if seconds is None else seconds)
        )
    budget = budget._replace(known=os.fsencode(known or ""))
    return check(Deployment(words, gpu, fails_on_drafts=strict_drafts), budget)


def of_flags(
    command: list[bytes],
    gpu: bytes,
    saved: Mapping[str, str] | None,
    is_typed: bool,
    is_strict: bool,
) -> Deployment:
    words, card = list(map(os.fsdecode, command)), os.fsdecode(gpu) or "h100"
    return Deployment(words, card, saved, is_typed=is_typed, fails_on_drafts=is_strict)


def hosted(subject: Deployment) -> tuple[_core.Domain, Worker]:
    return subject.domain(), Worker(subject)


def ask(subject: Deployment, question: str, about: bytes) -> str:
    """In a worker, as that has the deployment's environment."""
    worker = Worker(Question(subject, question, about))
    try:
        answer = worker.call(b"", MOST_ANSWER_SECONDS)
    finally:
        worker.close()
    if not isinstance(answer, bytes):
        raise Undecided(answer.text)
    return answer.decode()
