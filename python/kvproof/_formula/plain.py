"""Inputs that are given as plain numbers.

They stay ints, so a formula can shift, mask, loop and index with them. Their arithmetic is checked
as that of an `Int` is.
"""

from __future__ import annotations

import enum
import numbers
import operator
from collections.abc import Callable
from typing import Any

from kvproof import _core
from kvproof._core import Fact, Term
from kvproof._formula.symbolic import Paths, Symbolic, fits, place_in_formula

Operation = Callable[[Any, Any], Any]


def both_ways(sign: str, operation: Operation) -> tuple[Operation, Operation]:
    """The method of an operator, and its reflection."""

    def forward(self: Plain, other: Any) -> Any:
        return self.computed(sign, operation, int(self), other)

    def reflected(self: Plain, other: Any) -> Any:
        return self.computed(sign, operation, other, int(self))

    return forward, reflected


def is_plain(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, Symbolic)


class Plain(int):
    paths: Paths
    __array_priority__ = 1  # A numpy scalar on the left then leaves the operation to us.

    def __new__(cls, number: int, paths: Paths) -> Plain:
        plain = super().__new__(cls, number)
        plain.paths = paths
        return plain

    def __reduce__(self) -> tuple[Any, ...]:
        return Plain, (int(self), self.paths)

    def as_symbolic(self, number: int) -> Symbolic:
        """Of 32 bits, or of 64 if it needs them."""
        return Symbolic(Term(0), 32, self.paths).like(number)

    def to(self, bits: int) -> Symbolic:
        return self.as_symbolic(self).to(bits)

    def computed(self, sign: str, operation: Operation, a: Any, b: Any) -> Any:
        if not (is_plain(a) and is_plain(b)):
            return operation(a, b)
        a, b = int(a), int(b)
        if sign in ("//", "%"):
            self.as_symbolic(a).combined(sign, b)
        bits = max(self.as_symbolic(a).bits, self.as_symbolic(b).bits)
        # These could fill the memory, and 64 is as sure to overflow as anything larger.
        result = operation(a, min(b, 64) if sign == "<<" or (sign == "**" and abs(a) > 1) else b)
        if not is_plain(result):
            return result
        failure = f"{place_in_formula()}: {a} {sign} {b} does not fit {bits} bits"
        _core.require(Fact(fits(result, bits)), failure, [])
        return Plain(result, self.paths)

    __add__, __radd__ = both_ways("+", operator.add)
    __sub__, __rsub__ = both_ways("-", operator.sub)
    __mul__, __rmul__ = both_ways("*", operator.mul)
    __floordiv__, __rfloordiv__ = both_ways("//", operator.floordiv)
    __mod__, __rmod__ = both_ways("%", operator.mod)
    __lshift__, __rlshift__ = both_ways("<<", operator.lshift)
    __rshift__, __rrshift__ = both_ways(">>", operator.rshift)
    __and__, __rand__ = both_ways("&", operator.and_)
    __or__, __ror__ = both_ways("|", operator.or_)
    __xor__, __rxor__ = both_ways("^", operator.xor)
    __rpow__ = both_ways("**", operator.pow)[1]  # type: ignore[assignment]

    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        if modulus is None:
            return self.computed("**", operator.pow, int(self), exponent)
        return Plain(pow(int(self), exponent, modulus), self.paths)

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return 0 - self

    def __pos__(self) -> int:
        return self

    def __abs__(self) -> int:
        return -self if self < 0 else self

    def __invert__(self) -> Any:
        return -1 - self


def checked(value: Any, paths: Paths) -> Any:
    """With each whole number as a `Plain`, also inside tuples, lists and dicts."""
    if is_plain(value) and not isinstance(value, bool | enum.Enum):
        return Plain(int(value), paths)
    if type(value) is dict:
        return {key: checked(item, paths) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(checked(item, paths) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(checked(item, paths) for item in value)
    return value
