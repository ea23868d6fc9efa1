"""Integers of a fixed width whose values are the solver's to choose.

Each operation adds the goal that a GPU computes what Python would. A comparison branches, and the
formula runs once more for the other answer.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from kvproof import _core
from kvproof._core import Fact, Term
from kvproof._subjects.running import printable

WIDTHS = (16, 32, 64)
MOST_BRANCHES = 4096
MOST_BRANCHES_OF_A_PATH = 128


class Unsupported(BaseException):
    """No Exception, so that it is neither caught by the formula nor taken for its failure."""


class TooManyBranches(BaseException):
    """Likewise."""


def literal(text: str) -> str:
    """In the words of a goal, {} stands for a term."""
    return printable(text).replace("{}", "{ }")


def place_in_formula() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return literal(f"{frame.f_code.co_filename.rpartition('/')[2]}:{frame.f_lineno}")


def fits(number: int, bits: int) -> bool:
    return -(1 << bits - 1) <= number < 1 << bits - 1


def is_between(term: Term, least: int, most: int) -> Fact:
    return (Term(least) <= term) & (term <= Term(most))


class Paths:
    """Counts branches, since a loop over a symbolic bound would never end.

    It also remembers why the proof cannot go on, in case the formula has a bare `except`.
    """

    def __init__(self) -> None:
        self.in_all = 0
        self.in_this = 0
        self.obstacle: Unsupported | TooManyBranches | None = None

    def give_up(self, obstacle: Unsupported | TooManyBranches) -> NoReturn:
        self.obstacle = self.obstacle or obstacle
        raise obstacle

    def refuse(self, what: str) -> NoReturn:
        self.give_up(Unsupported(f"{place_in_formula()}: {what}"))

    def branch(self, fact: Fact) -> bool:
        self.in_all += 1
        self.in_this += 1
        if self.in_all > MOST_BRANCHES or self.in_this > MOST_BRANCHES_OF_A_PATH:
            self.give_up(TooManyBranches(place_in_formula()))
        return _core.branch(fact)


def unsupported(what: str) -> Callable[..., NoReturn]:
    """A method for a class that has `paths`."""

    def refuse(self: Any, *_: object) -> NoReturn:
        paths: Paths = self.paths
        paths.refuse(what)

    return refuse


class Symbolic:
    def __init__(self, term: Term, bits: int, paths: Paths) -> None:
        self.term = term
        self.bits = bits
        self.paths = paths

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(x, int)` takes the branch that it would for a real input."""
        return int

    def like(self, other: Symbolic | int) -> Symbolic:
        """A plain number takes this width, or the next that holds it."""
        if isinstance(other, Symbolic):
            return other
        if not hasattr(other, "__index__") or not fits(operator.index(other), 64):
            self.paths.refuse(f"{other!r} is no integer of up to 64 bits")
        bits = next(bits for bits in WIDTHS if bits >= self.bits and fits(other, bits))
        return Symbolic(Term(operator.index(other)), bits, self.paths)

    def fitted(self, term: Term, bits: int, how: str, operands: Sequence[Symbolic]) -> Symbolic:
        failure = f"{place_in_formula()}: {how} does not fit {bits} bits"
        in_range = is_between(term, -(1 << bits - 1), (1 << bits - 1) - 1)
        _core.require(in_range, failure, [operand.term for operand in operands])
        return Symbolic(term, bits, self.paths)

    def to(self, bits: int) -> Symbolic:
        if bits not in WIDTHS:
            self.paths.refuse(f"to() takes 16, 32 or 64, not {bits!r}")
        return self.fitted(self.term, int(bits), "{}", [self])

    def combined(self, sign: str, given: Symbolic | int) -> Symbolic:
        other = self.like(given)
        a, b, bits = self.term, other.term, max(self.bits, other.bits)
        if sign in ("+", "-", "*"):
            term = a + b if sign == "+" else a - b if sign == "-" else a * b
            return self.fitted(term, bits, f"{{}} {sign} {{}}", [self, other])
        why = "needs a dividend from 0 and a divisor from 1, as a GPU rounds towards zero"
        failure = f"{place_in_formula()}: {{}} {sign} {{}} {why}"
        _core.require((Term(0) <= a) & (Term(0) < b), failure, [a, b])
        return Symbolic(a // b if sign == "//" else a % b, bits, self.paths)

    def __add__(self, other: Symbolic | int) -> Symbolic:
        return self.combined("+", other)

    def __sub__(self, other: Symbolic | int) -> Symbolic:
        return self.combined("-", other)

    def __mul__(self, other: Symbolic | int) -> Symbolic:
        return self.combined("*", other)

    def __floordiv__(self, other: Symbolic | int) -> Symbolic:
        return self.combined("//", other)

    def __mod__(self, other: Symbolic | int) -> Symbolic:
        return self.combined("%", other)

    def __divmod__(self, other: Symbolic | int) -> tuple[Symbolic, Symbolic]:
        return self // other, self % other

    def __radd__(self, other: int) -> Symbolic:
        return self.like(other) + self

    def __rsub__(self, other: int) -> Symbolic:
        return self.like(other) - self

    def __rmul__(self, other: int) -> Symbolic:
        return self.like(other) * self

    def __rfloordiv__(self, other: int) -> Symbolic:
        return self.like(other) // self

    def __rmod__(self, other: int) -> Symbolic:
        return self.like(other) % self

    def __rdivmod__(self, other: int) -> tuple[Symbolic, Symbolic]:
        return divmod(self.like(other), self)

    def __pos__(self) -> Symbolic:
        return self

    def __neg__(self) -> Symbolic:
        return 0 - self

    def __abs__(self) -> Symbolic:
        return -self if self < 0 else self

    def power_of_two(self, shift: Symbolic | int) -> Term:
        is_plain = isinstance(shift, int) and not isinstance(shift, Symbolic)
        if not is_plain or not 0 <= shift < self.bits - 1:
            self.paths.refuse(f"a shift must be by a plain number from 0 to {self.bits - 2}")
        return Term(1 << int(shift))

    def __lshift__(self, shift: int) -> Symbolic:
        return self.fitted(
            self.term * self.power_of_two(shift), self.bits, f"{{}} << {shift}", [self]
        )

    def __rshift__(self, shift: int) -> Symbolic:
        return Symbolic(self.term // self.power_of_two(shift), self.bits, self.paths)

    def __and__(self, given: Symbolic | int) -> Symbolic:
        is_plain = isinstance(given, int) and not isinstance(given, Symbolic)
        if is_plain and fits(abs(mask := int(given)) + 1, 64):
            bits = self.like(mask).bits
            if mask >= 0 and mask & (mask + 1) == 0:
                return Symbolic(self.term % Term(mask + 1), bits, self.paths)
            if mask < 0 and -mask & ~mask == 0:
                return Symbolic(self.term - self.term % Term(-mask), bits, self.paths)
        self.paths.refuse("& needs a plain mask of the form 2**n - 1, or its complement")

    __rand__ = __and__

    def __lt__(self, other: Symbolic | int) -> bool:
        return self.paths.branch(self.term < self.like(other).term)

    def __gt__(self, other: Symbolic | int) -> bool:
        return self.like(other) < self

    def __le__(self, other: Symbolic | int) -> bool:
        return not self > other

    def __ge__(self, other: Symbolic | int) -> bool:
        return not self < other

    def __eq__(self, other: Symbolic | int) -> bool:  # type: ignore[override]
        return self.paths.branch(self.term.equals(self.like(other).term))

    def __bool__(self) -> bool:
        return self != 0

    __index__ = __int__ = __float__ = __hash__ = unsupported(
        "a symbolic integer has no one value, for int(), range() or an index; use a kvproof.Table"
    )
    __truediv__ = __rtruediv__ = unsupported("/ gives a float; use //")
    __or__ = __ror__ = __xor__ = __rxor__ = __invert__ = unsupported("|, ^ and ~ are not supported")
    __pow__ = __rpow__ = __rlshift__ = __rrshift__ = unsupported("powers are not supported")
    __round__ = __trunc__ = bit_length = bit_count = to_bytes = unsupported(
        "round() and the methods of int are not supported"
    )
