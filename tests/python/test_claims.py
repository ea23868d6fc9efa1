"""A pass is a claim: runs that check nothing do not pass, and a finding is never hidden."""

import asyncio
import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy_kernels
import pytest
from command_line import KVPROOF, kvproof, report_of
from test_docs import snippets
from test_manager import Adapter, check, failure_of, with_method

import kvproof as api

SUBJECTS = """
import time
from manual import Adapter

class AlwaysRaises(Adapter):
    def admit(self, request):
        raise KeyError(request.id)

class TwoBugs(Adapter):
    def admit(self, request):
        if request.salt and request.adapter:
            raise KeyError("scope")
        if len(request.tokens) == 13:
            raise KeyError("length")
        return super().admit(request)

class SlowToShrink(Adapter):
    failures = 0

    def fork(self, parent, child):
        type(self).failures += 1
        if self.failures > 1:
            open("shrinking", "w").close()
            time.sleep(1000)
        raise KeyError

def hangs(limits):
    time.sleep(1000)

def skips(limits):
    import pytest
    pytest.skip("no engine")
"""


@pytest.fixture(autouse=True)
def _in_a_folder_with_subjects(in_a_folder):
    Path("manual.py").write_text(snippets("docs/your-manager.md")[0].split("print(kvproof")[0])
    Path("mine.py").write_text(SUBJECTS)


def test_a_subject_that_always_fails_in_a_known_way_does_not_pass():
    Path("known").write_text("MGR-10: KeyError in admit\n")
    line = "check --subject mine:AlwaysRaises --histories 30 --known known --junit junit.xml"
    assert "nothing was shown to hold" in kvproof(line, 3).stdout
    assert "<error" in Path("junit.xml").read_text()


def test_two_exceptions_on_two_lines_are_two_findings():
    line = "check --subject mine:TwoBugs --seed 1 --histories 60 --jobs 1"
    one, other = report_of(line, 1)["failures"]
    assert one["cause"] == other["cause"] == "MGR-10: KeyError in admit"
    assert {one["place"], other["place"]} == {"mine.py:admit+2", "mine.py:admit+4"}

    Path("known").write_text(f"{one['cause']} @ {one['place']}\n")
    listed = report_of("merge failures --known known", 1)["failures"]
    assert [failure["known"] for failure in listed] == [True, False]
    Path("known").write_text(f"{one['cause']}\n")
    assert "covers 2 findings" in kvproof("merge failures --known known").stderr


def refuses_past_four_tokens(self, request, end):
    return end <= 4 and Adapter.extend(self, request, end)


def serves_one(self, request):
    return None if self.manager.sequences else Adapter.admit(self, request)


def with_a_small_pool(self, limits):
    Adapter.__init__(self, type(limits)(min(limits.num_blocks, 100), 4, 1024, 1024))


@pytest.mark.parametrize(
    ("factory", "size", "asked"),
    [
        (with_method("extend", refuses_past_four_tokens), "context_tokens", 100_000),
        (with_method("admit", serves_one), "live_requests", 500),
        (with_method("__init__", with_a_small_pool), "pool_blocks", 2000),
    ],
)
def test_a_size_that_is_not_reached_is_no_pass(factory, size, asked):
    with pytest.raises(api.Undecided, match=f"{size} of {asked:,} was asked for, but only"):
        check(factory, operations=0, **{size: asked})


def test_coverage_counts_all_the_situations_that_apply():
    report = report_of("check --subject manual:Adapter --seed 1 --histories 1")
    assert 0 in report["reached"].values()
    assert len(report["reached"]) >= 14


def test_no_operation_is_no_pass():
    with pytest.raises(api.Undecided, match="no history was run"):
        check(Adapter, operations=0)


def test_a_replay_in_which_no_token_runs_is_no_pass():
    limits = {"num_blocks": 9, "max_requests": 2, "max_model_len": 16, "max_step_tokens": 16}
    Path("idle").write_text(json.dumps({"version": 1, "limits": limits}) + '\n{"op": "step"}\n')
    with pytest.raises(api.Undecided, match="no token ran"):
        check(Adapter, replay="idle")
    kvproof("replay idle --subject manual:Adapter", 3)


def test_a_pooled_kernel_that_can_close_no_entry_does_not_pass():
    conventions = api.Conventions(entry_tokens=4, max_model_len=3)
    with pytest.raises(api.Undecided, match="no entry was completed"):
        api.check_kernel("pooled_write", numpy_kernels.pooled_write, conventions)


def test_a_factory_that_hangs_is_given_up_on():
    done = kvproof("check --subject mine:hangs --jobs 1 --timeout 1s", 2, timeout=60)
    assert "mine.py:28, in hangs" in done.stderr


def test_a_hang_has_its_method_its_stack_and_its_history():
    def sleeps(self, parent, child):
        time.sleep(1000)

    text = str(failure_of(with_method("fork", sleeps), timeout=1, shrink_seconds=0))
    assert "fork(): it did not return within 1 s" in text
    assert "in sleeps" in text
    assert "forks r" in text


@pytest.mark.parametrize("name", ["my-adapter.py", "json.py", "it's 1.0.py"])
def test_a_subjects_file_may_have_any_name(name):
    Path("folder").mkdir()
    Path("manual.py").rename(f"folder/{name}")
    kvproof(f'check --subject "folder/{name}:Adapter" --seed 1 --histories 3 --jobs 1')


def is_cancelled(self, request):
    raise asyncio.CancelledError


def skips(self, request):
    pytest.skip("no engine")


@pytest.mark.parametrize("timeout", [None, 60])
def test_a_base_exception_is_named_and_a_skip_is_one(timeout):
    failure = failure_of(with_method("commit", is_cancelled), timeout=timeout, shrink_seconds=0)
    assert "it raised CancelledError" in str(failure)
    with pytest.raises(pytest.skip.Exception, match="no engine"):
        check(with_method("commit", skips), timeout=timeout)


def test_a_skip_in_a_campaign_is_undecided():
    assert "no engine" in kvproof("check --subject mine:skips --jobs 1", 3).stderr


def start_and_wait_for(file, flags):
    command = [*KVPROOF, "check", "--time", "1h", "--jobs", "1", *flags.split()]
    night = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    while not Path(file).exists():
        assert night.poll() is None
        time.sleep(0.01)
    return night


def test_a_failure_outlives_a_kill_while_it_is_shrunk():
    with start_and_wait_for("shrinking", "--subject mine:SlowToShrink --timeout 2s") as night:
        night.kill()
    kvproof("check --subject mine:Adapter --histories 3 --jobs 1")
    (file,) = Path("failures").glob("MGR-10-*.jsonl")
    kvproof(f"replay {file} --subject mine:SlowToShrink", 1)


def test_a_hangup_writes_the_report():
    night = start_and_wait_for("failures/report.json", "--backend cpu --keep-going")
    night.send_signal(signal.SIGHUP)
    assert "stopped by SIGHUP" in night.communicate(timeout=60)[0]
    assert night.returncode == 3


ENDLESS = "import kvproof, manual; kvproof.check_manager(manual.Adapter, operations=10**12)"


@pytest.mark.parametrize(
    "command",
    [
        [*KVPROOF, "check", "--subject", "manual:Adapter", "--time", "1h", "--jobs", "1"],
        [sys.executable, "-c", ENDLESS],
    ],
)
def test_a_terminal_shows_progress(command):
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stderr=terminal) as run:
        os.close(terminal)
        shown = b""
        while b" operations in " not in shown:
            shown += os.read(screen, 100)
        run.kill()
    os.close(screen)
    assert b"\r" in shown
