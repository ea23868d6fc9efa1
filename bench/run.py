"""Runs the benchmarks beside the first release and vLLM, and prints each figure beside its target.

The results have three parts: gpu, cpu and engine. A run replaces whole parts and keeps the others,
so that parts from several machines make one manual, and every ratio is from one run.
"""

import argparse
import contextlib
import datetime
import importlib.util
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import growth
from publish import KEPT, print_tables, publish, save
from samples import Part, faults_of

HERE = Path(__file__).parent
TRACE = "traces/mooncake_conversation_trace.jsonl"
LLAMA = "models/llama-3.1-8b.json"
CHECK_SECONDS = 5
COUNTERS = {"hot_us", "cold_us", "bytes", "label", "real_time", "allocations"}
COUNTERS |= {"tokens_per_second", "hit_tokens", "megabytes"}

Found = dict[str, dict[str, Any]]


def output_of(*command: str | Path) -> str:
    print("running", *command, file=sys.stderr)
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def benchmarks(build: Path, pattern: str) -> Found:
    text = output_of(
        build / "kvproof_bench", f"--benchmark_filter={pattern}", "--benchmark_format=json"
    )
    found = {}
    for one in json.loads(text or "{}").get("benchmarks", ()):
        if one.get("error_occurred"):
            raise RuntimeError(f"{one['name']}: {one['error_message']}")
        found[one["name"].split("/iterations:")[0]] = {k: one[k] for k in one if k in COUNTERS}
    if not found:
        raise RuntimeError(f"{build}/kvproof_bench ran nothing for {pattern}")
    return found


def check(build: Path, seed: int, *flags: str) -> dict[str, Any]:
    budget = f"--seed {seed} --time {CHECK_SECONDS}s --json".split()
    report = json.loads(output_of(build / "kvproof", "check", *budget, *flags))
    return {"rate": report["operations"] / report["seconds"], "seed": seed}


class Run:
    """One part. A step that fails is noted, and the others still run."""

    def __init__(self, builds: dict[str, Path], rounds: int) -> None:
        self.builds, self.rounds = builds, rounds
        names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        self.part: Part = {
            "date": datetime.date.today().isoformat(),
            "processor": f"{os.cpu_count()} cores of {names[0] if names else 'an unknown kind'}",
            "errors": [],
            "ours": {},
            "release": {},
            "peer": {},
        }

    def add(self, side: str, found: Found) -> None:
        for name, sample in found.items():
            self.part[side].setdefault(name, []).append(sample)

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, subprocess.CalledProcessError) as error:
            self.part["errors"].append(str(error))

    def with_vllm(self, side: str, script: str, *arguments: str | Path) -> None:
        """The script prints lines of JSON among vLLM's own. Those before a failure count."""
        if importlib.util.find_spec("vllm") is None:
            print(f"vLLM is not installed, so {script} is left out", file=sys.stderr)
            return
        try:
            text = output_of(sys.executable, HERE / script, *arguments)
        except subprocess.CalledProcessError as error:
            text = error.stdout
            self.part["errors"].append(str(error))
        for line in text.splitlines():
            if line.startswith('{"'):
                self.add(side, json.loads(line))

    def turns(self) -> Iterator[tuple[int, str, Path]]:
        """The builds take turns at going first, so that a drift of the machine favours neither."""
        for number in range(1, self.rounds + 1):
            for side in sorted(self.builds, reverse=number % 2 == 0):
                yield number, side, self.builds[side]

    def checks(self, name: str, *flags: str) -> None:
        for number, side, build in self.turns():
            with self.step():
                self.add(side, {name: check(build, number, *flags)})


def measure_gpu(run: Run) -> None:
    for _, side, build in run.turns():
        with run.step():
            run.add(side, benchmarks(build, "^gpu/"))
    for language in ("triton", "cpp"):
        run.with_vllm("peer", "peer_kernels.py", language)
    run.checks("check/gpu", "--backend", "cuda")
    run.checks("check/all", "--backend", "cpu", "--jobs", str(os.cpu_count()))


def measure_cpu(run: Run) -> None:
    data = os.environ.get("KVPROOF_DATA")
    # A process for each pool, so that each has its own peak of memory.
    pools = [f"^manager/trace/{blocks}/" for blocks in (32_000, 320_000, 3_200_000)] if data else []
    for pattern in ("^manager/(decode|siblings)", *pools):
        for _, side, build in run.turns():
            with run.step():
                run.add(side, benchmarks(build, pattern))
    run.checks("check/one", "--backend", "cpu", "--jobs", "1")
    for side, build in run.builds.items():
        with run.step():
            # The second size is there because the program's start could hide the cost of the first.
            for operations in (600, 6000):
                found = growth.of_history(build, operations)
                run.add(side, {f"history/{operations}": found})
                if found["stopped"]:
                    break
            if data:
                run.add(side, {"long_trace": growth.of_trace(build, Path(data, TRACE))})
    if data:
        run.with_vllm("peer", "peer_manager.py", Path(data, TRACE))


def measure_engine(run: Run) -> None:
    run.with_vllm("ours", "triton_step.py")
    if data := os.environ.get("KVPROOF_DATA"):
        run.with_vllm("ours", "engine_steps.py", Path(data, LLAMA))


MEASURES = {"gpu": measure_gpu, "cpu": measure_cpu, "engine": measure_engine}


def has_gpu(build: Path) -> bool:
    return "gpu/" in output_of(build / "kvproof_bench", "--benchmark_list_tests=true")


def refuse_a_slow_build(build: Path) -> None:
    cache = build / "CMakeCache.txt"
    if cache.exists() and re.search(r"^KVPROOF_HOT_FLAGS:\w+=.", cache.read_text(), re.MULTILINE):
        sys.exit(f"{build} has KVPROOF_HOT_FLAGS, unlike the release; clear them before timing it")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=HERE.parent / "build", help="has kvproof and kvproof_bench")
    add("--release", type=Path, help="has those of release 81eb6d6")
    add("--only", nargs="+", choices=[*MEASURES, "nothing"], help="the parts to measure")
    add("--rounds", type=int, default=3, help="turns of each build (3)")
    add("--out", type=Path, default=HERE.parent / "build/figures", help="gets results.json")
    add("--merge", type=Path, metavar="FILE", help="take the parts of another results.json too")
    add("--publish", action="store_true", help=f"update bench/{KEPT.name} and the manual")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    file = options.out / "results.json"
    results: dict[str, Part] = json.loads(file.read_text()) if file.exists() else {}
    if options.merge:
        results |= json.loads(options.merge.read_text())
    builds = {"ours": options.build} | ({"release": options.release} if options.release else {})
    parts = options.only or [name for name in MEASURES if name != "gpu" or has_gpu(options.build)]
    options.out.mkdir(parents=True, exist_ok=True)
    for name in filter(MEASURES.__contains__, parts):
        refuse_a_slow_build(options.build)
        run = Run({side: build.resolve() for side, build in builds.items()}, options.rounds)
        try:
            MEASURES[name](run)
        except BaseException as error:
            run.part["errors"].append(f"the run ended early: {error!r}")
            raise
        finally:
            results[name] = run.part
            save(results, file)
    save(results, file)
    print_tables(results)
    if faults := [f"{name}: {one}" for name, part in results.items() for one in faults_of(part)]:
        sys.exit("\n".join(faults))
    if options.publish:
        publish(results)


if __name__ == "__main__":
    main()
