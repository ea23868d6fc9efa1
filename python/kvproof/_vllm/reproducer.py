"""A script that plays a history through vLLM's public API, for a GPU."""

import json
import pprint
from typing import Any

from kvproof._engine.model_config import Model, folder_name
from kvproof._engine.secrets import without_secrets
from kvproof._vllm.serve_line import Settings, plain

PLAYER = """
def folder_of(name, files):
    folder = pathlib.Path(tempfile.mkdtemp(), name)
    folder.mkdir()
    for file, text in files.items():
        (folder / file).write_text(text)
    return str(folder)


def submit(name, op, salt):
    tokens = [token for first, count in op["prompt"] for token in range(first, first + count)]
    prompt = {"prompt_token_ids": tokens}
    if salt:
        prompt["cache_salt"] = salt
    sampling = vllm.SamplingParams(
        max_tokens=op["max_tokens"], temperature=0, ignore_eos=True, detokenize=False, logprobs=0
    )
    engine.add_request(name, prompt, sampling, priority=op.get("priority", 0))


def step(count):
    for _ in range(count):
        if not engine.has_unfinished_requests():
            return
        for output in engine.step():
            own = output.outputs[0]
            answers[output.request_id] = [
                (token, scores[token].logprob) for token, scores in zip(own.token_ids, own.logprobs)
            ]


def drain():
    step(10_000)
    assert not engine.has_unfinished_requests(), "some request never ends"


if "kv_transfer_config" in SETTINGS:
    SETTINGS["kv_transfer_config"] = vllm.config.KVTransferConfig(**SETTINGS["kv_transfer_config"])
SETTINGS["model"] = folder_of(*MODELS["model"])
if "drafter" in MODELS:
    SETTINGS["speculative_config"]["model"] = folder_of(*MODELS["drafter"])
engine = vllm.LLMEngine.from_engine_args(
    vllm.EngineArgs(**SETTINGS, load_format="dummy", skip_tokenizer_init=True)
)
answers = {}
for op in HISTORY:
    if op["op"] == "arrive":
        submit(f"r{op['request']}", op, op.get("salt") and f"salt-{op['salt']}")
    elif op["op"] == "step":
        step(op["count"])
    elif op["op"] == "abort":
        engine.abort_request([f"r{op['request']}"])
    elif op["op"] == "reset":
        engine.reset_prefix_cache(reset_running_requests=op["preempts"])
    elif op["op"] == "drain":
        drain()
drain()

# Alone, and with a salt of its own, a request hits nothing and is never preempted.
for op in HISTORY:
    name = f"r{op.get('request')}"
    if op["op"] == "arrive" and name in answers:
        submit(f"{name} alone", op, f"{name} alone")
        drain()
        print(name, "in the history:", answers[name])
        print(name, "alone:         ", answers[f"{name} alone"])
print("Each request's two lines should agree, but for rounding.")
"""
LEFT_OUT = (
    *("images", "adapter", "streams", "random", "extend", "pause", "sleep"),
    *("delay", "fail", "wait", "idle"),
)
FIXED = ("load_format", "skip_tokenizer_init")


def _runs(tokens: list[Any]) -> list[tuple[int, int]]:
    return [(one, 1) if isinstance(one, int) else (one["from"], one["count"]) for one in tokens]


def _plain_operation(line: dict[str, Any]) -> dict[str, Any]:
    if line["op"] != "arrive":
        return line
    count = sum(count for _, count in _runs(line["output"])) + line.get("stops", False)
    kept = {key: line[key] for key in ("op", "request", "salt", "priority") if key in line}
    return kept | {"prompt": _runs(line["prompt"]), "max_tokens": count}


def _files_of(model: Model) -> tuple[str, dict[str, str]]:
    others = {file.name: file.read_text() for file in model.others if file.suffix == ".json"}
    return folder_name(model), {"config.json": json.dumps(model.config)} | others


def reproducer(history: list[Any], models: dict[str, Model], settings: Settings) -> str:
    header, *lines = history
    environment = header["engine"].get("environment", {}) | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    kept = {name: plain(value) for name, value in settings.items() if name not in FIXED}
    if "kv_transfer_config" in kept:
        (text,) = without_secrets([json.dumps(kept["kv_transfer_config"])])
        kept["kv_transfer_config"] = json.loads(text)
    values = {
        "SETTINGS": kept,
        "HISTORY": [_plain_operation(line) for line in lines if line["op"] not in LEFT_OUT],
        "MODELS": {role: _files_of(model) for role, model in models.items()},
    }
    missing = sorted({key for line in lines for key in (*line, line["op"]) if key in LEFT_OUT})
    parts = [f"# This script leaves these out of the history: {', '.join(missing)}."] * bool(
        missing
    )
    parts += [
        "import os, pathlib, tempfile",
        f"\nos.environ.update({environment!r})",
        "import vllm, vllm.config\n",
    ]
    for name, value in values.items():
        parts.append(f"{name} = {pprint.pformat(value, width=100, compact=True, sort_dicts=False)}")
    return "\n".join([*parts, "", PLAYER])
