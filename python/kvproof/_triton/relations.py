"""A `where` of `assume`, as a formula. The user's function is called once, with symbols."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from kvproof import _core
from kvproof._core import Fact, Term

if TYPE_CHECKING:
    from kvproof._triton.changes import Watch

AXIS_NAMES = "ijklmn"


class Words(NamedTuple):
    """With `{0}` and so on for the names of the tensors that are read."""

    text: str
    binding: int = 9  # How tightly its outermost sign binds.

    def inside(self, binding: int) -> str:
        return f"({self.text})" if self.binding < binding else self.text

    def joined(self, sign: str, other: Words, binding: int) -> Words:
        return Words(f"{self.inside(binding)} {sign} {other.inside(binding + 1)}", binding)


class Condition:
    def __init__(self, fact: Fact, words: Words) -> None:
        self.fact, self.words = fact, words

    @staticmethod
    def of(value: object) -> Condition:
        if isinstance(value, bool):
            return Condition(Fact(value), Words(str(value)))
        if not isinstance(value, Condition):
            raise TypeError(f"where: a comparison is needed, not {type(value).__name__}")
        return value

    def __and__(self, given: object) -> Condition:
        other = Condition.of(given)
        return Condition(self.fact & other.fact, self.words.joined("and", other.words, 2))

    def __or__(self, given: object) -> Condition:
        other = Condition.of(given)
        return Condition(self.fact | other.fact, self.words.joined("or", other.words, 1))

    def __eq__(self, given: object) -> Any:
        return self._compared("==", Condition.of(given))

    def __ne__(self, given: object) -> Any:
        return self._compared("!=", Condition.of(given))

    __rand__, __ror__ = __and__, __or__

    def _compared(self, sign: str, other: Condition) -> Condition:
        same = (self.fact & other.fact) | (~self.fact & ~other.fact)
        words = Words(f"{self.words.inside(9)} {sign} {other.words.inside(9)}", 4)
        return Condition(same if sign == "==" else ~same, words)

    def __invert__(self) -> Condition:
        return Condition(~self.fact, Words(f"not {self.words.inside(9)}", 3))

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "where: write `&`, `|` and `~` for `and`, `or`, `not`, `if` and `a < b < c`"
        )


def arithmetic(
    sign: str, binding: int, apply: Callable[[Term, Term], Term]
) -> tuple[Callable[[Number, object], Number], Callable[[Number, object], Number]]:
    def forward(a: Number, given: object) -> Number:
        b = Number.of(given)
        return Number(apply(a.term, b.term), a.words.joined(sign, b.words, binding))

    return forward, lambda b, a: forward(Number.of(a), b)


def comparison(sign: str, apply: Callable[[Term, Term], Fact]) -> Callable[[Any, object], Any]:
    def compare(a: Number, given: object) -> Condition:
        b = Number.of(given)
        return Condition(apply(a.term, b.term), a.words.joined(sign, b.words, 4))

    return compare


class Number:
    def __init__(self, term: Term, words: Words) -> None:
        self.term, self.words = term, words

    @staticmethod
    def of(value: Any) -> Number:
        if isinstance(value, Number):
            return value
        if not hasattr(value, "__index__") or abs(operator.index(value)) >= 2**63:
            raise TypeError(f"where: {value!r} is no integer of up to 64 bits")
        return Number(Term(operator.index(value)), Words(str(operator.index(value))))

    __add__, __radd__ = arithmetic("+", 5, operator.add)
    __sub__, __rsub__ = arithmetic("-", 5, operator.sub)
    __mul__, __rmul__ = arithmetic("*", 6, operator.mul)
    __lt__ = comparison("<", operator.lt)
    __le__ = comparison("<=", operator.le)
    __gt__ = comparison(">", lambda a, b: b < a)
    __ge__ = comparison(">=", lambda a, b: b <= a)
    __eq__ = comparison("==", Term.equals)
    __ne__ = comparison("!=", lambda a, b: ~a.equals(b))

    def __neg__(self) -> Number:
        return Number(Term(0) - self.term, Words(f"-{self.words.inside(9)}", 7))

    def __floordiv__(self, divisor: object) -> Number:
        return arithmetic("//", 6, operator.floordiv)[0](self, positive(divisor))

    def __mod__(self, divisor: object) -> Number:
        return arithmetic("%", 6, operator.mod)[0](self, positive(divisor))

    def __bool__(self) -> NoReturn:
        raise TypeError("where: a cell or an index has no truth value; compare it")


def positive(divisor: Any) -> object:
    if not isinstance(divisor, Number) and divisor <= 0:
        raise ValueError(f"where: a divisor must be positive, not {divisor!r}")
    return divisor


def place_on_axis(given: Any, size: int) -> Number:
    """A constant counts from the end if it is negative. One outside would void its relation."""
    number = Number.of(given)
    if isinstance(given, Number):
        return number
    if not -size <= operator.index(given) < size:
        raise ValueError(f"where: index {number.words.text} is outside an axis of {size} cells")
    return Number.of(operator.index(given) % size)


class Relation(NamedTuple):
    words: str
    reads: Sequence[tuple[Any, list[Term]]]  # A tensor, and an index.
    holds: Fact
    watches: Sequence[Watch] = ()  # Of the tensors that it reads.


def relation_of(function: Callable[..., object], axes: int) -> Relation:
    reads: list[tuple[Any, list[Term]]] = []

    def cell(tensor: Any, *given: object) -> Number:
        if not hasattr(tensor, "untyped_storage") or tensor.is_floating_point():
            raise TypeError("where: `cell` takes a tensor of integers, and then an index")
        if len(given) != tensor.dim():
            raise TypeError(f"where: a tensor of {tensor.dim()} axes is read with {len(given)}")
        index = [place_on_axis(one, size) for one, size in zip(given, tensor.shape, strict=True)]
        reads.append((tensor, [one.term for one in index]))
        place = ", ".join(one.words.text for one in index)
        return Number(_core.relation_read(len(reads) - 1), Words(f"{{{len(reads) - 1}}}[{place}]"))

    index = [Number(_core.relation_axis(at), Words(AXIS_NAMES[at % 6])) for at in range(axes)]
    try:
        inspect.signature(function).bind(cell, *index)
    except TypeError:
        wanted = ", ".join(["cell", *(one.words.text for one in index)])
        raise TypeError(f"where must be a function of ({wanted})") from None
    condition = Condition.of(function(cell, *index))
    return Relation(condition.words.text, reads, condition.fact)
