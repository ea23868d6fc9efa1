"""What only a kernel's reproducer needs, and the text of its test."""

import base64
import itertools
import textwrap
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kvproof._kernel.harness import Call, Case, Memory, Segment, View
from kvproof._subjects.devices import numpy_dtype, wait_for_gpu


def integers(dtype: str, values: Sequence[int]) -> bytes:
    return np.array(values, dtype).tobytes()


def unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def assert_segment(memory: Memory, segment: Segment, found_bytes: bytes) -> None:
    whole: View = memory.views[0]
    size = numpy_dtype(whole.dtype).itemsize
    expected = segment.before if segment.after is None else segment.after
    found = bytearray(found_bytes)

    def place(at: int) -> str:
        return f"{whole.name}, element {(segment.offset + at - whole.offset) // size}"

    for offset, count in (*memory.free, *(echo[1:] for echo in memory.echoes)):
        if 0 <= (at := offset - segment.offset) < len(found):
            found[at : at + count] = expected[at : at + count]
    for offset, count in memory.unordered:
        np.frombuffer(found, whole.dtype, count // size, offset - segment.offset).sort()
    for offset, name, least, most in memory.leeways:
        at, dtype = offset - segment.offset, numpy_dtype(name)
        if 0 <= at < len(found):
            value = float(np.frombuffer(found, dtype, 1, at)[0])
            assert least <= value <= most, f"{place(at)}: expected {least} to {most}, found {value}"
            found[at : at + dtype.itemsize] = expected[at : at + dtype.itemsize]
    differs = np.flatnonzero(np.frombuffer(expected, np.uint8) != np.frombuffer(found, np.uint8))
    if differs.size:
        at = differs[0] // size * size
        want, got = (
            np.frombuffer(one, numpy_dtype(whole.dtype), 1, at) for one in (expected, found)
        )
        raise AssertionError(f"{place(at)}: expected {want[0]}, found {got[0]}")


def assert_echoes(memory: Memory, segments: Sequence[bytes], first: dict[int, Any]) -> None:
    """What `first` lacks is added to it."""
    whole = memory.views[0]
    dtype = numpy_dtype(whole.dtype)
    tolerance = {"float32": 2**-12, "float16": 2**-6, "bfloat16": 2**-6}.get(whole.dtype, 0)
    for key, offset, count in memory.echoes:
        at = max(at for at, one in enumerate(memory.segments) if one.offset <= offset)
        start = offset - memory.segments[at].offset
        now = np.frombuffer(segments[at][start : start + count], dtype).astype(float)
        then = first.setdefault(key, now)
        assert np.allclose(now, then, tolerance, tolerance / 8, equal_nan=True), (
            f"{whole.name}, from element {(offset - whole.offset) // dtype.itemsize}: "
            f"the first call left {then}, and this one {now}"
        )


def assert_case(
    subject: Callable[..., Any],
    case: Case,
    device: str | None,
    guard_before: bool = True,
    first: dict[int, Any] | None = None,
) -> None:
    call = Call(subject, case, device, guard_before)
    result = subject(**call.arguments)
    wait_for_gpu()
    for memory, segments in zip(case.memories, call.segments_after(result), strict=True):
        if memory.views[0].role == "optional" and memory.views[0].name not in call.asked:
            continue
        assert_echoes(memory, segments, {} if first is None else first)
        for segment, found in zip(memory.segments, segments, strict=True):
            assert_segment(memory, segment, found)


def wrapped(text: str, indent: int) -> str:
    return f"\n{' ' * indent}".join(textwrap.wrap(text, 100 - indent))


def bytes_source(data: bytes, dtype: str) -> str:
    """Integers stay readable, with their poison as runs."""
    if dtype not in ("int32", "int64"):
        lines = textwrap.wrap(base64.b64encode(zlib.compress(data, 9)).decode(), 80)
        return "unpacked(" + f"\n{' ' * 17}".join(map(repr, lines)) + ")"
    parts: list[str] = []
    runs = [(value, len(list(run))) for value, run in itertools.groupby(np.frombuffer(data, dtype))]
    for is_long, alike in itertools.groupby(runs, key=lambda run: run[1] > 8):
        if is_long:
            parts += (f"[{value}] * {count}" for value, count in alike)
        else:
            parts.append(str([int(value) for value, count in alike for _ in range(count)]))
    return f"integers({dtype!r}, {wrapped(' + '.join(parts) or '[]', 16)})"


def memory_source(memory: Memory) -> str:
    dtype = memory.views[0].dtype
    lines = [f"Memory({wrapped(repr(memory.views), 8)}, {memory.size}, ["]
    for offset, before, after in memory.segments:
        change = "" if after is None else f",\n{' ' * 16}after={bytes_source(after, dtype)}"
        lines.append(f"    Segment({offset}, {bytes_source(before, dtype)}{change}),")
    extras = {name: getattr(memory, name) for name in ("leeways", "unordered", "free", "echoes")}
    tail = "".join(f", {name}={items!r}" for name, items in extras.items() if items)
    tail = tail.replace("-inf", "-1e999")
    return "\n    ".join([*lines, f"]{wrapped(tail, 8)}),"])


def case_source(name: str, case: Case) -> str:
    memories = "\n    ".join(map(memory_source, case.memories))
    return f"{name} = Case({case.numbers!r}, [\n    {memories}\n])\n\n\n"


def test_source(kernel: str, cases: Sequence[Case], device: str | None, guard_pages: bool) -> str:
    """It calls `SUBJECT`. Of two cases, the second must echo the first."""
    if len(cases) == 2:
        return (
            f"{case_source('FIRST', cases[0])}{case_source('CASE', cases[1])}"
            f"def test_{kernel}():\n"
            f"    first = {{}}\n"
            f"    for case in (FIRST, CASE):\n"
            f"        assert_case(SUBJECT, case, {device!r}, first=first)\n"
            + f"        assert_case(SUBJECT, case, {device!r}, False, first)\n"
            * guard_pages
        )
    return (
        f"{case_source('CASE', cases[0])}def test_{kernel}():\n"
        f"    assert_case(SUBJECT, CASE, {device!r})\n"
        + (f"    assert_case(SUBJECT, CASE, {device!r}, guard_before=False)\n" * guard_pages)
    )
