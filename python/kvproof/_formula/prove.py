"""`prove_formula`."""

import contextlib
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from kvproof import _core
from kvproof._core import Fact, Term
from kvproof._formula import plain
from kvproof._formula.names import arguments_of, check_names, not_covered
from kvproof._formula.symbolic import (
    WIDTHS,
    Paths,
    Symbolic,
    TooManyBranches,
    Unsupported,
    literal,
    place_in_formula,
    unsupported,
)
from kvproof._outcomes import Failure, Report, Undecided
from kvproof._subjects.running import excerpt, name_of, seconds, whole_number

Bound = int | Callable[..., Any]


@dataclass(frozen=True)
class Int:
    """Any signed integer from `least` to `most`, both included. `x.to(64)` changes its width."""

    least: int
    most: int
    _: KW_ONLY
    bits: int = 32

    def __post_init__(self) -> None:
        if self.bits not in WIDTHS:
            raise ValueError(f"bits must be 16, 32 or 64, not {self.bits!r}")
        limit = 1 << self.bits - 1
        whole_number(f"`least` of {self.bits} bits", self.least, -limit, limit - 1)
        whole_number(f"`most` of {self.bits} bits", self.most, self.least, limit - 1)


@dataclass(frozen=True)
class Table:
    """An array of this shape, which may hold any `cells`. Each read must be inside it."""

    shape: int | Sequence[int]
    cells: Int

    def __post_init__(self) -> None:
        if not isinstance(self.cells, Int):
            raise TypeError(f"the cells of a Table must be an Int, not {self.cells!r}")


def any_int(name: str, kind: Int, paths: Paths) -> Symbolic:
    return Symbolic(_core.any_value(name, Term(kind.least), Term(kind.most)), kind.bits, paths)


class SymbolicTable:
    def __init__(self, name: str, kind: Table, paths: Paths) -> None:
        self.name = name
        self.shape = tuple(kind.shape) if isinstance(kind.shape, Sequence) else (kind.shape,)
        self.cells = kind.cells
        self.paths = paths
        self.zero = Symbolic(Term(0), WIDTHS[0], paths)
        self.reads: list[tuple[list[Term], Term]] = []

    def __len__(self) -> int:
        return self.shape[0]

    __iter__ = unsupported("a table cannot be iterated")

    def __getitem__(self, key: Any) -> Symbolic:
        index = [self.zero.like(part).term for part in (key if isinstance(key, tuple) else [key])]
        if len(index) != len(self.shape):
            self.paths.refuse(f"{self.name} takes {len(self.shape)} indices at once")
        place = f"{place_in_formula()}: {literal(self.name)}[{', '.join(['{}'] * len(index))}]"
        for term, size in zip(index, self.shape, strict=True):
            is_inside = (Term(0) <= term) & (term < self.zero.like(size).term)
            _core.require(is_inside, f"{place} is outside its shape {self.shape}", index)
        cell = any_int(f"{self.name}, read {len(self.reads) + 1}", self.cells, self.paths)
        for earlier, value in self.reads:
            is_same = Fact(True)
            for ours, theirs in zip(index, earlier, strict=True):
                is_same &= ours.equals(theirs)
            _core.assume(~is_same | value.equals(cell.term))
        self.reads.append((index, cell.term))
        return cell


def call_by_name(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    return function(**arguments_of(function, values))


@dataclass
class Obligation:
    formula: Callable[..., Any]
    inputs: Mapping[str, Int | Table | int]
    least: Bound
    below: Bound
    where: Callable[..., Any] | None
    paths: Paths

    def value_of(self, name: str) -> Any:
        kind = self.inputs[name]
        if isinstance(kind, Int):
            return any_int(name, kind, self.paths)
        return SymbolicTable(name, kind, self.paths) if isinstance(kind, Table) else kind

    def follow_one_path(self) -> None:
        self.paths.in_this = 0
        values = {name: self.value_of(name) for name in self.inputs}
        if self.where is not None and not call_by_name(self.where, values):
            return
        # Only the formula runs on a GPU, so the other functions get plain numbers as they are.
        arguments = plain.checked(arguments_of(self.formula, values), self.paths)
        try:
            result = self.formula(**arguments)
        except (AssertionError, ArithmeticError, LookupError, ValueError) as error:
            frames = traceback.extract_tb(error.__traceback__)
            frame = [one for one in frames if one.filename != plain.__file__][-1]
            place = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
            message = excerpt(str(error).partition("\n")[0])
            _core.require(Fact(False), literal(f"{place}: {type(error).__name__} {message}"), [])
            return
        like = Symbolic(Term(0), 64, self.paths).like
        if not hasattr(result, "__index__"):
            raise Unsupported(f"it must return one integer, not {result!r}")
        terms = [
            like(call_by_name(one, values) if callable(one) else one).term
            for one in (self.least, self.below)
        ]
        found = like(result).term
        is_inside = (terms[0] <= found) & (found < terms[1])
        _core.claim(is_inside, "it returns {}, which is not from {} to below {}", [found, *terms])

    def __call__(self) -> None:
        with contextlib.suppress(_core.DeadEnd):
            self.follow_one_path()
        if self.paths.obstacle is not None:
            raise self.paths.obstacle


def prove_formula(
    formula: Callable[..., Any],
    inputs: Mapping[str, Int | Table | int],
    *,
    below: Bound,
    least: Bound = 0,
    where: Callable[..., Any] | None = None,
    timeout: float = 10,
) -> Report:
    """Proves for all inputs that `least <= formula(...) < below`, and that no step goes wrong.

    A step goes wrong if it overflows its width, divides a negative number, reads outside a table
    or fails an `assert`. Raises `Failure` with the smallest such inputs, or else `Undecided`.

    Args:
        formula: Ordinary Python. It gets the inputs that it names, as do the other functions.
        inputs: An `Int`, a `Table` or a plain number for each name. A plain number has 32 bits,
            or 64 if it needs them.
        below: A number, or a function of the inputs; and so is `least`.
        where: Whether inputs are possible together.
        timeout: Seconds for one query of the solver.
    """
    __tracebackhide__ = True
    name = name_of(formula)
    roles = {"the formula": formula, "`where`": where, "`least`": least, "`below`": below}
    functions = {role: one for role, one in roles.items() if callable(one)}
    check_names(name, functions, inputs)
    obligation = Obligation(formula, inputs, least, below, where, Paths())
    try:
        status, goals, why, values = _core.prove(obligation, max(seconds("timeout", timeout), 0.01))
    except Unsupported as error:
        raise TypeError(f"{name}: {error}") from None
    except TooManyBranches as error:
        raise Undecided(f"{name}: too many branches, at {error}; is there a loop?") from None
    if status == "proved":
        count = "1 goal" if goals == 1 else f"{goals} goals"
        claim = f"ok  {name} is proved for all inputs, in {count}"
        return Report("\n  ".join([claim, *not_covered(functions, inputs)]))
    if status == "unknown":
        raise Undecided(f"{name} is neither proved nor refuted: {why}")
    shown = "".join(f"\n    {key} = {value}" for key, value in values)
    text = f"{_core.headline('FORMULA-1')}\n  {name}\n  {why}\n  with{shown or ' any inputs'}"
    raise Failure(text, "FORMULA-1", counterexample=dict(values))
