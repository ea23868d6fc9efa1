"""The manual's tables of speed, and how `scripts/bench` judges its results."""

import json
import sys
from pathlib import Path

import pytest
from command_line import report_of
from test_docs import ROOT

sys.path.append(str(ROOT / "bench"))

import growth
import publish
import samples
import targets


def part_of(**sides):
    empty = {side: {} for side in samples.SIDES}
    return {"date": "a day", "processor": "a core", "errors": []} | empty | sides


def test_the_manual_shows_the_kept_results():
    kept, manual = json.loads(publish.KEPT.read_text()), publish.MANUAL.read_text()
    assert manual.count("\nMeasured on ") == len(kept)
    for part in kept.values():
        assert list(samples.faults_of(part)) == []
        assert targets.table(part) in manual


def test_a_table_replaces_only_its_own_part_of_the_manual():
    manual = publish.MANUAL.read_text()
    part = part_of(ours={"check/gpu": [{"rate": 123456.0}]})
    changed = publish.with_tables(manual, {"gpu": part})
    assert "| check on the GPU | 123,456 operations/s |" in changed
    assert changed.partition("<!-- end -->")[2] == manual.partition("<!-- end -->")[2]


@pytest.mark.parametrize("side", samples.SIDES)
def test_managers_that_hit_other_tokens_are_not_compared(side):
    part = part_of(**{one: {"trace": [{"hit_tokens": 32}]} for one in samples.SIDES})
    assert list(samples.faults_of(part)) == []
    part[side]["trace"].append({"hit_tokens": 48})
    (fault,) = samples.faults_of(part)
    assert f"{side} 48" in fault


def test_a_kernel_is_held_to_the_fastest_peer_that_does_its_work():
    def timed(us, **more):
        return {"hot_us": us, "cold_us": us, "is_same_work": True} | more

    ours = {f"gpu/{name}": timed(10) for name in targets.FASTER_THAN_PEER}
    peers = {
        "gpu/kv_write/a": timed(30, form="slow"),
        "gpu/kv_write/b": timed(12, form="fast"),
        "gpu/kv_write/c": timed(1, form="less", is_same_work=False),
    }
    rows = targets.peer_rows(ours, {"gpu/kv_write": timed(9)}, peers)
    (row,) = (row for row in rows if row.score)
    assert (row.result, row.score < 1, "slower" in row.release) == ("1.20x", True, True)


@pytest.mark.parametrize(("rate", "long", "missed"), [(201.0, 14.0, 0), (199.0, 16.0, 2)])
def test_the_checker_s_targets_can_be_missed(rate, long, missed):
    tenfold = {"seconds": 1.0, "tenfold_seconds": long, "stopped": False}
    ours = {"check/one": [{"rate": rate}], "history/600": [tenfold]}
    release = {"check/one": [{"rate": one} for one in (1.0, 100.0, 900.0)]}
    assert targets.table(part_of(ours=ours, release=release)).count("missed") == missed


@pytest.mark.usefixtures("in_a_folder")
def test_the_growing_tree_is_a_history_that_evicts_nothing():
    Path("tree.jsonl").write_text("\n".join(map(json.dumps, growth.growing_tree(60, 60))))
    report = report_of("replay tree.jsonl --backend cpu")
    assert report["operations"] == 60
    assert report["reached"]["eviction"] == report["reached"]["refusal_out_of_memory"] == 0
