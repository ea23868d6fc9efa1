"""`check_manager`."""

import functools
import os
from typing import Any

from kvproof import _core
from kvproof._manager.shim import Factory, build
from kvproof._outcomes import Failure, Report
from kvproof._subjects.running import Trouble, name_of, seconds, whole_number
from kvproof._subjects.worker import runner


def run_history(factory: Factory, history: str | None) -> Any:
    """Without a history, returns the declaration."""
    if history is None:
        return build(factory, *_core.FIRST_LIMITS).declaration
    return _core.run_manager(factory, history)


def verdict_of(outcome: Any) -> Any:
    """Of what `run_history` returned in a worker, or of how that worker ended."""
    if isinstance(outcome, Trouble):
        return "MGR-10", "process", outcome.text, "", -1, {}, {}
    return outcome


def check_manager(
    factory: Factory,
    *,
    operations: int = 20_000,
    seed: int = 0,
    context_tokens: int = 0,
    live_requests: int = 0,
    pool_blocks: int = 0,
    timeout: float | None = None,
    shrink_seconds: float = 60,
    out: str | os.PathLike[str] | None = "failures",
    replay: str | os.PathLike[str] | None = None,
) -> Report:
    """Serves random histories through a cache manager, and raises `Failure`.

    Args:
        factory: Takes `kvproof.managers.Limits`, and returns an adapter around a new manager.
        operations: Admissions, extensions, forks and releases, over all random histories.
        context_tokens: Adds a history in which a request gets this long.
        live_requests: Adds one in which so many run together.
        pool_blocks: Adds one that overfills a pool of this size.
        timeout: Seconds for one history. With it, the manager runs in another process, where a
            crash or hang is a failure like any other.
        out: The folder for the history that fails.
        replay: Such a file, to run in place of all other histories.
    """
    __tracebackhide__ = True
    options = (
        whole_number("operations", operations, 0, 2**62),
        whole_number("seed", seed, 0, 2**64 - 1),
        whole_number("context_tokens", context_tokens, 0),
        whole_number("live_requests", live_requests, 0),
        whole_number("pool_blocks", pool_blocks, 0),
        seconds("shrink_seconds", shrink_seconds),
        os.fsencode(out or ""),
        os.fsencode(replay or ""),
    )
    with runner(functools.partial(run_history, factory), factory, timeout) as run:
        declaration = run(None)
        if isinstance(declaration, Trouble):
            raise RuntimeError(f"{name_of(factory)} builds no manager: {declaration.text}")
        rule, text, file, reached = _core.check_manager(
            lambda history: verdict_of(run(history)), name_of(factory), declaration, *options
        )
    if rule:
        raise Failure(text.decode(errors="replace"), rule, file=os.fsdecode(file) or None)
    return Report(text.decode(errors="replace"), reached)
