"""`check_pipeline`."""

import contextlib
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
from kvproof._wiring.harness import Server, offers, pipeline_of
from kvproof._wiring.judge import Broken
from kvproof._wiring.memory import Misfit
from kvproof._wiring.steps import Geometry, Pipeline, Plan

Factory = Callable[[int, int], Pipeline] | Callable[[int, int, int], Pipeline]

# These are saved only if they are declared, so that older corpora have the same settings.
UNDECLARED = {"draft_tokens": 0, "ranks": 1, "interleave_tokens": 1}


def test_source(geometry: Geometry, plan: Plan) -> str:
    steps = "".join(
        "    [\n" + "".join(f"        {row!r},\n" for row in rows) + "    ],\n"
        for rows in plan.steps
    )
    return (
        f"PLAN = Plan(num_blocks={plan.num_blocks}, max_requests={plan.max_requests}, steps=[\n"
        f"{steps}], copies={plan.copies})\n\n\n"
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
        *UNDECLARED,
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
        draft_tokens: int = 0,
        ranks: int = 1,
        interleave_tokens: int = 1,
    ) -> None:
        super().__init__(factory)
        self.block_tokens = whole_number("block_tokens", block_tokens, 1)
        self.max_model_len = whole_number("max_model_len", max_model_len, 1)
        self.entry_tokens = whole_number("entry_tokens", entry_tokens, 1)
        self.window_tokens = whole_number("window_tokens", window_tokens, 0)
        self.ring_tokens = whole_number("ring_tokens", ring_tokens, 0)
        self.null_block = whole_number("null_block", null_block, -(2**31), 0)
        self.draft_tokens = whole_number("draft_tokens", draft_tokens, 0, 1024)
        self.ranks = whole_number("ranks", ranks, 1, 64)
        self.interleave_tokens = whole_number("interleave_tokens", interleave_tokens, 1)
        if (entry_tokens > 1) + (window_tokens > 0) + (ring_tokens > 0) > 1:
            raise ValueError(
                "a group has one of entry_tokens, window_tokens and ring_tokens at most"
            )
        if block_tokens % entry_tokens:
            raise ValueError(
                f"entry_tokens {entry_tokens} does not divide block_tokens {block_tokens}"
            )
        if ranks == 1 and interleave_tokens > 1:
            raise ValueError("interleave_tokens needs ranks above 1")
        if block_tokens % (ranks * interleave_tokens):
            raise ValueError(
                f"ranks {ranks} times interleave_tokens {interleave_tokens} does not divide "
                f"block_tokens {block_tokens}, which counts a block's tokens on all ranks"
            )
        if ranks > 1 and interleave_tokens % entry_tokens:
            raise ValueError(
                f"entry_tokens {entry_tokens} does not divide interleave_tokens "
                f"{interleave_tokens}, so ranks would split an entry"
            )
        self.geometry = Geometry(*(getattr(self, name) for name in Geometry._fields))

    @classmethod
    def of_settings(cls, named: Named, _contract: str, values: Mapping[str, Any]) -> Subject:
        if not {"block_tokens", "max_model_len"} <= set(values):
            raise ValueError("--wiring needs --set block_tokens=N and --set max_model_len=N")
        return cls(named, **values)

    def settings(self) -> dict[str, str]:
        values = {name: getattr(self, name) for name in self.SETTINGS}
        return {name: str(value) for name, value in values.items() if value != UNDECLARED.get(name)}

    def methods(self) -> list[str]:
        """The optional ones. Only a factory that is no class has to be called for that."""
        pipeline: object = self.function
        if not isinstance(pipeline, type):
            # A history will meet the same exception, and report it.
            with contextlib.suppress(Exception):
                pipeline = pipeline_of(self.function, self.geometry, Plan(8, 2, [], []), 0)
        return [name for name in ("copy", "attended") if offers(pipeline, name)]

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
    draft_tokens: int = 0,
    ranks: int = 1,
    interleave_tokens: int = 1,
) -> Report:
    """Serves requests through an engine's own cache, tables and slots, and raises `Failure`.

    Args:
        factory: Takes `num_blocks` and `max_requests`, and returns a new `Pipeline`. With several
            ranks, it also takes the rank.
        block_tokens: The tokens of one of the manager's blocks, whatever the kernels' pages are.
        max_model_len: After the random histories, one request gets this long.
        entry_tokens: Above 1, only the last token of each entry is read back.
        window_tokens: Above 0, blocks behind the window are released.
        ring_tokens: Above 0, a request has one block, for this many of its last tokens.
        null_block: Stands for a released block. Negative, or 0 to keep block 0 unused.
        draft_tokens: A row may end in this many drafts, which may be rejected and written again.
        ranks: Above 1, each rank has a pipeline, which stores its share of every block.
        interleave_tokens: Tokens are dealt to the ranks in turn, this many at a time.
        timeout: Seconds for one step. This and the rest are as in `check_kernel`.
    """
    __tracebackhide__ = True
    sizes = block_tokens, max_model_len, entry_tokens, window_tokens, ring_tokens
    checked = Wiring(factory, *sizes, null_block, draft_tokens, ranks, interleave_tokens)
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
