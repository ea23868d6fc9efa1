"""The speed targets, and the table that shows how far each is met."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from samples import SIDES, Figures, Part, medians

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
# Of the release's speed. The rest is left to noise.
NO_SLOWER = 0.95
ONE_CORE_TIMES, GPU_OPERATIONS, MOST_TENFOLD_COST = 2, 250_000, 15


class Row(NamedTuple):
    work: str
    ours: str
    release: str = ""
    other: str = ""
    result: str = ""
    target: str = ""
    score: float | None = None  # 1 just meets the target.


def hot_and_cold(one: dict[str, Any]) -> str:
    return f"{one['hot_us']:.1f} / {one['cold_us']:.1f} µs"


def gigabytes_per_second(one: dict[str, Any], warmth: str = "hot_us") -> float:
    return float(one["bytes"] / one[warmth] / 1000)


def beside(words: str, speed: float) -> str:
    """For the release's figure. `speed` is ours as a multiple of the release's."""
    return f"{words} ({speed:.2f}x{'' if speed >= NO_SLOWER else ', **slower**'})"


def peer_rows(ours: Figures, release: Figures, peers: Figures) -> Iterator[Row]:
    for case, (work, times) in FASTER_THAN_PEER.items():
        name = f"gpu/{case}"
        one, old = ours[name], release.get(name)
        before = beside(hot_and_cold(old), old["hot_us"] / one["hot_us"]) if old else ""
        rivals = [peer for key, peer in peers.items() if key.startswith(f"{name}/")]
        # The target is held against the fastest that does the same work.
        rivals.sort(key=lambda peer: (not peer["is_same_work"], peer["hot_us"]))
        if not rivals or not rivals[0]["is_same_work"]:
            yield Row(work, hot_and_cold(one), before, "not run", target=f"{times}x")
            continue
        for peer in rivals:
            ratio = peer["hot_us"] / one["hot_us"]
            cells = f"{peer['form']}: {hot_and_cold(peer)}", f"{ratio:.2f}x"
            if peer is rivals[0]:
                yield Row(work, hot_and_cold(one), before, *cells, f"{times}x", ratio / times)
            else:
                yield Row("", "", "", *cells)


def ceiling_rows(ours: Figures, release: Figures) -> Iterator[Row]:
    for case, (work, copies) in NEAR_CEILING.items():
        one, old = ours[f"gpu/{case}"], release.get(f"gpu/{case}")
        hot, cold = gigabytes_per_second(one), gigabytes_per_second(one, "cold_us")
        was = gigabytes_per_second(old) if old else None
        before = beside(f"{was:,.0f} GB/s", hot / was) if was else ""
        ceiling = max(gigabytes_per_second(ours[f"gpu/{copy}"]) for copy in copies)
        share = hot / ceiling
        cells = f"{hot:,.0f} / {cold:,.0f} GB/s", before, f"copy: {ceiling:,.0f} GB/s"
        yield Row(work, *cells, f"{share:.0%}", f"{LEAST_SHARE:.0%}", share / LEAST_SHARE)


def trace_words(one: dict[str, Any]) -> str:
    return f"{one['tokens_per_second'] / 1e6:.1f} M tokens/s, {one['megabytes']:.0f} MB"


def trace_rows(ours: Figures, release: Figures, peers: Figures) -> Iterator[Row]:
    for name, one in ours.items():
        kind, _, size = name.rpartition("/")
        if kind != "manager/trace":
            continue
        rate, old = one["tokens_per_second"], release.get(name)
        work = f"Manager on the trace, {int(size):,} blocks"
        words = f"{trace_words(one)}, {one['hit_tokens']:,.0f} hit"
        before = beside(trace_words(old), rate / old["tokens_per_second"]) if old else ""
        if peer := peers.get(name):
            ratio, other = rate / peer["tokens_per_second"], f"{peer['label']}: {trace_words(peer)}"
            yield Row(work, words, before, other, f"{ratio:.0f}x", "40x", ratio / 40)
        else:
            yield Row(work, words, before)


def manager_rows(ours: Figures, release: Figures) -> Iterator[Row]:
    for name, one in ours.items():
        kind, _, size = name.removeprefix("manager/").rpartition("/")
        took, was = one.get("real_time", 0), release.get(name, {}).get("real_time")
        if kind.startswith("decode_step/"):
            work = f"Manager's decode step, {kind.partition('/')[2]}, context {int(size):,}"
            words = f"{took:.1f} µs, {one['allocations']:.0f} allocations"
            before = beside(f"{was:.1f} µs", was / took) if was else ""
            yield Row(work, words, before, target="10 µs", score=10 / took)
        elif kind == "siblings":
            before = beside(f"{was:,.0f} ns", was / took) if was else ""
            yield Row(f"One request among {int(size):,} siblings", f"{took:,.0f} ns", before)


def executor_rows(ours: Figures) -> Iterator[Row]:
    for name, one in ours.items():
        if name.startswith("triton_step/"):
            work = f"Triton kernels of vLLM's step, {name.partition('/')[2]} requests"
            took, ratio = f"{one['us'] / 1000:.2f} ms", one["interpreter_us"] / one["us"]
            other = f"interpreter {one['interpreter_us'] / 1000:,.0f} ms"
            yield Row(work, took, "", other, f"{ratio:.0f}x", "30x", ratio / 30)


def engine_rows(one: dict[str, Any]) -> Iterator[Row]:
    ratio = one["rate"] / one["interpreter_rate"]
    rates = f"{one['rate']:,.0f} steps/s", "", f"interpreter {one['interpreter_rate']:.1f} steps/s"
    yield Row(f"vLLM {one['version']} serving Llama", *rates, f"{ratio:.0f}x", "12x", ratio / 12)
    yield Row("A check of it, with the engine's starts", f"{one['check_rate']:,.0f} steps/s")
    cost = one["eager_rate"] / one["offload_rate"]
    without = f"without them {one['eager_rate']:,.0f} steps/s"
    rates = f"{one['offload_rate']:,.0f} steps/s", "", without
    yield Row("The same with graphs and offload", *rates, f"{cost:.1f}x the cost", "2x", 2 / cost)
    seconds, megabytes = one["first_history_seconds"], one["megabytes"]
    yield Row("Its first history", f"{seconds:.0f} s", target="30 s", score=30 / seconds)
    yield Row("Its memory", f"{megabytes:,.0f} MB", target="2,000 MB", score=2000 / megabytes)


def checker_rows(ours: Figures, release: Figures) -> Iterator[Row]:
    for name, place in (("one", "one core"), ("gpu", "the GPU"), ("all", "all cores")):
        if f"check/{name}" not in ours:
            continue
        rate, was = ours[f"check/{name}"]["rate"], release.get(f"check/{name}", {}).get("rate")
        before = beside(f"{was:,.0f}", rate / was) if was else ""
        row = Row(f"check on {place}", f"{rate:,.0f} operations/s", before)
        if name == "gpu":
            row = row._replace(target=f"{GPU_OPERATIONS:,}", score=rate / GPU_OPERATIONS)
        elif name == "one" and was:
            target, score = f"{ONE_CORE_TIMES}x the release", rate / was / ONE_CORE_TIMES
            row = row._replace(result=f"{rate / was:.2f}x", target=target, score=score)
        yield row


def tenfold_words(one: dict[str, Any]) -> tuple[str, str]:
    over = "over " if one["stopped"] else ""
    short, long = one["seconds"], one["tenfold_seconds"]
    return f"{short:.3f} s, then {over}{long:.2f} s", f"{over}{long / short:.1f}x the time"


def growth_rows(ours: Figures, release: Figures) -> Iterator[Row]:
    for name, one in ours.items():
        if "tenfold_seconds" not in one:
            continue
        size = int(name.partition("/")[2] or 0)
        work = f"replay, {size:,} and {10 * size:,} operations" if size else ""
        before = "{} ({})".format(*tenfold_words(release[name])) if name in release else ""
        times, cost = tenfold_words(one)
        score = MOST_TENFOLD_COST * one["seconds"] / one["tenfold_seconds"]
        target = f"at most {MOST_TENFOLD_COST}x"
        yield Row(work or "trace, once and ten times", times, before, "", cost, target, score)


def rows_of(part: Part) -> Iterator[Row]:
    ours, release, peers = (medians(part, side) for side in SIDES)
    if "gpu/memcpy" in ours:
        yield from peer_rows(ours, release, peers)
        yield from ceiling_rows(ours, release)
    yield from manager_rows(ours, release)
    yield from trace_rows(ours, release, peers)
    yield from checker_rows(ours, release)
    yield from growth_rows(ours, release)
    yield from executor_rows(ours)
    if "engine" in ours:
        yield from engine_rows(ours["engine"])


def caption(part: Part) -> str:
    def labels(side: str) -> list[str]:
        return sorted({one["label"] for one in medians(part, side).values() if "label" in one})

    hardware = " beside ".join([*labels("ours"), part["processor"]])
    peers = "".join(f", with {label}" for label in labels("peer"))
    return f"Measured on {part['date']} on {hardware}{peers}."


def table(part: Part) -> str:
    header = "| Work | Ours | Release 81eb6d6 | Peer or ceiling | Result | Target |"
    lines = [caption(part), "", header, "|---" * 6 + "|"]
    for row in rows_of(part):
        missed = ", **missed**" if row.score is not None and row.score < 1 else ""
        lines.append(f"| {' | '.join(row[:6])}{missed} |")
    return "\n".join(lines)
