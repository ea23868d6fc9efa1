"""What the search's domains call, and how a subject is named on the command line."""

import abc
import ast
import functools
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kvproof import _core
from kvproof._subjects.running import name_of, printable


class Named(NamedTuple):
    """A `--subject`. Only a worker imports it."""

    text: str

    def resolve(self) -> Any:
        # What an engine prints must not get into the report.
        os.dup2(2, 1)
        module, _, name = self.text.rpartition(":")
        if not module.endswith(".py"):
            sys.path.insert(0, str(Path.cwd()))
            return pkgutil.resolve_name(self.text)
        return functools.reduce(getattr, name.split("."), module_in(Path(module)))


def module_in(file: Path) -> Any:
    """The file may have any name, even that of another module."""
    file = file.resolve(strict=True)
    sys.path.insert(0, str(file.parent))
    name = file.stem if file.stem.isidentifier() and file.stem not in sys.modules else "__subject__"
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} cannot be imported")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def value_of(text: str) -> Any:
    """Of a `--set`: a number, a truth value, some numbers with commas, or else a name."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def text_of(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


class Subject(abc.ABC):
    """A callable with its settings. It is sent to a worker whole."""

    under_sanitizer = False
    folder: Path | None = None  # In a worker: one that lasts as long as the check.
    replay_flags: Sequence[bytes] = ()

    def __init__(self, target: Callable[..., Any] | Named) -> None:
        self.target = target
        self.name = printable(target.text) if isinstance(target, Named) else name_of(target)

    @property
    def function(self) -> Callable[..., Any]:
        if isinstance(self.target, Named):
            raise RuntimeError(f"{self.name} is not loaded")
        return self.target

    def resolve(self) -> None:
        if isinstance(self.target, Named):
            self.target = self.target.resolve()
        if not callable(self.target):
            raise TypeError(f"{self.name} cannot be called")

    def environment(self) -> dict[str, str]:
        """Of its worker."""
        return dict(os.environ)

    def settings(self) -> dict[str, str]:
        """Those that a saved case needs, as `--set` takes them."""
        return {}

    @abc.abstractmethod
    def domain(self) -> _core.Domain: ...
