"""The model and the manager, as oracles. docs/rules.md has the rules of each operation."""

import json
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from kvproof import _core
from kvproof._subjects.running import whole_number


@dataclass(frozen=True)
class Item:
    """Stands in a list of tokens for the first token of an image or another such input."""

    token: int
    digest: bytes
    """32 bytes, all of which are compared."""

    def __post_init__(self) -> None:
        if not isinstance(self.digest, bytes) or len(self.digest) != 32:
            raise ValueError(f"an item's digest must be 32 bytes, not {self.digest!r}")


Tokens = Iterable[int | Item]


@dataclass(frozen=True)
class Event:
    """A group's block for the end of a prefix came into the tree, or left it."""

    kind: str
    """Either "stored" or "removed". A block that moves is removed, and stored in the other tier."""
    tokens: tuple[int | Item, ...]
    group: str
    on_host: bool = False
    salt: int | None = None
    adapter: int | None = None


@dataclass(frozen=True)
class Result:
    """True if the operation was carried out. A refusal changes nothing."""

    outcome: str
    """One of "ok", "out of memory", "broken precondition" and "failed check"."""
    hit_tokens: int
    detail: str

    def __bool__(self) -> bool:
        return self.outcome == "ok"


def listed(tokens: Tokens) -> list[Any]:
    if isinstance(tokens, range) and tokens.step == 1:
        return [{"from": tokens.start, "count": len(tokens)}]
    return [
        {"token": token.token, "digest": token.digest.hex()} if isinstance(token, Item) else token
        for token in tokens
    ]


def unlisted(tokens: list[Any]) -> Iterator[int | Item]:
    for one in tokens:
        if isinstance(one, int):
            yield one
        elif "digest" in one:
            yield Item(one["token"], bytes.fromhex(one["digest"]))
        else:
            yield from range(one["from"], one["from"] + one["count"])


def request_id(request: int) -> int:
    return whole_number("request", request, 0, 2**63 - 1)


def rows_of(tokens: Mapping[int, Tokens], drafts: Mapping[int, Tokens]) -> list[dict[str, Any]]:
    rows = []
    for request in {**tokens, **drafts}:
        guesses = list(drafts.get(request, ()))
        own = listed(tokens.get(request, ())) + listed(guesses)
        rows.append({"request": request, "tokens": own, "draft_tokens": len(guesses)})
    return rows


class Cache:
    _is_model: ClassVar[bool]

    def __init__(self, config: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        """Takes the name of a preset, the path of a config file, or what such a file holds."""
        if isinstance(config, Mapping):
            known = _core.Config.of_json(json.dumps(dict(config), default=operator.index))
        elif isinstance(config, str) and not os.path.exists(config):
            known = _core.Config.of_preset(config)
        else:
            known = _core.Config.of_file(os.fspath(config))
        self._cache = _core.Cache(known, self._is_model)

    def _apply(self, op: str, **fields: Any) -> Result:
        return Result(
            *self._cache.apply(op, json.dumps({"op": op, **fields}, default=operator.index))
        )

    def _group(self, group: str | int) -> int:
        names = self._cache.groups()
        if not isinstance(group, str):
            return whole_number("group", group, 0, len(names) - 1)
        if group not in names:
            raise ValueError(f"{group!r} is no group; those are {', '.join(names)}")
        return names.index(group)

    def probe(
        self,
        prompt: Tokens,
        *,
        salt: int | None = None,
        adapter: int | None = None,
        limit: int | None = None,
    ) -> Result:
        """Finds how many tokens of the prompt are cached, up to `limit`."""
        return self._apply("probe", prompt=listed(prompt), salt=salt, adapter=adapter, limit=limit)

    def create(
        self,
        request: int,
        prompt: Tokens = (),
        *,
        salt: int | None = None,
        adapter: int | None = None,
        limit: int | None = None,
        priority: int | None = None,
    ) -> Result:
        """Starts a suspended request whose history is the cached part of the prompt."""
        match = {"prompt": listed(prompt), "salt": salt, "adapter": adapter, "limit": limit}
        return self._apply("create", request=request, priority=priority, **match)

    def resume(self, request: int) -> Result:
        return self._apply("resume", request=request)

    def suspend(self, request: int) -> Result:
        return self._apply("suspend", request=request)

    def resize(self, request: int, capacity_tokens: int) -> Result:
        return self._apply("resize", request=request, capacity_tokens=capacity_tokens)

    def prefetch(self, request: int) -> Result:
        """Brings a suspended request's blocks back from the host."""
        return self._apply("prefetch", request=request)

    def fork(self, request: int, child: int) -> Result:
        """Starts an active request with the same history."""
        return self._apply("fork", request=request, child=child)

    def step(
        self, tokens: Mapping[int, Tokens], *, drafts: Mapping[int, Tokens] | None = None
    ) -> Result:
        """`schedule` and `settle` at once. A request computes its tokens, then its drafts."""
        return self._apply("step", rows=rows_of(tokens, drafts or {}))

    def schedule(
        self, tokens: Mapping[int, Tokens], *, drafts: Mapping[int, Tokens] | None = None
    ) -> Result:
        """Earlier steps may still be in flight."""
        return self._apply("schedule", rows=rows_of(tokens, drafts or {}))

    def settle(self) -> Result:
        """Declares the oldest step finished."""
        return self._apply("settle")

    def accept(self, request: int, draft_tokens: int) -> Result:
        """Keeps so many of the request's drafts, and rejects the rest."""
        return self._apply("accept", request=request, draft_tokens=draft_tokens)

    def fail_allocation(self, after: int = 0) -> Result:
        """After so many more table rows and device blocks, one allocation fails."""
        return self._apply("fail_allocation", after=after)

    def commit(self, request: int, length_tokens: int, *, final: bool = False) -> Result:
        """Publishes the whole blocks among the request's first `length_tokens`."""
        return self._apply("commit", request=request, length_tokens=length_tokens, final=final)

    def stop_committing(self, request: int) -> Result:
        return self._apply("stop_committing", request=request)

    def close(self, request: int) -> Result:
        return self._apply("close", request=request)

    def blocks(self, request: int, group: str | int = 0) -> list[int]:
        """Those that the request locks, by ordinal, with -1 in the gaps."""
        return self._cache.blocks(request_id(request), self._group(group))

    def table_row(self, request: int, group: str | int = 0) -> list[int]:
        """The pages of those blocks, with -1 in the gaps."""
        return self._cache.table_row(request_id(request), self._group(group))

    def slots(
        self, request: int, positions: Iterable[int], group: str | int = 0, *, rank: int = 0
    ) -> list[int]:
        """Where a step writes each position on this rank, or -1 if it does not."""
        checked = [whole_number("a position", position, 0) for position in positions]
        rank = whole_number("rank", rank, 0, self._cache.ranks() - 1)
        return self._cache.slots(request_id(request), self._group(group), rank, checked)

    def free_blocks(self, *, on_host: bool = False) -> list[int]:
        """Of each pool, without the blocks that could be evicted."""
        return self._cache.free_blocks(bool(on_host))

    def events(self) -> list[Event]:
        """Those of the last operation. The config must set `kv_events`."""
        names, events = self._cache.groups(), []
        for stored, group, on_host, line in self._cache.events():
            key = json.loads(line)
            kind, tokens = "stored" if stored else "removed", tuple(unlisted(key["prompt"]))
            scope = key.get("salt"), key.get("adapter")
            events.append(Event(kind, tokens, names[group], on_host, *scope))
        return events


class Model(Cache):
    """The reference: slow, and written to be read."""

    _is_model = True


class Manager(Cache):
    """The fast manager. It answers as the model does, but may choose other block ids."""

    _is_model = False
