"""Prints what became of a sample, and says whether that is good enough."""

from collections import Counter
from dataclasses import dataclass

from mutation.explanations import IS_EQUIVALENT, Explanation
from mutation.mutants import Mutant

LEAST_SCORE = 0.95


@dataclass(frozen=True)
class Outcome:
    mutant: Mutant
    cause_of_death: str | None
    explanation: Explanation | None

    @property
    def is_equivalent(self) -> bool:
        return self.explanation is not None and IS_EQUIVALENT[self.explanation.kind]


def _print_counts(title: str, counts: Counter[str]) -> None:
    print(f"{counts.total():5}  {title}")
    for name, count in counts.most_common():
        print(f"{count:9}  {name}")


def _print_mutant(mutant: Mutant, verdict: str) -> None:
    print(f"{mutant.file}:{mutant.line}: {verdict}\n{mutant.name}\n")


def report(outcomes: list[Outcome], verbose: bool) -> bool:
    survivors = [one for one in outcomes if one.cause_of_death is None]
    misread = [one for one in outcomes if one.cause_of_death and one.explanation]
    for one in outcomes:
        if one.cause_of_death and one.explanation:
            _print_mutant(one.mutant, f"EXPLAINED AS A SURVIVOR, but caught: {one.cause_of_death}")
        elif one.cause_of_death:
            if verbose:
                _print_mutant(one.mutant, f"caught: {one.cause_of_death}")
        elif one.explanation is None:
            _print_mutant(one.mutant, "UNEXPLAINED SURVIVOR")
        elif verbose or not one.is_equivalent:
            _print_mutant(one.mutant, f"{one.explanation.kind}: {one.explanation.reason}")

    caught = Counter(one.cause_of_death for one in outcomes if one.cause_of_death)
    kinds = Counter(one.explanation.kind if one.explanation else "unexplained" for one in survivors)
    _print_counts("caught", caught)
    _print_counts("survived", kinds)
    judged = len(outcomes) - sum(one.is_equivalent for one in survivors)
    score = caught.total() / judged if judged > 0 else 1.0
    print(
        f"{caught.total()} of the {judged} mutants that are not equivalent are caught: {score:.1%}"
    )
    return score >= LEAST_SCORE and not misread and kinds["unexplained"] == 0
