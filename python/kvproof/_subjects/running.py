"""Names a subject, keeps its text printable, and checks the numbers that a caller gives."""

import functools
import inspect
import math
import operator
from typing import Any

MOST_ERROR_LINES = 12
MOST_ERROR_LETTERS = 2000


def printable(text: str) -> str:
    """Escapes what a terminal or a source file would act on."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def excerpt(text: str) -> str:
    lines = printable(text[:MOST_ERROR_LETTERS]).strip().splitlines()
    return "\n  ".join(lines[:MOST_ERROR_LINES])


def one_line(error: BaseException) -> str:
    return printable(" ".join(str(error).split())) or type(error).__name__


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
