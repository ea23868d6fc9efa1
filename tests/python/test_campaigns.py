"""Campaigns as a user runs them: signals, a full disk, a subject of their own, and the workflow."""

import json
import os
import resource
import shlex
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from command_line import KVPROOF, kvproof, report_of
from test_docs import ROOT, snippets

PROGRAM = f'exec {shlex.join(KVPROOF)} "$@"'
SUBJECTS = """
import os, time
from manual import Adapter

class Saltless(Adapter):
    def admit(self, request):
        return self.manager.open(request.id, request.tokens[:-1], (request.adapter,))

class Troubled(Saltless):
    def admit(self, request):
        print("an engine's log")
        if request.adapter and request.salt:
            raise KeyError("<b>&" + str(request.id))
        return super().admit(request)

    def fork(self, parent, child):
        os.abort()

class Hangs(Adapter):
    def fork(self, parent, child):
        time.sleep(1000)

class Idle(Adapter):
    def admit(self, request):
        return None

def builds_nothing(limits):
    raise ValueError("no weights")
"""


@pytest.fixture(autouse=True)
def _in_a_folder_with_subjects(tmp_path, in_a_folder):
    manual = snippets("docs/your-manager.md")[0]
    (tmp_path / "manual.py").write_text(manual.split("print(kvproof")[0])
    (tmp_path / "mine.py").write_text(SUBJECTS)


def start_night(flags):
    """Returns once it has added to its corpus."""
    command = [*KVPROOF, "check", "--time", "1h", "--corpus", "corpus", *flags.split()]
    night = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
    while len(list(Path("corpus").glob("*"))) < 3:
        assert night.poll() is None
        time.sleep(0.01)
    return night


@pytest.mark.parametrize("subject", ["--backend cpu", "--subject mine:Adapter"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_writes_the_report(subject, stop):
    night = start_night(f"{subject} --junit junit.xml")
    os.killpg(night.pid, stop)
    assert f"INCOMPLETE  stopped by {stop.name}" in night.communicate(timeout=60)[0]
    assert night.returncode == 3
    report = json.loads(Path("failures/report.json").read_text())
    assert report["histories"] >= 3
    assert report["failures"] == []
    assert stop.name in ElementTree.parse("junit.xml").find(".//error").text


def assert_corpus_is_whole():
    report = report_of("check --backend cpu --histories 1 --corpus corpus --out again")
    counts = report["corpus"]
    assert counts["replayed"] + counts["added"] == len(list(Path("corpus").glob("*.jsonl"))) > 1
    assert all(file.read_text().endswith("}\n") for file in Path("corpus").iterdir())


def test_sigkill_leaves_whole_files_no_workers_and_a_report_that_does_not_pass():
    night = start_night("--backend cpu")
    night.kill()
    # Every worker has the pipe open.
    night.communicate(timeout=60)
    assert_corpus_is_whole()
    assert "it was killed" in report_of("merge failures", 3)["problems"][0]


def test_a_write_that_fails_halfway_leaves_whole_files():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    line = "check --backend cpu --seed 1 --histories 60 --corpus corpus"
    report = report_of(line, 3, preexec_fn=limit_file_size)
    assert report["histories"] == 60
    assert "cannot add to corpus: File too large" in report["problems"]
    assert_corpus_is_whole()


def test_a_subject_passes_alike_with_any_jobs_and_shards():
    line = "check --subject mine:Adapter --seed 1 --histories 30"
    whole = report_of(f"{line} --jobs 1")
    for shard in (0, 1):
        kvproof(f"{line} --jobs 2 --shard {shard}/2 --out shards", 0)
    merged = report_of("merge shards")
    assert whole["operations"] > 300
    assert (merged["operations"], merged["reached"]) == (whole["operations"], whole["reached"])


def test_each_cause_in_a_subject_is_shrunk_replays_and_can_be_known():
    line = "check --subject mine.py:Troubled --seed 1 --histories 60 --corpus corpus --jobs 1"
    failures = report_of(f"{line} --junit junit.xml", 1)["failures"]
    causes = {"MGR-4", "MGR-10: KeyError in admit", "MGR-10: Aborted in fork"}
    assert {failure["cause"] for failure in failures} == causes
    for failure in failures:
        assert failure["operations"] <= 6
        again = report_of(f"replay {failure['file']} {failure['replay_flags']}", 1)
        assert again["failures"][0]["cause"] == failure["cause"]
    junit = ElementTree.parse("junit.xml")
    assert "<b>&" in junit.find(".//*[@name='MGR-10: KeyError in admit']/failure").text

    Path("known").write_text("MGR-4\nMGR-10: Aborted in fork\n")
    kvproof("merge failures/report.json --known known", 1)
    Path("known").write_text("MGR-4\nMGR-10\n")
    kvproof("merge failures/report.json --known known", 0)
    assert report_of("check --subject mine:Adapter --histories 9 --corpus corpus")["corpus"][
        "replayed"
    ] >= len(causes)


def test_a_hang_in_a_subject_is_shrunk_and_the_night_goes_on():
    report = report_of("check --subject mine:Hangs --seed 1 --histories 6 --timeout 2s", 1)
    (failure,) = report["failures"]
    assert (report["histories"], failure["cause"]) == (6, "MGR-10: hang")
    assert failure["operations"] <= 4


@pytest.mark.parametrize(
    ("subject", "why"),
    [
        ("gone:Adapter", "No module named 'gone'"),
        ("gone.py:Adapter", "gone.py"),
        ("mine:Renamed", "Renamed"),
        ("mine:builds_nothing", "no weights"),
        ("mine:Idle", "nothing was checked"),
        ("mine", "expected module:factory"),
        ("mine:Adapter --preset hybrid", "--preset is for kvproof's own"),
    ],
)
def test_a_subject_that_cannot_be_checked_is_exit_2(subject, why):
    assert why in kvproof(f"check --jobs 1 --subject {subject}", 2).stderr


def run_in_shell(arguments, program=PROGRAM, **variables):
    """With `kvproof` on the PATH, and stopping at the first error as GitHub does."""
    Path("kvproof").write_text(f"#!/bin/sh\n{program}\n")
    Path("kvproof").chmod(0o755)
    variables["PATH"] = f"{Path.cwd()}:{os.environ['PATH']}"
    return subprocess.call(["bash", "-e", *arguments], env=os.environ | variables)


def workflow_step(name, **variables):
    jobs = yaml.safe_load((ROOT / ".github/workflows/nightly.yml").read_text())["jobs"]
    (step,) = [step for job in jobs.values() for step in job["steps"] if step.get("name") == name]
    return run_in_shell(["-c", step["run"]], **variables)


@pytest.mark.parametrize(
    ("subject", "status"), [("", 0), ("mine:Adapter", 0), ("mine:Saltless", 1)]
)
def test_the_workflows_steps_give_the_subjects_verdict(subject, status):
    Path("shards").mkdir()
    for shard in (0, 1):
        night = {"SUBJECT": subject, "TIME": "0.5s", "GITHUB_RUN_ID": "1", "SHARD": f"{shard}/2"}
        assert workflow_step("Fuzz", **night) == 0
        Path("night").rename(f"shards/shard-{shard}")
    assert workflow_step("Merge") == status
    assert list(Path("night/corpus").glob("*.jsonl"))
    assert Path("night/failures/junit.xml").exists()


def test_the_canary_goes_red_when_the_pipeline_is_silent():
    assert workflow_step("Canary") == 0
    assert workflow_step("Canary", program="exit 0") != 0


def test_the_slurm_script_runs_its_share():
    for task in "01":
        slurm = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "1"}
        slurm |= {"SLURM_ARRAY_TASK_ID": task, "SLURM_ARRAY_TASK_COUNT": "2"}
        assert run_in_shell([ROOT / "examples/nightly.sbatch", "--histories", "9"], **slurm) == 0
    assert report_of("merge nights/7")["histories"] == 9


def test_a_short_run_in_which_no_token_ran_does_not_pass():
    assert "no token ran" in kvproof("check --subject mine:Idle --histories 3", 3).stdout


def test_an_output_replaces_no_input_link_or_pipe():
    history = (ROOT / "tests/histories/ssm-close.jsonl").read_text()
    Path("history").write_text(history)
    kvproof("replay history --html ./history", 2)
    assert Path("history").read_text() == history
    kvproof("check --junit failures/report.json", 2)
    Path("real").touch()
    Path("link").symlink_to("real")
    kvproof("replay history --html link")
    assert Path("real").read_text().startswith("<!doctype html>")
    os.mkfifo("pipe")
    with subprocess.Popen([*KVPROOF, "replay", "history", "--html", "pipe"]):
        assert Path("pipe").read_text() == Path("real").read_text()
