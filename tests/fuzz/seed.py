"""Puts a few valid files into each reader's folder of the given corpus."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
MODEL = {
    "num_hidden_layers": 4,
    "hidden_size": 512,
    "num_attention_heads": 8,
    "max_position_embeddings": 4096,
    "sliding_window": 128,
    "layer_types": ["full_attention", "sliding_attention"] * 2,
}
# Each reaches another part of the reader.
MODEL_CHANGES: list[dict[str, Any]] = [
    {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "num_key_value_heads": 2},
    {
        "compress_ratios": [0, 4, 128, 4],
        "head_dim": 128,
        "qk_rope_head_dim": 64,
        "index_head_dim": 128,
    },
    {"layer_types": ["chunked_attention", "full_attention"] * 2, "attention_chunk_size": 64},
    {"mamba_d_ssm": 64, "mamba_n_groups": 1, "mamba_d_state": 16, "mamba_d_conv": 4},
    {"quantization_config": {"quant_method": "modelopt", "kv_cache_quant_algo": "NVFP4"}},
    {"rope_parameters": {"full_attention": {"rope_type": "linear", "factor": 2}}},
]
DUMP: dict[str, Any] = {
    "seq_lens": [6, 3],
    "query_start_loc": np.array([0, 2, 3], np.int32),
    "block_table": [[1, 2], [3, 0]],
    "slot_mapping": [8.0, 9.0, 14.0],
    "page_tokens": 4,
    "state_mode": "align",
}


def texts(folder: Path, pattern: str) -> list[str]:
    return [file.read_text() for file in sorted(folder.glob(pattern))]


def main(corpus: Path) -> None:
    histories = texts(ROOT / "tests/histories", "*.jsonl")
    headers = [line for text in histories for line in text.splitlines() if '"config"' in line]
    real_models = Path(os.environ.get("KVPROOF_DATA", ROOT), "models")
    seeds = {
        "history": histories,
        "config": [json.dumps(json.loads(header)["config"], indent=1) for header in headers],
        "manager-history": texts(ROOT / "tests/histories/manager", "*.jsonl"),
        "kernel-case": texts(ROOT / "tests/histories/kernel", "*.jsonl"),
        "wiring-history": texts(ROOT / "tests/histories/wiring", "*.jsonl"),
        "engine-history": texts(ROOT / "tests/histories/engine", "*.jsonl"),
        "report": texts(ROOT / "tests/reports", "*.json"),
        "model": [json.dumps(MODEL | own) for own in MODEL_CHANGES] + texts(real_models, "*.json"),
        "trace": [
            '{"input_length": 20, "output_length": 3, "hash_ids": [1, 4294967296]}\r\n' * 2,
            *texts(ROOT / "tests/traces", "*"),
        ],
        "known": ["# filed\nMGR-10: hang\n"],
        "crash-log": texts(ROOT / "tests/dumps", "*.log"),
        "dump": [],
        "array": [],
    }
    for reader, files in seeds.items():
        (corpus / reader).mkdir(parents=True, exist_ok=True)
        for number, text in enumerate(files):
            (corpus / reader / f"seed-{number}").write_text(text)
    for key, value in DUMP.items():
        np.save(corpus / "array" / key, value)
    np.savez(corpus / "dump/plain.npz", **DUMP)
    np.savez_compressed(corpus / "dump/packed.npz", **DUMP)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
