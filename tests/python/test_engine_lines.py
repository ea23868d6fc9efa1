"""What is made of a serve line and a model's config before any engine is imported."""

import importlib.util
import json
import subprocess
import sys

import pytest
from command_line import kvproof as command

import kvproof
from kvproof._engine import model_config
from kvproof._engine.deployment import Deployment
from kvproof._engine.grids import pages_kept

ONE_RANK = model_config.Ranks(1, 1, 1)
HYBRID = {
    "num_hidden_layers": 24,
    "layer_types": (["linear"] * 5 + ["full"]) * 4,
    "compress_ratios": [4] * 24 + [0],
    "linear_attn_config": {"num_heads": 64, "full_attn_layers": [5, 11, 17, 23]},
    "hidden_size": 4096,
    "head_dim": 128,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "sliding_window": 4096,
    "vocab_size": 150_000,
}


def test_scaling_keeps_each_kind_of_layer_and_the_size_of_a_head():
    small = model_config.scaled(
        {"text_config": HYBRID}, window_tokens=24, cuts_heads=True, ranks=ONE_RANK
    )["text_config"]
    assert small["layer_types"] == ["linear"] * 5 + ["full"]
    assert small["compress_ratios"] == [4] * 6 + [0]
    assert small["linear_attn_config"] == {"num_heads": 1, "full_attn_layers": [5]}
    assert (small["head_dim"], small["num_key_value_heads"], small["sliding_window"]) == (
        128,
        2,
        24,
    )


def test_a_head_keeps_its_size_where_that_is_not_written():
    plain = {
        "num_hidden_layers": 32,
        "hidden_size": 4096,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
    }
    small = model_config.scaled(plain, window_tokens=0, cuts_heads=True, ranks=ONE_RANK)
    assert small["hidden_size"] // small["num_attention_heads"] == 128


def test_a_smaller_pool_keeps_all_pages_of_its_last_block():
    assert pages_kept(pages=2048 * 4, blocks=2048, kept_blocks=10) == 40
    # Blocks of 2 pages that lie 7 pages apart.
    assert pages_kept(pages=2047 * 7 + 2, blocks=2048, kept_blocks=10) == 9 * 7 + 2


def test_a_config_may_have_a_byte_order_mark(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(HYBRID), encoding="utf-8-sig")
    assert model_config.find_model(str(tmp_path), None, trusts_code=False).config == HYBRID


def test_a_broken_config_is_refused_at_its_line(tmp_path):
    (tmp_path / "config.json").write_text('{\n"a": 1,\n"b" 2}')
    with pytest.raises(ValueError, match=r"config\.json:3"):
        model_config.find_model(str(tmp_path), None, trusts_code=False)


def test_secrets_are_neither_shown_nor_saved(monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "hush")
    monkeypatch.setenv("VLLM_USE_V2_MODEL_RUNNER", "1")
    line = [
        "m",
        "--api-key",
        "hush",
        "hush",
        "-tp",
        "8",
        "--hf-tok=hush",
        "--max-num-batched-tokens",
        "9",
    ]
    line += ["--kv-transfer-config", '{"password": "hush", "url": "redis://me:hush@localhost"}']
    line += ["--additional-config", '{"session_token": "hush", "url": "redis://:hush@localhost"}']
    deployment = Deployment(["vllm", "serve", *line], "h100")
    assert "hush" not in deployment.name
    assert deployment.command[2:7] == ["m", "-tp", "8", "--max-num-batched-tokens", "9"]
    assert deployment.variables == {"VLLM_USE_V2_MODEL_RUNNER": "1"}


def test_a_file_sets_no_variable_that_names_code(monkeypatch):
    monkeypatch.setenv("VLLM_ROCM_USE_AITER", "1")
    saved = {
        "VLLM_LOGGING_CONFIG_PATH": "x.json",
        "LD_PRELOAD": "x.so",
        "VLLM_USE_V2_MODEL_RUNNER": "0",
    }
    environment = Deployment(["vllm", "serve", "m"], "h100", saved, is_typed=False).environment()
    assert environment["VLLM_USE_V2_MODEL_RUNNER"] == "0"
    assert (
        not {"VLLM_LOGGING_CONFIG_PATH", "LD_PRELOAD", "VLLM_ROCM_USE_AITER"} & environment.keys()
    )


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("check -- ls -l", 'begins "vllm serve"'),
        ("check --gpu b200", "--gpu is for an engine"),
        ("check --gpu a100 -- vllm serve m", "a100"),
        ("check --block-size 16 -- vllm serve m", "--block-size is not for an engine"),
        ("layout --preset tiny-ssm -- vllm serve m", "--preset is not for an engine"),
    ],
)
def test_a_bad_line_is_refused(line, complaint):
    assert complaint in command(line, 2).stderr


def test_an_absent_engine_says_what_to_install():
    if importlib.util.find_spec("vllm"):
        pytest.skip("vLLM is installed")
    with pytest.raises(kvproof.Undecided, match="pip install vllm"):
        kvproof.check_engine("vllm serve m")


def test_only_loopback_can_be_reached():
    # The guard is asked as Python asks it, so that nothing is sent even if it is broken.
    script = """
import socket, sys
from kvproof._engine.offline import stay_offline
stay_offline()
socket.create_server(("127.0.0.1", 0)).close()
sys.audit("socket.connect", None, ("192.0.2.1", 80))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "only loopback, not '192.0.2.1'" in done.stderr
