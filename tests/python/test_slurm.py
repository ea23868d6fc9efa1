"""examples/nightly.sbatch, run with the variables that Slurm gives the tasks of an array."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from command_line import KVPROOF, kvproof, report_of

SCRIPT = Path(__file__).parents[2] / "examples/nightly.sbatch"


@pytest.fixture(autouse=True)
def _kvproof_on_the_path(tmp_path, in_a_folder, monkeypatch):
    Path("kvproof").write_text(f'#!/bin/sh\nexec {shlex.join(KVPROOF)} "$@"\n')
    Path("kvproof").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


def run_task(job, array, task, status=0, **variables):
    slurm = {"JOB_ID": job, "TASK_ID": task, "TASK_COUNT": len(array), "TASK_MAX": max(array)}
    variables |= {f"SLURM_ARRAY_{name}": str(value) for name, value in slurm.items()}
    variables["SLURM_CPUS_PER_TASK"] = "1"
    command = ["bash", SCRIPT, "--backend", "cpu", "--histories", "12"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize("lost", [0, 3])
def test_a_lost_shard_runs_again_as_a_part_of_its_night(lost):
    for task in {0, 1, 2, 3} - {lost}:
        run_task(job=7, array=range(4), task=task)
    kvproof("merge nights/7", 3)
    run_task(job=8, array=[lost], task=lost, NIGHT="7")
    report = report_of("merge nights/7")
    assert (report["seed"], report["histories"]) == (7, 12)


def test_a_part_of_an_array_must_name_a_night_that_has_run():
    assert "Set NIGHT" in run_task(job=8, array=[1, 3], task=1, status=2)
    assert "nights/7" in run_task(job=8, array=[3], task=3, status=2, NIGHT="7")
