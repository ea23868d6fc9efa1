"""Calls a subject so that what goes wrong in it becomes a result."""

import functools
import inspect
import math
import operator
import re
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from kvproof._subjects.devices import wait_for_gpu

T = TypeVar("T")

MOST_ERROR_LINES = 12
MOST_ERROR_LETTERS = 2000


class Trouble(NamedTuple):
    text: str
    is_wrong_return: bool = False
    is_fatal: bool = False  # This process can run nothing more.


def printable(text: str) -> str:
    """Escapes what a terminal or a source file would act on."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def excerpt(text: str) -> str:
    lines = printable(text[:MOST_ERROR_LETTERS]).strip().splitlines()
    return "\n    ".join(lines[:MOST_ERROR_LINES])


def innermost(subject: Any) -> Any:
    return innermost(subject.func) if isinstance(subject, functools.partial) else subject


def name_of(subject: object) -> str:
    """With its place, which is all that tells one lambda from another."""
    inner = inspect.unwrap(innermost(subject))
    name = getattr(inner, "__name__", type(inner).__name__)
    code = getattr(inner, "__code__", None)
    place = f" ({code.co_filename.rpartition('/')[2]}:{code.co_firstlineno})" if code else ""
    return printable(name + place)


def whole_number(name: str, value: int, least: int, most: int = 2**31 - 1) -> int:
    if not hasattr(value, "__index__") or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return operator.index(value)


def seconds(name: str, value: float) -> float:
    """`math.inf` is as good as ten days, which every clock can hold."""
    if math.isnan(value) or value < 0:
        raise ValueError(f"{name} must be a number of seconds, not {value!r}")
    return min(float(value), 10 * 86400.0)


def gpu_is_lost() -> bool:
    """After an illegal address, a GPU fails every call until the process ends."""
    try:
        wait_for_gpu()
    except RuntimeError:
        return True
    return False


def trouble_of(error: BaseException) -> Trouble:
    text = f"it raised {type(error).__name__}: {excerpt(str(error))}"
    frames = traceback.extract_tb(error.__traceback__)
    ours = re.compile(re.escape(__file__.rsplit("/", 2)[0]) + r"(/engines)?/_[\w/]+\.py")
    theirs = [frame for frame in frames if not ours.fullmatch(frame.filename)]
    for frame in theirs[:1] + theirs[1:][-1:]:
        text += printable(f"\n    at {frame.filename}:{frame.lineno}, in {frame.name}")
    return Trouble(text, is_fatal=gpu_is_lost())


def attempt(action: Callable[[], T]) -> T | Trouble:
    """Also waits for the GPU, where a fault shows late."""
    try:
        result = action()
        wait_for_gpu()
    except (Exception, SystemExit) as error:
        return trouble_of(error)
    return result
