"""The four kinds of input, as people save them and as they go wrong."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from command_line import kvproof, report_of
from test_docs import ROOT

pytestmark = pytest.mark.usefixtures("in_a_folder")

HISTORY = (ROOT / "tests/histories/every-feature-of-version-1.jsonl").read_text()
LINES = [json.loads(line) for line in HISTORY.splitlines() if line.startswith("{")]
MODEL = {
    "num_hidden_layers": 4,
    "hidden_size": 640,
    "num_attention_heads": 10,
    "max_position_embeddings": 4096,
    "sliding_window": 128,
    "layer_types": ["full_attention", "sliding_attention"] * 2,
}
QWEN_BAILIAN = [
    {"chat_id": turn, "parent_chat_id": turn - 1, "timestamp": turn + 0.5, "type": "text"}
    | {"turn": turn + 1, "input_length": length, "output_length": 9, "hash_ids": ids}
    for turn, (length, ids) in enumerate([(40, [0, 1, 2]), (64, [0, 1, 3, 4]), (17, [0, 5])])
]
# The command, the file's values, and whether it has one a line.
KINDS = {
    "model": ("layout --model", [MODEL], False),
    "config": ("layout --config", [LINES[0]["config"]], False),
    "history": ("replay --backend cpu", LINES, True),
    "trace": ("trace", QWEN_BAILIAN, True),
}


def text_of(kind, change=lambda value: value):
    _, values, has_lines = KINDS[kind]
    return "".join(
        json.dumps(change(one), indent=None if has_lines else 2) + "\n" for one in values
    )


def everywhere(change):
    def changed(value):
        if isinstance(value, dict):
            value = {key: changed(inner) for key, inner in value.items()}
        return [changed(inner) for inner in value] if isinstance(value, list) else change(value)

    return changed


def as_float(value):
    return float(value) if type(value) is int and abs(value) < 2**53 else value


def backwards(value):
    return dict(reversed(value.items())) if isinstance(value, dict) else value


VARIANTS = {
    "crlf": lambda kind: text_of(kind).replace("\n", "\r\n"),
    "byte order mark": lambda kind: "\ufeff" + text_of(kind),
    "blank lines": lambda kind: "\n" + text_of(kind).replace("\n", "\n \t\n"),
    "no last newline": lambda kind: text_of(kind).rstrip(),
    "keys backwards": lambda kind: text_of(kind, everywhere(backwards)),
    "floats": lambda kind: text_of(kind, everywhere(as_float)),
}


def saved(kind, text):
    Path("input").write_bytes(text.encode())
    return f"{KINDS[kind][0]} input"


def result_of(kind, text):
    report = report_of(saved(kind, text))
    return {key: value for key, value in report.items() if not key.endswith("seconds")}


@pytest.mark.parametrize("kind", KINDS)
def test_an_ordinary_variant_gives_the_same_result(kind):
    clean = result_of(kind, text_of(kind))
    for name, variant in VARIANTS.items():
        assert variant(kind) != text_of(kind)
        assert result_of(kind, variant(kind)) == clean, name


@pytest.mark.parametrize("kind", KINDS)
def test_an_unknown_key_passes_only_in_others_formats(kind):
    text = text_of(kind, lambda value: value | {"comment": "mine"})
    if kind in ("model", "trace"):
        assert result_of(kind, text) == result_of(kind, text_of(kind))
    else:
        assert "comment: is not a field" in kvproof(saved(kind, text), 2).stderr


@pytest.mark.parametrize("kind", KINDS)
def test_a_broken_file_is_exit_2_with_its_line_and_cause(kind):
    cut = text_of(kind)[:-12].rstrip()
    last_line = cut.count("\n") + 1
    for text, why in (
        (cut, f"input:{last_line}: not valid JSON"),
        (
            "timestamp,input_length\n0,5\n",
            "input:1: this table has no" if kind == "trace" else "input:1: not valid JSON",
        ),
        ("\n\n[1]\n", "input:3: expected an object, found a list"),
        ("[" * 100_000, "input:1: nested more than 32 deep"),
    ):
        assert why in kvproof(saved(kind, text), 2).stderr


def test_a_trace_may_be_of_qwen_bailian_and_on_standard_input():
    report = report_of("trace -", input="\ufeff" + text_of("trace"))
    assert (report["requests"], report["input_tokens"], report["hit_tokens"]) == (3, 121, 48)
    assert "standard input:4: " in kvproof("trace -", 2, input=text_of("trace") + "{").stderr
    assert "longer than the limit" in kvproof("trace -", 2, input="7" * (65 << 20)).stderr


def test_a_model_may_be_a_folder():
    Path("model").mkdir()
    assert "config.json" in kvproof("layout --model model", 2).stderr
    Path("model/config.json").write_text(text_of("model"))
    assert (
        report_of("layout --model model")["groups"]
        == result_of("model", text_of("model"))["groups"]
    )


def test_every_help_has_an_example_that_runs():
    np.savez("dump", seq_lens=[2], query_start_loc=[0, 2], block_table=[[1]], page_tokens=4)
    Path("config.json").write_text(json.dumps(MODEL | {"num_attention_heads": 8}))
    Path("conversation_trace.jsonl").write_text(text_of("trace"))
    Path("crash.log").symlink_to(ROOT / "tests/dumps/crash.log")
    for folder in ("tests", "examples"):
        Path(folder).symlink_to(ROOT / folder)
    kvproof("check --backend cpu --histories 1 --keep-going --out shards")
    commands = re.findall(r"^  ([a-z]+)  ", kvproof("--help").stdout, re.MULTILINE)
    assert len(commands) == 10
    for command in ["", *commands]:
        examples = re.findall(r"^  kvproof (.*)", kvproof(f"{command} --help").stdout, re.MULTILINE)
        assert examples
        for example in examples:
            line = example.partition("<")[0]
            assert line.startswith(command)
            if " -- " in line:
                continue  # It needs an engine and the Hub. test_*_deployed.py run such lines.
            shows_a_bug = {"--fault", "--kernel-block-size", "crash.log"} & set(shlex.split(line))
            if line.startswith("check") and not shows_a_bug:
                line += " --histories 4"
            kvproof(line, 1 if shows_a_bug else 0, input=text_of("trace"))
