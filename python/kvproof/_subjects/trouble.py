"""What goes wrong in a subject, as data: its kind, and its place in the subject's own code."""

import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import NamedTuple, TypeVar

from kvproof._subjects.devices import wait_for_gpu
from kvproof._subjects.running import excerpt, printable

T = TypeVar("T")

PACKAGE = PurePath(__file__).parents[1]


class Trouble(NamedTuple):
    text: str
    kind: str = ""  # An exception's class, how a process ended, or "hang".
    function: str = ""
    place: str = ""
    is_fatal: bool = False  # This process can run nothing more.

    @property
    def words(self) -> str:
        """What a cause says of it. Messages are left out, as they would give one bug many."""
        return f"{self.kind} in {self.function}" if self.function else self.kind


class Frame(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return printable(f"\n  at {self.file}:{self.line}, in {self.function}")

    @property
    def short_name(self) -> str:
        return printable(f"{PurePath(self.file).name}:{self.function}")

    @property
    def is_the_subjects(self) -> bool:
        """The adapters for engines are, unlike the package's private modules."""
        path = PurePath(self.file)
        if not path.is_relative_to(PACKAGE):
            return not self.file.startswith("<frozen ") and path.name != "runpy.py"
        return not any(part.startswith("_") for part in path.relative_to(PACKAGE).parts)


def first_named(frames: Sequence[Frame]) -> str:
    """A lambda or a comprehension has no name."""
    return next((frame.function for frame in frames if frame.function.isidentifier()), "")


def is_skip(error: BaseException) -> bool:
    pytest = sys.modules.get("pytest")
    return pytest is not None and isinstance(error, pytest.skip.Exception)


def is_the_callers(error: BaseException) -> bool:
    """Ctrl-C and `pytest.skip()` say nothing of the subject."""
    return isinstance(error, KeyboardInterrupt) or is_skip(error)


def gpu_is_lost() -> bool:
    """After an illegal address, a GPU fails every call until the process ends."""
    try:
        wait_for_gpu()
    except RuntimeError:
        return True
    return False


def trouble_of(error: BaseException) -> Trouble:
    theirs = []
    for running, line in traceback.walk_tb(error.__traceback__):
        code = running.f_code
        frame = Frame(code.co_filename, line or code.co_firstlineno, code.co_name)
        # Counted from its function, a line keeps its place when others are edited.
        if frame.is_the_subjects:
            theirs.append((frame, f"{frame.short_name}+{frame.line - code.co_firstlineno}"))
    shown = theirs[:1] + theirs[1:][-1:]
    kind = printable(type(error).__name__)
    is_fatal = gpu_is_lost()
    return Trouble(
        f"it raised {kind}: {excerpt(str(error))}" + "".join(str(frame) for frame, _ in shown),
        kind,
        first_named([frame for frame, _ in reversed(shown)]),
        # A GPU's fault is raised by whichever call comes next.
        "" if is_fatal else " > ".join(place for _, place in shown),
        is_fatal,
    )


def attempt(action: Callable[[], T]) -> T | Trouble:
    """Also waits for the GPU, where a fault shows late."""
    try:
        result = action()
        wait_for_gpu()
    except BaseException as error:
        if is_the_callers(error):
            raise
        return trouble_of(error)._replace(function="")
    return result
