"""Tells an engine whose API has moved from one that has a bug."""

import contextlib
import functools
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from kvproof._manager.shim import Misfit

Class = TypeVar("Class", bound=type)

NAME_ERRORS = (AttributeError, ImportError, TypeError)


class Engine:
    def __init__(self, package: str, tested_version: str) -> None:
        self.package = package
        self.tested_version = tested_version

    def moved(self, error: Exception) -> str:
        version = getattr(sys.modules.get(self.package), "__version__", "unknown")
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if frame.filename.endswith(f"engines/{self.package}.py")]
        return (
            f"{self.package}'s API seems to have moved: the adapter is for {self.tested_version}, "
            f"and this is {version}. Copy the adapter and mend this line, or install that version."
            f"\n  {ours[-1].filename}:{ours[-1].lineno}: {type(error).__name__}: {error}"
        )

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            if not (error.name or "").startswith(f"{self.package}."):
                raise
            raise ImportError(self.moved(error)) from error

    def guarded(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*arguments: Any, **keywords: Any) -> Any:
            try:
                return method(*arguments, **keywords)
            except NAME_ERRORS as error:
                # One that the engine's own code raises is the engine's mistake.
                deepest = traceback.extract_tb(error.__traceback__)[-1]
                if isinstance(error, Misfit) or deepest.filename != method.__code__.co_filename:
                    raise
                raise Misfit(self.moved(error)) from error

        return call

    def adapter(self, cls: Class) -> Class:
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            if name in vars(cls):
                setattr(cls, name, self.guarded(method))
        return cls
