"""A timed hunt over the deployments of both engines, with fresh seeds, and proofs of their kernels.

Each run is kept under --results, with its saved failures. A hunt that is started again goes on with
what has run least, and `--time 0` only prints the tables. It fails on a cause that known/ does not
list, on a refutation, and on a deployment that does not run.
"""

import argparse
import collections
import contextlib
import ctypes
import json
import os
import random
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import matrix
import sglang_lines
from checks import NEWEST, Line, installed, name_of

PR_SET_CHILD_SUBREAPER = 36
# One of each kind of model and drafter.
PROVED = (
    *("gpt-oss-20b", "gemma-4-26b-a4b", "qwen3.5-35b-a3b", "nemotron-3-nano-30b-a3b", "eagle"),
    *("glm-5.3-flash", "indexer-with-mtp", "dense-latents", "compressed-with-ranks", "images"),
    *("million-tokens", "sglang-llama", "sglang-window-in-triton", "sglang-states"),
    *("sglang-mamba", "sglang-latents-in-triton", "sglang-indexer", "sglang-eagle-trees"),
    "sglang-chunked-attention",
)

# A proof is at full size, where the weights and the tables must fit the cards.
FLAGS_FOR_A_PROOF = {
    "glm-5.3-flash": "-tp 8",
    "sglang-states": "--tp-size 2",
    "sglang-chunked-attention": "--context-length 131072",
    **dict.fromkeys(("indexer-with-mtp", "dense-latents"), "-tp 16"),
    **dict.fromkeys(("sglang-latents-in-triton", "sglang-indexer"), "--tp-size 16"),
}


def deployments():
    models = {model: Line(model) for model in matrix.MODELS}
    return models | matrix.deployments() | sglang_lines.deployments()


def processor_seconds():
    """Of all that was started. A command does not wait for its workers, so they are adopted."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(verb, name, given):
    line, seed = deployments()[name], random.randrange(2**32)
    environment = line.environment(installed(getattr(given, line.engine), line.engine))
    out = given.results / f"{verb}-{name}-{seed}"
    out.mkdir(parents=True)
    # SGLang's steps take about twice as long.
    seconds = given.each * (2 if line.engine == "sglang" else 1)
    flags = ["--json"]
    if verb == "check":
        flags = ["--seed", str(seed), "--time", str(seconds), "--shrink-time", "10"]
        flags += ["--timeout", "5m", *matrix.known_flags(name, line, out)]
    else:
        line = line._replace(flags=f"{line.flags} {FLAGS_FOR_A_PROOF.get(name, '')}")
    command = line.command(verb, [*flags, "--jobs", "1", "--out", str(out)])
    began, used = time.monotonic(), processor_seconds()
    with (out / "output.txt").open("w") as output, (out / "errors.txt").open("w") as errors:
        status = subprocess.call(command, env=environment, stdout=output, stderr=errors)
    record = {"verb": verb, "name": name, "status": status, "seconds": time.monotonic() - began}
    record["processor_seconds"] = processor_seconds() - used
    (out / "run.json").write_text(json.dumps(record))


def finished_runs(results):
    runs = []
    for file in sorted(results.glob("*/run.json")):
        record = json.loads(file.read_text())
        report = file.with_name("report.json" if record["verb"] == "check" else "output.txt")
        text = report.read_text() if report.exists() else ""
        runs.append(record | {"folder": file.parent, "report": json.loads(text or "{}")})
    return runs


def failed_runs(runs):
    """Status 3 is no failure for a proof that gave verdicts, or for a short check beside a pass."""
    passed = {one["name"] for one in runs if one["verb"] == "check" and one["status"] == 0}

    def is_only_undecided(one):
        report = one["report"]
        is_short = report.get("steps", 0) > 0 and one["name"] in passed
        return one["status"] == 3 and (is_short or "kernels" in report)

    return [one for one in runs if one["status"] != 0 and not is_only_undecided(one)]


def cells_of_checks(runs):
    failures = [failure for one in runs for failure in one["report"].get("failures", ())]
    remarks = "\n".join(remark for one in runs for remark in one["report"].get("remarks", ()))
    of_drafts = re.findall(r"^harms only drafts.*?: (.*), in \S+ histor", remarks, re.MULTILINE)
    causes = sorted({name_of(one) + " (known)" * one["known"] for one in failures})
    causes += sorted({f"{place} (only drafts)" for place in of_drafts})
    return [f"{sum(one['report'].get('steps', 0) for one in runs):,}", "; ".join(causes) or "none"]


def cells_of_proofs(runs):
    kernels = [kernel for one in runs for kernel in one["report"].get("kernels", ())]
    counts = collections.Counter(kernel["status"] for kernel in kernels)
    return [counts[status] for status in ("proved", "unknown", "refuted")]


def print_table(runs, headings, cells_of):
    headings = ["Deployment", "Runs", "Seconds", "Processor seconds", *headings]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    names = sorted({one["name"] for one in runs})
    rows = {name: [one for one in runs if one["name"] == name] for name in names}
    for name, own in (rows | {"all": runs}).items():
        times = [f"{sum(one[key] for one in own):,.0f}" for key in ("seconds", "processor_seconds")]
        print(f"| {' | '.join(map(str, [name, len(own), *times, *cells_of(own)]))} |")
    print()


def next_run(given):
    """Ties are drawn, so that a short hunt sees both engines and many kinds. A proof runs once."""
    counts = collections.Counter((one["verb"], one["name"]) for one in finished_runs(given.results))
    work = [("check", name) for name in deployments()]
    work += [("prove", name) for name in PROVED if not counts["prove", name]]
    work = [one for one in work if one[1] in (given.names or one) and one[0] in (given.only or one)]
    return min(work, key=lambda one: (counts[one], random.random()), default=None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these deployments")
    parser.add_argument("--only", choices=("check", "prove"), action="append")
    parser.add_argument("--time", type=int, default=7200, help="seconds after which no run begins")
    parser.add_argument("--each", type=int, default=25, help="seconds of one check of vLLM")
    parser.add_argument("--results", type=Path, default=Path("failures/hunt"))
    parser.add_argument("--vllm", default=NEWEST, help="its release")
    parser.add_argument("--sglang", default=NEWEST, help="its release")
    given = parser.parse_args()
    if unknown := set(given.names) - set(deployments()):
        parser.error(f"no such deployment: {', '.join(sorted(unknown))}")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    end = time.monotonic() + given.time
    while time.monotonic() < end and (chosen := next_run(given)):
        run(*chosen, given)
    runs = finished_runs(given.results)
    checks, proofs = ([one for one in runs if one["verb"] == verb] for verb in ("check", "prove"))
    print_table(checks, ["Steps", "Causes"], cells_of_checks)
    print_table(proofs, ["Kernels proved", "Unknown", "Refuted"], cells_of_proofs)
    failed = failed_runs(runs)
    for one in failed:
        print(f"exit status {one['status']}: see {one['folder']}", file=sys.stderr)
    return 0 if runs and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
