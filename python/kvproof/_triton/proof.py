"""The proof of one captured launch, and its words."""

from __future__ import annotations

import datetime
import textwrap
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from kvproof import _core
from kvproof._outcomes import Failure
from kvproof._subjects.running import one_line, printable
from kvproof._triton.facts import Stated, stated_facts
from kvproof._triton.run import source_lines

if TYPE_CHECKING:
    from kvproof._triton.front_end import Launch

MOST_COPIED_BYTES = 64 << 20  # Of one index tensor on a GPU, to guess its facts.
MOST_LISTED = 8
WIDTH = 110


@dataclass
class Proof:
    kernel: str
    status: Literal["proved", "refuted", "undecided", "empty"]
    """A launch is empty if its grid has no programs."""
    text: str
    failures: list[Failure] = field(default_factory=list)
    """One for each refutation. The first is the gravest, and its text is the proof's."""
    obstacles: list[str] = field(default_factory=list)
    """The kinds of doubt, such as "time-out"."""
    is_guessed: bool = False
    seconds: float = 0


def size_words(size_bytes: int) -> str:
    gib = size_bytes / 2**30
    return f"{gib:,.2f} GiB" if gib >= 0.01 else f"{size_bytes:,} bytes"


def listed(label: str, items: list[str]) -> list[str]:
    joined = "; ".join(item.replace(" ", "\0") for item in items)
    lines = textwrap.wrap(
        f"{label} {joined}",
        WIDTH,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines] if items else []


def first_few(lines: list[str]) -> list[str]:
    rest = len(lines) - MOST_LISTED
    return lines if rest <= 1 else [*lines[:MOST_LISTED], f"and {rest} more"]


def scope_lines(launch: Launch, decided: _core.TritonProof) -> list[str]:
    """What the verdict is about."""
    config = f", with {launch.config}" if launch.config else ""
    lines = [f"for a grid of {tuple(decided.grid)}{config}"]
    lines += listed("shapes:", decided.shapes)
    lines += [f"{'guessed' if guessed else 'assumed'}  {words}" for words, guessed in decided.facts]
    lines += decided.notes
    return lines + listed("never reached:", list(dict.fromkeys(decided.unreachable)))


def refutation_lines(found: _core.TritonRefutation) -> list[str]:
    lines = [found.detail]
    lines += listed("where", first_few([f"{cell} = {value:,}" for cell, value in found.cells]))
    if found.safe is not None:
        rows, size_bytes, axis, _ = found.safe
        along = f" along axis {axis}" if axis else ""
        lines.append(
            f'the largest safe "{found.tensor}" has {rows:,} rows{along}: {size_words(size_bytes)}'
        )
    return [*lines, *source_lines(found.file, found.line).splitlines()[1:]]


def block(headline: str, lines: list[str]) -> str:
    return printable("\n".join([headline, *lines]).replace("\n", "\n  "))


def gravest_first(found: _core.TritonRefutation) -> float:
    """A fault that any size has comes before the overflow that leaves the least of its tensor."""
    return -1 if found.safe is None else found.safe[0] / found.safe[3]


def failures_of(refutations: list[_core.TritonRefutation], scope: list[str]) -> list[Failure]:
    ordered = sorted(refutations, key=gravest_first)
    failures = []
    for found in ordered:
        others = [
            f"{other.rule} at line {other.line}"
            + (f', in "{other.tensor}"' if other.tensor else "")
            for other in ordered
            if other is not found
        ]
        lines = refutation_lines(found) + listed("also:", first_few(others)) + scope
        values = dict(found.cells)
        if found.safe is not None:
            values |= {"safe_rows": found.safe[0], "safe_bytes": found.safe[1]}
        failures.append(
            Failure(
                block(_core.headline(found.rule), lines),
                found.rule,
                counterexample=values,
                file=found.file or None,
                line=found.line or None,
            )
        )
    return failures


def proved_words(name: str, decided: _core.TritonProof) -> str:
    faults = ["stray access", "overflow", "race"]
    faults += ["write for padding"] * decided.has_padding
    faults += ["write to a reserved row"] * decided.has_reserved_rows
    accesses = f"{decided.accesses} access" + ("" if decided.accesses == 1 else "es")
    return f"PROVED  {name}: no {', '.join(faults[:-1])} or {faults[-1]} in its {accesses}"


def proof_of(
    launch: Launch, decided: _core.TritonProof, lapsed: list[str], doubts: list[tuple[str, str]]
) -> Proof:
    scope = scope_lines(launch, decided)
    scope += [f"lapsed   facts of {name}, since a tensor was changed in place" for name in lapsed]
    if decided.refutations:
        failures = failures_of(decided.refutations, scope)
        return Proof(launch.name, "refuted", str(failures[0]), failures)
    if doubts:
        lines = first_few([f"{kind}: {detail}" for kind, detail in doubts])
        text = block(f"UNDECIDED  {launch.name}", lines + scope)
        kinds = list(dict.fromkeys(kind for kind, _ in doubts))
        return Proof(launch.name, "undecided", text, obstacles=kinds)
    return Proof(launch.name, "proved", block(proved_words(launch.name, decided), scope))


def prove_one(launch: Launch, timeout: float, *, has_final_sizes: bool = False) -> Proof:
    """It changes no tensor. A kernel that does not compile raises Triton's error."""
    from kvproof._triton.native import native

    began = time.monotonic()
    if 0 in launch.grid:
        return Proof(launch.name, "empty", f"EMPTY  {launch.name}: its grid has no programs")

    def decide(stated: Stated) -> _core.TritonProof:
        whole = made
        if stated.tensors:
            whole = native(launch, stated.tensors, copy_up_to_bytes=MOST_COPIED_BYTES)
        left = datetime.timedelta(seconds=deadline - time.monotonic())
        return _core.prove_launch(
            whole.launch, stated.after(len(launch.tensors)), left, has_final_sizes
        )

    try:
        made = native(launch, copy_up_to_bytes=MOST_COPIED_BYTES)
        named = list(zip(made.names, made.tensors, strict=True))
        stated = stated_facts(named)
        deadline = time.monotonic() + timeout
        decided, lapsed, doubts = decide(stated), stated.lapsed(), []
        if lapsed and (decided.refutations or decided.doubts):
            # Guesses may still find a fault. But a proof from them is not the one asked for.
            decided = decide(stated_facts(named, with_lapsed=False))
            doubts = [("changed", f"{', '.join(lapsed)}: call kvproof.assume after the change")]
    except _core.Unsupported as error:
        text = block(f"UNDECIDED  {launch.name}", [f"unsupported: {one_line(error)}"])
        return Proof(launch.name, "undecided", text, obstacles=["unsupported"])
    proof = proof_of(launch, decided, lapsed, doubts + decided.doubts)
    proof.is_guessed = any(is_guessed for _, is_guessed in decided.facts)
    proof.seconds = time.monotonic() - began
    return proof
