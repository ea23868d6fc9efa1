"""Keeps raw results, and draws the manual's tables and chart from them."""

import json
import re
from pathlib import Path

from samples import Part
from targets import Row, rows_of, table

KEPT = Path(__file__).with_name("results.json")
MANUAL = KEPT.parents[1] / "docs/figures.md"


def save(results: dict[str, Part], file: Path) -> None:
    text = json.dumps(results, indent=1, ensure_ascii=False)
    # A sample on one line.
    file.write_text(re.sub(r"\{\n {5}[^{}]*\}", lambda one: " ".join(one[0].split()), text) + "\n")


def print_tables(results: dict[str, Part]) -> None:
    print("\n\n".join(map(table, results.values())))


def with_tables(manual: str, results: dict[str, Part]) -> str:
    for name, part in results.items():
        start = f"<!-- bench: {name} -->\n"
        before, found, rest = manual.partition(start)
        if found:
            manual = f"{before}{start}\n{table(part)}\n\n{rest[rest.index('<!-- end -->') :]}"
    return manual


def chart(rows: list[Row], file: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    scores = {row.work: row.score for row in reversed(rows) if row.score is not None}
    figure = Figure(figsize=(8, 0.9 + 0.27 * len(scores)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7f62" if score >= 1 else "#c4572e" for score in scores.values()]
    axes.bar_label(axes.barh(list(scores), list(scores.values()), color=colours), fmt=" %.2f")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel("Measured speed, as a multiple of its target")
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(file, metadata={"Date": None})


def publish(results: dict[str, Part]) -> None:
    """Parts that are not in `results` stay as they are."""
    kept = (json.loads(KEPT.read_text()) if KEPT.exists() else {}) | results
    manual = MANUAL.read_text()
    shown = {name: kept[name] for name in re.findall(r"<!-- bench: (\w+)", manual) if name in kept}
    chart([row for part in shown.values() for row in rows_of(part)], MANUAL.with_name("speed.svg"))
    save(shown, KEPT)
    MANUAL.write_text(with_tables(manual, shown))
