"""`check_kernel` on subjects that launch Triton kernels on the CPU."""

import importlib.util
import json
import re
import sys
from pathlib import Path

import pytest
from command_line import kvproof as command
from test_reproducers import run_without_kvproof

import kvproof
from kvproof import Conventions

pytest.importorskip("torch")
pytest.importorskip("triton")

SOURCE = """
import triton
import triton.language as tl


@triton.jit
def write_rows(rows, slots, cache, row_stride, page_stride, page_tokens, width, total):
    token = tl.program_id(0)
    slot = tl.load(slots + token).to(tl.int64)
    lanes = tl.arange(0, 64)
    row = tl.load(rows + token * row_stride + lanes, mask=lanes < width)
    place = slot // page_tokens * page_stride + slot % page_tokens * total
    if slot >= 0:
        tl.store(cache + place + lanes, row, lanes < width)


def write(latent, rope, slots, cache):
    for rows, part in ((latent, cache), (rope, cache[:, :, latent.shape[1] :])):
        write_rows[(len(slots),)](
            rows, slots, part, rows.stride(0), cache.stride(0), cache.shape[1], rows.shape[1],
            cache.shape[2],
        )
"""
NARROW = Conventions(slot_dtype="int32")
NO_CAST = (".to(tl.int64)", "")
NO_LOAD_MASK = (", mask=lanes < width)", ")")
RACES = ("slot = ", "kept = tl.load(slots); tl.store(slots, 0); tl.store(slots, kept); slot = ")
WRITES_PADDING = ("if slot >= 0", "if True")


@pytest.fixture(params=["compiled", "interpreted"])
def subject_with(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    if request.param == "compiled":
        monkeypatch.delenv("TRITON_INTERPRET")
    monkeypatch.syspath_prepend(tmp_path)

    def load(old="", new=""):
        assert old in SOURCE
        file = tmp_path / "writer.py"
        file.write_text(SOURCE.replace(old, new) if old else SOURCE)
        spec = importlib.util.spec_from_file_location("writer", file)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "writer", module)
        spec.loader.exec_module(module)
        return module.write

    return load


def check(subject, conventions=NARROW, **options):
    return kvproof.check_kernel("mla_write", subject, conventions, device="cpu", **options)


def failure_of(subject, conventions=NARROW, **options):
    with pytest.raises(kvproof.Failure) as caught:
        check(subject, conventions, **options)
    return caught.value


def place_of(text):
    return f"writer.py:{SOURCE[: SOURCE.index(text)].count(chr(10)) + 1}"


def largest_pool(report):
    return int(re.search(r"([\d,]+) elements in a pool", report.text)[1].replace(",", ""))


def test_a_pass_says_what_the_executor_checked(subject_with):
    report = check(subject_with(), cases=30)
    assert "Triton launches: 120 with every access checked, 0 unchecked" in report.text
    assert largest_pool(report) > 2**32
    assert report.reached["cache past 2^32 bytes"] == 30
    assert "not checked: caches past" not in report.text


def test_a_dropped_cast_is_caught_at_the_defaults(subject_with, tmp_path):
    failure = failure_of(subject_with(*NO_CAST), out=tmp_path)
    assert failure.invariant == "TRITON-2"
    assert place_of("place =") in str(failure)
    assert Path(failure.file).parent == tmp_path
    assert failure_of(subject_with(*NO_CAST), replay=failure.file).invariant == "TRITON-2"
    check(subject_with(), replay=failure.file)


def test_a_stated_limit_on_the_cache_holds(subject_with):
    limited = Conventions(slot_dtype="int32", max_cache_bytes=64 << 20)
    report = check(subject_with(*NO_CAST), limited, cases=30)
    assert largest_pool(report) <= 32 << 20
    assert "not checked: caches past 2^32 bytes" in report.text


@pytest.mark.parametrize(
    ("mistake", "rule", "line"),
    [
        (WRITES_PADDING, "KERNEL-2", "tl.store"),
        (("token * row_stride", "token * width"), "KERNEL-1", "tl.store"),
        (("cache + place", "cache + 2**24 + place"), "KERNEL-3", "tl.store"),
        (NO_LOAD_MASK, "TRITON-1", "row = "),
        (RACES, "TRITON-5", "slot = "),
        (("lanes = ", "tl.assume(token < 1); lanes = "), "TRITON-6", "lanes = "),
    ],
)  # fmt: skip
def test_a_failure_keeps_the_contracts_rule_and_names_a_line(subject_with, mistake, rule, line):
    failure = failure_of(subject_with(*mistake))
    assert failure.invariant == rule
    assert place_of(line) in str(failure)


def test_padding_may_race_in_slot_0_if_the_conventions_say_so(subject_with):
    report = check(subject_with(), Conventions(pad_slot=0), cases=30)
    assert "0 unchecked\n  races are not looked for" in report.text


def test_a_subject_cannot_swallow_a_finding(subject_with):
    write = subject_with(*NO_LOAD_MASK)

    def forgiving(latent, rope, slots, cache):
        try:
            write(latent, rope, slots, cache)
        except BaseException:
            return

    assert failure_of(forgiving).invariant == "TRITON-1"


@pytest.mark.parametrize(
    ("habit", "reason"),
    [
        (lambda cache: cache.clone(), "its own code calls torch's clone on the whole pool"),
        (lambda cache: cache.numpy().copy(), "its own code hands the pool to another library"),
        (lambda cache: [0][cache.numel() >> 31], "it raises IndexError"),
    ],
)
def test_a_subject_that_cannot_take_a_large_pool_is_spared_one(subject_with, habit, reason):
    write = subject_with()

    def with_habit(latent, rope, slots, cache):
        habit(cache)
        write(latent, rope, slots, cache)

    report = check(with_habit, cases=4)
    assert f"no pool past 2^32 elements where {reason}" in report.text
    assert "not checked: caches past 2^32 bytes" in report.text


def test_a_kernel_that_only_the_interpreter_takes_is_unchecked(subject_with, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    report = check(
        subject_with("token = tl.program_id(0)", "token = sum([tl.program_id(0)])"), cases=2
    )
    assert "0 with every access checked, 4 unchecked" in report.text
    assert "write_rows, which ran in Triton's interpreter: it does not compile" in report.text


def test_a_subject_without_triton_may_refuse_a_large_pool():
    def in_torch(latent, rope, slots, cache):
        assert cache.numel() <= 32 << 20
        pages, tokens = slots[slots >= 0] // cache.shape[1], slots[slots >= 0] % cache.shape[1]
        cache[pages, tokens, : latent.shape[1]] = latent[slots >= 0]
        cache[pages, tokens, latent.shape[1] :] = rope[slots >= 0]

    assert "Triton" not in check(in_torch, cases=20).text


@pytest.mark.parametrize("subject_with", ["compiled"], indirect=True)
@pytest.mark.parametrize(
    ("mistake", "shown"),
    [
        (WRITES_PADDING, "AssertionError: cache"),
        (NO_CAST, "AssertionError: cache"),
        (NO_LOAD_MASK, None),
    ],
)
def test_a_reproducer_fails_in_the_interpreter_or_is_not_written(
    subject_with, tmp_path, mistake, shown
):
    file = tmp_path / "test_found.py"
    failure = failure_of(subject_with(*mistake), reproducer=file)
    if shown is None:
        assert "no reproducer: only kvproof's executor sees this" in str(failure)
    else:
        assert shown in run_without_kvproof(file).stdout


@pytest.mark.usefixtures("in_a_folder")
def test_a_campaign_uses_the_executor_in_its_workers(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    Path("writer.py").write_text(SOURCE.replace(*NO_CAST))
    flags = "--subject writer.py:write --contract mla_write --set device=cpu --set slot_dtype=int32"
    report = json.loads(command(f"check {flags} --jobs 1 --histories 3 --json", 1).stdout)
    (finding,) = report["failures"]
    assert (finding["invariant"], finding["place"]) == ("TRITON-2", place_of("place ="))
