"""Finds bugs that vLLM shipped, each from a realistic serve line, in the release that had it.

It fails unless four seeds of five find each in time, and its history fits a screen. The release
that fixed it must not have that cause.
"""

import argparse
import statistics
import sys
from typing import NamedTuple

from checks import Line, check, drafts, installed, name_of

MOST_SECONDS = 300
SCREEN_LINES = 50
V2 = "VLLM_USE_V2_MODEL_RUNNER=1"


class Bug(NamedTuple):
    line: Line
    cause: str  # What it starts with.
    broken: str
    fixed: str | None


def bugs():
    glm = Line("glm-5.3-flash", "--tensor-parallel-size 8", "mi300x", "VLLM_ROCM_USE_AITER=1")
    priority = "--scheduling-policy priority --long-prefill-token-threshold 2048"
    mixed = "--kv-cache-dtype fp8 --kv-cache-dtype-skip-layers sliding_window"
    stale = "ENGINE-3 @ convolution state, after accepted drafts"
    overdrawn = "ENGINE-10: ValueError in get_new_blocks @ block_pool.py"
    return {
        "indexer-table": Bug(glm, "ENGINE-1 @ indexer", "0.31.0", "0.32.0"),
        "ring-as-pages": Bug(glm, "TRITON-1 @ block_table.py", "0.30.0", "0.31.0"),
        "unwritten-hit": Bug(
            Line("llama-3.1-8b", priority), "ENGINE-1 @ full attention, after a hit", "0.36.0", None
        ),
        "stale-state": Bug(Line("qwen3.5-35b-a3b", drafts("ngram")), stale, "0.20.0", "0.34.0"),
        "overdrawn-pool": Bug(Line("gpt-oss-20b"), overdrawn, "0.20.0", "0.21.0"),
        "no-lookahead": Bug(
            Line("llama-3.1-8b", drafts("eagle")), "ENGINE-2 @ full attention", "0.22.1", "0.23.0"
        ),
        "state-in-a-page": Bug(
            Line("qwen3.5-35b-a3b", variables=V2),
            "ENGINE-4 @ full attention, a state",
            "0.22.1",
            "0.23.0",
        ),
        "wide-page": Bug(
            Line("gpt-oss-20b", mixed),
            "ENGINE-4 @ full attention, a wider type",
            "0.26.0",
            "0.27.1",
        ),
    }


def hunt(bug, release, seed, seconds, waits_for_shrinking):
    flags = ["--seed", str(seed), "--time", str(seconds), "--jobs", "2"]
    outcome = check(
        bug.line,
        [installed(release)],
        flags,
        lambda cause: cause.startswith(bug.cause),
        waits_for_shrinking=waits_for_shrinking,
    )
    if not outcome.report.get("steps"):
        print(outcome.errors, file=sys.stderr)
    return outcome


def fix_words(bug, seconds):
    """And whether the cause is shown to be absent."""
    if not (bug.fixed and seconds):
        return "not run" if bug.fixed else "none yet", True
    mended = hunt(bug, bug.fixed, 1, seconds, False)
    steps = mended.report.get("steps", 0)
    is_absent = mended.seconds_to_find is None and steps > 0
    return f"{'absent' if is_absent else 'NOT ABSENT'} in {steps:,} steps of {bug.fixed}", is_absent


def is_found(name, bug, seeds, fixed_seconds):
    outcomes = [
        hunt(bug, bug.broken, seed, MOST_SECONDS, seed == 1) for seed in range(1, seeds + 1)
    ]
    times = [one.seconds_to_find or MOST_SECONDS for one in outcomes]
    finds = sum(seconds < MOST_SECONDS for seconds in times)
    failures = outcomes[0].report.get("failures", ())
    texts = [one["text"] for one in failures if name_of(one).startswith(bug.cause)]
    lines = min((text.count("\n") for text in texts), default=0)
    fix, is_absent = fix_words(bug, fixed_seconds)
    cells = [name, bug.broken, f"{finds} of {seeds}", f"{statistics.median(times):.0f}", lines, fix]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return is_absent and 5 * finds >= 4 * seeds and lines <= SCREEN_LINES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these bugs")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--fixed-seconds", type=int, default=60, help="on the release with the fix")
    given = parser.parse_args()
    print("| Bug | Release | Seeds that find it | Median seconds | Lines | With the fix |")
    print("|---|---|--:|--:|--:|---|")
    chosen = {name: bug for name, bug in bugs().items() if name in (given.names or [name])}
    results = [is_found(*one, given.seeds, given.fixed_seconds) for one in chosen.items()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
