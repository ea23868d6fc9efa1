"""Proves and runs each launch of a session, and keeps the failures for its present test."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import torch

from kvproof import _core
from kvproof._outcomes import Failure, Undecided
from kvproof._pytest.limits import OVERFLOW, Limit
from kvproof._pytest.tally import Tally
from kvproof._subjects.running import one_line
from kvproof._triton.facts import facts_in
from kvproof._triton.front_end import Launch, tensor_of
from kvproof._triton.native import Native, native
from kvproof._triton.proof import Proof, prove_one
from kvproof._triton.run import Executor, KernelRuns

MOST_HASHED_ELEMENTS = 2**20
TOLERABLE = frozenset({"TRITON-1", "TRITON-5", "TRITON-6"})
NO_TEST = "no test"


@dataclass(frozen=True)
class Settings:
    timeout: float
    most_launches: int
    is_strict: bool
    limits: list[Limit]


def identity_of(launch: Launch) -> tuple[object, ...]:
    """All that a proof depends on. Facts are guessed from the integers, so those count."""
    storages: dict[int, int] = {}
    parts: list[object] = [launch.lower(), launch.grid]
    parts += [repr(value) for _, _, value in launch.arguments if tensor_of(value) is None]
    # With those that raw pointers name: one address may be another tensor's by now.
    for tensor in native(launch).tensors:
        storage = tensor.untyped_storage()
        sharing = storages.setdefault(storage._cdata, len(storages))
        parts += [sharing, tensor.storage_offset(), tensor.shape, tensor.stride()]
        parts.append(repr(facts_in(storage)))
        has_integers = not (tensor.is_floating_point() or tensor.is_meta)
        if has_integers and tensor.numel() <= MOST_HASHED_ELEMENTS:
            parts.append(hashlib.sha256(tensor.cpu().numpy().tobytes()).digest())
    return tuple(parts)


class Checker(Executor):
    def __init__(self, settings: Settings, tally: Tally) -> None:
        super().__init__(defaultdict(KernelRuns))
        self.settings, self.tally = settings, tally
        self.test = NO_TEST
        self.is_left_out = False
        # By kind, since a test may make many launches that fail alike.
        self.failures: dict[str, str] = {}
        self.proofs: dict[tuple[object, ...], Proof] = {}
        # By file and line, as kernels may share a name.
        self.tried: Counter[tuple[str, int]] = Counter()

    def __call__(self, launch: Launch) -> object:
        __tracebackhide__ = True
        if not self.is_left_out:
            self.prove(launch)
        if launch.is_trial:
            return None
        runs = self.kernels[launch.name] = KernelRuns()
        try:
            return super().__call__(launch)
        except Failure as failure:
            if not self.is_left_out:
                self.note_finding(launch, failure)
            raise
        except Undecided as error:
            runs.unchecked[one_line(error)] += 1
            raise
        finally:
            self.count(launch, runs)

    def count(self, launch: Launch, runs: KernelRuns) -> None:
        if self.is_left_out:
            self.tally.left_out += 1
            return
        self.tally.counts[launch.name].update(
            {
                "launches": 1,
                "run": runs.checked,
                "on GPU": runs.on_gpu,
                "unchecked": runs.unchecked.total(),
            }
        )
        for reason in runs.unchecked:
            self.doubt(f"unchecked  {launch.name}: {reason}")

    def note_unchecked(self, launch: Launch, reason: str) -> None:
        """The summary has it. A warning could fail the test."""

    def doubt(self, line: str, text: str = "") -> None:
        self.tally.notes.setdefault(line, self.test)
        if self.settings.is_strict:
            self.failures.setdefault(line, text or line)

    def accepts(self, found: Limit) -> bool:
        covering = [str(limit) for limit in self.settings.limits if limit.covers(found)]
        self.tally.used_limits.update(covering)
        return bool(covering)

    def finding_in(self, launch: Launch, made: Native) -> Any:
        if self.is_left_out:
            return _core.TritonRunner(None).run(made.launch, set(TOLERABLE))
        own = [limit for limit in self.settings.limits if limit.kernel == launch.name]
        if not any(limit.rule in TOLERABLE for limit in own):
            return super().finding_in(launch, made)
        # A finding ends the run. To go past an accepted one, start again from the same memory.
        storages = [tensor.untyped_storage() for tensor in made.tensors if not tensor.is_meta]
        copies = [storage.clone() for storage in storages]
        tolerated: set[str] = set()
        while found := _core.TritonRunner(None).run(made.launch, tolerated):
            is_new = found.rule in TOLERABLE - tolerated
            if not (is_new and self.accepts(Limit(launch.name, found.rule))):
                break
            tolerated.add(found.rule)
            for storage, copy in zip(storages, copies, strict=True):
                storage.copy_(copy)
        return found

    def note_finding(self, launch: Launch, failure: Failure) -> None:
        """Of a run."""
        found = Limit(launch.name, failure.invariant)
        line = f"failed  {found} at {place_of(failure)}, as it ran"
        self.tally.notes.setdefault(line, self.test)
        can_go_on = found.rule in TOLERABLE and found not in self.settings.limits
        self.failures.setdefault(line, str(failure) + (advice([found]) if can_go_on else ""))

    def prove(self, launch: Launch) -> None:
        row, place = self.tally.counts[launch.name], (launch.file, launch.line)
        # While a graph is captured, nothing may be read from the GPU.
        is_captured = self.has_gpu and torch.cuda.is_current_stream_capturing()
        if is_captured or self.tried[place] >= self.settings.most_launches:
            row["skipped"] += not launch.is_trial
            return
        with torch._C.DisableTorchFunction():
            try:
                identity = identity_of(launch)
            except Exception as error:  # The launch itself raises it, if it is the user's.
                identity = (*place, type(error))
            is_new = identity not in self.proofs
            if is_new:
                self.proofs[identity] = self.proof_of(launch)
                self.tried[place] += not launch.is_trial
        proof = self.proofs[identity]
        status = self.judge(proof)
        if is_new:
            row[status] += 1
            row["guessed"] += status == "proved" and proof.is_guessed
            self.tally.texts.append(proof.text)

    def proof_of(self, launch: Launch) -> Proof:
        try:
            return prove_one(launch, self.settings.timeout)
        except Exception as error:
            kind = type(error).__name__
            text = f"UNDECIDED  {launch.name}\n  {kind}: {one_line(error)}"
            return Proof(launch.name, "undecided", text, obstacles=[kind])

    def judge(self, proof: Proof) -> str:
        """Returns its column."""
        if proof.status == "undecided":
            self.doubt(f"undecided  {proof.kernel}: {', '.join(proof.obstacles)}", proof.text)
        if not proof.failures:
            return proof.status
        unaccepted = []
        for failure in proof.failures:
            found = Limit(proof.kernel, failure.invariant, failure.counterexample.get("safe_rows"))
            if not self.accepts(found):
                unaccepted.append((found, failure))
        if not unaccepted:
            return "accepted"
        first, failure = unaccepted[0]
        line = f"refuted  {first.kernel} {first.rule} at {place_of(failure)}"
        self.tally.notes.setdefault(line, self.test)
        how_to_accept = advice([found for found, _ in unaccepted])
        self.failures.setdefault(line + how_to_accept, str(failure) + how_to_accept)
        return "refuted"


def place_of(failure: Failure) -> str:
    return f"{PurePath(failure.file or '').name}:{failure.line}"


def advice(found: list[Limit]) -> str:
    # Of the overflows, the one with the fewest rows covers the rest.
    widest = {one.rule: one for one in sorted(found, key=lambda one: -(one.rows or 0))}
    lines = "".join(f"\n    {limit}" for _, limit in sorted(widest.items()))
    what = "limit" if OVERFLOW in widest else "fault"
    return (
        f"\n  to accept this as a known {what}, add to kvproof_accept in pytest's settings:{lines}"
    )
