"""What an engine raises, as a failure."""

import traceback
from pathlib import PurePath

from kvproof._outcomes import Failure, Undecided
from kvproof._subjects.running import excerpt, printable
from kvproof._subjects.trouble import PACKAGE, Frame, Trouble, first_named

MOST_SHOWN_FRAMES = 3


def as_a_failure(error: BaseException) -> tuple[str, Trouble]:
    """Raises Undecided if it is kvproof that cannot go on."""
    rule, trouble = rule_and_trouble(error)
    if isinstance(error, Undecided):
        raise Undecided(str(error))
    frames = list(traceback.walk_tb(error.__traceback__))
    is_ours = PurePath(frames[-1][0].f_code.co_filename).is_relative_to(PACKAGE)
    if is_ours and isinstance(error, AttributeError | TypeError):
        raise Undecided(f"kvproof does not fit this release: {trouble.text}")
    return rule, trouble


def rule_and_trouble(error: BaseException) -> tuple[str, Trouble]:
    """The rule is empty unless a checked kernel broke one."""
    if isinstance(error, Failure):
        detail = "\n".join(line.removeprefix("  ") for line in str(error).splitlines()[1:])
        kernel = detail.partition(":")[0].removeprefix("in ")
        return error.invariant, Trouble(detail, place=f"{PurePath(error.file or '').name}:{kernel}")
    walked = traceback.walk_tb(error.__traceback__)
    frames = [Frame(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in walked]
    # Libraries raise on behalf of whoever called them.
    theirs = [
        frame
        for frame in frames
        if not {"torch", "numpy", "triton"} & set(PurePath(frame.file).parts)
    ]
    shown = theirs[::-1][:MOST_SHOWN_FRAMES]
    kind = printable(type(error).__name__)
    text = f"it raised {kind}: {excerpt(str(error))}" + "".join(map(str, shown))
    return "", Trouble(
        text, kind, first_named(shown), PurePath(shown[0].file).name if shown else ""
    )


class NotedErrors:
    """Stands for `rule_and_trouble`, and keeps the first error, for which a start may concede."""

    first: BaseException | None = None

    def __call__(self, error: BaseException) -> tuple[str, Trouble]:
        if self.first is None:
            self.first = error
        return rule_and_trouble(error)
