"""Short checks of the SGLang that KVPROOF_SGLANG names. tests/engines/serving has the long ones."""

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
from test_vllm_deployed import LLAMA, addresses_in, traced

SGLANG = os.environ.get("KVPROOF_SGLANG")
pytestmark = pytest.mark.skipif(
    not SGLANG, reason="KVPROOF_SGLANG does not name a folder with SGLang"
)

GEMMA = LLAMA | {
    "architectures": ["Gemma2ForCausalLM"],
    "model_type": "gemma2",
    "head_dim": 128,
    "hidden_act": "gelu_pytorch_tanh",
    "sliding_window": 4096,
    "query_pre_attn_scalar": 128,
}
QUICK = "check --jobs 1 --seed 1 --shrink-time 2"


def use(folder, monkeypatch):
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(folder), *map(os.path.abspath, sys.path)])
    )


@pytest.fixture(autouse=True)
def _models(tmp_path, monkeypatch):
    (tmp_path / "llama.json").write_text(json.dumps(LLAMA))
    (tmp_path / "gemma.json").write_text(json.dumps(GEMMA))
    monkeypatch.chdir(tmp_path)
    use(SGLANG, monkeypatch)


def test_a_sound_pair_passes_and_no_socket_leaves_loopback():
    first = "python -m sglang.launch_server --model-path llama.json --port 9 --api-key hush"
    line = f"{QUICK} --json --operations 100 -- {first} --disaggregation-mode prefill"
    line += " -- sglang serve llama.json --disaggregation-mode decode"
    done = subprocess.run([*traced(), *KVPROOF, *line.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["engine"]["name"] == "sglang"
    for situation in ("a prefix hit", "a replay of a graph", "a read of copied keys and values"):
        assert report["reached"][situation] > 0
    assert "hush" not in done.stdout + done.stderr
    assert addresses_in("calls") <= {"127.0.0.1", "::1"}


def test_a_window_that_is_a_token_short_is_confirmed_and_hides_no_other(tmp_path, monkeypatch):
    serve = "sglang serve gemma.json --attention-backend triton"
    (failure,) = report_of(f"{QUICK} --histories 1 -- {serve}", 1)["failures"]
    assert failure["place"] == "window attention, misses its oldest token, in a decode"
    assert "SGLang's own kernel was run on these tables" in failure["text"]

    Path("known.txt").write_text(f"ENGINE-1 @ {failure['place']}")
    shutil.copytree(SGLANG, "planted", copy_function=os.symlink)
    backend = Path("planted/sglang/srt/layers/attention/triton_backend.py")
    source = backend.read_text()
    backend.unlink()
    window = "torch.tensor(sliding_window_size"
    backend.write_text(source.replace(window, f"{window} - 1"))
    use(tmp_path / "planted", monkeypatch)
    report = report_of(f"{QUICK} --histories 1 --known known.txt -- {serve}", 1)
    (new,) = (one for one in report["failures"] if not one["known"])
    assert "misses its oldest token" in new["place"]

    report_of(f"replay {new['file']} --report report.md", 1)
    (script,) = re.findall(r"```python\n(.*?)\n```", Path("report.md").read_text(), re.DOTALL)
    assert "kvproof" not in script
    compile(script, "script", "exec")


def test_a_backend_without_a_model_is_refused_by_its_kernels_name():
    complaint = command(f"{QUICK} --gpu b200 -- sglang serve llama.json", 3).stderr
    assert re.search(r"no model of flashinfer\S*trtllm\S*, which is compiled", complaint)


def test_a_table_past_the_limits_is_not_proved_and_the_kernels_keep_their_verdicts():
    flags = "--context-length 131072 --max-running-requests 16384"
    report = json.loads(command(f"prove --json -- sglang serve llama.json {flags}", 3).stdout)
    (reason,) = report["not_proved"]
    assert "more than 1073741824 cells" in reason
    assert not report["obligations"]
    assert "proved" in {kernel["status"] for kernel in report["kernels"]}


def test_the_layout_is_the_engines_own():
    flags = "--tp-size 4 --page-size 32 --kv-cache-dtype fp8_e4m3"
    (group,) = json.loads(command(f"layout --json -- sglang serve llama.json {flags}").stdout)[
        "groups"
    ]
    assert (group["layers"], group["page_tokens"]) == (32, 32)
    assert group["page_bytes"] == 32 * 2 * 2 * 128


def test_a_saved_command_runs_no_code():
    engine = {"command": ["sglang", "serve", "llama.json", "--custom-weight-loader", "a.b"]}
    header = {"version": 1, "engine": engine | {"gpu": "h100"}, "sizes": {"max_model_len": 64}}
    Path("history.jsonl").write_text(json.dumps(header))
    assert "--custom-weight-loader, which names code" in command("replay history.jsonl", 2).stderr


@pytest.mark.parametrize(("flags", "status"), [([], 1), (["--disable-overlap-schedule"], 0)])
def test_a_checkpoint_that_a_step_in_flight_overwrites_is_caught(flags, status):
    """The first decode saves a state, and the step after the last one saves the next."""
    config = Path(os.environ.get("KVPROOF_DATA", ""), "models/qwen3.5-35b-a3b.json")
    if not config.exists():
        pytest.skip("KVPROOF_DATA does not name a folder with Qwen3.5's config")
    prompt, output = list(range(100, 163)), list(range(400, 464))
    engine = {"command": ["sglang", "serve", str(config), *flags], "gpu": "h100"}
    sizes = {"block_tokens": 64, "max_model_len": 192, "step_tokens": 128}
    history = [
        {"version": 1, "engine": engine, "sizes": sizes},
        {"op": "arrive", "request": 0, "prompt": prompt, "output": output, "stops": True},
        {"op": "drain"},
        {"op": "arrive", "request": 1, "prompt": [*prompt, *output], "output": [7]},
        {"op": "drain"},
    ]
    Path("history.jsonl").write_text("\n".join(map(json.dumps, history)))
    places = [one["place"] for one in report_of("replay history.jsonl", status)["failures"]]
    assert places == ["convolution state, after a hit"] * status
