"""Starts an engine for each set of sizes, and runs each history in a fork of it.

So a history finds the engine as every other does, and replays exactly.
"""

import contextlib
import importlib
import json
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar

from kvproof import _core
from kvproof._engine.adapter import Adapter, Concessions, Sizes, Started
from kvproof._engine.errors import NotedErrors, as_a_failure, rule_and_trouble
from kvproof._engine.forks import Ended, Fork, in_a_fork, send_result
from kvproof._engine.offline import stay_offline
from kvproof._engine.processes.files import in_a_copy_of_this_folder
from kvproof._outcomes import Undecided
from kvproof._subjects.running import one_line
from kvproof._subjects.trouble import Trouble

T = TypeVar("T")

MOST_CONCESSIONS = 20
WARM_UP_SPARE_BLOCKS = 64
WARM_UP_ID = 2**30
WARM_UP_TOKEN = _core.VOCABULARY_SIZE - 1
ALREADY_FAILS = (
    ". A short history fails without it, so the engine is broken or kvproof does not fit: "
)


class Trial(NamedTuple):
    """What a first start tells."""

    declaration: str
    modules: list[str]  # Those that it imported.


class Refused(NamedTuple):
    why: str


def warm_up_history(
    sizes: Sizes, block_tokens: int, prompts: list[int], all_at_once: bool = False
) -> bytes:
    """Short requests that reach most of the runner's kernels. `prompts` has their first tokens."""
    tokens = max(1, min(block_tokens + 2, sizes.max_model_len - 8, 800))
    header = {
        "version": 1,
        "engine": {"command": ["warm-up"], "gpu": ""},
        "sizes": {"max_model_len": sizes.max_model_len},
    }
    lines: list[Any] = [header]
    for request, first in enumerate(prompts):
        prompt, output = (
            [WARM_UP_TOKEN, *range(first, first + tokens - 1)],
            list(range(first, first + min(6, sizes.max_model_len - tokens))),
        )
        # A connector remembers these, so no other history may have their ids or their first token.
        arrival = {"op": "arrive", "request": WARM_UP_ID + request}
        arrival |= {"prompt": prompt, "output": output}
        lines.append(arrival | {"random": request == 2})
        lines += [] if all_at_once else [{"op": "step", "count": 2}]
    return "\n".join(map(json.dumps, [*lines, {"op": "drain"}])).encode()


def sizes_of(history: bytes, declaration: str) -> tuple[Sizes, tuple[int, int]]:
    """Those that it is started with, and those that it is renewed with."""
    told = json.loads(history.partition(b"\n")[0])["sizes"]
    sizes = Sizes(*(told[name] for name in Sizes._fields))
    if json.loads(declaration).get("resizes_its_pool", True):
        sizes = sizes._replace(spare_blocks=0)
    return sizes, (told["spare_blocks"], told["chunk_tokens"])


def _why_it_does_not_start(error: BaseException, first_refusal: str, refusal: str) -> str:
    from kvproof._engine.absent import blamed_for

    if function := blamed_for(error):
        return (
            f"kvproof has no model of {function}, which is compiled, and the engine does not "
            "start without its result. Another --attention-backend may run"
        )
    later = f"; and without any quantization, {refusal}" * (refusal != first_refusal)
    return f"the engine does not start: {first_refusal}{later}"


class Starts:
    def __init__(self, adapter: Adapter, fails_on_drafts: bool) -> None:
        self.adapter, self.fails_on_drafts = adapter, fails_on_drafts
        self.concessions = Concessions({}, {})
        self.declaration = ""
        self.sizes: Sizes | None = None
        self.fork: Fork | Refused | None = None
        stay_offline()

    def load(self) -> str:
        """Returns the declaration. Raises Undecided if this deployment cannot be checked."""
        trial = self.once(self.adapter.first_sizes(), self._try_out)
        self._import_like(trial.modules)
        self.declaration = trial.declaration
        return self.declaration

    def once(self, sizes: Sizes, use: Callable[[Started], T | Concessions]) -> T:
        """Starts it in a fork, with as few concessions as it needs, and calls `use` there."""
        for _ in range(MOST_CONCESSIONS):
            try:
                outcome = in_a_fork(lambda: self._try_to_start(sizes, use))
            except Ended as ended:
                raise Undecided(
                    f"the engine's process ended as it started: {ending_words(*ended.args)}"
                ) from None
            if not isinstance(outcome, Concessions):
                return outcome
            self.concessions = outcome
        raise Undecided("too many of its layers have a form that kvproof does not know")

    def _import_like(self, modules: list[str]) -> None:
        """Each later start then finds them."""
        for module in modules:
            with contextlib.suppress(Exception):
                importlib.import_module(module)

    def _try_to_start(
        self, sizes: Sizes, use: Callable[[Started], T | Concessions]
    ) -> T | Concessions:
        try:
            started = self.adapter.start(sizes, self.concessions)
        except Undecided:
            raise
        except Exception as error:
            if conceded := self.adapter.concede(error, self.concessions):
                return conceded
            refusal = rule_and_trouble(error)[1].text
            first = self.concessions.first_refusal or refusal
            if conceded := self.concessions.with_another_config():
                return conceded._replace(first_refusal=first)
            raise Undecided(_why_it_does_not_start(error, first, refusal)) from None
        self.declaration = json.dumps(self.adapter.declaration()._asdict())
        if not started.layers():
            raise Undecided("it has no cache of a form that kvproof knows")
        return use(started)

    def _try_out(self, started: Started) -> Trial | Concessions:
        sizes = self.adapter.first_sizes()
        missed = in_a_fork(lambda: self._misses_a_mistake(started, sizes))
        raised = self._warm_up(started, sizes)
        if raised is not None and (conceded := self.adapter.concede(raised, self.concessions)):
            return conceded
        if missed is not None:
            why = missed if raised is None else ALREADY_FAILS + rule_and_trouble(raised)[1].text
            raise Undecided(
                f"a planted mistake was not caught, so this release cannot be checked{why}"
            )
        return Trial(self.declaration, list(sys.modules))

    def _serve(
        self, started: Started, history: bytes, on_error: Any = as_a_failure
    ) -> _core.EngineVerdict:
        from kvproof._engine.device.work import DEVICE
        from kvproof._engine.kernels import KERNELS as kernels

        kernels.forget()
        verdict = _core.serve_engine(
            started, DEVICE, history, self.declaration, self.fails_on_drafts, on_error
        )
        for kernel in kernels.unchecked:
            verdict.note_unchecked_kernel(kernel)
        if kernels.stray_loads and on_error is as_a_failure:
            # One that is in every step comes first, and has other histories to show in.
            operation, failure = list(kernels.stray_loads.values())[-1]
            verdict.fail_after(operation, *rule_and_trouble(failure))
        return verdict

    def _misses_a_mistake(self, started: Started, sizes: Sizes) -> str | None:
        """What is found in its place."""
        started.renew(WARM_UP_SPARE_BLOCKS, 0)
        started.plant_mistake()
        # It then shows in the first step, before any bug of the engine's own.
        history = warm_up_history(sizes, started.block_tokens(), [100, 200], all_at_once=True)
        with in_a_copy_of_this_folder():
            verdict = self._serve(started, history, rule_and_trouble)
        if {verdict.rule, *verdict.further_rules} & {"ENGINE-1", "ENGINE-2", "ENGINE-3"}:
            return None
        return verdict.rule and f". It broke {verdict.rule} instead: {verdict.detail}"

    def _warm_up(self, started: Started, sizes: Sizes) -> BaseException | None:
        """Returns what went wrong. Otherwise every history would lower the same kernels again."""
        errors = NotedErrors()
        started.renew(WARM_UP_SPARE_BLOCKS, 0)
        verdict = self._serve(
            started, warm_up_history(sizes, started.block_tokens(), [100, 100, 200]), errors
        )
        if errors.first is not None:
            return errors.first
        # After a clash of the device's, a history goes on to its end.
        return AssertionError(verdict.detail) if verdict.rule.startswith("ENGINE") else None

    def run(self, history: bytes) -> bytes | Refused | Trouble:
        sizes, pressure = sizes_of(history, self.declaration)
        if sizes != self.sizes:
            if isinstance(self.fork, Fork):
                self.fork.end()
            self.sizes, self.fork = (
                sizes,
                self._start(sizes, warms_up=True) or self._start(sizes, warms_up=False),
            )
        if not isinstance(self.fork, Fork):
            return self.fork or Refused("")
        try:
            self.fork.connection.send((history, *pressure))
            verdict: bytes = self.fork.receive()
        except Ended as ended:
            if self.fork.process == 0:
                self.sizes = None
            how = ending_words(*ended.args)
            return Trouble(f"its process ended: {how}", how)
        return verdict

    def _start(self, sizes: Sizes, warms_up: bool) -> Fork | Refused | None:
        """None if the warm-up fails. Histories will then show why."""
        fork = Fork(lambda connection: self._keep(connection, sizes, warms_up))
        try:
            if fork.receive():
                return fork
        except Exception as error:
            fork.end()
            return Refused(one_line(error)[:200])
        fork.end()
        return None

    def _keep(self, connection: Connection, sizes: Sizes, warms_up: bool) -> None:
        engines: list[Started] = []

        def start() -> bool:
            engines.append(self.adapter.start(sizes, self.concessions))
            return not warms_up or self._warm_up(engines[0], sizes) is None

        def run(history: bytes, spare_blocks: int, chunk_tokens: int) -> bytes:
            more = engines[0].renew(spare_blocks, chunk_tokens)
            with in_a_copy_of_this_folder():
                verdict = self._serve(engines[0], history)
            if verdict.rule:
                verdict.add_to_details("\n" + self.adapter.sizes_words(more))
            return verdict.packed()

        send_result(connection, start)
        with contextlib.suppress(EOFError):
            while True:
                asked = connection.recv()
                send_result(connection, lambda: in_a_fork(lambda: run(*asked)))  # noqa: B023


def ending_words(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else str(signal.strsignal(-status))
