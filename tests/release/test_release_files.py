"""The files that release 0.1.0 wrote still open, replay and merge."""

import json
from pathlib import Path

import pytest
from release_subjects import Leaks, Manager
from release_support import SURFACE, causes, json_of, run

import kvproof


@pytest.mark.parametrize("name", ["kernel-seed", "long"])
def test_a_history_of_the_cache_replays(name):
    file = Path(f"cache/{name}.jsonl")
    report = json_of(f"replay {file} --backend cpu --html page.html")
    assert report["operations"] == len(file.read_text().splitlines()) - 1
    assert "<html" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("name", "subject", "cause"),
    [("leak", "Leaks", "MGR-7"), ("fork", "Aborts", "MGR-10: Aborted in fork")],
)
def test_a_history_of_a_manager_replays(name, subject, cause):
    line = f"replay manager/{name}.jsonl --subject release_subjects:"
    assert causes(json_of(line + subject, 1)) == {cause}
    run(line + "Manager")


def test_a_history_of_a_manager_replays_in_python():
    kvproof.check_manager(Manager, replay="manager/leak.jsonl")
    with pytest.raises(kvproof.Failure, match="MGR-7"):
        kvproof.check_manager(Leaks, replay="manager/leak.jsonl")


@pytest.mark.parametrize("preset", SURFACE["presets"].split())
def test_a_config_opens_and_is_still_its_preset(preset):
    stored = json_of(f"layout --config configs/{preset}.json")
    assert stored == json_of(f"layout --preset {preset}")


@pytest.mark.parametrize(
    ("folder", "flags"),
    [("cache", "--backend cpu"), ("manager", "--subject release_subjects:Manager")],
)
def test_a_corpus_is_replayed_and_mutated(folder, flags):
    stored = len(list(Path(folder, "corpus").iterdir()))
    report = json_of(f"check {flags} --seed 1 --histories 30 --jobs 1 --corpus {folder}/corpus")
    assert report["corpus"]["replayed"] == stored
    assert report["corpus"]["mutated"] > 0


@pytest.mark.parametrize("folder", ["cache", "manager"])
def test_shards_merge_and_their_failures_replay_or_are_known(folder):
    files = sorted(Path(folder, "shards").glob("report-*.json"))
    shards = [json.loads(file.read_text()) for file in files]
    merged = json_of(f"merge {folder}/shards", 1)
    for key in ("histories", "operations"):
        assert merged[key] == sum(shard[key] for shard in shards)
    assert causes(merged) == causes(shards[0]) | causes(shards[1])
    for failure in merged["failures"]:
        again = json_of(f"replay {failure['file']} {failure['replay_flags']}", 1)
        assert causes(again) == {failure["cause"]}

    run(f"merge {folder}/shards --known known.txt --out known")
    run(f"merge {files[0]} --known known.txt --out half", 3)
