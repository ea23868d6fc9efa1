"""Kernels and wiring get all that a campaign has."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from command_line import kvproof, report_of
from test_claims import start_and_wait_for
from test_subjects import first_page_only, slots_of
from test_wiring import BlocksForPages, check

import kvproof as api

SUBJECTS = """
import os, time
import numpy_kernels
from test_pipeline import Group

def right(block_table, token_rows, positions, page_tokens, slots):
    numpy_kernels.slot_mapping(block_table, token_rows, positions, page_tokens, slots)

def first_page_only(block_table, token_rows, positions, page_tokens, slots):
    right(block_table, token_rows, positions % page_tokens, page_tokens, slots)

def troubled(block_table, token_rows, positions, page_tokens, slots):
    if positions.max() > 60_000:
        os.abort()
    if 7 <= len(positions) <= 12:
        raise ValueError
    right(block_table, token_rows, positions, page_tokens, slots)

class ReadsByBatchRow(Group):
    def read(self, step, row, positions):
        return self.caches[0][self.places(row, positions)]

class StopsAt100(Group):
    def write(self, step):
        assert step.positions.max() < 100
        super().write(step)

def sleeps(positions):
    ballast = bytearray(b"x" * 60_000_000)
    open("asleep", "w").close()
    time.sleep(len(ballast))

class CrashesOnSeveralRows(Group):
    def write(self, step):
        if len(step.requests) > 1:
            os.abort()
        super().write(step)
"""
KERNEL = "--contract slot_mapping --set page_tokens=4,16 --set padded_strides=false"
WIRING = "--wiring --set block_tokens=64 --set max_model_len=4096"


@pytest.fixture(autouse=True)
def _in_a_folder_with_subjects(in_a_folder):
    Path("mine.py").write_text(SUBJECTS)


@pytest.mark.parametrize(
    ("wrong", "right", "flags", "rule"),
    [
        ("first_page_only", "right", KERNEL, "KERNEL-1"),
        ("ReadsByBatchRow", "Group", WIRING, "WIRE-2"),
    ],
)
def test_a_sharded_campaign_finds_merges_lists_and_replays(wrong, right, flags, rule):
    line = f"check --subject mine.py:{wrong} {flags} --seed 1 --histories 20 --jobs 1 --json"
    shards = [json.loads(kvproof(f"{line} --shard {n}/2 --out {n}", 1).stdout) for n in (0, 1)]
    merged = kvproof("merge 0 1 --junit junit.xml --out merged", 1).stdout
    (failure,) = report_of("merge 0 1 --out merged", 1)["failures"]
    assert failure["invariant"] == rule
    assert failure["count"] == sum(shard["failures"][0]["count"] for shard in shards)
    assert Path(failure["picture"]).exists()
    assert failure["file"] in ElementTree.parse("junit.xml").find(f".//*[@name='{rule}']/*").text

    (command,) = [text for text in merged.splitlines() if text.startswith("  replay: ")]
    again = report_of(shlex.join(shlex.split(command)[2:]), 1)
    assert again["failures"][0]["detail"] == failure["detail"]
    kvproof(f"replay {failure['file']} --subject mine.py:{right}")

    Path("known").write_text(rule)
    assert "KNOWN" in kvproof("merge 0 1 --known known --out merged").stdout


@pytest.mark.parametrize("subject", [f"mine:right {KERNEL}", f"mine:Group {WIRING}"])
def test_shards_and_jobs_run_the_same_cases_and_a_corpus_is_mutated(subject):
    line = f"check --subject {subject} --seed 1 --histories 24"
    whole = report_of(f"{line} --jobs 2")
    for shard in (0, 1):
        kvproof(f"{line} --jobs 1 --shard {shard}/2 --out shards")
    merged = report_of("merge shards")
    for key in ("histories", "operations", "reached", "sizes"):
        assert merged[key] == whole[key]
    first, second = (report_of(f"{line} --jobs 1 --corpus corpus")["corpus"] for _ in range(2))
    assert first["mutated"] == 8
    assert second["replayed"] == first["added"] > 0


def test_a_kernels_crash_and_exception_are_two_findings():
    line = f"check --subject mine:troubled {KERNEL} --seed 1 --histories 60 --shrink-time 2s"
    failures = report_of(line, 1)["failures"]
    assert {(failure["cause"], failure["place"]) for failure in failures} == {
        ("KERNEL-3: Aborted in troubled", "mine.py:14"),
        ("KERNEL-3: ValueError", "mine.py:troubled+4"),
    }


def test_a_crash_in_wiring_shrinks():
    line = f"check --subject mine:CrashesOnSeveralRows {WIRING} --seed 1 --histories 3 --jobs 1"
    (failure,) = report_of(line, 1)["failures"]
    assert failure["cause"] == "WIRE-3: Aborted in write"
    assert ", at step 1" in failure["text"]


def test_a_size_past_a_known_failure_is_not_claimed_by_a_check_or_a_merge():
    Path("known").write_text("WIRE-3")
    line = f"check --subject mine:StopsAt100 {WIRING} --seed 1 --histories 3 --shrink-time 0"
    assert report_of(f"{line} --known known", 3)["sizes"]["context_tokens"] <= 100
    kvproof(line, 1)
    assert "4,096 was asked for" in kvproof("merge failures --known known", 3).stdout


def test_a_size_that_fits_no_case_is_listed_as_not_checked():
    conventions = api.Conventions(page_tokens=(16, 256), max_slots=512)
    text = api.check_kernel("slot_mapping", slots_of, conventions, cases=8).text
    assert "not checked: page_tokens of 256, which fits no case" in text


def test_a_signal_during_a_slow_call_writes_the_report():
    night = start_and_wait_for("asleep", f"--subject mine:sleeps {KERNEL}")
    night.terminate()
    assert "stopped by SIGTERM" in night.communicate(timeout=60)[0]


def test_the_command_replays_what_a_function_saved():
    conventions = api.Conventions(page_tokens=8, null_block=-1)
    with pytest.raises(api.Failure) as found:
        api.check_kernel("slot_mapping", first_page_only, conventions, out="out")
    file = found.value.file
    kvproof(f"replay {file} --subject mine:first_page_only", 1)
    assert "1 case" in api.check_kernel("slot_mapping", slots_of, conventions, replay=file).text
    with pytest.raises(ValueError, match="saved with null_block of -1, not the default"):
        api.check_kernel("slot_mapping", slots_of, replay=file)

    with pytest.raises(api.Failure) as found:
        check(BlocksForPages, out="out")
    with pytest.raises(api.Failure, match="WIRE-1"):
        check(BlocksForPages, replay=found.value.file)
    kvproof(f"replay {found.value.file} --subject mine:Group")


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("mine:right --contract kv_write", "asks for `block_table`"),
        ("mine:right --contract slot_mapping --set page_token=4", 'did you mean "page_tokens"'),
        ("mine:right --contract slot_mapping --set page_tokens=many", "page_tokens cannot be"),
        ("mine:right --contract slot_mapping --set null_block=3", "null_block must be"),
        ("mine:Group --wiring", "--set block_tokens=N"),
        (f"mine:Group {WIRING} --set entry_tokens=5", "does not divide"),
        ("mine:Group --set block_tokens=64", "no setting of such a subject"),
        ("mine:os --contract slot_mapping", "cannot be called"),
    ],
)
def test_a_setting_is_honoured_or_refused(flags, why):
    assert why in kvproof(f"check --jobs 1 --subject {flags}", 2).stderr
