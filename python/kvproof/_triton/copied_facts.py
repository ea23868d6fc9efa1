"""Wrappers convert, copy and change their index tensors. A copy has its source's facts."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kvproof._triton.changes import Watch, note_write
from kvproof._triton.facts import (
    Facts,
    Geometry,
    facts_in,
    keep,
    kept_in,
    range_of,
    without_own_storage,
)
from kvproof._triton.relations import relation_of

COPIES = {"to", "type", "int", "long", "clone", "contiguous", "cuda", "cpu", "reshape", "flatten"}
OPERATORS = "add sub mul floordiv mod pow and or xor lshift rshift"
ASSIGNMENTS = {"__setitem__", *(f"__i{name}__" for name in OPERATORS.split())}


def facts_of_part(source: Any) -> Facts | None:
    """Those that hold of its cells in any order."""
    own = Geometry.of(source)
    for geometry, facts in facts_in(source.untyped_storage()).items():
        if geometry.covers(own):
            distinct = facts.distinct and not own.may_repeat_cells()
            return dataclasses.replace(facts, distinct=distinct, rising=None, where=(), reserved=0)
    return None


def pass_on(source: Any, copy: Any) -> None:
    facts = facts_of_part(source)
    if facts is None or not has_indices(copy) or (facts.as_is and copy.is_meta):
        return
    room, had = range_of(copy.dtype), range_of(source.dtype)
    least = had[0] if facts.least is None else facts.least
    most = had[-1] if facts.most is None else facts.most
    if any(one is not None and one not in room for one in (least, most, facts.pad, facts.sink)):
        return
    where = []
    if copy.shape == source.shape:
        same = relation_of(lambda cell, *at: cell(copy, *at) == cell(source, *at), copy.dim())
        same = same._replace(watches=[Watch(source, is_stated=False)])
        where = [without_own_storage(same, copy.untyped_storage())]
    watch = Watch(copy, is_stated=False)
    keep(copy, dataclasses.replace(facts, where=where, watch=watch, is_copied=True))


def has_indices(tensor: Any) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)


def tensors_in(value: Any) -> Iterator[Any]:
    for part in value if isinstance(value, list | tuple) else [value]:
        if isinstance(part, torch.Tensor) and torch._C._has_storage(part):
            yield part


class FollowingFacts(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, _: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        name = getattr(function, "__name__", "").partition(".")[0]
        is_in_place = name in ASSIGNMENTS or (name.endswith("_") and not name.endswith("__"))
        with torch._C.DisableTorchFunction():
            for written in tensors_in(args[0] if is_in_place and args else kwargs.get("out")):
                note_write(written, "torch")
            if name in COPIES and args:
                for source, copy in zip(tensors_in(args[0]), tensors_in(result), strict=False):
                    storage = source.untyped_storage()
                    is_new = copy.untyped_storage() is not storage
                    if is_new and kept_in(storage) and has_indices(source):
                        pass_on(source, copy)
        return result
