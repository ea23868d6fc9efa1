"""`kvproof inspect` on what vLLM logs as it dies. The logs named vllm-* are of vLLM 0.35.0."""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

DUMPS = Path(__file__).resolve().parents[1] / "dumps"
SHORT = (DUMPS / "crash.log").read_text()
RIGHT = SHORT.replace("[3, 4]", "[3, 4, 5]")
CONFIG = (
    "ERROR [dump_input.py:1] Dumping input data for V1 LLM engine (v0.10.0) with config: "
    "model='a, b', speculative_config=None, max_seq_len=64, \n"
)
PREFIX = "\x1b[1;36m(EngineCore_DP0 pid=7)\x1b[0;0m "


@pytest.fixture
def inspect(tmp_path):
    def run(text, *flags, size=16):
        (tmp_path / "pasted").write_bytes(text.encode())
        command = [sys.executable, "-m", "kvproof", "inspect", tmp_path / "pasted", "--json"]
        sized = [f"--block-size={size}"] if size else []
        result = subprocess.run([*command, *sized, *flags], capture_output=True, text=True)
        if result.returncode == 2:
            return 2, result.stderr
        findings = json.loads(result.stdout)["findings"]
        return result.returncode, [(one["invariant"], one["position"]) for one in findings]

    return run


@pytest.mark.parametrize(
    "paste",
    [
        lambda log: log,
        lambda log: f"web-1 | 2026-01-01T00:00:00Z {PREFIX}{log}".replace("\n", "\r\n"),
        lambda log: "It dies:\n\n> ```text\n> " + log.replace("_", "\\_") + "> ```\nAny idea?",
        lambda log: "\n".join(textwrap.wrap(log, 37, drop_whitespace=False)),
        lambda log: json.dumps({"log": log, "stream": "stderr"}),
        lambda log: log.replace("([3, 4],)", "[3, 4]"),
    ],
)
def test_a_block_too_few_is_found_however_the_log_is_pasted(inspect, paste):
    assert inspect(paste(SHORT)) == (1, [("DUMP-1", 32)])


def test_the_block_size_comes_from_the_log_or_there_is_no_pass(inspect):
    assert inspect(RIGHT) == (0, [])
    assert inspect(RIGHT, size=None) == (3, [])
    config = CONFIG.replace("max_seq", "block_size=16, max_seq")
    start = "INFO [interface.py:1] Setting attention block size to 32 tokens to ensure\n"
    assert inspect(config + SHORT, size=None) == (1, [("DUMP-1", 32)])
    assert inspect(start + SHORT, size=None) == (0, [])


@pytest.mark.parametrize(
    "other",
    [
        "'kv_transfer_config': KVTransferConfig(kv_connector_extra_config={'block_size': 256})",
        "'speculative_config': {'method': 'dflash', 'block_size': 256}",
        "'chat_template': \"{'block_size': 256}\"",
    ],
)
def test_only_the_server_s_own_block_size_is_taken_from_its_arguments(inspect, other):
    def log(*arguments):
        return f"INFO [utils.py:1] non-default args: {{{', '.join(arguments)}}}\n{SHORT}"

    assert inspect(log(other), size=None) == (3, [])
    for arguments in [(other, "'block_size': 16"), ("'block_size': 16", other)]:
        assert inspect(log(*arguments), size=None) == (1, [("DUMP-1", 32)])


def test_the_block_size_of_another_server_or_part_is_not_taken(inspect):
    earlier = "INFO [interface.py:1] Setting attention block size to 32 tokens\n"
    restart = "INFO [utils.py:1] non-default args: {'model': 'other'}\n"
    part = "INFO [store.py:1] Starting the store with config: block_size=256, path='a'\n"
    for before in (earlier + restart, earlier + RIGHT + restart, part):
        assert inspect(before + SHORT, size=None) == (3, [])


def test_a_negative_count_of_computed_tokens_is_a_finding(inspect):
    running = "CachedRequestData(req_ids=[a],new_block_ids=[([9],)],num_computed_tokens=[-5])"
    log = re.sub(r"CachedRequestData\(.*?\)", running, RIGHT)
    log = log.replace("{r0: 40}", "{a: 1, r0: 40}").replace("tokens=40", "tokens=41")
    assert inspect(log.replace("-5", "16")) == (0, [])
    assert inspect(log) == (1, [("DUMP-6", None)])
    for tokens in (-5, -40):
        new = RIGHT.replace("num_computed_tokens=0", f"num_computed_tokens={tokens}")
        assert inspect(new) == (1, [("DUMP-6", None)])


@pytest.mark.parametrize("end", ["[3, 4", "scheduled_cached_reqs=", "{r0: 4"])
def test_a_log_that_is_cut_short_neither_passes_nor_fails(inspect, end):
    assert inspect(RIGHT[: RIGHT.index(end) + len(end)] + "\n```\n") == (3, [])


@pytest.mark.parametrize(
    "running",
    [
        "[CachedRequestData(req_id='a:1', resumed_from_preemption=false, new_block_ids=[NEW], "
        "num_computed_tokens=16)]",
        "CachedRequestData(req_ids=['a:1'], resumed_from_preemption=[false], "
        "new_block_ids=[[[NEW]]], num_computed_tokens=[16])",
        "CachedRequestData(req_ids=['a:1'],resumed_req_ids=set(),new_block_ids=[([NEW],)],"
        "num_computed_tokens=[16],num_output_tokens=[1])",
    ],
)
def test_running_requests_are_read_in_each_release_s_form(inspect, running):
    log = CONFIG + re.sub(r"CachedRequestData\(.*?\)", running, RIGHT)
    log = log.replace("{r0: 40}", "{a:1: 1, r0: 40}").replace("tokens=40", "tokens=41")
    assert inspect(log.replace("NEW", "9")) == (0, [])
    assert inspect(log.replace("NEW", "")) == (1, [("DUMP-1", 16)])
    assert inspect(log.replace("NEW", "4")) == (1, [("DUMP-8", None)])


@pytest.mark.parametrize(("name", "size"), [("window", 48), ("states", 192), ("ranks", 48)])
def test_a_real_log_passes_until_it_names_a_block_twice(inspect, name, size):
    log = (DUMPS / f"vllm-{name}.log").read_text()
    assert inspect(log, size=size) == (0, [])
    twice = re.sub(r"(,block_ids=\(.*?)(\d+)(\],?\))", r"\1\2, \2, \2\3", log, count=1)
    status, findings = inspect(twice.replace(",block_ids=([", ",block_ids=([99, 99, "), size=size)
    assert status == 1
    assert "DUMP-5" in dict(findings)


def test_a_short_group_is_checked_once_its_kind_is_said(inspect):
    log = RIGHT.replace("5],)", "5], [6])")
    assert inspect(log, "--set=1.state_mode=none") == inspect(log) == (0, [])
    assert inspect(log, "--set=1.window_tokens=0") == (1, [("DUMP-1", 16)])
    assert "this log has the groups 0 to 1" in inspect(log, "--set=2.window_tokens=0")[1]


def test_other_text_is_refused(inspect):
    assert "is neither a file from numpy.savez nor vLLM's crash log" in inspect(CONFIG)[1]
