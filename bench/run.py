"""Runs the benchmarks and their peers, and prints each figure beside its target.

What this machine cannot run is kept from an earlier run into the same folder, so that a GPU's
figures and another machine's make one table.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from targets import Results, chart, rows_of, table

HERE = Path(__file__).parent
TRACE = "traces/mooncake_conversation_trace.jsonl"
LLAMA = "models/llama-3.1-8b.json"
CHECK_SECONDS = 15


def output_of(*command: str | Path) -> str:
    print("running", *command, file=sys.stderr)
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def ours(build: Path, pattern: str) -> dict[str, Any]:
    text = output_of(
        build / "kvproof_bench", f"--benchmark_filter={pattern}", "--benchmark_format=json"
    )
    found = {}
    for one in json.loads(text or "{}").get("benchmarks", ()):
        if one.get("error_occurred"):
            sys.exit(f"{one['name']}: {one['error_message']}")
        found[one["name"].split("/iterations:")[0]] = one
    return found


def peer(script: str, *arguments: Path) -> dict[str, Any]:
    if importlib.util.find_spec("vllm") is None:
        print(f"vLLM is not installed, so {script} is left out", file=sys.stderr)
        return {}
    return dict(json.loads(output_of(sys.executable, HERE / script, *arguments).splitlines()[-1]))


def check(build: Path, backend: str, jobs: int) -> dict[str, Any]:
    flags = f"--seed 1 --time {CHECK_SECONDS}s --backend {backend} --jobs {jobs} --json"
    report = json.loads(output_of(build / "kvproof", "check", *flags.split()))
    return {"rate": report["operations"] / report["seconds"], "jobs": jobs}


def measure(build: Path, parts: list[str], results: Results) -> None:
    cores = os.cpu_count() or 1
    if "gpu" in parts and (kernels := ours(build, "^gpu/")):
        results["peer"] = {k: v for k, v in results["peer"].items() if k not in kernels}
        results["ours"] |= kernels | {"check/gpu": check(build, "cuda", cores)}
        results["peer"] |= peer("peer_kernels.py")
    if "cpu" not in parts:
        return
    results["ours"] |= ours(build, "^manager/(decode|siblings)")
    if data := os.environ.get("KVPROOF_DATA"):
        # A process for each, so that each has its own peak of memory.
        for blocks in (32_000, 320_000, 3_200_000):
            results["ours"] |= ours(build, f"^manager/trace/{blocks}/")
        results["peer"].pop("manager/trace/320000", None)
        results["peer"] |= peer("peer_manager.py", Path(data, TRACE))
        results["ours"] |= peer("engine_steps.py", Path(data, LLAMA))
    results["ours"] |= peer("triton_step.py")
    results["ours"]["check/one"] = check(build, "cpu", 1)
    results["ours"]["check/all"] = check(build, "cpu", cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--only", choices=["gpu", "cpu", "nothing"])
    parser.add_argument("--out", type=Path, default=HERE.parent / "build/figures")
    options = parser.parse_args()
    file = options.out / "results.json"
    results = json.loads(file.read_text()) if file.exists() else {"ours": {}, "peer": {}}
    options.out.mkdir(parents=True, exist_ok=True)
    try:
        measure(options.build, [options.only] if options.only else ["gpu", "cpu"], results)
    finally:
        file.write_text(json.dumps(results, indent=1))
    rows = rows_of(results)
    print(table(rows))
    chart(rows, options.out / "speed.svg")


if __name__ == "__main__":
    main()
