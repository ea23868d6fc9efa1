"""`assume`. Facts are kept with a tensor's storage, so that they hold of its slices too."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from kvproof._subjects.running import whole_number
from kvproof._triton.relations import Relation, relation_of

if TYPE_CHECKING:
    from kvproof._triton.changes import Watch

T = TypeVar("T")
Where = Callable[..., object]


class Geometry(NamedTuple):
    """Of a view in its storage. A storage that held the view itself would never be freed."""

    dtype: Any
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(tensor: Any) -> Geometry:
        return Geometry(tensor.dtype, tensor.storage_offset(), tuple(tensor.shape), tensor.stride())

    def tensor_in(self, storage: Any) -> Any:
        import torch

        with torch._C.DisableTorchFunction():
            empty = torch.empty(0, dtype=self.dtype, device=storage.device)
            return empty.set_(storage, self.offset, self.shape, self.strides)

    def last(self) -> int:
        steps = zip(self.shape, self.strides, strict=True)
        return self.offset + sum((size - 1) * by for size, by in steps)

    def may_repeat_cells(self) -> bool:
        """As `expand` and `unfold` do."""
        reach = 0
        for by, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and by <= reach:
                return True
            reach += (size - 1) * by
        return False

    def covers(self, part: Geometry) -> bool:
        """Whether all cells of `part` are sure to be its own."""
        is_dense = self.last() - self.offset + 1 == math.prod(self.shape)
        is_dense = is_dense and not self.may_repeat_cells()
        is_inside = self.offset <= part.offset and part.last() <= self.last()
        return self == part or (self.dtype == part.dtype and is_dense and is_inside)


@dataclass(frozen=True)
class Facts:
    least: int | None = None
    most: int | None = None
    distinct: bool = False
    pad: int | None = None
    sink: int | None = None
    rising: tuple[int, int] | None = None
    where: Sequence[Any] = ()
    as_is: bool = False
    reserved: int = 0
    view: int = -1
    """In a launch. There, a relation names its tensors by their views too."""
    is_copied: bool = False
    """From the tensor that this one is a copy of."""
    has_lapsed: bool = False
    """Some were about contents that have changed. The other fields say what is left."""
    watch: Watch | None = field(default=None, repr=False, compare=False)

    def without_contents(self) -> Facts:
        """Those that no change can make false."""
        return Facts(as_is=self.as_is, reserved=self.reserved, is_copied=self.is_copied)

    def now(self) -> Facts:
        """Less what changes have voided."""
        if self.watch is not None and self.watch.has_changed():
            left = self.without_contents()
            has_lost = self != left and not self.as_is
            return dataclasses.replace(left, has_lapsed=has_lost)
        where = tuple(one for one in self.where if not any(w.has_changed() for w in one.watches))
        has_lost = len(where) < len(self.where) and not self.as_is
        return dataclasses.replace(self, where=where, has_lapsed=self.has_lapsed or has_lost)


def kept_in(storage: Any) -> dict[Geometry, Facts]:
    """As they were stated, whatever has changed since."""
    return getattr(storage, "_kvproof_facts", {})


def facts_in(storage: Any) -> dict[Geometry, Facts]:
    """A copy that a kernel may have written is a new tensor, of which nothing was said."""
    return {
        geometry: facts.now()
        for geometry, facts in kept_in(storage).items()
        if facts.watch is None or not facts.watch.was_stored_to()
    }


def keep(tensor: Any, facts: Facts) -> None:
    storage = tensor.untyped_storage()
    storage._kvproof_facts = kept_in(storage) | {Geometry.of(tensor): facts}


def range_of(dtype: Any) -> range:
    import torch

    if dtype == torch.bool:
        return range(2)
    return range(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1)


def without_own_storage(relation: Relation, storage: Any) -> Relation:
    reads = [
        (Geometry.of(tensor) if tensor.untyped_storage() is storage else tensor, index)
        for tensor, index in relation.reads
    ]
    return relation._replace(reads=reads)


def refuse_clashes(tensor: Any, facts: Facts) -> None:
    def require(holds: object, otherwise: str) -> None:
        if not holds:
            raise ValueError(f"assume: {otherwise}")

    is_of_integers = not (tensor.is_floating_point() or tensor.is_complex())
    require(
        is_of_integers or facts == Facts(reserved=facts.reserved),
        f"only `reserved` can be said of a tensor of {tensor.dtype}",
    )
    require(
        facts.least is None or facts.most is None or facts.least <= facts.most,
        f"least is {facts.least}, which is more than most, {facts.most}",
    )
    for name in ("least", "most", "pad", "sink"):
        if (number := getattr(facts, name)) is not None:
            room = range_of(tensor.dtype)
            require(
                number in room,
                f"{name} is {number:,}, but {tensor.dtype} holds {room[0]:,} to {room[-1]:,}",
            )
    require(facts.pad is None or facts.sink is None, "a tensor has a pad or a sink, not both")
    require(
        not (facts.as_is and tensor.is_meta), "a meta tensor has no contents to take as they are"
    )
    if facts.reserved:
        rows = len(tensor) if tensor.dim() else 0
        require(facts.reserved <= rows, f"{facts.reserved} rows are reserved, of {rows}")
    if facts.rising is not None:
        require(facts.rising[0] <= facts.rising[1], "rising is the least step, and then the most")
        require(facts.pad is None and facts.sink is None, "what rises cannot hold padding")


def assume(
    tensor: T,
    least: int | None = None,
    most: int | None = None,
    distinct: bool | None = None,
    pad: int | None = None,
    *,
    sink: int | None = None,
    rising: tuple[int, int] | None = None,
    where: Where | Sequence[Where] | None = None,
    as_is: bool | None = None,
    reserved: int | None = None,
) -> T:
    """States what is true of a tensor, for `prove_kernel`, in place of a guess. Returns the tensor.

    A proof holds for all contents that the facts allow, and trusts them. Another call for the same
    tensor changes only the facts that it names. With none at all, the tensor may hold anything.
    The facts are about what the tensor holds when `prove_kernel` starts. They lapse if torch then
    changes it. For a launch under `pytest --kvproof`, they lapse at any change after this call.

    Args:
        least: Of every cell but the padding.
        most: Likewise, and inclusive.
        distinct: No two cells are equal, but for the padding.
        pad: Any cell may hold it, and no write may take its address from such a cell.
        sink: Like `pad`, but the kernel writes there on purpose, and may race there.
        rising: The least and the most step from a cell to the next, along the last axis.
        where: What holds at every index, as in
            `lambda cell, i: cell(lens, i) == cell(starts, i + 1) - cell(starts, i)`.
            It says nothing where one of its cells does not exist.
        as_is: It holds just what it holds at the launch. This suits a table of pointers.
        reserved: Of a pool: so many of its first rows are never written.
    """
    given: Any = tensor
    if not hasattr(given, "untyped_storage"):
        raise TypeError(f"assume takes a torch tensor, not a {type(given).__name__}")
    from kvproof._triton.changes import Watch, is_proving

    numbers = {"least": least, "most": most, "pad": pad, "sink": sink}
    changes: dict[str, Any] = {
        name: whole_number(name, number, -(2**63), 2**63 - 1)
        for name, number in numbers.items()
        if number is not None
    }
    changes |= {
        name: bool(truth)
        for name, truth in {"distinct": distinct, "as_is": as_is}.items()
        if truth is not None
    }
    if reserved is not None:
        changes["reserved"] = whole_number("reserved", reserved, 0)
    if rising is not None:
        if not isinstance(rising, Sequence) or len(rising) != 2:
            raise ValueError(f"rising must be the least step and the most, not {rising!r}")
        changes["rising"] = tuple(whole_number("a step", by, -(2**62), 2**62) for by in rising)
    storage, own = given.untyped_storage(), Geometry.of(given)

    def watched(relation: Relation) -> Relation:
        others = {id(read): read for read, _ in relation.reads if not isinstance(read, Geometry)}
        return relation._replace(watches=[Watch(one, is_stated=True) for one in others.values()])

    if where is not None:
        changes["where"] = tuple(
            watched(without_own_storage(relation_of(one, given.dim()), storage))
            for one in (where if isinstance(where, Sequence) else [where])
        )
    if not changes:
        kept = kept_in(storage).items()
        storage._kvproof_facts = {part: facts for part, facts in kept if not own.covers(part)}
    before = (facts_in if is_proving() else kept_in)(storage).get(own, Facts())
    facts = dataclasses.replace(Facts() if before.is_copied else before, **changes)
    refuse_clashes(given, facts)
    watch = None if facts == facts.without_contents() else Watch(given, is_stated=True)
    keep(given, dataclasses.replace(facts, has_lapsed=False, watch=watch))
    return tensor


class Stated(NamedTuple):
    """The facts that bear on one launch. Their views count from the first of `tensors`."""

    tensors: list[tuple[str, Any]]
    facts: list[Facts]

    def lapsed(self) -> list[str]:
        """The names of the tensors that have lost facts to a change."""
        names = [self.tensors[facts.view][0] for facts in self.facts if facts.has_lapsed]
        return list(dict.fromkeys(names))

    def after(self, views: int) -> list[Facts]:
        """For a launch that has so many views before these."""

        def moved(relation: Relation) -> Relation:
            return relation._replace(reads=[(view + views, at) for view, at in relation.reads])

        return [
            dataclasses.replace(facts, view=facts.view + views, where=list(map(moved, facts.where)))
            for facts in self.facts
        ]


def stated_facts(named: Iterable[tuple[str, Any]], *, with_lapsed: bool = True) -> Stated:
    """Those of the tensors' storages, and of all that their relations name.

    Without `with_lapsed`, a tensor that has lost some facts is left to guesses.
    """
    given = list(named)
    stated = Stated([], [])
    views: dict[tuple[int, Geometry], int] = {}
    numbers = itertools.count(1)

    def view_of(storage: Any, geometry: Geometry) -> int:
        if (id(storage), geometry) not in views:
            views[id(storage), geometry] = len(stated.tensors)
            sharing = [(name, one) for name, one in given if one.untyped_storage() is storage]
            same = [name for name, one in sharing if Geometry.of(one) == geometry]
            names = same or [f"{name}.base" for name, _ in sharing] or [f"related{next(numbers)}"]
            stated.tensors.append((names[0], geometry.tensor_in(storage)))
        return views[id(storage), geometry]

    storages = {id(storage): storage for storage in (one.untyped_storage() for _, one in given)}
    waiting = list(storages.values())

    def placed(relation: Relation, own: Any) -> Relation:
        reads = []
        for read, index in relation.reads:
            storage = own if isinstance(read, Geometry) else read.untyped_storage()
            if id(storage) not in storages:
                storages[id(storage)] = storage
                waiting.append(storage)
            geometry = read if isinstance(read, Geometry) else Geometry.of(read)
            reads.append((view_of(storage, geometry), index))
        words = relation.words.format(*(stated.tensors[view][0] for view, _ in reads))
        return Relation(words, reads, relation.holds)

    for storage in waiting:
        for geometry, facts in facts_in(storage).items():
            if facts.has_lapsed and not with_lapsed:
                if not facts.reserved:
                    continue
                facts = facts.without_contents()
            view = view_of(storage, geometry)
            where = [placed(relation, storage) for relation in facts.where]
            stated.facts.append(dataclasses.replace(facts, view=view, where=where))
    return stated
