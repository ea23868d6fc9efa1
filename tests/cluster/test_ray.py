"""The launcher, on a Ray cluster of two workers on this machine."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

# Before Ray is imported: it keeps the cluster to the loopback address.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
Cluster = pytest.importorskip("ray.cluster_utils").Cluster


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    # Without this file, Ray asks the clouds' metadata addresses where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 2\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("RAY_TMPDIR", "/tmp")  # A socket's path must be short.
    monkeypatch.chdir(tmp_path)
    node = {"object_store_memory": 100 << 20, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **node})
    for _ in range(2):
        cluster.add_node(num_cpus=1, **node)
    yield cluster
    cluster.shutdown()


def launch(cluster, flags):
    command = [sys.executable, "-m", "kvproof.ray", "--address", cluster.address, "--json"]
    command += ["--backend", "cpu", "--seed", "3", *flags.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def running_shards():
    return sorted(Path().glob("tmp*/out/report-*.json"))


def wait_for_two_shards(launcher):
    while len(running_shards()) < 2:
        assert launcher.poll() is None, launcher.stderr.read()
        time.sleep(0.05)


def finish(launcher, status):
    results, notes = launcher.communicate(timeout=600)
    assert launcher.returncode == status, notes
    return json.loads(results) if results else notes


def test_a_campaign_is_whole_although_a_worker_is_killed(cluster):
    launcher = launch(cluster, "--shards 2 --histories 3000")
    wait_for_two_shards(launcher)
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    report = finish(launcher, 0)
    # The killed shard left its unfinished report behind.
    (left,) = running_shards()
    assert not json.loads(left.read_text())["complete"]
    command = "-m kvproof check --backend cpu --seed 3 --histories 3000 --json"
    alone = json.loads(subprocess.check_output([sys.executable, *command.split()]))
    for key in ("complete", "histories", "operations", "reached"):
        assert report[key] == alone[key]


def test_failures_and_the_corpus_come_back(cluster):
    flags = "--shards 3 --histories 30 --fault ssm-release-check --corpus corpus --junit junit.xml"
    (failure,) = finish(launch(cluster, flags), 1)["failures"]
    assert Path(failure["file"]).read_text() == failure["history"]
    assert "INDEX-3" in Path("junit.xml").read_text()
    stored = len(list(Path("corpus").iterdir()))
    Path("known").write_text("INDEX-3\n")
    again = finish(launch(cluster, f"{flags} --known known"), 0)
    assert again["corpus"]["replayed"] == 3 * stored > 0


def test_a_signal_ends_the_shards_and_gets_their_reports(cluster):
    launcher = launch(cluster, "--shards 2 --time 1h")
    wait_for_two_shards(launcher)
    launcher.send_signal(signal.SIGTERM)
    report = finish(launcher, 3)
    assert sorted(report["problems"]) == [f"shard {n}/2: stopped by SIGTERM" for n in (0, 1)]


def test_bad_input_is_exit_2(cluster):
    assert "--preset" in finish(launch(cluster, "--shards 2 --preset none"), 2)
    assert "absent" in finish(launch(cluster, "--shards 2 --time 1h --known absent"), 2)
    assert "is a folder" in finish(launch(cluster, "--shards 2 --time 1h --junit ."), 2)
