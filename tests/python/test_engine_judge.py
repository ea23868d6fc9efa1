"""The judge, generators, shrinker and files of the engine domain, on an engine that is not vLLM."""

import json
import re
from pathlib import Path

import pytest
from toy_engine import MISTAKES, checked
from toy_offload import OFFLOAD_MISTAKES, Backlogged, Offloading

import kvproof

HEADER = {
    "version": 1,
    "engine": {"command": ["toy", "serve"], "gpu": "h100"},
    "sizes": {"max_model_len": 64},
}
ARRIVE = {"op": "arrive", "request": 0, "prompt": [{"from": 100, "count": 20}], "output": [5, 6]}


def failure_of(mistake, **options):
    with pytest.raises(kvproof.Failure) as caught:
        checked(mistake, **options)
    return caught.value


def saved(tmp_path, *lines, start="", end="\n"):
    file = tmp_path / "history.jsonl"
    file.write_bytes((start + end.join(map(json.dumps, lines)) + end).encode())
    return file


def test_a_sound_cache_passes_and_says_what_was_reached():
    report = checked()
    for situation in (
        "a prefix hit",
        "a hit that is owed",
        "a full pool",
        "a salt",
        "a stop token",
    ):
        assert report.reached[situation] > 0
    assert "not checked: preemption" in str(report)
    assert "not checked: what a toy lacks" in str(report)


def test_sound_states_and_a_sound_drafter_pass():
    report = checked(has_states=True)
    assert report.reached["a read by the drafter"] > 0
    assert "harms only drafts" not in str(report)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_shrunk_and_replays(mistake, tmp_path):
    failure = failure_of(mistake, out=tmp_path)
    assert failure.invariant == MISTAKES[mistake]
    # It takes a few requests to go once round the toy's free list.
    assert Path(failure.file).read_text().count('"arrive"') <= 4
    assert failure_of(mistake, replay=failure.file).invariant == failure.invariant


def test_a_failure_names_the_layer_the_position_and_who_wrote_there():
    text = str(failure_of("gives one block to two requests"))
    assert re.search(r'layer "attention" \(attention\), position 0: table column 0, page \d+', text)
    assert re.search(r"found +position 0, written by r1 in step \d", text)
    assert "r0 arrives with prompt" in text


def test_sound_offload_passes_with_slow_copies():
    report = checked(kind=Offloading)
    assert report.reached["a copy of blocks to a card"] > 0
    assert report.reached["a copy in flight for a whole step"] > 0


@pytest.mark.parametrize("mistake", OFFLOAD_MISTAKES)
def test_a_mistake_in_offload_is_caught_and_replays(mistake, tmp_path):
    failure = failure_of(mistake, kind=Offloading, out=tmp_path)
    assert failure.invariant == OFFLOAD_MISTAKES[mistake]
    assert failure_of(mistake, kind=Offloading, replay=failure.file).invariant == failure.invariant


def test_a_race_is_reported_although_its_order_was_lucky(tmp_path):
    lucky = saved(tmp_path, HEADER, ARRIVE, {"op": "drain"})
    text = str(failure_of("stores before the step is done", kind=Offloading, replay=lucky))
    assert 'page 0 of the pool, as layer "attention"' in text
    assert re.search(r'first +a compute writes it, on stream "compute"', text)
    assert re.search(r'then +a store reads it, on stream "store"', text)
    assert re.search(r'missing +a wait of stream "store" for stream "compute"', text)


def test_a_known_race_hides_no_other_of_its_history(tmp_path):
    known, options = tmp_path / "known.txt", {"kind": Offloading, "out": tmp_path}
    other = ARRIVE | {"request": 1, "prompt": [{"from": 300, "count": 62}]}
    file = saved(tmp_path, HEADER, ARRIVE, {"op": "drain"}, other, {"op": "drain"})
    assert "first    a store reads" in str(failure_of("never waits", replay=file, **options))
    known.write_text("DEVICE-1 @ a store, then a compute\n")
    hidden = failure_of("never waits", replay=file, known=known, **options)
    assert "first    a compute writes" in str(hidden)


def test_a_connector_that_never_loads_is_no_pass():
    idle = type("Idle", (Offloading,), {"store": lambda *_: None})
    with pytest.raises(kvproof.Undecided, match="a load by the connector was asked for"):
        checked(kind=idle)


def test_a_wrong_draft_costs_only_speed():
    report = checked("feeds the drafter the same token", fails_on_drafts=False)
    assert "harms only drafts, and so only speed: drafter" in str(report)


def test_a_history_that_runs_no_token_is_no_pass(tmp_path):
    with pytest.raises(kvproof.Undecided, match="nothing was checked"):
        checked(replay=saved(tmp_path, HEADER, ARRIVE))


def test_a_history_may_be_saved_by_any_editor(tmp_path):
    file = saved(tmp_path, HEADER, ARRIVE, {"op": "drain"}, start="\ufeff", end="\r\n\r\n")
    assert "passed 2 steps" in str(checked(replay=file))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"prompt": []}, "2: prompt: has no token"),
        ({"prompt": [1024]}, "not from 0 to 1023"),
        ({"output": [1]}, "not from 2 to 1023"),
        ({"prompt": [{"from": 0, "count": 63}]}, "longer than max_model_len"),
        ({"images": [{"position": 19, "tokens": 2, "id": 0}]}, r"images\[0\].tokens"),
        ({"priorty": 1}, "priorty"),
    ],
)
def test_a_bad_history_is_refused_at_its_place(change, complaint, tmp_path):
    with pytest.raises(ValueError, match=complaint):
        checked(replay=saved(tmp_path, HEADER, ARRIVE | change))


def test_a_backlog_of_copies_is_no_deadlock_unless_it_never_ends(tmp_path):
    file = saved(tmp_path, HEADER, ARRIVE, {"op": "drain"})
    checked(kind=Backlogged, replay=file)
    failure = failure_of("copies for ever", kind=Backlogged, replay=file)
    assert failure.invariant == "ENGINE-9"
    assert re.search(r"no token was returned in 3,0\d\d steps", str(failure))


class StuckAfterEither(Offloading):
    declares = ("has_transfers_that_fail",)
    is_stuck = False

    def reset(self, preempts):
        self.is_stuck |= preempts
        return super().reset(preempts)

    def step(self):
        self.is_stuck |= self.device.fails()
        return [] if self.is_stuck else super().step()


def test_a_failure_that_either_of_two_rare_things_brings_is_named_for_one(tmp_path):
    rare = [{"op": "reset", "preempts": True}, {"op": "fail"}]
    first = ARRIVE | {"request": 1}
    file = saved(tmp_path, HEADER, first, {"op": "drain"}, *rare, ARRIVE, {"op": "drain"})
    assert failure_of("", kind=StuckAfterEither, replay=file).invariant == "ENGINE-9"
    known = tmp_path / "known.txt"
    known.write_text("ENGINE-9 @ a failed transfer\n")
    checked(kind=StuckAfterEither, replay=file, known=known)
