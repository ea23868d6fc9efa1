"""Runs a reproducer once, in a process of its own, and compares how it fails."""

import json
import signal
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# Loading a subject, or its first call, may compile it.
PATIENCE_SECONDS = 120.0
HANG, CRASH = "hang", "crash"
RULES_OF_TROUBLE = ("KERNEL-3", "WIRE-3")


@dataclass(frozen=True)
class Expectation:
    """How the check failed. None stands for any way."""

    rule: str | None
    trouble: str | None
    timeout: float | None

    @property
    def test_seconds(self) -> float:
        if self.timeout and self.trouble in (HANG, None) and self.rule in (*RULES_OF_TROUBLE, None):
            return self.timeout
        return max(self.timeout or 0, PATIENCE_SECONDS)


@dataclass(frozen=True)
class Outcome:
    status: int
    is_loaded: bool = False
    has_passed: bool = False
    raised: str = ""
    words: Sequence[str] = ()
    by_test: bool = False
    globals: Sequence[str] = ()

    @property
    def trouble(self) -> str | None:
        """What the subject did in place of returning."""
        if self.raised:
            return None if self.by_test else self.raised
        if self.status == -signal.SIGALRM:
            return HANG
        return None if self.has_passed and self.status == 0 else CRASH

    def is_verdict_of(self, rule: str | None) -> bool:
        if self.raised == "Broken":
            return rule in (None, *self.words[:1])
        if self.raised == "WrongReturn":
            return rule in (None, "KERNEL-4")
        return self.raised == "AssertionError" and rule in (
            None,
            "KERNEL-1",
            "KERNEL-2",
            "KERNEL-5",
            "KERNEL-6",
        )

    def meets(self, expected: Expectation) -> bool:
        if not self.is_loaded or (self.by_test and self.is_verdict_of(expected.rule)):
            return self.is_loaded
        if expected.rule not in (*RULES_OF_TROUBLE, None):
            return False
        if expected.trouble is not None:
            return expected.trouble in (self.trouble, self.raised)
        # Unless the subject is known to raise these, they mean that a part of it is missing.
        return self.trouble not in (None, "NameError", "ImportError", "ModuleNotFoundError")

    def __str__(self) -> str:
        if self.raised:
            what = textwrap.shorten(f"raises {self.raised}: {' '.join(self.words)}", 300)
        else:
            what = {None: "passes", HANG: "runs out of time", CRASH: "crashes"}[self.trouble]
        return what if self.is_loaded else f"does not load: it {what}"


def outcome_of(
    text: str,
    test: str,
    folder: Path,
    expected: Expectation,
    names: Sequence[tuple[str | None, str]],
    launcher: Sequence[str],
) -> Outcome:
    """As if the text were a file in `folder`. It reports the values of the globals in `names`."""
    with tempfile.TemporaryDirectory() as scratch:
        file, record = Path(scratch, "reproducer.py"), Path(scratch, "record.json")
        file.write_text(text, "utf-8")
        orders = {
            "file": str(file),
            "folder": str(folder.absolute()),
            "test": test,
            "globals": names,
            "load_seconds": PATIENCE_SECONDS,
            "test_seconds": expected.test_seconds,
        }
        record.write_text(json.dumps(orders))
        script = Path(__file__).with_name("trial_process.py")
        try:
            status = subprocess.run(
                [*launcher, sys.executable, "-B", script, record],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=2 * PATIENCE_SECONDS + expected.test_seconds,
            ).returncode
        except subprocess.TimeoutExpired:
            status = -signal.SIGALRM
        found = json.loads(record.read_text() or "{}")
    return Outcome(status) if "file" in found else Outcome(status, **found)
