"""`check_pipeline`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from kvproof import _core
from kvproof._outcomes import Report
from kvproof._reproducers.writing import write_reproducer
from kvproof._subjects.checking import File, Found, budget_of, check
from kvproof._subjects.running import whole_number
from kvproof._subjects.subject import Named, Subject
from kvproof._subjects.trouble import Trouble, is_the_callers, trouble_of
from kvproof._wiring import harness
from kvproof._wiring.harness import Broken, Geometry, Misfit, Pipeline, Plan, Server

Factory = Callable[[int, int], Pipeline]


def test_source(geometry: Geometry, plan: Plan) -> str:
    steps = "".join(
        "    [\n" + "".join(f"        {row!r},\n" for row in rows) + "    ],\n"
        for rows in plan.steps
    )
    return (
        f"PLAN = Plan(num_blocks={plan.num_blocks}, max_requests={plan.max_requests}, steps=[\n"
        f"{steps}])\n\n\n"
        f"def test_pipeline():\n    geometry = {geometry!r}\n"
        "    Server(geometry, PLAN).serve(SUBJECT)\n"
    )


class Wiring(Subject):
    SETTINGS: ClassVar = [
        "block_tokens",
        "max_model_len",
        "entry_tokens",
        "window_tokens",
        "ring_tokens",
        "null_block",
    ]

    def __init__(
        self,
        factory: Factory | Named,
        block_tokens: int,
        max_model_len: int,
        entry_tokens: int = 1,
        window_tokens: int = 0,
        ring_tokens: int = 0,
        null_block: int = 0,
    ) -> None:
        super().__init__(factory)
        self.block_tokens = whole_number("block_tokens", block_tokens, 1)
        self.max_model_len = whole_number("max_model_len", max_model_len, 1)
        self.entry_tokens = whole_number("entry_tokens", entry_tokens, 1)
        self.window_tokens = whole_number("window_tokens", window_tokens, 0)
        self.ring_tokens = whole_number("ring_tokens", ring_tokens, 0)
        self.null_block = whole_number("null_block", null_block, -(2**31), 0)
        if (entry_tokens > 1) + (window_tokens > 0) + (ring_tokens > 0) > 1:
            raise ValueError(
                "a group has one of entry_tokens, window_tokens and ring_tokens at most"
            )
        if block_tokens % entry_tokens:
            raise ValueError(
                f"entry_tokens {entry_tokens} does not divide block_tokens {block_tokens}"
            )
        self.geometry = Geometry(self.block_tokens, self.ring_tokens > 0, self.null_block)

    @classmethod
    def of_settings(cls, named: Named, _contract: str, values: Mapping[str, Any]) -> Subject:
        if not {"block_tokens", "max_model_len"} <= set(values):
            raise ValueError("--wiring needs --set block_tokens=N and --set max_model_len=N")
        return cls(named, **values)

    def settings(self) -> dict[str, str]:
        return {name: str(getattr(self, name)) for name in self.SETTINGS}

    def domain(self) -> _core.Domain:
        return _core.wiring_domain(self)

    def run(self, plan: Plan, begin: Callable[[int], None]) -> tuple[str, Trouble] | None:
        try:
            Server(self.geometry, plan).serve(self.function, begin)
        except Broken as broken:
            return broken.args[0], Trouble(broken.args[1])
        except Misfit as error:
            raise TypeError(f"{self.name}: {error}") from None
        except BaseException as error:
            if is_the_callers(error):
                raise
            return "WIRE-3", trouble_of(error)._replace(function="")
        return None

    def reproduce(self, path: File, timeout: float | None, found: Found) -> str:
        return write_reproducer(
            path,
            found.text,
            self.function,
            harness,
            test_source(self.geometry, _core.failing_plan(self, found.conclusion)),
            rule=found.conclusion.rule,
            trouble=found.trouble,
            timeout=timeout,
        )


def check_pipeline(
    factory: Factory,
    *,
    block_tokens: int,
    max_model_len: int,
    entry_tokens: int = 1,
    window_tokens: int = 0,
    ring_tokens: int = 0,
    null_block: int = 0,
    histories: int = 30,
    seed: int = 0,
    timeout: float | None = None,
    shrink_seconds: float = 60,
    reproducer: File | None = None,
    out: File | None = None,
    replay: File | None = None,
) -> Report:
    """Serves requests through an engine's own cache, tables and slots, and raises `Failure`.

    Args:
        factory: Takes `num_blocks` and `max_requests`, and returns a new `Pipeline`.
        block_tokens: The tokens of one of the manager's blocks, whatever the kernels' pages are.
        max_model_len: After the random histories, one request gets this long.
        entry_tokens: Above 1, only the last token of each entry is read back.
        window_tokens: Above 0, blocks behind the window are released.
        ring_tokens: Above 0, a request has one block, for this many of its last tokens.
        null_block: Stands for a released block. Negative, or 0 to keep block 0 unused.
        timeout: Seconds for one step. This and the rest are as in `check_kernel`.
    """
    __tracebackhide__ = True
    checked = Wiring(
        factory, block_tokens, max_model_len, entry_tokens, window_tokens, ring_tokens, null_block
    )
    budget = budget_of(
        cases=whole_number("histories", histories, 0),
        seed=seed,
        timeout=timeout,
        shrink_seconds=shrink_seconds,
        out=out,
        replay=replay,
    )
    if reproducer is None:
        return check(checked, budget)
    return check(checked, budget, functools.partial(checked.reproduce, reproducer, budget.timeout))
