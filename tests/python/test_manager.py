"""`check_manager`, on the manual's adapter and on mistakes made in its manager."""

import contextlib
import dataclasses
import functools
import io
import json
import os
import time
from pathlib import Path

import numpy as np
import pytest
from block_manager import BlockManager
from test_docs import ROOT, snippets

import kvproof
from kvproof.managers import Declaration, Group, Limits

(SOURCE,) = snippets("docs/your-manager.md")
MANUAL = {}
with contextlib.redirect_stdout(io.StringIO()) as OUTPUT:
    exec(SOURCE, MANUAL)
Adapter = MANUAL["Adapter"]

check = functools.partial(kvproof.check_manager, out=None)


def failure_of(factory, **options):
    with pytest.raises(kvproof.Failure) as found:
        check(factory, **options)
    return found.value


def declaring(base=Adapter, **fields):
    return type("Other", (base,), {"declaration": dataclasses.replace(base.declaration, **fields)})


def test_the_manuals_adapter_is_short_and_passes():
    assert len(SOURCE.splitlines()) <= 50
    assert OUTPUT.getvalue().startswith("ok  Adapter passed 20,")
    assert "not checked" not in OUTPUT.getvalue()


def test_histories_reach_all_that_is_declared():
    assert set(check(Adapter).reached) >= {
        "a block is copied",
        "a block is given a new use",
        "a draft is accepted",
        "a draft is rejected",
        "a hit is owed",
        "a preempted request hits its own output",
        "a prefix is hit",
        "a request decodes",
        "a request finishes",
        "a request is aborted between steps",
        "a request is forked",
        "a request is preempted",
        "a scheduled request is aborted",
        "an admission is refused",
        "an event removes a block",
        "an executing request is aborted",
        "an extension is refused",
        "every request runs to its end",
        "a context is past 4,096 tokens",
        "more than 128 requests run",
    }


def test_the_report_says_what_never_happened():
    never_forks = with_method("fork", lambda *_: False)
    assert "not checked: forks" in check(never_forks, operations=2000).text


def test_a_seed_gives_the_same_histories():
    assert check(Adapter, seed=5) == check(Adapter, seed=5) != check(Adapter, seed=6)


class HitsItsLastToken(Adapter):
    def admit(self, request):
        return self.manager.open(request.id, request.tokens, (request.salt, request.adapter))


class ForgetsRoomForDrafts(Adapter):
    def extend(self, request, end):
        return super().extend(request, min(end, len(request.tokens)))


class HandsOutTheNullBlock(Adapter):
    def __init__(self, limits):
        super().__init__(limits)
        self.manager.unused[0] = None


class ListsTheLeastNumber(Adapter):
    def tables(self, request):
        (table,) = super().tables(request)
        whole = request.computed_tokens // 4
        return [[-(2**31)] * whole + table[whole:]]


class SharesTheOpenBlock(Adapter):
    def fork(self, parent, child):
        return self.manager.clone(parent.id, child.id, -(-parent.computed_tokens // 4) * 4)


class ForgetsToCopy(Adapter):
    def copies(self):
        return []


class LeavesTheSaltOut(Adapter):
    def admit(self, request):
        return self.manager.open(request.id, request.tokens[:-1], (request.adapter,))


class TakesAnAdapterForASalt(Adapter):
    def admit(self, request):
        namespace = tuple(key for key in (request.salt, request.adapter) if key)
        return self.manager.open(request.id, request.tokens[:-1], namespace)


class PublishesWhenItAllocates(Adapter):
    """Legal, unless a scheduled request can be aborted."""

    def extend(self, request, end):
        has_room = super().extend(request, end)
        if has_room:
            self.manager.seal(request.id, request.tokens[:end])
        return has_room


class ReleasesTwice(Adapter):
    def free(self, request, ending):
        blocks = self.tables(request)[0]
        super().free(request, ending)
        if blocks and self.manager.references[blocks[0]]:
            self.manager.release(blocks[0])

    def free_list(self, pool):
        return self.manager.unused


class LeaksWhenPreempted(ReleasesTwice):
    def free(self, request, ending):
        if ending == "preempted":
            del self.tables(request)[0][-1:]
        Adapter.free(self, request, ending)


class PublishesOnlyAtTheEnd(Adapter):
    def commit(self, request):
        if request.is_finished:
            super().commit(request)


class KeepsEvictionsQuiet(Adapter):
    def events(self):
        return [event for event in super().events() if isinstance(event, kvproof.managers.Stored)]


class AnnouncesNothing(Adapter):
    def events(self):
        return []


class RaisesOnALongHit(Adapter):
    def admit(self, request):
        hit = super().admit(request)
        assert hit < 8, "\x1b[31m"
        return hit


@pytest.mark.parametrize(
    ("mistake", "rule", "most_operations", "words"),
    [
        (HitsItsLastToken, "MGR-1", 4, "expected  a hit of 0 to"),
        (ForgetsRoomForDrafts, "MGR-2", 3, "a table of 1 columns"),
        (HandsOutTheNullBlock, "MGR-2", 2, "block 0, the null block"),
        (ListsTheLeastNumber, "MGR-2", 4, "block -2147483648"),
        (SharesTheOpenBlock, "MGR-3", 4, "expected  a block of its own"),
        (ForgetsToCopy, "MGR-4", 4, 'r1, group "full", position 0, table column 0'),
        (LeavesTheSaltOut, "MGR-4", 4, "under another salt or adapter"),
        (TakesAnAdapterForASalt, "MGR-4", 4, "under another salt or adapter"),
        (declaring(PublishesWhenItAllocates, events=False), "MGR-4", 4, "is aborted"),
        (ReleasesTwice, "MGR-6", 6, "block 1 is free, but needed by r"),
        (LeaksWhenPreempted, "MGR-7", 3, "not free is block 1, last written by r0"),
        (PublishesOnlyAtTheEnd, "MGR-8", 4, "a hit of at least 4 tokens"),
        (KeepsEvictionsQuiet, "MGR-9", 4, "overwritten by r1"),
        (AnnouncesNothing, "MGR-9", 4, "r1, position 0, block 1"),
        (PublishesWhenItAllocates, "MGR-9", 2, "no step has written it"),
        (RaisesOnALongHit, "MGR-10", 4, r"admit(r1): it raised AssertionError: \x1b[31m"),
    ],
)
def test_a_mistake_is_caught_shrunk_and_replayed(mistake, rule, most_operations, words, tmp_path):
    failure = failure_of(mistake, out=tmp_path)
    assert (failure.invariant, words in str(failure)) == (rule, True), failure
    assert len(Path(failure.file).read_text().splitlines()) - 1 <= most_operations, failure
    assert words in str(failure_of(mistake, replay=failure.file))
    # A sound manager may refuse all that the shrunk history asks, and then no token runs.
    with contextlib.suppress(kvproof.Undecided):
        check(Adapter, replay=failure.file)


class RefusesEveryOtherStep(Adapter):
    is_sulking = False

    def begin_step(self):
        self.is_sulking = not self.is_sulking

    def admit(self, request):
        return None if self.is_sulking else super().admit(request)


class ReleasesLate(Adapter):
    late = ()

    def free(self, request, ending):
        self.late += tuple(self.manager.sequences.pop(request.id).blocks)

    def begin_step(self):
        for block in self.late:
            self.manager.release(block)
        self.late = ()


class KeepsThePreempted(Adapter):
    def free(self, request, ending):
        if ending == "preempted":
            self.manager.sequences["kept", request.id] = self.manager.sequences.pop(request.id)
        else:
            super().free(request, ending)

    def admit(self, request):
        self.drop(request)
        return super().admit(request)

    def drop(self, request):
        if ("kept", request.id) in self.manager.sequences:
            self.manager.close(("kept", request.id))


class HasASmallerPool(Adapter):
    def __init__(self, limits):
        self.manager = BlockManager(min(limits.num_blocks, 12), 4)


class HasOneTokenBlocks(Adapter):
    declaration = Declaration([Group("full", 1)], null_block=0, forks=True)

    def __init__(self, limits):
        self.manager = BlockManager(limits.num_blocks, 1)


class CachesLate(Adapter):
    declaration = Declaration([Group("full", 4)], null_block=0)
    late = ()

    def commit(self, request):
        pass

    def free(self, request, ending):
        self.manager.sequences[name := object()] = self.manager.sequences.pop(request.id)
        self.late += ((name, request.tokens[: request.computed_tokens * (ending == "finished")]),)

    def end_step(self):
        for name, tokens in self.late:
            self.manager.seal(name, tokens)
            self.manager.close(name)
        self.late = ()


class HoldsABlockBack(Adapter):
    def admit(self, request):
        hit = super().admit(request)
        self.manager.close(request.id)
        return self.manager.open(
            request.id, request.tokens[: max(hit - 4, 0)], (request.salt, request.adapter)
        )


class WantsWholeChunks(Adapter):
    def extend(self, request, end):
        assert end % 8 == 0 or end >= len(request.tokens)
        return super().extend(request, end)


class ReturnsArrays(Adapter):
    def tables(self, request):
        return np.array(super().tables(request))

    def free_blocks(self):
        return np.array([super().free_blocks()])

    def admit(self, request):
        return np.int64(super().admit(request))

    def extend(self, request, end):
        return np.bool_(super().extend(request, end))


@pytest.mark.parametrize(
    "odd",
    [
        RefusesEveryOtherStep,
        ReleasesLate,
        ReturnsArrays,
        KeepsThePreempted,
        HasASmallerPool,
        HasOneTokenBlocks,
        CachesLate,
    ],
)
def test_what_only_looks_wrong_passes(odd):
    assert "a prefix is hit" in check(odd).reached


@pytest.mark.parametrize(
    ("manager", "fields"),
    [
        (PublishesWhenItAllocates, {"aborts_scheduled": False}),
        (PublishesOnlyAtTheEnd, {"reuses": "finished_prompts"}),
        (HoldsABlockBack, {"hold_back_tokens": 4}),
        (WantsWholeChunks, {"chunk_alignment": 8}),
    ],
)
def test_a_declaration_makes_it_legal(manager, fields):
    failure_of(manager, shrink_seconds=0)
    assert "a hit is owed" in check(declaring(manager, **fields)).reached


class Schedules(Adapter):
    """First come, first served, and whoever finds no room is preempted."""

    declaration = Declaration(
        [Group("full", 4)], null_block=0, aborts_executing=True, draft_tokens=2
    )
    skips = 0

    def __init__(self, limits):
        super().__init__(limits)
        self.requests = {}

    def add(self, request):
        self.requests[request.id] = request

    def schedule(self):
        rows, preempted = [], []
        for id, request in self.requests.items():
            is_running = id in self.manager.sequences
            start = request.computed_tokens + self.skips if is_running else self.admit(request)
            end = len(request.tokens) + len(request.drafts)
            if self.extend(request, end):
                rows.append((id, start, end))
            else:
                self.manager.close(id)
                preempted += [id] * is_running
        return rows, preempted

    def free(self, request, ending):
        del self.requests[request.id]
        if request.id in self.manager.sequences:
            super().free(request, ending)


def test_a_scheduler_chooses_its_own_batches():
    assert {"a request is preempted", "a draft is accepted"} <= set(check(Schedules).reached)
    assert failure_of(type("Skips", (Schedules,), {"skips": 1})).invariant == "MGR-1"


class KeepsAState(Adapter):
    """Each request's state is in a block of a second pool, and moves with every step."""

    declaration = Declaration([Group("full", 4), Group("ssm", pool=1)], null_block=0)
    moves = 1

    def __init__(self, limits):
        super().__init__(limits)
        self.states_pool = BlockManager(limits.num_blocks, 1)

    def admit(self, request):
        self.states_pool.open(request.id, [], ())
        return self.manager.open(request.id, [], ())

    def extend(self, request, end):
        return self.states_pool.grow(request.id, 2) and super().extend(request, end)

    def tables(self, request):
        return [*super().tables(request), None]

    def states(self, request, group, end):
        blocks = self.states_pool.sequences[request.id].blocks
        blocks[:] = blocks[self.moves :] + blocks[: self.moves]
        return blocks

    def free(self, request, ending):
        self.states_pool.close(request.id)
        super().free(request, ending)

    def free_blocks(self):
        return super().free_blocks(), len(self.states_pool.unused)


def test_a_state_is_followed_from_block_to_block():
    check(KeepsAState)
    failure = failure_of(type("Stale", (KeepsAState,), {"moves": 0}))
    assert failure.invariant == "MGR-5"
    assert 'r0, group "ssm", position 1' in str(failure)


class Crashes(Adapter):
    def fork(self, parent, child):
        os.abort()


class Hangs(Adapter):
    def free(self, request, ending):
        time.sleep(100)


def test_a_crash_is_a_failure_that_shrinks(tmp_path):
    failure = failure_of(Crashes, timeout=60, out=tmp_path, shrink_seconds=10)
    assert "its process ended: Aborted" in str(failure)
    assert "fork" in Path(failure.file).read_text()


def test_a_hang_is_a_failure():
    assert "did not return within 2 s" in str(failure_of(Hangs, timeout=2, shrink_seconds=0))


def test_large_histories_have_the_sizes_asked_for():
    text = check(
        Adapter, operations=0, context_tokens=3000, live_requests=40, pool_blocks=2000
    ).text
    assert "2,999 tokens in a context, 40 running requests, 1,999 blocks written" in text


def test_an_interrupt_is_not_the_managers_fault():
    class Interrupted(Adapter):
        def commit(self, request):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check(Interrupted)


def with_method(name, method):
    return type("Mine", (Adapter,), {name: method})


@pytest.mark.parametrize(
    ("factory", "error", "words"),
    [
        (lambda limits: limits, TypeError, "Limits needs a `declaration`"),
        (declaring(groups=[Group("full", 4), Group("ssm")]), TypeError, r"lacks states\(\)"),
        (declaring(groups=[Group("full")]), ValueError, r"groups\[0\].block_tokens must be from 1"),
        (
            declaring(groups=[Group("tree", 4)]),
            ValueError,
            "kind must be one of full, pooled, ring",
        ),
        (declaring(groups=[]), ValueError, "the number of groups"),
        (declaring(draft_tokens="2"), ValueError, "draft_tokens cannot be '2'"),
        (with_method("tables", lambda *_: [1, 2]), TypeError, "a list of 1, one a group"),
        (with_method("extend", lambda *_: None), TypeError, r"extend\(\) must return True or"),
        (with_method("admit", lambda *_: False), TypeError, "or None, not False"),
        (with_method("admit", lambda *_: None), RuntimeError, "let no token run"),
    ],
)
def test_a_wrong_adapter_is_an_error_and_not_a_failure(factory, error, words):
    with pytest.raises(error, match=words):
        check(factory)


def test_the_kept_history_of_version_1_replays():
    file = ROOT / "tests/histories/manager/every-field-of-version-1.jsonl"
    limits = []
    report = check(lambda given: limits.append(given) or Adapter(given), replay=file)
    assert limits[-1] == Limits(12, 3, 32, 16)
    assert {
        "a prefix is hit",
        "a request is forked",
        "a draft is accepted",
        "a scheduled request is aborted",
        "an executing request is aborted",
    } <= set(report.reached)


def test_an_id_that_is_used_again_names_a_new_request(tmp_path):
    file = tmp_path / "history.jsonl"
    limits = {"num_blocks": 9, "max_requests": 2, "max_model_len": 16, "max_step_tokens": 16}
    lines = [
        {"version": 1, "limits": limits},
        {"op": "arrive", "request": 0, "prompt": [1, 2], "output": [3, 4, 5]},
        {"op": "arrive", "request": 1, "prompt": [50, 51, 52], "output": [6, 7, 8]},
        {"op": "step"},
        {"op": "preempt", "request": 1},
        {"op": "abort", "request": 1},
        {"op": "fork", "request": 0, "child": 1, "output": [9, 9]},
    ]
    file.write_text("\n".join(map(json.dumps, lines)))
    children = []
    check(
        with_method("fork", lambda _, parent, child: bool(children.append(child.tokens))),
        replay=file,
    )
    assert children == [[1, 2, 9]]


def test_a_wrong_history_is_refused_with_its_line(tmp_path):
    text = (ROOT / "tests/histories/manager/every-field-of-version-1.jsonl").read_text()
    file = tmp_path / "history.jsonl"
    file.write_text(text.replace('"max_model_len": 32', '"max_model_len": 10'))
    with pytest.raises(ValueError, match=r"history.jsonl:2: output: makes the request longer"):
        check(Adapter, replay=file)
    with pytest.raises(ValueError, match="run `kvproof replay`"):
        check(Adapter, replay=ROOT / "tests/histories/ssm-close.jsonl")
