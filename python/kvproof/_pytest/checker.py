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
from kvproof._triton.facts import kept_in, stated_facts
from kvproof._triton.front_end import Launch, tensor_of
from kvproof._triton.native import Native, native
from kvproof._triton.proof import Proof, prove_one
from kvproof._triton.run import Executor, KernelRuns

MOST_HASHED_ELEMENTS = 2**20
RACE = "TRITON-5"
TOLERABLE = frozenset({"TRITON-1", RACE, "TRITON-6"})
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
    made = native(launch)
    stated = stated_facts(zip(made.names, made.tensors, strict=True))
    parts.append(repr(stated.facts))
    for tensor in [*made.tensors, *(tensor for _, tensor in stated.tensors)]:
        storage = tensor.untyped_storage()
        sharing = storages.setdefault(storage._cdata, len(storages))
        parts += [sharing, tensor.storage_offset(), tensor.shape, tensor.stride()]
        has_integers = not (tensor.is_floating_point() or tensor.is_meta)
        if has_integers and tensor.numel() <= MOST_HASHED_ELEMENTS:
            parts.append(hashlib.sha256(tensor.cpu().numpy().tobytes()).digest())
    return tuple(parts)


def shares_a_sink(made: Native) -> bool:
    """Whether some cells hold a stated sink, and no others that should be distinct are equal."""
    has_sink = False
    for storage in (tensor.untyped_storage() for tensor in made.tensors):
        for geometry, facts in kept_in(storage).items():
            if facts.sink is None:
                continue
            cells = geometry.tensor_in(storage)
            if cells.is_meta:  # It runs as zeros.
                has_sink |= facts.sink == 0
                continue
            counts = Counter(cells.flatten().tolist())
            has_sink |= counts.pop(facts.sink, 0) > 0
            if facts.distinct and counts.total() > len(counts):
                return False
    return has_sink


class Checker(Executor):
    def __init__(self, settings: Settings, tally: Tally) -> None:
        super().__init__(defaultdict(KernelRuns))
        self.settings, self.tally = settings, tally
        self.test = NO_TEST
        self.is_left_out = False
        self.status = "skipped"  # Of the present launch's proof.
        # By kind, since a test may make many launches that fail alike.
        self.failures: dict[str, str] = {}
        self.proofs: dict[tuple[object, ...], Proof] = {}
        # By file and line, as kernels may share a name.
        self.tried: Counter[tuple[str, int]] = Counter()

    def __call__(self, launch: Launch) -> object:
        __tracebackhide__ = True
        if not self.is_left_out:
            self.status = self.prove(launch)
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
        has_sink = shares_a_sink(made)
        if not has_sink and not any(limit.rule in TOLERABLE for limit in own):
            return super().finding_in(launch, made)
        # A finding ends the run. To go past an accepted one, start again from the same memory.
        storages = [tensor.untyped_storage() for tensor in made.tensors if not tensor.is_meta]
        copies = [storage.clone() for storage in storages]
        tolerated: set[str] = set()
        while found := _core.TritonRunner(None).run(made.launch, tolerated):
            is_new = found.rule in TOLERABLE - tolerated
            is_on_sink = has_sink and found.rule == RACE
            if not (is_new and (self.accepts(Limit(launch.name, found.rule)) or is_on_sink)):
                break
            # A run cannot tell the races on a sink from others. A proof can.
            if is_on_sink and self.status in ("skipped", "undecided"):
                self.doubt(f"unchecked  {launch.name}: races, since it has a sink and no proof")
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

    def prove(self, launch: Launch) -> str:
        """Returns its column."""
        row, place = self.tally.counts[launch.name], (launch.file, launch.line)
        # While a graph is captured, nothing may be read from the GPU.
        is_captured = self.has_gpu and torch.cuda.is_current_stream_capturing()
        if is_captured or self.tried[place] >= self.settings.most_launches:
            row["skipped"] += not launch.is_trial
            return "skipped"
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
        return status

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
