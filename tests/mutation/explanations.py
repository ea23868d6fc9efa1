"""Reads why each known survivor survives."""

import re
from dataclasses import dataclass
from pathlib import Path

from mutation.program import MutationError

# Whether a mutant of each kind changes nothing that valid use could observe.
IS_EQUIVALENT = {"same": True, "cost": True, "guard": False, "gpu": False, "missed": False}

_ENTRY = re.compile(rf"(\S+\n- .*\n\+ .*)\n({'|'.join(IS_EQUIVALENT)}): (\S.*)")


@dataclass(frozen=True)
class Explanation:
    kind: str
    reason: str


def read_explanations(file: Path) -> dict[str, Explanation]:
    """By the name of the mutant."""
    explanations = {}
    for paragraph in re.split(r"\n{2,}", file.read_text().strip()):
        if paragraph.startswith("#"):
            continue
        entry = _ENTRY.fullmatch(paragraph)
        if entry is None:
            raise MutationError(
                f"{file}: expected a file, a '- ' line, a '+ ' line and 'KIND: reason', with a "
                f"kind among {', '.join(IS_EQUIVALENT)}; found:\n{paragraph}"
            )
        explanations[entry[1]] = Explanation(entry[2], entry[3])
    return explanations
