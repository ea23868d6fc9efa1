"""`check_kernel`."""

import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from kvproof import _core
from kvproof._kernel import reproducer as harness
from kvproof._kernel.conventions import Conventions, Unstated, UnstatedSizes, plain_fields
from kvproof._kernel.harness import Call, Case, WrongReturn
from kvproof._kernel.outcome import Around, Outcome
from kvproof._outcomes import Report
from kvproof._reproducers.writing import write_reproducer
from kvproof._subjects.checking import File, Found, budget_of, check
from kvproof._subjects.running import one_line, whole_number
from kvproof._subjects.subject import Named, Subject, text_of
from kvproof._subjects.trouble import Trouble, attempt
from kvproof._subjects.worker import sanitizer_launcher

if TYPE_CHECKING:
    from kvproof._kernel.on_executor import OnExecutor

DETECTORS = {
    "zones": "poisoned zones (a read that is discarded needs another `detector`)",
    "guard-pages": "guard pages, before and after each array",
    "compute-sanitizer": "compute-sanitizer's memcheck",
}
DEFAULT_TIMEOUT = 60


class NoMemory(OSError, ValueError):
    """The conventions ask for too much, unless the case is an enlarged one."""


class Kernel(Subject):
    SETTINGS: ClassVar = ["device", "detector", *plain_fields(Conventions())]

    def __init__(
        self,
        contract: str,
        function: Callable[..., Any] | Named,
        conventions: Conventions,
        device: object,
        detector: str,
    ) -> None:
        super().__init__(function)
        self.contract = contract
        self.fields = plain_fields(conventions)
        self.device = None if device is None else str(device)
        if detector not in DETECTORS:
            raise ValueError(f"detector must be one of {', '.join(DETECTORS)}, not {detector!r}")
        if detector == ("compute-sanitizer" if self.device in (None, "cpu") else "guard-pages"):
            raise ValueError(f"{detector} cannot watch arrays on {self.device or 'the host'}")
        self.detector = detector
        self.detector_words = DETECTORS[detector]
        self.has_zones = detector == "zones"
        self.has_guard_pages = detector == "guard-pages"
        self.under_sanitizer = detector == "compute-sanitizer"
        self.enlarges_pools = isinstance(conventions.max_cache_bytes, Unstated)
        self.adds_windows = isinstance(conventions.window_tokens, UnstatedSizes)
        self.adds_page_sizes = isinstance(conventions.page_tokens, UnstatedSizes)
        self.is_watched = self.has_zones and self.device in (None, "cpu")
        self.on_executor: OnExecutor | None = None

    @classmethod
    def of_settings(cls, named: Named, contract: str, values: Mapping[str, Any]) -> Subject:
        fields = dict(values)
        device, detector = fields.pop("device", None), fields.pop("detector", "zones")
        return cls(contract, named, Conventions(**fields), device, detector)

    def settings(self) -> dict[str, str]:
        usual = plain_fields(Conventions()) | {"device": None, "detector": "zones"}
        own = self.fields | {"device": self.device, "detector": self.detector}
        return {name: text_of(value) for name, value in own.items() if value != usual[name]}

    def domain(self) -> _core.Domain:
        return _core.kernel_domain(self)

    def load(self) -> str:
        """Returns where the arrays are."""
        if self.device is None:
            return "numpy"
        import torch

        is_gpu = torch.device(self.device).type == "cuda"
        return str(torch.cuda.get_device_name(self.device)) if is_gpu else f"torch, {self.device}"

    def run(self, case: Case, is_enlarged: bool) -> Outcome:
        # Importing Triton would slow the subjects that do without it. One that imports it only
        # when it is called gets its first case twice.
        if self.device != "cpu" or "triton" not in sys.modules:
            outcome = self.call(case)
            if self.device != "cpu" or "triton" not in sys.modules:
                return outcome
        if self.on_executor is None:
            try:
                from kvproof._kernel.on_executor import OnExecutor
            except ImportError as error:
                return replace(self.call(case), unchecked_launches={one_line(error): 0})
            has_sink = self.fields["pad_slot"] == 0 and not self.fields["keeps_slot_zero"]
            self.on_executor = OnExecutor(may_race=has_sink)
        return self.on_executor.run(functools.partial(self.call, case), is_enlarged)

    def loaded(self, case: Case, guard_before: bool) -> Call:
        try:
            return Call(self.function, case, self.device, guard_before)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None
        except (OSError, MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "out of memory" not in str(error):
                raise
            largest = max(case.memories, key=lambda memory: memory.size)
            raise NoMemory(
                f"conventions: there is no memory on {self.device or 'the host'} for the "
                f"{largest.size:,} bytes of {largest.views[0].name}; lower max_cache_bytes"
            ) from error

    def run_guarded(
        self, case: Case, guard_before: bool, watch: Callable[[int, int], None]
    ) -> None:
        """Only where it reaches matters, since the same step has passed."""
        call = self.loaded(case, guard_before)
        for raw in call.raws:
            watch(raw.ctypes.data if self.device is None else raw.data_ptr(), len(raw))
        attempt(functools.partial(self.function, **call.arguments))

    def call(self, case: Case, around: Around = lambda _, action: action()) -> Outcome:
        for guard_before in (False, True) if self.has_guard_pages else (True,):
            call = self.loaded(case, guard_before)
            action = functools.partial(self.function, **call.arguments)
            result = attempt(functools.partial(around, call, action))
            if isinstance(result, Trouble):
                return Outcome(trouble=("KERNEL-3", result))
        try:
            return Outcome(call.segments_after(result), asked=call.asked)
        except WrongReturn as error:
            return Outcome(trouble=("KERNEL-4", Trouble(str(error))))

    def writer_of(self, memory: int, offset: int) -> str:
        return self.on_executor.writer_of(memory, offset) if self.on_executor else ""

    def reproduce(self, path: File, timeout: float | None, found: Found) -> str:
        cases = _core.failing_cases(self, found.conclusion)
        is_stray = found.trouble == "stray access"
        rule = found.conclusion.rule
        return write_reproducer(
            path,
            found.text,
            self.function,
            harness,
            harness.test_source(
                self.contract, cases, self.device, self.has_guard_pages or is_stray
            ),
            rule=rule,
            interprets_triton=self.device == "cpu",
            is_executors=rule.startswith("TRITON-") or (rule, found.trouble) == ("KERNEL-3", None),
            trouble="crash" if is_stray else found.trouble,
            timeout=timeout,
            launcher=sanitizer_launcher() if self.under_sanitizer else (),
        )


def check_kernel(
    kernel: str,
    subject: Callable[..., Any],
    conventions: Conventions | None = None,
    *,
    device: object = None,
    cases: int = 200,
    seed: int = 0,
    detector: Literal["zones", "guard-pages", "compute-sanitizer"] = "zones",
    timeout: float | None = None,
    shrink_seconds: float = 60,
    reproducer: File | None = None,
    out: File | None = None,
    replay: File | None = None,
) -> Report:
    """Tests one kernel against its contract, and raises `Failure` with the smallest wrong case.

    It raises `Undecided` if no case gave the kernel anything to do.

    Args:
        kernel: The contract, such as "slot_mapping". docs/kernel-contracts.md has all.
        subject: Gets the arguments that it names. It returns the outputs that it does not name.
        conventions: What the subject may expect of its input.
        device: None for numpy arrays, or a torch device. On "cpu", Triton kernels run natively,
            with every access checked.
        cases: How many to run. The same `seed` gives the same ones.
        detector: How stray accesses are looked for. All but "zones" imply a `timeout`.
        timeout: Seconds for one call. With it the subject runs in a worker process, so that a
            hang, a crash or a GPU fault is a failure like any other.
        shrink_seconds: After this long, a failure is reported as small as it is by then.
        reproducer: Where to write a failure as a pytest that needs no kvproof.
        out: The folder for the case that fails.
        replay: Such a file, to run in place of all other cases.
    """
    __tracebackhide__ = True
    checked = Kernel(kernel, subject, conventions or Conventions(), device, detector)
    budget = budget_of(
        cases=whole_number("cases", cases, 1),
        seed=seed,
        timeout=DEFAULT_TIMEOUT if timeout is None and not checked.has_zones else timeout,
        shrink_seconds=shrink_seconds,
        out=out,
        replay=replay,
    )
    if reproducer is None:
        return check(checked, budget)
    return check(checked, budget, functools.partial(checked.reproduce, reproducer, budget.timeout))
