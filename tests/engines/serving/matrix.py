"""Checks each model with its defaults, and deployments across an engine's features.

It fails on a cause that known/ does not list for the engine or the deployment, and on a deployment
that does not run.
"""

import argparse
import concurrent.futures
import json
import sys
import tempfile
from pathlib import Path

import sglang_lines
from checks import NEWEST, Line, check, connector, drafts, installed, name_of, offload, transfers
from statements import Coverage

MODELS = (
    *("llama-3.1-8b", "gpt-oss-20b", "gemma-4-26b-a4b", "deepseek-v3.2", "deepseek-v4-flash"),
    *("qwen3.5-35b-a3b", "nemotron-3-nano-30b-a3b", "glm-5.3-flash"),
)
KNOWN = Path(__file__).with_name("known")
COVERED_RELEASE = "0.35.0"
LEAST_COVERAGE = 0.75


def with_transfers_and_ranks():
    llama, oss, qwen, nemotron = MODELS[0], MODELS[1], MODELS[5], MODELS[6]
    simple, nixl = "SimpleCPUOffloadConnector", transfers(connector("NixlConnector"))
    prefill = transfers(connector("NixlConnector", "kv_producer"))
    decode = connector("NixlConnector", "kv_consumer") | {"kv_load_failure_policy": "recompute"}
    both = [connector("NixlConnector"), connector("OffloadingConnector", cpu_bytes_to_use=2**36)]
    on_disk = {"kv_offload_backend": "disk", "disk_path": "/nvme/kv", "disk_capacity_bytes": 2**40}
    outside = connector("HostConnector") | {"kv_connector_module_path": "host_connector"}
    return {
        "offload": Line(oss, "--kv-offloading-size 64"),
        "offload-without-overlap": Line(llama, offload(block_size=128) + " --no-async-scheduling"),
        "offload-with-ranks": Line(llama, offload() + " -tp 2"),
        "hybrid-with-everything": Line(qwen, f"{offload()} {drafts('mtp')} --async-scheduling"),
        "offload-with-sync-loads": Line(llama, offload(sync_load_budget_bytes=2**30)),
        "simple-offload": Line(oss, offload(simple)),
        "lazy-offload": Line(llama, offload(simple, lazy_offload=True), "mi300x"),
        "simple-offload-to-disk": Line(llama, offload(simple, **on_disk)),
        "simple-offload-of-states": Line(nemotron, offload(simple)),
        "outside-connector": Line(llama, transfers(outside)),
        "pair": Line(llama, nixl),
        "unequal-pair": Line(oss, f"{prefill} -tp 2", decode_flags=f"{transfers(decode)} -tp 4"),
        "pair-with-drafts": Line(llama, f"{nixl} {drafts('eagle')}"),
        "pair-with-states": Line(qwen, nixl, variables="VLLM_SSM_CONV_STATE_LAYOUT=DS"),
        "pair-with-offload": Line(llama, transfers(connector("MultiConnector", connectors=both))),
        "pipeline": Line(llama, "-pp 2"),
        "pipeline-with-drafts": Line(qwen, f"-pp 2 {drafts('mtp')}"),
        "shared-contexts": Line(llama, "-tp 16 -dcp 2"),
        "replicas": Line(nemotron, "-dp 2"),
        "piecewise-graphs": Line(oss, "-cc.cudagraph_mode=PIECEWISE"),
        "synchronous-drafts": Line(llama, f"{drafts('eagle')} --no-async-scheduling"),
    }


def with_other_models_and_crossings():
    llama, compressed, nemotron, glm = MODELS[0], MODELS[4], MODELS[6], MODELS[7]
    scout, kimi = "llama-4-scout-17b-16e-instruct", "kimi-k2.6-nvfp4"
    nixl = transfers(connector("NixlConnector"))
    return {
        "compressed-with-ranks": Line(compressed, "-tp 8"),
        "compressed-with-mtp": Line(compressed, f"-tp 8 {drafts('mtp')}"),
        "million-tokens": Line(scout, "-tp 8 --max-model-len 1048576"),
        "chunks-with-offload": Line(scout, f"-tp 8 {offload()}"),
        "states-with-latents": Line("kimi-k3", "-tp 8"),
        "unequal-heads": Line("mimo-v2-flash", "-tp 4"),
        "shared-indexer-with-mtp": Line("glm-5.2", f"-tp 8 {drafts('mtp')}"),
        "ring-uncached": Line(glm, "-tp 8 --no-enable-prefix-caching"),
        "ring-with-offload": Line(glm, f"-tp 8 {offload()}"),
        "pair-with-indexer": Line("deepseek-v3.2", f"-tp 8 {nixl}"),
        "shared-latents": Line(kimi, f"-tp 8 -dcp 2 {offload()}"),
        "mamba-with-priority": Line(nemotron, "--scheduling-policy priority"),
        "synchronous-pipeline": Line(llama, f"-pp 2 --no-async-scheduling {drafts('ngram')}"),
    }


def deployments():
    llama, oss, qwen, nemotron = MODELS[0], MODELS[1], MODELS[5], MODELS[6]
    priority = "--scheduling-policy priority --long-prefill-token-threshold 2048"
    mixed = "--kv-cache-dtype fp8 --kv-cache-dtype-skip-layers sliding_window"
    return {
        "priority": Line(llama, priority),
        "synchronous": Line(
            llama, "--no-async-scheduling --no-enable-chunked-prefill --max-model-len 8192"
        ),
        "adapters-and-sleep": Line(llama, "--enable-lora --max-loras 2 --enable-sleep-mode"),
        "uncached": Line(llama, "--no-enable-prefix-caching --attention-backend TRITON_ATTN"),
        "ngram": Line(llama, drafts("ngram", 3)),
        "eagle": Line(llama, drafts("eagle", 3)),
        "b200": Line(llama, "--kv-cache-dtype fp8", "b200"),
        "mi300x": Line(oss, gpu="mi300x"),
        "mixed-dtypes": Line(oss, mixed),
        "window-with-drafts": Line(
            oss, drafts("ngram") + " --prefix-cache-retention-interval 1024"
        ),
        "one-table": Line(oss, "--disable-hybrid-kv-cache-manager"),
        "chunked-attention": Line("llama-4-scout-17b-16e-instruct", "--tensor-parallel-size 8"),
        "images": Line("qwen3-vl-2b-instruct"),
        "dense-latents": Line("kimi-k2.6-nvfp4", "--tensor-parallel-size 8"),
        "indexer-with-mtp": Line("deepseek-v3.2", drafts("mtp") + " --tensor-parallel-size 8"),
        "gdn-with-mtp": Line(qwen, drafts("mtp")),
        "gdn-uncached": Line(qwen, drafts("ngram") + " --no-enable-prefix-caching"),
        "gdn-partial-hits": Line(qwen, "--prefix-match-unit 16 --no-async-scheduling"),
        "mamba-with-drafts": Line(nemotron, drafts("ngram")),
        "ring-with-mtp": Line("glm-5.3-flash", drafts("mtp") + " --tensor-parallel-size 8"),
        **with_transfers_and_ranks(),
        **with_other_models_and_crossings(),
    }


def known_flags(name, line, folder):
    files = [KNOWN / f"{one}.txt" for one in (line.engine, name)]
    known = Path(folder, "known.txt")
    known.write_text("".join(file.read_text() for file in files if file.exists()))
    return ["--known", str(known)]


def run(name, line, steps, paths, seed):
    flags = ["--operations", str(steps), "--jobs", "1", "--seed", str(seed), "--shrink-time", "10"]
    with tempfile.TemporaryDirectory() as folder:
        outcome = check(line, paths, flags + known_flags(name, line, folder))
    report = outcome.report
    causes = [name_of(one) + " (known)" * one["known"] for one in report.get("failures", ())]
    rate = report.get("steps", 0) / max(report.get("seconds", 0), 0.001)
    print(
        f"| {name} | {report.get('steps', 0):,} | {rate:.0f} | {'; '.join(causes) or 'none'} |",
        flush=True,
    )
    if outcome.status != 0:
        new = [
            one["text"] + one["history"] for one in report.get("failures", ()) if not one["known"]
        ]
        print("\n".join(new) or outcome.errors, file=sys.stderr, flush=True)
    return name, outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these models and deployments")
    parser.add_argument("--engine", choices=("vllm", "sglang"), default="vllm")
    parser.add_argument("--release", default=NEWEST)
    parser.add_argument("--model-steps", type=int, default=20_000)
    parser.add_argument(
        "--steps", type=int, default=5_000, help="for each of the other deployments"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--coverage", action="store_true", help=f"on {COVERED_RELEASE}")
    parser.add_argument("--output", type=Path, help="a file for all the reports")
    given = parser.parse_args()
    release = installed(COVERED_RELEASE if given.coverage else given.release, given.engine)
    work = [(model, Line(model), given.model_steps) for model in MODELS]
    work += [(name, line, given.steps) for name, line in deployments().items()]
    if given.engine == "sglang":
        work = [(name, line, given.steps) for name, line in sglang_lines.deployments().items()]
    work = [one for one in work if not given.names or one[0] in given.names]
    print("| Deployment | Steps | Steps a second | Causes |\n|---|--:|--:|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        concurrent.futures.ThreadPoolExecutor(given.jobs) as pool,
    ):
        coverage = Coverage(release, Path(folder)) if given.coverage else None
        paths = [release, *([folder] if coverage else [])]
        outcomes = dict(pool.map(lambda one: run(*one, paths, given.seed), work))
        is_covered = coverage is None or coverage.share() >= LEAST_COVERAGE
    if given.output:
        given.output.write_text(json.dumps({name: one.report for name, one in outcomes.items()}))
    # The release whose statements are counted has bugs that the newest lacks.
    allowed = (0, 1) if given.coverage else (0,)
    return 0 if is_covered and all(one.status in allowed for one in outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
