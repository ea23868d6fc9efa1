"""Stands between the checker and an adapter, which may lack methods and return what is handy."""

import reprlib
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from kvproof._manager.misspellings import CALLS, misspelling, suggestion
from kvproof._subjects.trouble import Trouble, is_the_callers, trouble_of
from kvproof.managers import (
    Copy,
    Declaration,
    Group,
    Image,
    Limits,
    ManagerAdapter,
    Removed,
    Request,
    SchedulerAdapter,
    Stored,
    Transfer,
)

Factory = Callable[[Limits], ManagerAdapter | SchedulerAdapter]


class Misfit(TypeError):
    """The adapter is wrong, which says nothing of the manager."""


RETURNS = {
    "admit": "a number of tokens, or None",
    "extend": "True or False",
    "fork": "True or False",
    "schedule": "rows of (id, start, end), and the preempted ids",
    "tables": "a list of block ids for each group",
    "states": "a block, and a block or a dict of them by length",
    "free_blocks": "a number for each pool",
    "free_list": "block ids",
    "copies": "pairs of block ids",
    "events": "events with lists of tokens",
    "checkpoints": "lengths in tokens",
    "rewind": "a number of tokens",
    "transfers": "transfers with lists of block ids",
    "free_host_blocks": "a number",
}
# As include/kvproof/check_manager.h numbers them.
OTHER_POOLS: dict[object, int] = {"host": -1, "remote": -2}
FOLLOWS = ("earlier_steps", "this_step", "nothing")


def blame(error: BaseException) -> Trouble | None:
    """None if the error should reach the caller."""
    return None if isinstance(error, Misfit) or is_the_callers(error) else trouble_of(error)


def nothing(*_: object) -> None:
    pass


def listed(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else values


def cells_of(table: Any) -> Any:
    cells = listed(table)
    if isinstance(cells, list | tuple) and None in cells:
        return [-1 if cell is None else cell for cell in cells]
    return cells


def number_of(key: Hashable) -> int:
    return hash(key) % 2**64


def needed_methods(declaration: Declaration, schedules: bool) -> list[str]:
    names = ["add"] if schedules else ["admit", "extend"]
    names += ["free", "tables", "free_blocks"]
    names += ["states"] * any(group.kind == "ssm" for group in declaration.groups)
    names += ["checkpoints"] * (declaration.reuses == "checkpoints")
    names += ["rewind"] * declaration.rewinds + ["transfers", "transferred"] * declaration.transfers
    return names + ["fork"] * declaration.forks + ["events"] * declaration.events


def optional_methods(declaration: Declaration, schedules: bool) -> list[str]:
    names = ["begin_step", "copies", "commit", "end_step", "free_list", "schedule"]
    names += ["awaited", "free_host_blocks"] * declaration.transfers
    return names if schedules else [*names, "drop"]


def has_method(adapter: object, name: str) -> bool:
    """One that is inherited from the protocol does not count."""
    method = getattr(adapter, name, None)
    if method is None or getattr(method, "__func__", method) is not CALLS[name]:
        return method is not None
    if hidden := [base for base in type(adapter).__mro__ if name in vars(base)][1:]:
        raise Misfit(
            f"{type(adapter).__name__} must inherit from {hidden[0].__name__} before the classes "
            f"of kvproof.managers, which hide its {name}()"
        )
    return False


class Shim:
    def __init__(self, adapter: Any) -> None:
        self.adapter = adapter
        self.name = type(adapter).__name__
        declaration = getattr(adapter, "declaration", None)
        if not isinstance(declaration, Declaration):
            hint = suggestion(adapter, ["declaration"] if declaration is None else [])
            raise Misfit(f"{self.name} needs a `declaration`, a kvproof.managers.Declaration{hint}")
        if not all(isinstance(group, Group) for group in declaration.groups):
            raise Misfit(f"{self.name} must declare each group as a kvproof.managers.Group")
        self.declaration = declaration
        self.schedules = has_method(adapter, "schedule")
        needed = needed_methods(declaration, self.schedules)
        if missing := [name for name in needed if not has_method(adapter, name)]:
            hint = suggestion(adapter, missing if self.schedules else [*missing, "schedule"])
            raise Misfit(f"{self.name} lacks {', '.join(name + '()' for name in missing)}{hint}")
        optional = optional_methods(declaration, self.schedules)
        if slip := misspelling(adapter, ["declaration", *needed, *optional]):
            raise Misfit(
                f'{self.name} has "{slip[0]}", which nothing uses; did you mean "{slip[1]}"? '
                "If it is a helper, start its name with an underscore."
            )
        self.absent = {name for name in optional if not has_method(adapter, name)}
        self.transfer_ids: list[Hashable] = []  # By the number that the checker knows.
        self.transfer_numbers: dict[Hashable, list[int]] = {}

    @staticmethod
    def new_request(images: list[Any], remote: int, adapter_name: str, *fields: Any) -> Request:
        request = Request(*fields)
        request.adapter_name = adapter_name
        request.images, request.remote_tokens = [Image(*image) for image in images], remote
        return request

    @staticmethod
    def cut(request: Request, tokens: int, prompt_tokens: int, images: int, remote: int) -> None:
        del request.tokens[tokens:], request.images[images:]
        request.prompt_tokens, request.remote_tokens = prompt_tokens, remote

    def __getattr__(self, name: str) -> Any:
        method = nothing if name in self.absent else getattr(self.adapter, name, nothing)
        setattr(self, name, method)
        return method

    def misreturned(self, method: str, value: object) -> str:
        return f"{self.name}.{method}() must return {RETURNS[method]}, not {reprlib.repr(value)}"

    def admit(self, request: Request) -> Any:
        hit = listed(self.adapter.admit(request))
        if isinstance(hit, bool):
            raise Misfit(self.misreturned("admit", hit))
        return hit

    def extend(self, request: Request, end: int) -> Any:
        return listed(self.adapter.extend(request, end))

    def fork(self, parent: Request, child: Request) -> Any:
        return listed(self.adapter.fork(parent, child))

    def schedule(self) -> tuple[list[Any], list[int]]:
        rows, preempted = self.adapter.schedule()
        return list(rows), list(preempted)

    def tables(self, request: Request) -> list[Any]:
        tables = listed(self.adapter.tables(request))
        groups = self.declaration.groups
        if not isinstance(tables, list | tuple) or len(tables) != len(groups):
            raise Misfit(f"{self.name}.tables() must return a list of {len(groups)}, one a group")
        return [[] if g.kind == "ssm" else cells_of(t) for g, t in zip(groups, tables, strict=True)]

    def states(self, request: Request, group: int, end: int) -> tuple[int, dict[int, int]]:
        source, saves = self.adapter.states(request, group, end)
        saves = dict(saves) if isinstance(saves, Mapping) else {end: saves}
        return -1 if source is None else source, saves

    def free_blocks(self, pool: int) -> Any:
        counts = listed(self.adapter.free_blocks())
        if not isinstance(counts, list | tuple):
            counts = [counts]
        if pool >= len(counts):
            raise Misfit(f"{self.name}.free_blocks() must return a count for each pool")
        return counts[pool]

    def free_list(self, pool: int) -> list[int] | None:
        if "free_list" in self.absent:
            return None
        return list(listed(self.adapter.free_list(pool)))

    def copies(self) -> list[tuple[int, int, int]]:
        if "copies" in self.absent:
            return []
        copies = (Copy(*copy) for copy in self.adapter.copies())
        return [(c.pool, -1 if c.source is None else c.source, c.destination) for c in copies]

    def checkpoints(self, request: Request) -> list[int]:
        return list(listed(self.adapter.checkpoints(request)))

    def rewind(self, request: Request, kept: int) -> Any:
        computed = listed(self.adapter.rewind(request, kept))
        return 0 if computed is None and request.computed_tokens == 0 else computed

    def transfers(self) -> list[tuple[Any, ...]]:
        transfers = []
        for one in self.adapter.transfers():
            if not isinstance(one, Transfer) or one.follows not in FOLLOWS:
                raise Misfit(
                    f"{self.name}.transfers() must give each as a Transfer that follows one of "
                    f"{', '.join(FOLLOWS)}, not {one!r}"
                )
            number = len(self.transfer_ids)
            self.transfer_ids.append(one.id)
            self.transfer_numbers.setdefault(one.id, []).append(number)
            blocks = (list(listed(side)) for side in (one.sources, one.destinations))
            pools = (OTHER_POOLS.get(at, at) for at in (one.source_pool, one.destination_pool))
            follows = FOLLOWS.index(one.follows)
            transfers.append((number, *blocks, *pools, follows, one.request, one.group, one.tokens))
        return transfers

    def transferred(self, number: int, succeeded: bool) -> None:
        self.adapter.transferred(self.transfer_ids[number], succeeded)

    def awaited(self) -> list[int]:
        ids = () if "awaited" in self.absent else self.adapter.awaited()
        return [number for one in ids for number in self.transfer_numbers.get(one, ())]

    def free_host_blocks(self) -> Any:
        return 0 if "free_host_blocks" in self.absent else listed(self.adapter.free_host_blocks())

    def events(self) -> list[tuple[bool, int, int | None, Any]]:
        events: list[tuple[bool, int, int | None, Any]] = []
        for event in self.adapter.events():
            if isinstance(event, Removed):
                events.append((False, number_of(event.key), None, []))
            elif isinstance(event, Stored):
                parent = None if event.parent is None else number_of(event.parent)
                events.append((True, number_of(event.key), parent, listed(event.tokens)))
            else:
                raise Misfit(f"{self.name}.events() must give Stored and Removed, not {event!r}")
        return events


def build(factory: Factory, *limits: int) -> Shim:
    return Shim(factory(Limits(*limits)))
