"""The raw results. A part has a list of samples for each side and each name of a benchmark."""

import statistics
from collections.abc import Iterator
from typing import Any

Part = dict[str, Any]
Figures = dict[str, dict[str, Any]]

SIDES = ("ours", "release", "peer")


def medians(part: Part, side: str) -> Figures:
    def median(values: list[Any]) -> Any:
        return statistics.median(values) if isinstance(values[0], float) else values[0]

    return {
        name: {key: median([one[key] for one in samples]) for key in samples[0]}
        for name, samples in part[side].items()
    }


def faults_of(part: Part) -> Iterator[str]:
    """What makes its figures unfit to quote."""
    yield from part["errors"]
    for name in part["ours"]:
        samples = [(side, one) for side in SIDES for one in part[side].get(name, ())]
        hits = sorted({(side, one["hit_tokens"]) for side, one in samples if "hit_tokens" in one})
        if len({count for _, count in hits}) > 1:
            counts = ", ".join(f"{side} {count:,.0f}" for side, count in hits)
            yield f"{name}: the managers hit different numbers of tokens: {counts}"
