"""Wrappers convert and copy their index tensors. A copy has its source's facts until it changes."""

import dataclasses
import weakref
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kvproof._triton.facts import Facts, Geometry, facts_in, keep, without_own_storage
from kvproof._triton.relations import relation_of

COPIES = {"to", "type", "int", "long", "clone", "contiguous", "cuda", "cpu", "reshape", "flatten"}


def facts_of_part(source: Any) -> Facts | None:
    """Those that hold of its cells in any order."""
    own = Geometry.of(source)
    last = own.offset + sum((n - 1) * by for n, by in zip(own.shape, own.strides, strict=True))
    for geometry, facts in facts_in(source.untyped_storage()).items():
        whole = geometry.tensor_in(source.untyped_storage())
        is_part = whole.is_contiguous() and own.offset - geometry.offset >= 0
        is_part = is_part and last - geometry.offset < whole.numel()
        if geometry == own or (is_part and geometry.dtype == own.dtype):
            distinct = facts.distinct and 0 not in own.strides
            return Facts(
                facts.least, facts.most, distinct, facts.pad, facts.sink, as_is=facts.as_is
            )
    return None


def pass_on(source: Any, copy: Any) -> None:
    facts = facts_of_part(source)
    if facts is None or copy.is_floating_point() or copy.dtype == torch.bool or copy.is_inference():
        return
    room, had = torch.iinfo(copy.dtype), torch.iinfo(source.dtype)
    least = had.min if facts.least is None else facts.least
    most = had.max if facts.most is None else facts.most
    numbers = [number for number in (least, most, facts.pad, facts.sink) if number is not None]
    if min(numbers) < room.min or max(numbers) > room.max or (facts.as_is and copy.is_meta):
        return
    where = []
    if copy.shape == source.shape:
        same = relation_of(lambda cell, *at: cell(copy, *at) == cell(source, *at), copy.dim())
        where = [without_own_storage(same, copy.untyped_storage())]
    # Views share their base's count of changes, and keep their base alive.
    watched, version = weakref.ref(copy if copy._base is None else copy._base), copy._version
    keep(
        copy,
        dataclasses.replace(
            facts, where=where, still_hold=lambda: getattr(watched(), "_version", None) == version
        ),
    )


def forget_copied_facts(tensor: Any) -> None:
    """For one that a kernel may have written."""
    storage = tensor.untyped_storage()
    known = facts_in(storage)
    storage._kvproof_facts = {at: facts for at, facts in known.items() if not facts.still_hold}


class CopyingFacts(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, _: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        is_copy = getattr(function, "__name__", "") in COPIES and isinstance(result, torch.Tensor)
        if is_copy and args and isinstance(args[0], torch.Tensor):
            with torch._C.DisableTorchFunction():
                source = args[0]
                has_facts = torch._C._has_storage(source) and facts_in(source.untyped_storage())
                is_of_integers = not source.is_floating_point() and source.dtype != torch.bool
                if (
                    has_facts
                    and is_of_integers
                    and result.untyped_storage() is not source.untyped_storage()
                ):
                    pass_on(source, result)
        return result
