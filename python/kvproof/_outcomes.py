"""What a check returns or raises."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Report:
    """Of a check that passed. Its text says what was checked, and what was not."""

    text: str
    reached: Mapping[str, int] = field(default_factory=dict)
    """Of a check on random cases: how often each situation arose."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong in a step, as `kvproof inspect --json` lists it."""

    invariant: str
    group: str
    request: int | None
    position: int | None
    count: int
    detail: str


class Failure(AssertionError):
    """A rule is broken. `kvproof invariants` lists the rules."""

    def __init__(
        self,
        text: str,
        invariant: str = "",
        findings: Sequence[Finding] = (),
        counterexample: Mapping[str, int] | None = None,
        file: str | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(text)
        self.invariant = invariant
        """The id of the rule, such as "KERNEL-1"."""
        self.findings = findings
        """Of `check_step`."""
        self.counterexample = counterexample or {}
        """Of `prove_formula`: the value of each input."""
        self.file = file
        """Of a check on random cases: the one that fails, if it was saved.

        Of `run_triton` and `prove_kernel`: the kernel's source file.
        """
        self.line = line
        """Of a Triton kernel: the line of its source."""


class Undecided(RuntimeError):
    """Nothing failed, but it is no pass: a proof was not found, or too little was checked."""


# Tracebacks show these under their public names.
Failure.__module__ = Undecided.__module__ = "kvproof"
