"""`check_manager`."""

from collections.abc import Mapping
from typing import Any, ClassVar

from kvproof import _core
from kvproof._manager.shim import Factory, Shim, build
from kvproof._outcomes import Report
from kvproof._subjects.checking import File, budget_of, check
from kvproof._subjects.running import whole_number
from kvproof._subjects.subject import Named, Subject


class Manager(Subject):
    SETTINGS: ClassVar = ["context_tokens", "live_requests", "pool_blocks"]

    def __init__(
        self,
        factory: Factory | Named,
        context_tokens: int = 0,
        live_requests: int = 0,
        pool_blocks: int = 0,
    ) -> None:
        super().__init__(factory)
        self.context_tokens = whole_number("context_tokens", context_tokens, 0)
        self.live_requests = whole_number("live_requests", live_requests, 0)
        self.pool_blocks = whole_number("pool_blocks", pool_blocks, 0)

    @classmethod
    def of_settings(cls, named: Named, _contract: str, values: Mapping[str, Any]) -> Subject:
        return cls(named, **values)

    def domain(self) -> _core.Domain:
        return _core.manager_domain(self)

    def build(self, limits: tuple[int, ...]) -> Shim:
        return build(self.function, *limits)


def check_manager(
    factory: Factory,
    *,
    operations: int = 20_000,
    seed: int = 0,
    context_tokens: int = 0,
    live_requests: int = 0,
    pool_blocks: int = 0,
    timeout: float | None = None,
    shrink_seconds: float = 60,
    out: File | None = "failures",
    replay: File | None = None,
) -> Report:
    """Serves random histories through a cache manager, and raises `Failure`.

    It raises `Undecided` if no token ran, or a size that was asked for was not reached.

    Args:
        factory: Takes `kvproof.managers.Limits`, and returns an adapter around a new manager.
        operations: Admissions, extensions, forks and releases, over all random histories.
        context_tokens: Adds a history in which a request gets this long.
        live_requests: Adds one in which so many run together.
        pool_blocks: Adds one that overfills a pool of this size.
        timeout: Seconds for one operation. With it, the manager runs in another process, where a
            crash or hang is a failure like any other.
        out: The folder for the history that fails.
        replay: Such a file, to run in place of all other histories.
    """
    __tracebackhide__ = True
    budget = budget_of(
        operations=whole_number("operations", operations, 0, 2**62),
        seed=seed,
        timeout=timeout,
        shrink_seconds=shrink_seconds,
        out=out,
        replay=replay,
    )
    return check(Manager(factory, context_tokens, live_requests, pool_blocks), budget)
