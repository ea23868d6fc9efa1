"""Short checks of the vLLM that KVPROOF_VLLM names. tests/engines/serving has the long ones."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import KVPROOF, report_of
from command_line import kvproof as command
from test_docs import ROOT

import kvproof

VLLM = os.environ.get("KVPROOF_VLLM")
pytestmark = pytest.mark.skipif(not VLLM, reason="KVPROOF_VLLM does not name a folder with vLLM")

LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "torch_dtype": "bfloat16",
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 32,
    "vocab_size": 128_000,
    "max_position_embeddings": 131_072,
}
PRIORITY = "--scheduling-policy priority --long-prefill-token-threshold 2048"


@pytest.fixture
def serve(tmp_path, monkeypatch):
    (tmp_path / "llama.json").write_text(json.dumps(LLAMA))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(VLLM)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([VLLM, *map(os.path.abspath, sys.path)]))
    return "vllm serve llama.json"


def traced():
    if shutil.which("strace") is None:
        pytest.skip("strace is not installed")
    return ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto,sendmsg", "-ocalls"]


def addresses_in(file):
    calls = Path(file).read_text()
    assert "sendmsg" in calls
    return set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls))


def test_a_sound_deployment_passes_and_no_socket_leaves_loopback(serve):
    nixl = '--kv-transfer-config {"kv_connector":"NixlConnector","kv_role":"kv_both"}'
    pair = f"-- {serve} {nixl} --port 9 --api-key hush -- {serve} {nixl} --port 9 -tp 2"
    line = f"check --json --jobs 1 --seed 1 --operations 300 {pair}"
    done = subprocess.run([*traced(), *KVPROOF, *line.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["engine"]["name"] == "vllm"
    assert report["steps"] >= 300
    for situation in ("a prefix hit", "a step on several ranks", "a replay of a graph"):
        assert report["reached"][situation] > 0
    assert report["reached"]["a copy of blocks to a card"] > 0
    assert any(
        "no effect on the cache" in remark and "--port" in remark for remark in report["remarks"]
    )
    assert "hush" not in done.stdout + done.stderr
    assert addresses_in("calls") <= {"127.0.0.1", "::1"}


def test_the_priority_bug_is_found_and_replays_with_a_report(serve):
    with pytest.raises(kvproof.Failure) as caught:
        kvproof.check_engine(f"{serve} {PRIORITY}", steps=30_000, seed=1, shrink_seconds=5)
    failure = caught.value
    assert failure.invariant == "ENGINE-1"
    assert re.search(r"is preempted.* after a hit", str(failure), re.DOTALL)
    assert "--num-gpu-blocks-override" in str(failure)
    again = report_of(f"replay {failure.file} --report report.md", 1)
    assert again["failures"][0]["invariant"] == "ENGINE-1"
    (script,) = re.findall(r"```python\n(.*?)\n```", Path("report.md").read_text(), re.DOTALL)
    assert "kvproof" not in script
    compile(script, "script", "exec")


def test_a_missing_wait_in_an_outside_connector_is_caught_and_drawn(serve, show):
    source = (ROOT / "examples/host_connector.py").read_text()
    wait = "self.copy_stream.wait_stream(torch.cuda.current_stream())"
    Path("mine.py").write_text(source.replace(wait, "pass"))
    config = {"kv_connector": "HostConnector", "kv_connector_module_path": "mine"}
    flags = f"--kv-transfer-config '{json.dumps(config | {'kv_role': 'kv_both'})}'"
    report = report_of(
        f"check --jobs 1 --seed 1 --histories 1 --shrink-time 2 -- {serve} {flags}", 1
    )
    (failure,) = report["failures"]
    assert failure["invariant"] == "DEVICE-1"
    assert re.search(r'mine.py:\d+\s+missing +a wait of stream "copy_stream', failure["text"])
    page = show(failure["picture"])
    assert "copy_stream" in page.locator("#streams .stream").last.inner_text()
    assert page.locator("#streams .marked.in-flight").count() == 2


def test_a_specialized_decode_and_a_prefill_shared_among_ranks_run_at_their_own_sizes(serve):
    config = Path(os.environ.get("KVPROOF_DATA", ""), "models/glm-5.3-flash.json")
    if not config.exists():
        pytest.skip("KVPROOF_DATA does not name a folder with GLM-5.3-Flash's config")
    engine = {"command": ["vllm", "serve", str(config), "-tp", "8"], "gpu": "h100"}
    history = [
        {"version": 1, "engine": engine, "sizes": {"max_model_len": 4200, "max_requests": 2}},
        {"op": "arrive", "request": 0, "prompt": list(range(100, 120)), "output": [7, 8]},
        # Ranks share out a prefill only if it is longer than the indexer's top-k.
        {"op": "arrive", "request": 1, "prompt": list(range(200, 900)) * 3, "output": [7, 8]},
        {"op": "drain"},
    ]
    Path("history.jsonl").write_text("\n".join(map(json.dumps, history)))
    report = report_of("replay history.jsonl", 0)
    assert report["reached"]["sizes as deployed"] == 1
    assert any("specialized decode" in what for what in report["not_checked"])


def test_what_has_no_model_is_refused(serve):
    complaint = command(f"check -- {serve} --enable-dbo", 3).stderr
    assert "no model of microbatches (--enable-dbo)" in complaint


def test_the_layout_is_the_engines_own(serve):
    done = command(f"layout --json -- {serve} -tp 4 -pp 2 --block-size 32 --kv-cache-dtype fp8")
    layout = json.loads(done.stdout)
    (group,) = layout["groups"]
    assert (group["layers"], group["page_tokens"], group["page_bytes"]) == (
        32,
        32,
        32 * 2 * 2 * 128,
    )
    assert layout["left_out"] == ["other ranks (--pipeline-parallel-size)"]


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--scheduler-cls", "mine.Scheduler"),
        ("--kv-transfer-config", '{"kv_connector": "LMCacheConnectorV1", "kv_role": "kv_both"}'),
    ],
)
def test_a_saved_command_runs_no_code(serve, flag, value):
    engine = {"command": [*serve.split(), flag, value], "gpu": "h100"}
    header = {"version": 1, "engine": engine, "sizes": {"max_model_len": 64}}
    Path("history.jsonl").write_text(json.dumps(header))
    assert f"{flag}, which names code" in command("replay history.jsonl", 2).stderr
