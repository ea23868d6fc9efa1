"""Stands in for the libraries of compiled kernels, which need a card even to be imported.

An engine can import them, derive from them and call them. Nothing is computed.
"""

import importlib.abc
import importlib.machinery
import itertools
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

NEAR_FRAMES = 2
_callers: set[types.CodeType] = set()
_last_called = [""]
watchers: list[Callable[[str], None]] = []  # Each is told the name of whatever is called.


class Absent(type):
    """Each name in such a library. It is a class, so that it can also be a base or a type."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or not vars(cls).get("is_absent"):
            raise AttributeError(name)
        setattr(cls, name, absent(f"{cls.__name__}.{name}"))
        return getattr(cls, name)

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        if not vars(cls).get("is_absent"):
            return super().__call__(*arguments, **options)
        _callers.update(
            frame.f_code
            for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe(1)), NEAR_FRAMES)
        )
        _last_called[0] = cls.__name__
        for watcher in watchers:
            watcher(cls.__name__)
        if cls.__name__.endswith(("size", "bytes")):
            return 1
        is_decorating = len(arguments) == 1 and isinstance(arguments[0], types.FunctionType)
        return arguments[0] if is_decorating else cls

    def __get_pydantic_core_schema__(cls, *_: object) -> dict[str, str]:
        return {"type": "any"}

    def __getitem__(cls, _: object) -> Any:
        return cls

    def __iter__(cls) -> Iterator[Any]:
        return iter((cls, cls))

    def __enter__(cls) -> Any:
        return cls

    def __exit__(cls, *_: object) -> None:
        pass


def absent(name: str) -> Any:
    return Absent(name, (), {"is_absent": True, "__init__": lambda *_, **__: None})


def may_have_caused(error: BaseException) -> bool:
    """Whether it comes from a function that has had an answer from a stand-in."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    holds_one = (
        any(isinstance(value, Absent) for value in frames[-1].f_locals.values())
        if frames
        else False
    )
    return (
        holds_one
        or "Absent" in str(error)
        or any(frame.f_code in _callers for frame in frames[-NEAR_FRAMES:])
    )


def blamed_for(error: BaseException) -> str:
    """The function that was last stood in for, if the error speaks of such an answer."""
    return _last_called[0] if "Absent" in str(error) else ""


class _Module(types.ModuleType):
    __version__ = "999.0"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, absent(f"{self.__name__}.{name}"))
        return getattr(self, name)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, pattern: str) -> None:
        self.pattern = re.compile(rf"({pattern})(\..*)?")

    def find_spec(
        self, name: str, *_: object, **__: object
    ) -> importlib.machinery.ModuleSpec | None:
        if not self.pattern.fullmatch(name):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        pass


def stand_in_for_modules(patterns: Sequence[str]) -> None:
    sys.meta_path.insert(0, _Finder("|".join(patterns)))


def stand_in_for_operators(pattern: str) -> None:
    """For the namespaces under `torch.ops` that such a library would have filled."""
    usual_space, register = type(torch.ops).__getattr__, torch.library.register_fake

    def space(operators: Any, name: str) -> Any:
        if not re.fullmatch(pattern, name):
            return usual_space(operators, name)
        setattr(operators, name, _Module(f"torch.ops.{name}"))
        return getattr(operators, name)

    def register_fake(operator: Any, *arguments: Any, **options: Any) -> Any:
        if re.fullmatch(pattern, str(operator).partition("::")[0]):
            return lambda function: function
        return register(operator, *arguments, **options)

    type(torch.ops).__getattr__, torch.library.register_fake = space, register_fake
