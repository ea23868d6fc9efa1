"""Takes each wait, event and fence out of vLLM's runner and offload code, one at a time.

It fails unless each is caught, or waits.yaml says why it is not.
"""

import argparse
import ast
import collections
import concurrent.futures
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import yaml
from checks import check, installed, name_of, with_changes
from matrix import KNOWN, deployments

RELEASE = "0.36.0"
FILES = (
    *("v1/worker/gpu/**/*.py", "v1/worker/gpu_worker.py", "v1/worker/utils.py"),
    *("v1/kv_offload/cpu/**/*.py", "v1/kv_offload/fs/*.py", "v1/simple_kv_offload/*.py"),
    "distributed/kv_transfer/kv_connector/v1/offloading/worker.py",
)
ORDERS = (
    *("synchronize", "wait", "wait_stream", "wait_event", "record", "record_stream", "query"),
    *("wait_for", "wait_for_compute", "wait_for_stream", "make_compute_wait"),
)
COUNTS = re.compile(r"stats|metrics|actions")  # These have a `record` too.
DEPLOYMENTS = (
    *("adapters-and-sleep", "offload", "simple-offload", "simple-offload-to-disk"),
    *("offload-with-sync-loads", "pair-with-drafts"),
    *("pipeline-with-drafts", "synchronous-drafts", "offload-without-overlap"),
)
CENSUS_STEPS = 400


class Site(NamedTuple):
    file: str
    name: str
    call: ast.Call


def sites_in(package):
    seen = collections.Counter()
    for path in sorted({path for pattern in FILES for path in package.glob(pattern)}):
        file = str(path.relative_to(package))
        tree = ast.parse(path.read_text())
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
                if getattr(call.func, "attr", "") in ORDERS and not COUNTS.search(
                    ast.unparse(call.func)
                ):
                    name = f"{file.removeprefix('v1/')} {function.name} {ast.unparse(call.func)}"
                    seen[name] += 1
                    yield Site(file, name + f" {seen[name]}" * (seen[name] > 1), call)


def changed(package, sites, text_of):
    """The sources, by file, with `text_of(site, its text)` in the place of each call."""
    sources = {}
    for site in sorted(sites, key=lambda one: -one.call.lineno):
        lines = sources.setdefault(site.file, (package / site.file).read_text().splitlines(True))
        call = site.call
        before = lines[call.lineno - 1][: call.col_offset]
        after = lines[call.end_lineno - 1][call.end_col_offset :]
        lines[call.lineno - 1 : call.end_lineno] = [
            before + text_of(site, ast.unparse(call)) + after
        ]
    return {file: "".join(lines) for file, lines in sources.items()}


def run(deployment, sources, budget):
    known = KNOWN / f"{deployment}.txt"
    flags = [*budget, "--jobs", "1", "--seed", "1", "--shrink-time", "0"]
    flags += ["--known", str(known)] * known.exists()
    causes = known.read_text().splitlines() if known.exists() else []
    with with_changes(RELEASE, sources) as folder:
        outcome = check(deployments()[deployment], [folder], flags, lambda one: one not in causes)
    return [name_of(one) for one in outcome.report.get("failures", ()) if not one["known"]]


def reached_by(deployment, package, sites):
    with tempfile.NamedTemporaryFile("r") as log:

        def counted(site, call):
            return f"(print({site.name!r}, file=open({log.name!r}, 'a', 1)) or {call})"

        causes = run(
            deployment, changed(package, sites, counted), ["--operations", f"{CENSUS_STEPS}"]
        )
        counts = collections.Counter(log.read().splitlines())
    assert not causes, (deployment, causes)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the waits whose names have one of these")
    parser.add_argument("--deployments", nargs="+", default=DEPLOYMENTS)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=2)
    given = parser.parse_args()
    package = installed(RELEASE) / "vllm"
    reasons = yaml.safe_load(Path(__file__).with_name("waits.yaml").read_text())
    sites = [
        one for one in sites_in(package) if any(word in one.name for word in given.words or [""])
    ]

    def outcome_of(site):
        deployment = max(given.deployments, key=lambda one: counts[one][site.name])
        result, causes = "not run", []
        if counts[deployment][site.name]:
            without = changed(package, [site], lambda *_: "True")
            causes = run(deployment, without, ["--time", str(given.seconds)])
            result = "caught" if causes else "not caught"
        why = [f"{deployment}: {one}" for one in causes[:1]]
        why += [
            reason
            for start, reason in reasons.get(result, {}).items()
            if site.name.startswith(start)
        ]
        print(f"| {site.name} | {result} | {why[0] if why else 'UNEXPLAINED'} |", flush=True)
        return result if why else "unexplained"

    print("| Wait | Result | Cause, or why not |\n|---|---|---|")
    with concurrent.futures.ThreadPoolExecutor(given.jobs) as pool:
        reached = pool.map(lambda one: reached_by(one, package, sites), given.deployments)
        counts = dict(zip(given.deployments, reached, strict=True))
        results = collections.Counter(pool.map(outcome_of, sites))
    print("\n" + ", ".join(f"{count} {result}" for result, count in results.items()))
    return bool(results["unexplained"])


if __name__ == "__main__":
    sys.exit(main())
