"""What became of each kernel's launches, and the summary of it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from kvproof._pytest.limits import Limit
from kvproof._subjects.running import printable

COLUMNS = (
    "launches",
    "run",
    "on GPU",
    "unchecked",
    "proved",
    "refuted",
    "accepted",
    "undecided",
    "skipped",
)
ALWAYS_SHOWN = ("launches", "run", "unchecked", "proved", "refuted", "undecided")


@dataclass
class Tally:
    counts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By kernel and column."""
    notes: dict[str, str] = field(default_factory=dict)
    """A line for each kind of thing that is not proved, with the first test that had it."""
    texts: list[str] = field(default_factory=list)
    """Of the proofs, for `-v`."""
    used_limits: set[str] = field(default_factory=set)
    stray_failures: list[str] = field(default_factory=list)
    """Of launches that were in no test."""
    left_out: int = 0

    def plain(self) -> dict[str, Any]:
        """As pytest-xdist can send it."""
        return vars(self) | {"counts": {name: dict(row) for name, row in self.counts.items()}}

    def add(self, other: dict[str, Any]) -> None:
        for name, row in other["counts"].items():
            self.counts[name].update(row)
        self.notes = other["notes"] | self.notes
        self.texts += other["texts"]
        self.used_limits |= other["used_limits"]
        self.stray_failures += other["stray_failures"]
        self.left_out += other["left_out"]

    def total(self, column: str) -> int:
        return sum(row[column] for row in self.counts.values())

    def table(self) -> list[str]:
        columns = [column for column in COLUMNS if column in ALWAYS_SHOWN or self.total(column)]
        rows = [["kernel", *columns]]
        rows += [
            [printable(name), *(f"{row[column]:,}" for column in columns)]
            for name, row in sorted(self.counts.items())
        ]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        return [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in rows
        ]

    def basis(self, most_launches: int, timeout: float) -> list[str]:
        """What the table's numbers rest on."""
        lines = [
            f"Each process proves up to {most_launches:,} different launches of a kernel, in every "
            f"autotune config, for up to {timeout:g} s each."
        ]
        if guessed := self.total("guessed"):
            lines.append(
                f"{guessed:,} of the {self.total('proved'):,} that are proved rest on guessed "
                "facts, which may allow less than your engine does. -v prints them."
            )
        return lines

    def lines(self, limits: list[Limit]) -> list[str]:
        """Those that follow the table."""
        lines = [f"{note}; first in {test}" for note, test in sorted(self.notes.items())]
        if self.left_out:
            lines.append(f"left out by no_kvproof: {self.left_out:,} launches")
        unused = [str(limit) for limit in limits if str(limit) not in self.used_limits]
        return [*map(printable, lines), *(f"accepted, but not found: {one}" for one in unused)]
