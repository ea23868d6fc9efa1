"""Records steps and crash logs of vLLM and SGLang, and gives them to `inspect`.

It fails on a false alarm, and on a planted mistake that passes. A deployment that has a recording
in the folder is not run again.
"""

import argparse
import collections
import random
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import step_dumps
import step_recorder
from checks import ROOT, Line, check, drafts, installed
from sglang_lines import FLASHINFER, LLAMA, OSS, QWEN, line

import kvproof

STEPS_TO_A_PLANTING = 20
LOGS_OF_A_DEPLOYMENT = 40
RELEASES = {"vllm": "0.35.0", "sglang": "1.0.1"}
FLASH = "--attention-backend fa3"


def deployments():
    """Each with its steps."""
    return {
        "window": (Line(OSS), 2400),
        "sglang-indptr": (line(LLAMA, FLASHINFER), 2000),
        "indexer-and-ring": (Line("glm-5.3-flash"), 600),
        "states-with-drafts": (Line(QWEN, drafts("mtp")), 600),
        "sglang-window": (line(OSS, f"{FLASH} --page-size 16"), 1500),
        "ranks": (Line(LLAMA, "-tp 16 -dcp 2"), 700),
        "sglang-states": (line(QWEN, FLASH), 700),
        "uncached-states": (Line("nemotron-3-nano-30b-a3b", "--no-enable-prefix-caching"), 900),
        "chunks": (Line("llama-4-scout-17b-16e-instruct"), 900),
    }


def record(deployment, steps, file):
    unfinished = file.with_suffix(".part")
    unfinished.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as hook:
        Path(hook, "sitecustomize.py").write_text(
            f"import step_recorder\nstep_recorder.install{deployment.engine, str(unfinished)}\n"
        )
        release = installed(RELEASES[deployment.engine], deployment.engine)
        flags = ["--operations", str(steps), "--jobs", "1", "--seed", "1", "--keep-going"]
        paths = [release, hook, Path(__file__).parent]
        outcome = check(deployment, paths, [*flags, "--shrink-time", "0"])
    if not unfinished.exists():
        sys.exit(f"{file.stem}: nothing was recorded\n{outcome.errors}{outcome.causes()}")
    unfinished.rename(file)


def verdict_on_dump(dump):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            text = kvproof.check_step(**dump).text
        except kvproof.Failure as failure:
            return "failed", str(failure)
    return "warned" if warned else "passed", text


def verdict_on_log(log, text, facts=()):
    command = [ROOT / "build/kvproof", "inspect", "-", "--block-size", str(log["block_size"])]
    if not command[0].exists():
        command[:1] = [sys.executable, "-m", "kvproof"]
    done = subprocess.run([*command, *facts], input=text, capture_output=True, text=True)
    if done.returncode not in (0, 1, 3):
        sys.exit(done.stderr + text)
    return {0: "passed", 1: "failed", 3: "undecided"}[done.returncode], done.stdout


class Tally:
    def __init__(self):
        self.counts, self.planted, self.caught = (collections.Counter() for _ in range(3))

    def healthy(self, form, verdict, text):
        self.counts[form, verdict] += 1
        if verdict in ("failed", "warned") and self.counts[form, verdict] <= 2:
            print(text, file=sys.stderr)

    def mistaken(self, name, verdict, _):
        self.planted[name] += 1
        self.caught[name] += verdict == "failed"


def inspect_recording(name, file, tally):
    records, chance = list(step_recorder.load(file)), random.Random(1)
    # A prefill of SGLang's with no context may give no kernel a table.
    steps = [one for one in records if one["form"] != "log" and one["groups"]]
    for number, step in enumerate(steps):
        dump = step_dumps.dump_of(step)
        verdict = verdict_on_dump(dump)
        tally.healthy((name, "step"), *verdict)
        if number % STEPS_TO_A_PLANTING == 0 and verdict[0] != "failed":
            for mistake, changed in step_dumps.mistakes_in_dump(dump, chance):
                tally.mistaken(mistake, *verdict_on_dump(changed))
    logs = [one for one in records if one["form"] == "log"]
    for number, log in enumerate(chance.sample(logs, min(len(logs), LOGS_OF_A_DEPLOYMENT))):
        tally.healthy((name, "log"), *verdict_on_log(log, log["text"]))
        facts = step_dumps.facts_of_log(log)
        tally.healthy((name, "told log"), *verdict_on_log(log, log["text"], facts))
        for mistake, text in step_dumps.mistakes_in_log(log) if number % 2 else ():
            tally.mistaken(mistake, *verdict_on_log(log, text, facts))
            tally.mistaken(f"{mistake} of unknown groups", *verdict_on_log(log, text))
    return sum(one.get("rank", 0) == 0 for one in steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these deployments")
    parser.add_argument("--folder", type=Path, default=ROOT / ".cache/recorded-steps")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    tally, steps = Tally(), 0
    for name, (deployment, budget) in deployments().items():
        if given.names and name not in given.names:
            continue
        if not (file := given.folder.resolve() / f"{name}.steps").exists():
            record(deployment, budget, file)
        steps += inspect_recording(name, file, tally)
    print(f"{steps:,} steps. Each rank's dump of a step counts below.\n")
    print("| Deployment | Input | Verdict | Count |\n|---|---|---|--:|")
    for ((name, form), verdict), count in sorted(tally.counts.items()):
        print(f"| {name} | {form} | {verdict} | {count:,} |")
    print("\n| Mistake | Planted | Caught |\n|---|--:|--:|")
    for name, count in sorted(tally.planted.items()):
        print(f"| {name} | {count:,} | {tally.caught[name]:,} |")
    has_alarms = any(verdict == "failed" for _, verdict in tally.counts)
    # A short row may be that of a state, unless the user says what the group is.
    missed = [name for name in tally.planted - tally.caught if "unknown groups" not in name]
    return 1 if has_alarms or missed or not steps else 0


if __name__ == "__main__":
    sys.exit(main())
