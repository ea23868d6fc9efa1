"""Finds members of an adapter that were meant to be the protocol's, and so would never be used."""

import functools
import inspect
from collections.abc import Collection, Iterator
from types import CodeType
from typing import Any

from kvproof._spelling import is_slip, nearest
from kvproof.managers import Adapter, Declaration, ManagerAdapter, OptionalCalls, SchedulerAdapter

CALLS = {
    name: method
    for protocol in (Adapter, ManagerAdapter, SchedulerAdapter, OptionalCalls)
    for name, method in vars(protocol).items()
    if inspect.isfunction(method) and not name.startswith("_")
}
MEMBERS = ("declaration", *CALLS)


@functools.cache
def members_like(name: str) -> list[str]:
    if name.startswith("_") or name in MEMBERS:
        return []
    return [member for member in MEMBERS if is_slip(name, member)]


def namespaces(adapter: object) -> list[Any]:
    """In the order in which an attribute is looked up."""
    return [getattr(adapter, "__dict__", {}), *map(vars, type(adapter).__mro__)]


def hides(adapter: object, typed: str, meant: str) -> bool:
    """Whether `typed` would have been the one in use, had it been spelt right."""
    for names in namespaces(adapter):
        if typed in names or meant in names:
            return meant not in names
    return False


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
        elif isinstance(constant, str):
            yield constant


def is_helper(adapter: object, name: str) -> bool:
    """Whether another of the adapter's methods mentions it."""
    others = [one for names in namespaces(adapter) for key, one in names.items() if key != name]
    functions: list[Any] = [
        one.fget if isinstance(one, property) else one
        for one in others
        if isinstance(one, property | staticmethod | classmethod) or inspect.isfunction(one)
    ]
    codes = (getattr(inspect.unwrap(one), "__code__", None) for one in functions if one)
    return any(name in names_in(code) for code in codes if code)


def could_serve_as(adapter: object, typed: str, meant: str) -> bool:
    member = inspect.getattr_static(adapter, typed, None)
    if meant == "declaration":
        return isinstance(member, Declaration | property)
    if not callable(member) and not isinstance(member, classmethod):
        return False
    _, *arguments = inspect.signature(CALLS[meant]).parameters
    try:
        inspect.signature(getattr(adapter, typed)).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def suggestion(adapter: object, missing: Collection[str]) -> str:
    """To end a message with. The adapter is refused anyway, so a weaker likeness will do."""
    own = [name for name in dir(adapter) if not name.startswith("_") and name not in MEMBERS]
    for meant in missing:
        candidates = [name for name in own if could_serve_as(adapter, name, meant)]
        if typed := nearest(meant, candidates, 0.8):
            return f'. It has "{typed}"; did you mean "{meant}"?'
    return ""


def misspelling(adapter: object, in_use: Collection[str]) -> tuple[str, str] | None:
    """A name that the adapter has, and the member in use that it should be."""
    for typed in dir(adapter):
        for meant in members_like(typed):
            if (
                meant in in_use
                and hides(adapter, typed, meant)
                and could_serve_as(adapter, typed, meant)
                and not is_helper(adapter, typed)
            ):
                return typed, meant
    return None
