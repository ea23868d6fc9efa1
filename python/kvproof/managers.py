"""What an adapter for `check_manager` is given and returns. docs/your-manager.md is the manual."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple

__all__ = ["Copy", "Declaration", "Group", "Limits", "Removed", "Request", "Stored"]


@dataclass(frozen=True)
class Limits:
    """What one manager is built for. Each history draws its own."""

    num_blocks: int
    """Every pool has the ids below this, the null block's among them."""
    max_requests: int
    max_model_len: int
    max_step_tokens: int


@dataclass(frozen=True)
class Group:
    kind: Literal["full", "window", "ssm"]
    block_tokens: int = 0
    _: KW_ONLY
    window_tokens: int = 0
    """With the token that attends."""
    sink_tokens: int = 0
    pool: int = 0
    name: str = ""


@dataclass(frozen=True)
class Declaration:
    groups: Sequence[Group]
    _: KW_ONLY
    null_block: int = -1
    chunk_alignment: int = 1
    aborts_scheduled: bool = False
    aborts_executing: bool = False
    reuses: Literal["nothing", "finished_prompts", "computed_tokens"] = "finished_prompts"
    hit_alignment: int = 0
    hold_back_tokens: int = 0
    draft_tokens: int = 0
    forks: bool = False
    salts: bool = False
    adapters: bool = False
    events: bool = False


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


class Copy(NamedTuple):
    source: int | None
    """Without one, the destination is zeroed."""
    destination: int
    pool: int = 0


class Stored(NamedTuple):
    """A block of the first group can now be hit."""

    key: Hashable
    parent: Hashable | None
    tokens: Sequence[int]


class Removed(NamedTuple):
    key: Hashable
