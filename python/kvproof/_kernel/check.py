"""`check_kernel`."""

import functools
import os
from collections.abc import Callable
from typing import Any, Literal

from kvproof import _core
from kvproof._kernel import reproducer as _kernel_reproducer
from kvproof._kernel.conventions import Conventions, plain_fields
from kvproof._kernel.harness import Call, Case, WrongReturn
from kvproof._outcomes import Failure, Report
from kvproof._reproducers.writing import write_reproducer
from kvproof._subjects.running import Trouble, attempt, name_of, seconds, whole_number
from kvproof._subjects.worker import runner

DETECTORS = {
    "zones": "poisoned zones (a read that is discarded needs another `detector`)",
    "guard-pages": "guard pages, before and after each array",
    "compute-sanitizer": "compute-sanitizer's memcheck",
}
DEFAULT_TIMEOUT = 60


def run_case(
    subject: Callable[..., Any], device: str | None, guard_pages: bool, case: Case
) -> list[list[bytes]] | Trouble:
    for guard_before in (False, True) if guard_pages else (True,):
        try:
            call = Call(subject, case, device, guard_before)
        except TypeError as error:
            raise TypeError(f"{name_of(subject)}: {error}") from None
        result = attempt(functools.partial(subject, **call.arguments))
        if isinstance(result, Trouble):
            return result
    try:
        return call.segments_after(result)
    except WrongReturn as error:
        return Trouble(str(error), is_wrong_return=True)


def check_kernel(
    kernel: str,
    subject: Callable[..., Any],
    conventions: Conventions | None = None,
    *,
    device: object = None,
    cases: int = 200,
    seed: int = 0,
    detector: Literal["zones", "guard-pages", "compute-sanitizer"] = "zones",
    timeout: float | None = None,
    shrink_seconds: float = 60,
    reproducer: str | os.PathLike[str] | None = None,
) -> Report:
    """Tests one kernel against its contract, and raises `Failure` with the smallest wrong case.

    Args:
        kernel: The contract, such as "slot_mapping". docs/your-kernel.md lists them.
        subject: Gets the arguments that it names. It returns the outputs that it does not name.
        conventions: What the subject may expect of its input.
        device: None for numpy arrays, or a torch device.
        cases: How many to run. The same `seed` gives the same ones.
        detector: How stray accesses are looked for. All but "zones" imply a `timeout`.
        timeout: Seconds for one case. With it the subject runs in a worker process, so that a
            hang, a crash or a GPU fault is a failure like any other.
        shrink_seconds: After this long, a failure is reported as small as it is by then.
        reproducer: Where to write a failure as a pytest that needs no kvproof.
    """
    __tracebackhide__ = True
    device_name = None if device is None else str(device)
    on_host = device_name in (None, "cpu")
    if detector not in DETECTORS:
        raise ValueError(f"detector must be one of {', '.join(DETECTORS)}, not {detector!r}")
    if detector == ("compute-sanitizer" if on_host else "guard-pages"):
        raise ValueError(f"{detector} cannot watch arrays on {device_name or 'the host'}")
    if detector != "zones" and timeout is None:
        timeout = DEFAULT_TIMEOUT
    guard_pages = detector == "guard-pages"
    run_one = functools.partial(run_case, subject, device_name, guard_pages)
    with runner(run_one, subject, timeout, detector == "compute-sanitizer") as run:
        rule, text, reached, failing = _core.check_kernel(
            kernel,
            run,
            name_of(subject),
            DETECTORS[detector],
            plain_fields(conventions or Conventions()),
            whole_number("cases", cases, 1),
            whole_number("seed", seed, 0, 2**64 - 1),
            detector == "zones",
            seconds("shrink_seconds", shrink_seconds),
        )
    if failing is None:
        return Report(text, reached)
    if reproducer is not None:
        test = _kernel_reproducer.test_source(kernel, failing, device_name, guard_pages)
        text += write_reproducer(reproducer, text, subject, _kernel_reproducer, test)
    raise Failure(text, rule)
