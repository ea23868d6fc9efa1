"""Puts every recipe of `launches` through the prover, and counts the kernels by outcome.

Each recipe is proved twice: as a tiny launch with guessed facts, and with a deployment's pools and
the facts that the engine guarantees. It fails on a refutation that refutations.yaml does not list
as real, and on a recipe that gives no verdict.
"""

import argparse
import collections
import concurrent.futures
import faulthandler
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from unittest import mock

import yaml

MODES = {"guessed": {}, "stated": {"large": True, "states_facts": True}}
GRAVEST_FIRST = ("refuted", "undecided", "proved")
# The names of integer tensors that are tables, slots or state indices, and not only lengths.
INDEX_NAME = re.compile(r"table|slot|(?<!start_)loc(?!al)|page|block|indices|index|idx|_ids?\b|req")
# The hard limit of a recipe also covers importing its engine, and lowering each of its launches.
IMPORT_SECONDS = 120
MOST_LAUNCHES = 10


def outcome_of(launch, proof):
    integers = [name for name, tensor in launch.tensors if "int" in str(tensor.dtype)]
    return {
        "kernel": re.sub(r"^.*/((?:vllm|sglang)/)", r"\1", launch.file) + f":{launch.name}",
        "takes_index": any(INDEX_NAME.search(name.lower()) for name in integers),
        "status": proof.status,
        "rules": sorted({failure.invariant for failure in proof.failures}),
        "obstacles": proof.obstacles,
        "is_guessed": proof.is_guessed,
        "seconds": proof.seconds,
        "text": proof.text,
    }


def work(jobs, options):
    """Appends a line for each job to the output, and dies if one hangs."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Or vLLM turns Triton off.
    from launches import Draw, all_recipes

    from kvproof._triton import prove

    prove_one = prove.prove_one
    for name, mode in jobs:
        result = {"recipe": name, "mode": mode, "launches": []}

        def record(launch, timeout, launches=result["launches"]):
            proof = prove_one(launch, timeout)
            launches.append(outcome_of(launch, proof))
            return proof

        def launch(name=name, mode=mode):
            all_recipes()[name](Draw(options.seed, **MODES[mode]))

        faulthandler.dump_traceback_later(
            IMPORT_SECONDS + MOST_LAUNCHES * options.timeout, exit=True
        )
        try:
            with mock.patch.object(prove, "prove_one", record):
                prove.proofs_of(launch, options.timeout)
        except Exception:
            result["error"] = traceback.format_exc(-3)
        with options.output.open("a") as output:
            print(json.dumps(result), file=output)


def supervise(jobs, options):
    """A worker that dies costs only the recipe that it was on."""
    results = []
    while len(results) < len(jobs):
        rest = jobs[len(results) :]
        with tempfile.NamedTemporaryFile("r") as output:
            flags = [f"--seed={options.seed}", f"--timeout={options.timeout}"]
            command = [sys.executable, __file__, *flags, f"--output={output.name}", "--worker"]
            worker = subprocess.run(
                command, input=json.dumps(rest), text=True, capture_output=True, check=False
            )
            results += map(json.loads, output)
        if len(results) < len(jobs):
            name, mode = jobs[len(results)]
            error = f"its worker ended with {worker.returncode}: {worker.stderr[-2000:]}"
            results.append({"recipe": name, "mode": mode, "launches": [], "error": error})
    return results


def survey(jobs, options):
    # In halves by name, so that each worker imports about one engine.
    middle = (len(jobs) + 1) // 2
    parts = [jobs[:middle], jobs[middle:]] if options.jobs == 2 else [jobs]
    with concurrent.futures.ThreadPoolExecutor() as threads:
        return [one for part in threads.map(supervise, parts, [options] * 2) for one in part]


def launches_in(results, mode):
    every = [one for result in results if result["mode"] == mode for one in result["launches"]]
    return [one for one in every if one["status"] in GRAVEST_FIRST]


def by_kernel(launches):
    """A kernel counts once, by its gravest launch."""
    kernels = {}
    for launch in sorted(launches, key=lambda one: GRAVEST_FIRST.index(one["status"])):
        kernel = kernels.setdefault(launch["kernel"], dict(launch))
        kernel["takes_index"] |= launch["takes_index"]
    return list(kernels.values())


def is_real(launch, triage):
    return set(launch["rules"]) <= set(triage.get(launch["kernel"], {}))


def rows_of(kernel, triage):
    rows = ["Kernels", kernel["status"].capitalize()]
    if kernel["status"] == "refuted":
        rows.append("Refuted: real" if is_real(kernel, triage) else "Refuted: not shown to be real")
    if kernel["status"] == "undecided":
        rows.append(f"Undecided: {kernel['obstacles'][0]}")
    return rows


def table(results, triage):
    counts, indexed = collections.Counter(), collections.Counter()
    modes = [mode for mode in MODES if launches_in(results, mode)]
    for mode in modes:
        for kernel in by_kernel(launches_in(results, mode)):
            for row in rows_of(kernel, triage):
                counts[row, mode] += 1
                indexed[row, mode] += kernel["takes_index"]
    lines = [["", *(f"With {mode} facts" for mode in modes)], ["---", *["--:"] * len(modes)]]
    for row in sorted({row for row, _ in counts}):
        lines.append([row, *(f"{counts[row, mode]} ({indexed[row, mode]})" for mode in modes)])
    seconds = [[one["seconds"] for one in launches_in(results, mode)] for mode in modes]
    lines.append(["Median seconds a launch", *(f"{statistics.median(of):.2f}" for of in seconds)])
    legend = (
        "\nIn brackets: those that take a table, slot or state index, by their parameters' names."
    )
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), legend])


def complaints(results, triage):
    for result in results:
        place = f"{result['recipe']}, with {result['mode']} facts"
        if "error" in result or not result["launches"]:
            yield f"{place}, gave no verdict: {result.get('error', 'it launched nothing')}"
        for launch in result["launches"]:
            if not is_real(launch, triage):
                yield f"{place}, refutes {launch['kernel']}:\n{launch['text']}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only recipes whose names match it")
    parser.add_argument("--facts", choices=list(MODES), help="only with these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each launch")
    parser.add_argument("--jobs", type=int, choices=(1, 2), default=2, help="processes")
    parser.add_argument("--output", type=Path, help="a file for all the reports, as JSON lines")
    parser.add_argument("--verbose", action="store_true", help="print what was not proved")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return work(json.load(sys.stdin), options)

    from launches import all_recipes

    names = [name for name in sorted(all_recipes()) if re.search(options.pattern, name)]
    if not names:
        parser.error(f"no recipe's name matches {options.pattern!r}")
    modes = [options.facts] if options.facts else MODES
    results = survey([(name, mode) for name in names for mode in modes], options)
    if options.output:
        options.output.write_text("".join(json.dumps(result) + "\n" for result in results))
    for result in results if options.verbose else []:
        for launch in result["launches"]:
            if launch["status"] != "proved":
                print(f"{result['recipe']}, with {result['mode']} facts\n{launch['text']}\n")
    triage = yaml.safe_load(Path(__file__).with_name("refutations.yaml").read_text())
    found = list(complaints(results, triage))
    print(*found, table(results, triage), sep="\n\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
