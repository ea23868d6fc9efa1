"""The speed targets, and the table and the chart that show how far each is met."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

Results = dict[str, dict[str, Any]]

FASTER_THAN_PEER = {
    "decode_preparation": ("Decode step preparation, 256 rows", 4),
    "prefill_preparation": ("Prefill step preparation, 8,192 tokens", 10),
    "pooled_gather": ("Pooled gather, 131,072 entries", 6),
    "top_k": ("Top-k to slots, 8,192 x 2,176", 2.5),
    "kv_write": ("KV write, 8,192 tokens", 1.3),
    "pooled_write": ("Pool, quantize, write and seed, 8,192 tokens", 12),
}
DEVICE_COPIES = ("memcpy", "plain_copy")
NEAR_CEILING = {
    "large_pooled_gather": ("Pooled gather, 554 MB", DEVICE_COPIES),
    "large_kv_write": ("KV write, 537 MB", DEVICE_COPIES),
    "large_top_k": ("Top-k to slots, 570 MB", DEVICE_COPIES),
    "large_block_copy": ("Block copy, 537 MB", DEVICE_COPIES),
    "offload": ("Offload, 4,096 blocks of 64 KiB", ("memcpy_to_host",)),
    "onboard": ("Onboard, 4,096 blocks of 64 KiB", ("memcpy_from_host",)),
}
LEAST_SHARE = 0.85


class Row(NamedTuple):
    work: str
    ours: str
    other: str = ""
    result: str = ""
    target: str = ""
    score: float | None = None  # 1 just meets the target.


def hot_and_cold(one: dict[str, Any]) -> str:
    return f"{one['hot_us']:.1f} / {one['cold_us']:.1f} µs"


def gigabytes_per_second(one: dict[str, Any], warmth: str = "hot_us") -> float:
    return float(one["bytes"] / one[warmth] / 1000)


def kernel_rows(ours: dict[str, Any], peers: dict[str, Any]) -> Iterator[Row]:
    for name, (work, times) in FASTER_THAN_PEER.items():
        one, peer = ours[f"gpu/{name}"], peers.get(f"gpu/{name}")
        if peer is None:
            yield Row(work, hot_and_cold(one), "not run", target=f"{times}x")
            continue
        ratio = peer["hot_us"] / one["hot_us"]
        other = f"vLLM {hot_and_cold(peer)}"
        yield Row(work, hot_and_cold(one), other, f"{ratio:.2f}x", f"{times}x", ratio / times)
    for name, (work, copies) in NEAR_CEILING.items():
        hot, cold = (gigabytes_per_second(ours[f"gpu/{name}"], w) for w in ("hot_us", "cold_us"))
        ceiling = max(gigabytes_per_second(ours[f"gpu/{copy}"]) for copy in copies)
        share = hot / ceiling
        rates, other = f"{hot:,.0f} / {cold:,.0f} GB/s", f"copy {ceiling:,.0f} GB/s"
        yield Row(work, rates, other, f"{share:.0%}", f"{LEAST_SHARE:.0%}", share / LEAST_SHARE)


def trace_words(one: dict[str, Any]) -> str:
    return f"{one['tokens_per_second'] / 1e6:.1f} M tokens/s, {one['megabytes']:.0f} MB"


def manager_rows(ours: dict[str, Any], peers: dict[str, Any]) -> Iterator[Row]:
    for name, one in ours.items():
        kind, _, size = name.removeprefix("manager/").rpartition("/")
        if kind == "trace":
            row = Row(f"Manager on the trace, {int(size):,} blocks", trace_words(one))
            if peer := peers.get(name):
                ratio = one["tokens_per_second"] / peer["tokens_per_second"]
                row = Row(*row[:2], f"vLLM {trace_words(peer)}", f"{ratio:.0f}x", "40x", ratio / 40)
            yield row
        elif kind.startswith("decode_step/"):
            work = f"Manager's decode step, {kind.partition('/')[2]}, context {int(size):,}"
            took = f"{one['real_time']:.1f} µs, {one['allocations']:.0f} allocations"
            yield Row(work, took, target="10 µs", score=10 / one["real_time"])
        elif kind == "siblings":
            yield Row(f"One request among {int(size):,} siblings", f"{one['real_time']:,.0f} ns")


def executor_rows(ours: dict[str, Any]) -> Iterator[Row]:
    for name, one in ours.items():
        if name.startswith("triton_step/"):
            work = f"Triton kernels of vLLM's step, {name.partition('/')[2]} requests"
            took, ratio = f"{one['us'] / 1000:.2f} ms", one["interpreter_us"] / one["us"]
            other = f"interpreter {one['interpreter_us'] / 1000:,.0f} ms"
            yield Row(work, took, other, f"{ratio:.0f}x", "30x", ratio / 30)


def engine_rows(one: dict[str, Any]) -> Iterator[Row]:
    ratio = one["rate"] / one["interpreter_rate"]
    rates = f"{one['rate']:,.0f} steps/s", f"interpreter {one['interpreter_rate']:.1f} steps/s"
    yield Row(f"vLLM {one['version']} serving Llama", *rates, f"{ratio:.0f}x", "12x", ratio / 12)
    yield Row("A check of it, with the engine's starts", f"{one['check_rate']:,.0f} steps/s")
    cost = one["eager_rate"] / one["offload_rate"]
    rates = f"{one['offload_rate']:,.0f} steps/s", f"without them {one['eager_rate']:,.0f} steps/s"
    yield Row("The same with graphs and offload", *rates, f"{cost:.1f}x the cost", "2x", 2 / cost)
    seconds, megabytes = one["first_history_seconds"], one["megabytes"]
    yield Row("Its first history", f"{seconds:.0f} s", target="30 s", score=30 / seconds)
    yield Row("Its memory", f"{megabytes:,.0f} MB", target="2,000 MB", score=2000 / megabytes)


def checker_rows(ours: dict[str, Any]) -> Iterator[Row]:
    for name, backend, target in (
        ("one", "cpu", 50_000),
        ("all", "cpu", 0),
        ("gpu", "GPU", 200_000),
    ):
        if one := ours.get(f"check/{name}"):
            row = Row(f"check, {backend}, --jobs {one['jobs']}", f"{one['rate']:,.0f} operations/s")
            yield row._replace(target=f"{target:,}", score=one["rate"] / target) if target else row


def rows_of(results: Results) -> list[Row]:
    ours, peers = results["ours"], results["peer"]
    kernels = kernel_rows(ours, peers) if "gpu/memcpy" in ours else ()
    engine = engine_rows(ours["engine"]) if "engine" in ours else ()
    hosts = [*manager_rows(ours, peers), *executor_rows(ours), *engine]
    return [*kernels, *hosts, *checker_rows(ours)]


def table(rows: list[Row]) -> str:
    lines = ["| Work | Ours (hot / cold) | Peer or ceiling | Result | Target |", "|---" * 5 + "|"]
    for row in rows:
        missed = ", **missed**" if row.score is not None and row.score < 1 else ""
        lines.append(f"| {' | '.join(row[:5])}{missed} |")
    return "\n".join(lines)


def chart(rows: list[Row], file: Path) -> None:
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
