"""The protocol of an adapter for `check_manager`. docs/your-manager.md is the manual."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, SupportsIndex

from kvproof._spelling import suggesting_fields

__all__ = [
    "Adapter",
    "Copy",
    "Declaration",
    "Group",
    "Image",
    "Limits",
    "ManagerAdapter",
    "OptionalCalls",
    "Removed",
    "Request",
    "SchedulerAdapter",
    "Stored",
    "Transfer",
]


@dataclass(frozen=True)
class Limits:
    """What one manager is built for. Each history draws its own."""

    num_blocks: int
    """Every pool has the ids below this, the null block's among them."""
    max_requests: int
    max_model_len: int
    max_step_tokens: int


@suggesting_fields
@dataclass(frozen=True)
class Group:
    kind: Literal["full", "window", "ssm", "pooled", "ring"]
    block_tokens: int = 0
    _: KW_ONLY
    window_tokens: int = 0
    """With the token that attends."""
    sink_tokens: int = 0
    pool: int = 0
    name: str = ""
    entry_tokens: int = 0
    """Of a pooled group, and of the ring from which its entries are made."""
    ring_tokens: int = 0
    drafter: bool = False
    """A drafter's own cache. Each cell also depends on the token after it."""


@suggesting_fields
@dataclass(frozen=True)
class Declaration:
    groups: Sequence[Group]
    _: KW_ONLY
    null_block: int = -1
    chunk_alignment: int = 1
    aborts_scheduled: bool = False
    aborts_executing: bool = False
    reuses: Literal["nothing", "finished_prompts", "computed_tokens", "checkpoints"] = (
        "finished_prompts"
    )
    hit_alignment: int = 0
    hold_back_tokens: int = 0
    draft_tokens: int = 0
    forks: bool = False
    salts: bool = False
    adapters: bool = False
    events: bool = False
    not_checked: Sequence[str] = ()
    vocabulary: int = 0
    images: bool = False
    rewinds: bool = False
    overlaps: bool = False
    transfers: bool = False
    transfers_fail: bool = False
    remote: bool = False
    reads_first_state: bool = False


class Image(NamedTuple):
    """So many placeholder tokens stand for it."""

    position: int
    tokens: int
    id: int


@dataclass(eq=False)
class Request:
    """It is up to date in every call, until it is freed. An adapter must not change it."""

    id: int
    prompt_tokens: int
    salt: int | None = None
    adapter: int | None = None
    priority: int = 0
    tokens: list[int] = field(default_factory=list)
    """The prompt, and all that was sampled since."""
    computed_tokens: int = 0
    drafts: list[int] = field(default_factory=list)
    """Guesses at what follows `tokens`, for this step."""
    is_finished: bool = False
    images: list[Image] = field(default_factory=list)
    remote_tokens: int = 0
    """Another engine has computed so many."""
    in_flight_tokens: int = 0
    """Scheduled and not yet committed, drafts included."""
    adapter_name: str = ""
    """What clients call the adapter. Other weights may be loaded under the same name."""

    def __setstate__(self, state: dict[str, object]) -> None:
        # An older pickle has no images.
        self.__dict__.update({"images": []} | state)


class Copy(NamedTuple):
    source: int | None
    """Without one, the destination is zeroed."""
    destination: int
    pool: int = 0


class Transfer(NamedTuple):
    """Copies that run beside the steps, and land some steps later."""

    id: Hashable
    sources: Sequence[int]
    destinations: Sequence[int]
    source_pool: int | Literal["host", "remote"] = 0
    """The blocks of a remote engine are a request's ordinals."""
    destination_pool: int | Literal["host", "remote"] = 0
    follows: Literal["earlier_steps", "this_step", "nothing"] = "earlier_steps"
    request: int = 0
    """With a remote engine: it is about this group's data for this request's first `tokens`."""
    group: int = 0
    tokens: int = 0


class Stored(NamedTuple):
    """A block of the first group can now be hit."""

    key: Hashable
    parent: Hashable | None
    tokens: Sequence[int]


class Removed(NamedTuple):
    key: Hashable


class _Array(Protocol):
    """An array or a scalar of numpy or torch."""

    def tolist(self) -> Any: ...


class Adapter(Protocol):
    """What every adapter has. It must also be a `ManagerAdapter` or a `SchedulerAdapter`."""

    # At run time, a property would keep a subclass from assigning its own.
    if TYPE_CHECKING:

        @property
        def declaration(self) -> Declaration: ...

    def tables(
        self, request: Request, /
    ) -> Sequence[Sequence[SupportsIndex | None] | _Array | None] | _Array:
        """For each group, the block of each ordinal. A ring has one, and an `ssm` group none."""

    def free_blocks(self) -> int | Sequence[SupportsIndex] | _Array:
        """How many blocks no request holds, cached or not: one number, or one for each pool."""

    def free(
        self, request: Request, ending: Literal["finished", "aborted", "preempted"], /
    ) -> object:
        """Releases the request's blocks."""


class ManagerAdapter(Adapter, Protocol):
    """An adapter for which kvproof chooses the batches."""

    def admit(self, request: Request, /) -> SupportsIndex | None:
        """How many tokens are hit, short of the last one, or None to refuse the request."""

    def extend(self, request: Request, end: int, /) -> bool | _Array:
        """Makes room for the positions below `end`, drafts included. Returns whether it could."""


class SchedulerAdapter(Adapter, Protocol):
    """An adapter that chooses its own batches."""

    def add(self, request: Request, /) -> object:
        """Queues a request that has arrived."""

    def schedule(self) -> tuple[Iterable[Sequence[int]], Iterable[int]]:
        """The rows of the batch, each (id, start, end), and the ids of the preempted requests."""


class OptionalCalls:
    """The methods that an adapter may have, which a Protocol cannot express.

    Inherit from this, after your own bases, to have a type checker compare yours with them.
    """

    def begin_step(self) -> object:
        """Comes first in a step."""
        raise NotImplementedError

    def states(
        self, request: Request, group: int, end: int, /
    ) -> tuple[int | None, int | Mapping[int, int]]:
        """For an `ssm` group: the block that the state is read from, and where it is saved.

        That is one block, or a block for each length at which the state is saved.
        """
        raise NotImplementedError

    def copies(self) -> Iterable[Sequence[int | None]]:
        """Each `Copy`, or a tuple like it, that must run before the batch."""
        raise NotImplementedError

    def commit(self, request: Request, /) -> object:
        """The batch has run, rejected drafts are gone, and new tokens are sampled."""
        raise NotImplementedError

    def end_step(self) -> object:
        """Follows the last `commit` of a step."""
        raise NotImplementedError

    def events(self) -> Iterable[Stored | Removed]:
        """If `events` is declared: the changes since the last call, parents first."""
        raise NotImplementedError

    def fork(self, parent: Request, child: Request, /) -> bool | _Array:
        """If `forks` is declared: gives the child the parent's computed tokens, or refuses."""
        raise NotImplementedError

    def drop(self, request: Request, /) -> object:
        """A waiting request is aborted after a preemption or, with transfers, after a refusal."""
        raise NotImplementedError

    def checkpoints(self, request: Request, /) -> Iterable[SupportsIndex] | _Array:
        """If `reuses` is "checkpoints": the lengths that can be hit after this `commit`."""
        raise NotImplementedError

    def rewind(self, request: Request, kept: int, /) -> SupportsIndex:
        """The tokens have changed after the first `kept`. Returns how many stay computed."""
        raise NotImplementedError

    def transfers(self) -> Iterable[Transfer]:
        """If `transfers` is declared: those started since the last call."""
        raise NotImplementedError

    def awaited(self) -> Iterable[Hashable]:
        """The ids of the transfers that must land before this step runs."""
        raise NotImplementedError

    def transferred(self, id: Any, succeeded: bool, /) -> object:
        """A transfer has landed, or has failed and left rubbish in its destinations."""
        raise NotImplementedError

    def free_host_blocks(self) -> SupportsIndex:
        """How many of the host's blocks nothing holds, so that a leak there shows."""
        raise NotImplementedError

    def free_list(self, pool: int, /) -> Iterable[SupportsIndex] | _Array:
        """The ids of the free blocks, so that a failure can name the one that leaked."""
        raise NotImplementedError
