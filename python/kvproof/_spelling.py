"""Finds the name that was meant."""

import difflib
import functools
import inspect
import itertools
from collections.abc import Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def skeleton(name: str) -> str:
    """Without case, underscores and doubled letters."""
    return "".join(letter for letter, _ in itertools.groupby(name.lower().replace("_", "")))


def is_slip(typed: str, meant: str) -> bool:
    """Whether one letter after the first is added, dropped, changed or swapped with the next.

    This is strict enough to refuse a name that would otherwise be legal.
    """
    a, b = skeleton(typed), skeleton(meant)
    same = len(list(itertools.takewhile(bool, map(str.__eq__, a, b))))
    a, b = a[same:], b[same:]
    is_one_edit = a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]
    return typed != meant and same > 0 and is_one_edit


def nearest(typed: str, names: Iterable[str], likeness: float = 0.6) -> str | None:
    names = list(names)
    slips = [name for name in names if is_slip(typed, name)]
    return next(iter(slips or difflib.get_close_matches(typed, names, 1, likeness)), None)


def suggesting_fields(cls: type[T]) -> type[T]:
    """Makes a dataclass answer an unknown keyword with the nearest of its fields."""
    initialize = cls.__init__
    _, *fields = inspect.signature(initialize).parameters

    @functools.wraps(initialize)
    def checked(self: T, /, *arguments: Any, **keywords: Any) -> None:
        for typed in keywords:
            if typed not in fields and (meant := nearest(typed, fields)):
                raise TypeError(f'{cls.__name__} has no field "{typed}"; did you mean "{meant}"?')
        initialize(self, *arguments, **keywords)

    cls.__init__ = checked  # type: ignore[method-assign,assignment]
    return cls
