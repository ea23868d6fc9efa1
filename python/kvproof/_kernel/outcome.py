"""What comes of one call of a kernel. `Observation` in properties/kernel/case.h has the same."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kvproof._kernel.harness import Call
from kvproof._subjects.trouble import Trouble

# Makes the call of the subject, which is its second argument, and returns the result.
Around = Callable[[Call, Callable[[], Any]], Any]


@dataclass(frozen=True)
class Outcome:
    segments: Sequence[Sequence[bytes]] = ()
    trouble: tuple[str, Trouble] | None = None  # With its rule.
    declined: str = ""
    checked_launches: int = 0
    unchecked_launches: Mapping[str, int] = field(default_factory=dict)
    hazard: tuple[str, Trouble] | None = None
    asked: Sequence[str] = ()
