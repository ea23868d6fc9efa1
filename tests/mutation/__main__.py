"""Draws a sample of mutants of impl/ and kernels/, and has `kvproof check` judge each.

Exits with 1 if a survivor is unexplained, an explained one is caught, or less than 95% of those
that are not equivalent are caught; with 2 if it cannot judge.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mutation.explanations import read_explanations
from mutation.judge import Judge
from mutation.mutants import shuffled_mutants
from mutation.program import MutationError, Workshop
from mutation.report import Outcome, report

ROOT = Path(__file__).resolve().parents[2]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/mutate", description=__doc__)
    for flag, default, meaning in (
        ("--seed", 1, "draws the sample, and seeds the check"),
        ("--sample", 300, "how many mutants; a larger sample starts with the smaller"),
        ("--first-operations", 50_000, "of the check that every mutant gets"),
        ("--operations", 300_000, "of the check that follows, unless it is known to be equivalent"),
        ("--jobs", len(os.sched_getaffinity(0)), "compilers or checks at a time"),
    ):
        parser.add_argument(
            flag, type=positive, default=default, metavar="N", help=f"{meaning} (%(default)s)"
        )
    parser.add_argument("--verbose", action="store_true", help="list every mutant")
    return parser.parse_args()


def run(arguments: argparse.Namespace) -> bool:
    explanations = read_explanations(ROOT / "tests/mutation/survivors.txt")
    workshop = Workshop(ROOT, ROOT / "build", ROOT / "build-mutants", arguments.jobs)
    candidates = shuffled_mutants(ROOT, arguments.seed)
    sample = dict(enumerate(workshop.first_that_compile(candidates, arguments.sample), 1))
    print(f"building {len(sample)} mutants, of {len(candidates)} candidates", file=sys.stderr)
    program = workshop.build(sample)

    outcomes: dict[int, Outcome] = {}
    pending = list(sample)
    for operations in (arguments.first_operations, arguments.operations):
        print(f"checking {len(pending)} mutants for {operations} operations", file=sys.stderr)
        judge = Judge(program, arguments.seed, operations)
        with ThreadPoolExecutor(arguments.jobs) as pool:
            for number, cause in zip(pending, pool.map(judge.cause_of_death, pending), strict=True):
                mutant = sample[number]
                outcomes[number] = Outcome(mutant, cause, explanations.get(mutant.name))
        pending = [
            number
            for number, outcome in outcomes.items()
            if outcome.cause_of_death is None and not outcome.is_equivalent
        ]
    return report(list(outcomes.values()), arguments.verbose)


if __name__ == "__main__":
    try:
        sys.exit(0 if run(parse_arguments()) else 1)
    except (MutationError, OSError) as error:
        print(f"kvproof: {error}", file=sys.stderr)
        sys.exit(2)
