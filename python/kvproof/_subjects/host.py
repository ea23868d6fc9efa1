"""Keeps a campaign's `--subject` in a worker. The campaign's own process never imports it."""

import functools
import os
import pkgutil
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kvproof._manager.check import run_history, verdict_of
from kvproof._subjects.pickling import pickled
from kvproof._subjects.running import Trouble, printable, seconds
from kvproof._subjects.worker import MOST_LOAD_SECONDS, Worker


def factory_named(subject: str) -> Any:
    module, _, name = subject.rpartition(":")
    folder = Path.cwd()
    if module.endswith(".py"):
        file = Path(module).resolve(strict=True)
        folder, module = file.parent, file.stem
    sys.path.insert(0, str(folder))
    return pkgutil.resolve_name(f"{module}:{name}")


def load(subject: str) -> Callable[[str | None], Any]:
    # What an engine prints must not get into the report.
    os.dup2(2, 1)
    run = functools.partial(run_history, factory_named(subject))
    # Building one may import much, which is not to count against a history's time.
    run(None)
    return run


class Loading:
    """Is unpickled as the loaded subject."""

    def __init__(self, subject: str) -> None:
        self.subject = subject

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.subject,)


def kind_of_trouble(call: str, detail: str) -> str:
    """Without messages and line numbers, which would give one bug many causes."""
    if detail.startswith("it did not return"):
        return "hang"
    if ended := re.match(r"its process ended: (.*)", detail):
        innermost = re.search(r'File ".*", line \d+ in (\w+)', detail)
        return ended[1] + (f" in {innermost[1]}" if innermost else "")
    raised = re.search(r"it raised (\w+)", detail)
    functions = re.findall(r"^ +at .*, in (\w+)$", detail, re.MULTILINE)
    return f"{raised[1]} in {functions[-1] if functions else call}" if raised else call


def one_line(error: BaseException) -> str:
    return printable(" ".join(str(error).split())) or type(error).__name__


class Host:
    def __init__(self, subject: bytes) -> None:
        self.folder = tempfile.TemporaryDirectory()
        payload = pickled(Loading(os.fsdecode(subject)), None)
        self.worker = Worker(payload, MOST_LOAD_SECONDS, False, Path(self.folder.name, "log"))

    def load(self) -> Any:
        declaration = self.worker.run(None)
        if isinstance(declaration, Trouble):
            raise RuntimeError(f"it builds no manager: {declaration.text}")
        return declaration

    def run(self, history: str, timeout: float) -> tuple[Any, str]:
        self.worker.timeout = seconds("--timeout", timeout)
        verdict = verdict_of(self.worker.run(history))
        rule, call, detail, *_ = verdict
        return verdict, kind_of_trouble(call, detail) if rule == "MGR-10" else ""

    def interrupt(self) -> None:
        self.worker.kill()

    def close(self) -> None:
        self.worker.close()
        self.folder.cleanup()
