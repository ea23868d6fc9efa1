"""The rules of wiring, for one step on one rank, and the words of their failures."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kvproof._subjects.devices import to_numpy
from kvproof._wiring.memory import Memory
from kvproof._wiring.mixups import fit_line, index_mixups, length_mixups, unit_mixups
from kvproof._wiring.steps import Geometry, Numbers, Pipeline, Plan, Row, stamps_of


class Broken(AssertionError):
    """Its arguments are a rule's id and the details."""


def array_words(returned: Any) -> str:
    found = to_numpy(returned)
    return "None" if returned is None else f"{found.dtype.name}{list(found.shape)}"


class Judge:
    def __init__(self, geometry: Geometry, plan: Plan, rank: int, pipeline: Pipeline) -> None:
        self.geometry = geometry
        self.plan = plan
        self.rank = rank
        self.pipeline = pipeline
        self.number = 0  # Of the step under way.
        self.before = self.after = Memory(pipeline, plan.num_blocks)
        self.has_changed = False

    @property
    def rows(self) -> list[Row]:
        return self.plan.steps[self.number]

    def look(self) -> set[int]:
        """Returns the blocks that have changed since the last look."""
        self.before = self.after
        self.after = Memory(self.pipeline, self.plan.num_blocks)
        changed = self.after.changed_blocks(self.before)
        self.has_changed |= bool(changed)
        return changed

    def own(self, positions: Numbers) -> Numbers:
        return self.geometry.on_rank(self.rank, positions)

    def readable(self, row: Row) -> Numbers:
        return self.own(np.arange(row.readable.start, row.readable.stop, row.readable.step))

    def broken(self, rule: str, words: str) -> Broken:
        return Broken(rule, f"rank {self.rank}, {words}" if self.geometry.ranks > 1 else words)

    def check_copy(self, source: int, destination: int) -> None:
        if strays := self.look() - {destination}:
            size = self.geometry.block_cells
            fits = [
                f"block ids taken for page indices (a block is {size // page} pages of {page})"
                for page in self.after.page_sizes(size)
                if strays == {destination * page // size}
            ]
            fits += ["a source and a destination that are swapped"] * (strays == {source})
            raise self.broken(
                "WIRE-1",
                f"the cache after copy({source}, {destination})\n"
                f"  expected  changes only in block {destination}\n"
                f"  found     a change in block {min(strays)}{fit_line(fits)}",
            )

    def check_ownership(self) -> None:
        blocks = [self.geometry.blocks(row, self.own(row.positions)) for row in self.rows]
        allowed = np.unique(np.concatenate(blocks)).tolist()
        strays = self.look().difference(allowed)
        if not strays:
            return
        block, token, cause = min(strays), "the cache after write()", ""
        for index, row in enumerate(self.rows):
            elements = self.after.written(self.before, stamps_of(row)[row.positions])
            astray = np.flatnonzero(elements // self.after.block_elements == block)
            if astray.size:
                token = f"write() of {self.token_words(row, row.positions[astray[0]])}"
                cause = f"\n  its stamp went to {self.place_words(elements[astray[0]])}"
                cause += self.fits(index, row.positions[astray], elements[astray])
                break
        owners = [row.request for row in self.rows if block in row.blocks]
        whose = f"another part of r{owners[0]}" if owners else "no request's in this step"
        whose = "the null block" if block == self.geometry.null_block else whose
        raise self.broken(
            "WIRE-1",
            f"{token}\n  expected  changes only in blocks {allowed}\n"
            f"  found     a change in block {block}, which is {whose}{cause}",
        )

    def check_stamps(self, index: int, stamps: NDArray[np.int32], read: Callable[[], Any]) -> None:
        row = self.rows[index]
        positions, returned = self.readable(row), read()
        found = np.array(to_numpy(returned))
        if found.shape != positions.shape or found.dtype.kind not in "iuf":
            words = f"read() returned {array_words(returned)} for {len(positions)} positions"
            raise self.broken("WIRE-2", words)
        wrong = np.flatnonzero(found != stamps[positions])
        if not wrong.size:
            return
        position, stamp = positions[wrong[0]], found[wrong[0]]
        elements = self.after.sources(self.pipeline, read, found)
        cause = ""
        if elements is not None:
            cause = f"\n  read() took it from {self.place_words(elements[wrong[0]])}"
            cause += self.fits(index, positions[wrong], elements[wrong])
        raise self.broken(
            "WIRE-2",
            f"{self.token_words(row, position)} ({wrong.size} of {len(positions)} are wrong)\n"
            f"  expected  stamp {stamps[position]}\n"
            f"  found     {stamp}, {self.stamp_words(row, stamp)}{cause}"
            f"{self.fate_words(index, positions[wrong], stamps)}",
        )

    def check_attended(self, index: int, stamps: NDArray[np.int32], returned: Any) -> None:
        row = self.rows[index]
        positions, found = self.readable(row), to_numpy(returned)
        if found.ndim != 1 or found.dtype.kind not in "iuf":
            words = f"attended() returned {array_words(returned)}, and not a list of stamps"
            raise self.broken("WIRE-4", words)
        if np.array_equal(np.sort(found), np.sort(stamps[positions])):
            return
        wanted, got = Counter(stamps[positions].tolist()), Counter(found.tolist())
        if missed := wanted - got:
            position = next(at for at in positions if stamps[at] in missed)
            what = f"attention misses {self.token_words(row, position)}"
        else:
            what = f"attention reads {self.excess_words(row, next(iter(got - wanted)))}"
        span = f", of positions {positions[0]}..{positions[-1]}" if positions.size else ""
        fits = [name for name, count in length_mixups(self.geometry, row) if count == len(found)]
        raise self.broken(
            "WIRE-4",
            f"{what}\n  expected  stamps: {len(positions)}{span}\n"
            f"  found     stamps: {len(found)}"
            f"{fit_line(fits if len(found) != len(positions) else [])}",
        )

    def fits(self, index: int, positions: Numbers, elements: Numbers) -> str:
        """The mix-ups that would send all these positions of a row to these elements."""
        geometry, row, size = self.geometry, self.rows[index], self.geometry.block_cells
        if not self.own(positions[:1]).size:
            return fit_line(["a rank that writes the tokens of other ranks"])
        slots = elements * size // self.after.block_elements
        right = geometry.blocks(row, positions) * size + geometry.cells(positions) % size
        if np.array_equal(slots, right):
            return ""
        mixups = [
            *unit_mixups(geometry, self.after.page_sizes(size), row, positions),
            *index_mixups(geometry, self.plan.steps[: self.number + 1], index, positions),
        ]
        return fit_line([name for name, given in mixups if np.array_equal(given, slots)])

    def place_words(self, element: int) -> str:
        return self.after.place_words(element, self.geometry.block_cells)

    def token_words(self, row: Row, position: int) -> str:
        geometry, at = self.geometry, np.array([position])
        words = f"r{row.request}, position {position}"
        if not self.own(at).size:
            return f"{words}, which is rank {geometry.rank_of(position)}'s"
        if geometry.entry_tokens > 1:
            words += f" (entry {position // geometry.entry_tokens})"
        ordinal, offset = divmod(int(geometry.cells(at)[0]), geometry.block_cells)
        if ordinal >= len(row.blocks) or row.blocks[ordinal] < 0:
            return f"{words}, in no block"
        return f"{words}, in block {row.blocks[ordinal]}, offset {offset}"

    def excess_words(self, row: Row, stamp: float) -> str:
        """Of a stamp too many."""
        if (own := np.flatnonzero(stamps_of(row) == stamp)).size:
            is_due = own[0] in self.readable(row)
            return self.token_words(row, own[0]) + (", twice" if is_due else ", which it must not")
        entry, end = self.geometry.entry_tokens, row.first_position + row.token_count
        later = np.arange(end // entry * entry, end + self.geometry.block_tokens + entry, entry)
        place = self.token_words(row, self.own(later + entry - 1)[0])
        return f"{stamp}, {self.stamp_words(row, stamp)}\n  the first place past the end is {place}"

    def stamp_words(self, row: Row, stamp: float) -> str:
        if (own := np.flatnonzero(stamps_of(row) == stamp)).size:
            words = f"that of its position {own[0]}"
            if self.own(own[:1]).size:
                return words
            rank = self.geometry.rank_of(own[0])
            return (
                f"{words}\n  that is rank {rank}'s, so this rank writes the tokens of other ranks"
            )
        for number in range(self.number, -1, -1):
            for other in self.plan.steps[number]:
                for at in np.flatnonzero(stamps_of(other)[other.positions] == stamp):
                    kind = "a draft at " if at >= other.token_count - other.draft_tokens else ""
                    return (
                        f"which r{other.request} wrote for {kind}position {other.positions[at]} "
                        f"in step {number + 1}"
                    )
        return "which no step wrote"

    def fate_words(self, index: int, positions: Numbers, stamps: NDArray[np.int32]) -> str:
        """What became of the first of these positions, which were read wrongly."""
        row, stamp = self.rows[index], stamps[positions[0]]
        elements = self.after.written(self.before, stamps[positions])
        if elements[0] >= 0:
            fits = self.fits(index, positions[elements >= 0], elements[elements >= 0])
            return f"\n  write() put the right stamp in {self.place_words(elements[0])}{fits}"
        holders = np.flatnonzero(self.after.flat == stamp) // self.after.block_elements
        if (self.before.flat == stamp).sum() > holders.size:
            return "\n  this step's write() has overwritten the right stamp"
        block = self.geometry.blocks(row, positions[:1])[0]
        if block in holders or positions[0] >= row.first_position:
            return ""
        for copies in reversed(self.plan.copies[: self.number + 1]):
            for source, destination in reversed(copies):
                if destination == block:
                    return f"\n  the last copy into that block was copy({source}, {destination})"
        return ""
