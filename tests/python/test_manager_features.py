"""What `check_manager` finds beyond plain steps. KVPROOF_OPERATIONS lengthens the sound runs."""

import os
import struct
import zlib
from functools import reduce
from operator import xor
from pathlib import Path

import pytest
from host_tier import HostTier
from sound_managers import (
    Checkpoints,
    Drafter,
    Images,
    Plain,
    Pooled,
    Priorities,
    Rewinds,
    SchedulesAhead,
    Window,
    declared,
)

import kvproof
from kvproof.managers import Group

OPERATIONS = int(os.environ.get("KVPROOF_OPERATIONS", 3000))


def changed(base, **members):
    return type("Changed", (base,), members)


def failure_of(factory, **options):
    with pytest.raises(kvproof.Failure) as found:
        kvproof.check_manager(factory, **{"out": None, "shrink_seconds": 2} | options)
    return found.value


@pytest.mark.parametrize(
    ("factory", "situations"),
    [
        (Window, ["a request finishes with a step in flight", "a window leaves a block"]),
        (SchedulesAhead, ["a request finishes with a step in flight", "a draft is rejected"]),
        (HostTier, ["a transfer fails", "another engine's data is hit"]),
        (Images, ["an image is hit"]),
        (Rewinds, ["a request is rewound"]),
        (Drafter, ["a prefix is hit", "a draft is accepted"]),
        (Pooled, ["a request is forked", "a hit is owed"]),
        (Checkpoints, ["a state starts from zeros", "a hit is owed"]),
        (Priorities, ["a request is preempted", "every request runs to its end"]),
    ],
)
def test_a_sound_manager_passes(factory, situations):
    report = kvproof.check_manager(factory, operations=OPERATIONS, out=None)
    assert set(situations) <= set(report.reached), report


def test_a_default_run_has_large_sizes():
    assert {
        "a context is past 4,096 tokens",
        "more than 128 requests run",
        "a block id is past 2^16",
    } <= set(kvproof.check_manager(Plain, operations=max(OPERATIONS, 8000), out=None).reached)


class StoresUnpinned(HostTier):
    def store(self, key):
        super().store(key)
        if jobs := [job for job in self.jobs.values() if job.stores and job.blocks]:
            self.manager.release(jobs[-1].blocks[0])
            jobs[-1].blocks = []


class FreesALoadOfTheAborted(HostTier):
    def drop(self, request):
        if job := self.jobs.get(self.load_of.get(request.id)):
            self.let_go(job)
            job.blocks = job.host_blocks = job.keys = []
        super().drop(request)


class LoadsWithoutWaiting(HostTier):
    def start(self, job, *sides, **more):
        return super().start(job, *sides, follows="nothing", **more)


class LeaksAFailedStore(HostTier):
    def transferred(self, id, succeeded):
        if not succeeded:
            self.jobs[id].host_blocks = []
        super().transferred(id, succeeded)


class SendsWhatItFreed(HostTier):
    def send(self, request):
        super().send(request)
        job = self.jobs[self.started[-1].id]
        self.let_go(job)
        job.blocks = []


class NeverEvicts(Plain):
    def extend(self, request, end):
        missing = -(-end // 4) - len(self.blocks(request))
        empty = sum(block not in self.manager.key_of for block in self.manager.unused)
        return missing <= empty and super().extend(request, end)


class ServesOneRequest(Plain):
    first = None

    def admit(self, request):
        self.first = request.id if self.first is None else self.first
        return super().admit(request) if request.id == self.first else None


class ForgetsThePreempted(Priorities):
    def schedule(self):
        rows, preempted = super().schedule()
        self.waiting.sort(key=lambda one: one.id in preempted)
        self.lost = getattr(self, "lost", []) + [r for r in self.waiting if r.id in preempted]
        self.waiting = [one for one in self.waiting if one not in self.lost]
        return rows, preempted

    def free(self, request, ending):
        if request not in getattr(self, "lost", []):
            super().free(request, ending)


class LosesCheckpoints(Checkpoints):
    def free(self, request, ending):
        self.second.block_of.clear()
        self.second.key_of.clear()
        super().free(request, ending)


class KeysADecodedBlockByItsLastImage(Images):
    def keyed(self, request):
        tokens = super().keyed(request)
        for image in request.images[:-1]:
            if (
                len(tokens) > request.prompt_tokens + 1
                and image.position >= request.prompt_tokens // 4 * 4
            ):
                tokens[image.position] = request.tokens[image.position]
        return tokens


class CachesBeforeAnAbort(Plain):
    declaration = declared(Plain, overlaps=True, aborts_scheduled=True)

    def extend(self, request, end):
        has_room = super().extend(request, end)
        if has_room:
            self.manager.seal(request.id, request.tokens[:end])
        return has_room


class CountsInAByte(Plain):
    def admit(self, request):
        hit = super().admit(request)
        for block in self.blocks(request):
            self.manager.references[block] %= 256
        return hit


def with_table(change):
    return changed(Plain, tables=lambda self, request: [change(self.blocks(request))])


def nothing(*_):
    pass


SMALL_RING = [Pooled.declaration.groups[0], Group("ring", entry_tokens=4, ring_tokens=4, pool=1)]
MISTAKES = {
    "window by optimistic position": (
        changed(Window, settled=lambda _, r: r.computed_tokens + r.in_flight_tokens),
        "MGR-2", "the null block",
    ),
    "store unpinned": (StoresUnpinned, "MGR-4", "a transfer of one"),
    "failure ignored": (
        changed(HostTier, transferred=lambda self, id, _: HostTier.transferred(self, id, True)),
        "MGR-4", "spoilt by a transfer that failed",
    ),
    "load outlives its request": (FreesALoadOfTheAborted, "MGR-", "is aborted"),
    "load races a step": (LoadsWithoutWaiting, "MGR-4", "raced a step in flight"),
    "host leak": (LeaksAFailedStore, "MGR-7", "the host's pool"),
    "send of freed blocks": (SendsWhatItFreed, "MGR-12", "to another engine's"),
    "image not in key": (changed(Images, keyed=Plain.keyed), "MGR-4", "adapter or image"),
    "image id cut": (changed(Images, mark=lambda _, image: image.id % 2**32), "MGR-4", "image"),
    "image lost in decoding": (KeysADecodedBlockByItsLastImage, "MGR-", "image"),
    "cached before an abort": (CachesBeforeAnAbort, "MGR-4", "a scheduled request is aborted"),
    "edit in a cached block": (
        changed(Rewinds, blocks_kept=lambda _, tokens: -(-tokens // 4)), "MGR-4", "keeps",
    ),
    "rewind keeps too much": (
        changed(Rewinds, rewind=lambda _, request, kept: request.computed_tokens),
        "MGR-1", "after its rewind",
    ),
    "drafter's key lacks the next token": (
        changed(Drafter, keyed=Plain.keyed), "MGR-4", "with the one after them",
    ),
    "no room for the drafter": (changed(Drafter, lookahead=1), "MGR-2", 'group "drafter"'),
    "fork without its ring": (changed(Pooled, copy_ring=nothing), "MGR-4", 'group "ring"'),
    "ring too small for drafts": (
        changed(Pooled, declaration=declared(Pooled, groups=SMALL_RING)), "MGR-4", "wrong)",
    ),
    "never evicts": (NeverEvicts, "MGR-11", "no token ran in 64 steps"),
    "serves one request": (ServesOneRequest, "MGR-11", "is not admitted"),
    "forgets the preempted": (ForgetsThePreempted, "MGR-11", "is preempted"),
    "first state not zeroed": (changed(Checkpoints, start_afresh=nothing), "MGR-5", "position 0"),
    "checkpoint lost": (LosesCheckpoints, "MGR-8", "a hit of at least 4"),
    "preempted after caching": (changed(Priorities, take_back=lambda _, r, rows: rows.pop(r.id)),
                                "MGR-4", "is preempted"),
    "wrong after 12 blocks": (with_table(lambda b: b[:12] + b[11:12] * len(b[12:])), "MGR-", "48"),
    "512 columns": (with_table(lambda blocks: blocks[:512]), "MGR-2", "a table of 512 columns"),
    "ids of 16 bits": (with_table(lambda b: [one % 2**16 for one in b]), "MGR-", "block"),
    "count of 8 bits": (CountsInAByte, "MGR-", ""),
}  # fmt: skip


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_caught_by_default_and_replays(name, tmp_path):
    factory, rule, words = MISTAKES[name]
    # The words are those of the shrunk history, so shrinking must have time to end.
    failure = failure_of(factory, out=tmp_path, shrink_seconds=30)
    assert failure.invariant.startswith(rule), failure
    assert words in str(failure)
    assert failure_of(factory, replay=failure.file).invariant == failure.invariant


@pytest.mark.parametrize(
    ("factory", "situation"), [(HostTier, "a transfer fails"), (Rewinds, "a request is rewound")]
)
def test_the_kept_history_replays(factory, situation):
    file = Path(__file__).parents[1] / "histories/manager/transfers-images-and-rewinds.jsonl"
    reached = kvproof.check_manager(factory, replay=file).reached
    assert {situation, "every request runs to its end"} <= set(reached)


def polynomial(base):
    return lambda tokens: reduce(lambda key, token: (key * base + token) % 2**64, tokens, 0)


WEAK_BLOCK_KEYS = {
    "16 bits": lambda tokens: tuple(token % 2**16 for token in tokens),
    "float32": lambda tokens: struct.pack("4f", *tokens),
    "sum": sum,
    "xor": lambda tokens: reduce(xor, tokens),
    "sorted": lambda tokens: tuple(sorted(tokens)),
    "digits": lambda tokens: "".join(map(str, tokens)),
    "base 31": polynomial(31),
    "base 65,599": polynomial(65_599),
    "crc32": lambda tokens: zlib.crc32(struct.pack("<4i", *tokens)),
    "ends only": lambda tokens: (tokens[0], tokens[-1]),
}
WEAK_ROOTS = {
    "by name": lambda request: (request.salt, request.adapter_name),
    "0 is none": lambda request: (request.salt, request.adapter or 0),
    "32 bits": lambda request: (request.salt, request.adapter and request.adapter % 2**32),
    "joined": lambda r: "".join(str(one) for one in (r.salt, r.adapter) if one is not None),
}


@pytest.mark.parametrize("name", WEAK_BLOCK_KEYS)
def test_a_weak_key_of_tokens_is_caught(name):
    weak = changed(
        Plain, link=lambda self, parent, ts: Plain.link(self, parent, WEAK_BLOCK_KEYS[name](ts))
    )
    assert failure_of(weak, shrink_seconds=0).invariant == "MGR-4"


@pytest.mark.parametrize("name", WEAK_ROOTS)
def test_two_adapters_that_are_confused_are_caught(name):
    failure = failure_of(changed(Plain, root=lambda _, r: WEAK_ROOTS[name](r)), shrink_seconds=0)
    assert "under another salt or adapter" in str(failure)


def test_a_declared_vocabulary_makes_narrow_tokens_sound():
    def link(self, parent, tokens):
        return Plain.link(self, parent, struct.pack("4H", *tokens))

    narrow = changed(Plain, link=link, declaration=declared(Plain, vocabulary=50_257))
    kvproof.check_manager(narrow, operations=2000, out=None)


def test_a_manager_may_keep_a_watermark_and_refuse_large_limits():
    class Cautious(Plain):
        def __init__(self, limits):
            assert limits.max_requests <= 64
            super().__init__(limits)
            self.watermark = limits.num_blocks // 3

        def extend(self, request, end):
            missing = -(-end // 4) - len(self.blocks(request))
            has_room = missing <= 0 or self.free_blocks() - missing >= self.watermark
            return has_room and super().extend(request, end)

    assert "not checked: many requests" in kvproof.check_manager(Cautious, operations=8000).text


def test_a_scheduler_need_not_split_prompts():
    class WholePrompts(Priorities):
        CHUNK = 10**6

        def __init__(self, limits):
            super().__init__(limits)
            self.budget = limits.max_step_tokens

        def place(self, request, start, rows):
            return len(request.tokens) - start <= self.budget and super().place(
                request, start, rows
            )

    kvproof.check_manager(WholePrompts, operations=2000, out=None)


def test_a_first_state_outside_the_pool_is_caught():
    def states(self, request, group, end):
        source, saved = Checkpoints.states(self, request, group, end)
        return source if request.computed_tokens else 10**6, saved

    assert failure_of(changed(Checkpoints, states=states)).invariant == "MGR-2"


def test_a_first_state_that_may_be_ignored_is_listed_as_not_checked():
    ignores = changed(
        Checkpoints,
        start_afresh=nothing,
        declaration=declared(Checkpoints, reads_first_state=False),
    )
    report = kvproof.check_manager(ignores, operations=1000, out=None)
    assert "not checked: states at position 0" in report.text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"remote": True}, "need transfers"),
        ({"groups": [Group("pooled", 6, entry_tokens=4)]}, "entry_tokens must divide"),
        ({"groups": [Group("full", 4, entry_tokens=2)]}, "entry_tokens must be from 0 to 0"),
        ({"vocabulary": 1}, "vocabulary"),
    ],
)
def test_a_declaration_that_cannot_hold_is_refused(fields, words):
    with pytest.raises(ValueError, match=words):
        kvproof.check_manager(changed(Plain, declaration=declared(Plain, **fields)))
