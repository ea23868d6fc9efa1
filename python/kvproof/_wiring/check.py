"""`check_pipeline`."""

import functools
import os
from collections.abc import Callable

from kvproof import _core
from kvproof._wiring import harness as _pipeline_harness
from kvproof._outcomes import Failure, Report
from kvproof._wiring.harness import Broken, Geometry, Misfit, Pipeline, Plan, Server
from kvproof._reproducers.writing import write_reproducer
from kvproof._subjects.running import Trouble, name_of, seconds, trouble_of, whole_number
from kvproof._subjects.worker import runner

Factory = Callable[[int, int], Pipeline]
Verdict = tuple[str, int, str]  # The rule, the step and the details.


def run_plan(factory: Factory, geometry: Geometry, plan: Plan) -> Verdict | Trouble | None:
    server = Server(geometry, plan)
    try:
        server.serve(factory)
    except Broken as broken:
        return broken.args[0], server.steps_done, broken.args[1]
    except Misfit as error:
        raise TypeError(f"{name_of(factory)}: {error}") from None
    except (Exception, SystemExit) as error:
        trouble = trouble_of(error)
        return trouble if trouble.is_fatal else ("WIRE-3", server.steps_done, trouble.text)
    return None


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
    reproducer: str | os.PathLike[str] | None = None,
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
        timeout: Seconds for one history. This and the rest are as in `check_kernel`.
    """
    __tracebackhide__ = True
    geometry = Geometry(
        whole_number("block_tokens", block_tokens, 1),
        whole_number("entry_tokens", entry_tokens, 1),
        whole_number("window_tokens", window_tokens, 0),
        whole_number("ring_tokens", ring_tokens, 0),
        whole_number("null_block", null_block, -(2**31), 0),
    )
    if (entry_tokens > 1) + (window_tokens > 0) + (ring_tokens > 0) > 1:
        raise ValueError("a group has one of entry_tokens, window_tokens and ring_tokens at most")
    if block_tokens % entry_tokens:
        raise ValueError(f"entry_tokens {entry_tokens} does not divide block_tokens {block_tokens}")
    gpu_is_lost = False

    def verdict_on(plan: Plan) -> Verdict | None:
        nonlocal gpu_is_lost
        outcome = None if gpu_is_lost else run(plan)
        if not isinstance(outcome, Trouble):
            return outcome
        gpu_is_lost = outcome.is_fatal
        return "WIRE-3", len(plan.steps) - 1, outcome.text

    with runner(functools.partial(run_plan, factory, geometry), factory, timeout) as run:
        rule, text, plan = _core.check_pipeline(
            verdict_on,
            name_of(factory),
            geometry.block_tokens,
            whole_number("max_model_len", max_model_len, 1),
            geometry.window_tokens,
            geometry.ring_tokens > 0,
            geometry.null_block == 0,
            whole_number("histories", histories, 0),
            whole_number("seed", seed, 0, 2**64 - 1),
            seconds("shrink_seconds", shrink_seconds),
        )
    if not rule:
        return Report(text)
    if reproducer is not None:
        test = test_source(geometry, plan)
        text += write_reproducer(reproducer, text, factory, _pipeline_harness, test)
    raise Failure(text, rule)
