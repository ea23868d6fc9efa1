"""The command line of release 0.1.0: flags, ids, JSON keys, causes and exit statuses."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from release_support import SURFACE, causes, json_of, run, typed_keys


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_a_command_has_its_flags_and_their_choices(command):
    offered = re.findall(r"[\w.-]+", run(f"{command} --help"))
    assert set(SURFACE["flags"][command].split()) <= set(offered)


@pytest.mark.parametrize("line", SURFACE["json"])
def test_a_command_has_its_status_and_its_json_keys(line):
    pinned = SURFACE["json"][line]
    assert set(pinned["keys"].split()) <= typed_keys(json_of(line, pinned["status"]))


@pytest.mark.parametrize(
    ("line", "key", "name"),
    [
        ("invariants", "invariants", "id"),
        ("faults", "faults", "name"),
        ("prove --preset everything", "obligations", "id"),
    ],
)
def test_ids_stay(line, key, name):
    assert set(SURFACE["ids"][key].split()) <= {one[name] for one in json_of(line)[key]}


def test_version():
    assert re.fullmatch(r"kvproof \d+\.\d+\.\d+\n", run("--version"))


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("", 2),
        ("check --no-such-flag", 2),
        ("check --preset no-such-preset", 2),
        ("check --subject release_subjects:NoSuchName", 2),
        ("replay no-such-file", 2),
        ("replay known.txt", 2),
        ("explore --preset tiny-full --max-states 5", 3),
        ("faults eager-prune --measure --time 1ns", 1),
    ],
)
def test_exit_status(line, status):
    run(line, status)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--subject release_subjects:Leaks", "MGR-7"),
        ("--subject release_subjects.py:Raises", "MGR-10: KeyError in admit"),
        ("--subject release_subjects:Aborts", "MGR-10: Aborted in fork"),
        ("--backend cpu --fault ssm-release-check --preset tiny-ssm", "INDEX-3"),
    ],
)
def test_a_cause_keeps_its_name_in_reports_and_in_known_lists(flags, cause):
    line = f"check {flags} --seed 1 --histories 12 --jobs 1 --shrink-time 0"
    report = json_of(f"{line} --junit junit.xml", 1)
    assert causes(report) == {cause}
    failed = ElementTree.parse("junit.xml").iterfind(".//testcase[failure]")
    assert any(test.get("name").startswith(cause) for test in failed)

    failure = report["failures"][0]
    assert causes(json_of(f"replay {failure['file']} {failure['replay_flags']}", 1)) == {cause}
    for known in (cause, failure["invariant"]):
        Path("mine.txt").write_text(f"{known}\n")
        merged = json_of("merge failures/report.json --known mine.txt --out merged")
        assert all(failure["known"] for failure in merged["failures"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("manager/fork.jsonl --subject release_subjects:Hangs --timeout 2s", "MGR-10: hang"),
        ("cache/slow.jsonl --backend cpu --timeout 1ms", "RUN-1: hang"),
    ],
)
def test_a_hang_keeps_its_name(line, cause):
    assert causes(json_of(f"replay {line}", 1)) == {cause}
