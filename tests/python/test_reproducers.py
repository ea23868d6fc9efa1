"""A failure of a kernel or of wiring, written as a pytest that needs no kvproof."""

import functools
import importlib.util
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import numpy_kernels
import pytest
from test_subjects import failure_of, first_page_only
from test_wiring import failure_of as wiring_failure_of

import kvproof
from kvproof._kernel import reproducer
from kvproof._reproducers.writing import write_reproducer


def run_without_kvproof(file):
    blocked = "import sys, pytest; sys.modules['kvproof'] = None; sys.exit(pytest.main())"
    environment = os.environ | {
        "PYTHONPATH": f"{file.parent}:{os.path.dirname(numpy_kernels.__file__)}"
    }
    return subprocess.run(
        [sys.executable, "-c", blocked, file.name],
        cwd=file.parent,
        env=environment,
        capture_output=True,
        text=True,
    )


def test_a_reproducer_holds_a_local_subject(tmp_path):
    file = tmp_path / "test_found.py"
    assert f"reproducer: {file}" in str(failure_of(first_page_only, reproducer=file))
    assert "slots, element 0: expected 2, found 1" in run_without_kvproof(file).stdout
    file.write_text(file.read_text().replace("positions % page_tokens, page", "positions, page"))
    assert run_without_kvproof(file).returncode == 0


@pytest.mark.parametrize(
    ("kernel", "right", "wrong"),
    [
        ("paged_attention", " * softmax_scale)", ")"),
        ("pooled_write", "gates + bias", "gates"),
        ("topk_to_packed_slots", "-np.sort(-slots)", "np.sort(slots)"),
    ],
)
def test_a_reproducer_passes_once_the_engine_is_fixed(tmp_path, monkeypatch, kernel, right, wrong):
    with open(numpy_kernels.__file__) as module:
        source = module.read().partition("\nimport")[1:]
    engine = tmp_path / f"engine_{kernel}.py"
    engine.write_text("".join(source).replace(right, wrong))
    monkeypatch.syspath_prepend(tmp_path)
    file = tmp_path / "test_found.py"
    failure_of(getattr(__import__(engine.stem), kernel), kernel, reproducer=file, shrink_seconds=2)
    assert "AssertionError" in run_without_kvproof(file).stdout
    engine.write_text("".join(source))
    assert run_without_kvproof(file).returncode == 0


def test_a_reproducer_replaces_no_other_file(tmp_path):
    file = tmp_path / "test_mine.py"
    file.write_text("mine")
    assert "no reproducer" in str(failure_of(first_page_only, reproducer=file))
    assert file.read_text() == "mine"


def test_a_reproducer_needs_no_kvproof(tmp_path):
    class Local:
        def __init__(self, num_blocks, max_requests):
            self.caches = [np.zeros((num_blocks, 64), np.int32)]

        def write(self, step):
            self.caches[0][0, step.positions % 64] = step.stamps

    file = tmp_path / "test_found.py"
    wiring_failure_of(Local, reproducer=file)
    assert "a change in block 0, which is the null block" in run_without_kvproof(file).stdout


ENGINE = """
import numpy as np

SHIFT = 0

def slot_mapping(block_table, token_rows, positions, page_tokens):
    pages = block_table[token_rows, positions // page_tokens].astype(np.int64)
    return np.where(token_rows < 0, -1, pages * page_tokens + positions % page_tokens + SHIFT)
"""
WRONG_ENGINE = ENGINE.replace("SHIFT = 0", "SHIFT = +1")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "found" / "test_found.py"


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load_module(source, name="engine", is_on_path=True):
        (tmp_path / f"{name}.py").write_text(source)
        if is_on_path:
            monkeypatch.syspath_prepend(tmp_path)
        spec = importlib.util.spec_from_file_location(name, tmp_path / f"{name}.py")
        monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[name])
        return sys.modules[name]

    return load_module


def report_of(subject, file):
    return str(failure_of(subject, reproducer=file, shrink_seconds=0))


def assert_reproduced(subject, file):
    assert report_of(subject, file).endswith(f"\n  reproducer: {file}")
    assert "AssertionError: slots, element" in run_without_kvproof(file).stdout


@pytest.mark.parametrize("first_line", ["", "import kvproof"])
def test_a_global_that_was_changed_gives_no_reproducer(load, file, first_line):
    engine = load(first_line + ENGINE)
    engine.SHIFT = 1
    assert report_of(engine.slot_mapping, file).endswith(
        "no reproducer: in a new process without kvproof, the test passes\n"
        "    the global `SHIFT` is 1 here, but 0 there"
    )
    assert not file.exists()


def test_a_subject_that_needs_kvproof_gives_no_reproducer(file):
    report = report_of(lambda positions: positions * kvproof.Conventions().null_block, file)
    assert "no reproducer: in a new process without kvproof, the test does not load" in report
    assert not file.exists()


def test_a_reproducer_that_lacks_a_part_is_not_offered(load, file):
    engine = load(ENGINE.replace("SHIFT = 0", ""))
    engine.SHIFT = 1
    assert "the test raises NameError: name 'SHIFT'" in report_of(engine.slot_mapping, file)


@pytest.mark.parametrize(("name", "is_on_path"), [("engine", True), ("my-engine", False)])
def test_a_module_or_file_is_imported_from_where_it_was(load, file, name, is_on_path):
    engine = load(f"# Tested with kvproof.{WRONG_ENGINE}", name, is_on_path)
    assert_reproduced(engine.slot_mapping, file)
    Path(engine.__file__).write_text(ENGINE)
    assert run_without_kvproof(file).returncode == 0


def test_a_closure_over_an_object_is_pickled_and_follows_the_engine(load, file):
    engine = load(WRONG_ENGINE)
    kernels = SimpleNamespace(run=engine.slot_mapping, zero=np.zeros(1, np.int64))

    def subject(block_table, token_rows, positions, page_tokens):
        return kernels.run(block_table, token_rows, positions, page_tokens) + kernels.zero

    assert_reproduced(subject, file)
    Path(engine.__file__).write_text(ENGINE)
    assert run_without_kvproof(file).returncode == 0


class Launcher:
    def __init__(self, kernel):
        self.kernel = kernel

    def run(self, block_table, token_rows, positions, page_tokens, scale):
        return self.kernel(block_table, token_rows, positions, page_tokens) * scale


def test_a_pickle_may_refer_to_copied_source_of_several_modules(file):
    assert_reproduced(functools.partial(Launcher(first_page_only).run, scale=1), file)
    assert "def first_page_only" in file.read_text()


def test_a_local_triton_kernel_is_reproduced(file, device):
    triton = pytest.importorskip("triton")

    @triton.jit
    def kernel(slots):
        triton.language.store(slots, -7)

    failure = failure_of(
        lambda slots: kernel[(1,)](slots), device=device, reproducer=file, shrink_seconds=0
    )
    assert str(failure).endswith(f"\n  reproducer: {file}")


def test_the_subject_may_use_the_names_of_the_harness(load, file):
    clashing = "import kvproof\nfrom os import sep as Call\nany = integers = View = 1"
    source = ENGINE.replace("SHIFT = 0", f"{clashing}\nSHIFT = len(Call) * integers * View")
    assert_reproduced(load(source).slot_mapping, file)


def test_a_subject_that_cannot_be_saved_does_not_hide_its_failure(file):
    lock = threading.Lock()
    report = report_of(lambda positions: positions * lock.locked(), file)
    assert "KERNEL-1" in report
    assert "no reproducer: the subject can be neither imported nor pickled" in report


FAILING_CASE = reproducer.Case(
    {},
    [
        reproducer.Memory(
            [reproducer.View("out", "output", "int32", [1], [1], 0)],
            4,
            [reproducer.Segment(0, bytes(4), b"\1\0\0\0")],
        )
    ],
)


@pytest.mark.parametrize(
    ("body", "expected", "doubt"),
    [
        ("out[0] = 2", {"rule": "KERNEL-1"}, None),
        ("out[0] = 2", {"rule": "KERNEL-3"}, "raises AssertionError: out, element 0"),
        ("assert False", {"rule": "KERNEL-1"}, "raises AssertionError"),
        ("assert False", {"rule": "KERNEL-3", "trouble": "AssertionError"}, None),
        ("missing", {"rule": "KERNEL-3", "trouble": "NameError"}, None),
        ("[][0]", {"rule": "KERNEL-3", "trouble": "KeyError"}, "raises IndexError"),
        ("os.abort()", {"rule": "KERNEL-3", "trouble": "crash"}, None),
        ("os._exit(0)", {"rule": "KERNEL-1"}, "crashes"),
        ("time.sleep(600)", {"rule": "KERNEL-3", "trouble": "hang", "timeout": 0.1}, None),
        ("out[0] = 1", {"rule": "KERNEL-3", "trouble": "hang", "timeout": 60}, "passes"),
        ("out[0] = 1", {"trouble": "crash", "launcher": ["sh", "-c", '"$@"; exit 9', "-"]}, None),
    ],
)
def test_a_reproducer_must_fail_in_the_same_way(load, file, body, expected, doubt):
    subject = load(f"import os, time\ndef subject(out):\n    {body}").subject
    test = reproducer.test_source("copy", [FAILING_CASE], None, False)
    line = write_reproducer(file, "FAILED", subject, reproducer, test, **expected)
    assert (f"the test {doubt}" if doubt else f"  reproducer: {file}") in line
    assert file.exists() == (doubt is None)


SCRIPT = """
from numpy import *
import kvproof

if __name__ == "__main__":
    def subject(positions):
        return zeros_like(positions)

    kvproof.check_kernel("slot_mapping", subject, reproducer="test_found.py", shrink_seconds=0)
"""


@pytest.mark.usefixtures("in_a_folder")
def test_a_script_is_not_run_again_by_its_reproducer(tmp_path):
    Path("script.py").write_text(SCRIPT)
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert result.stderr.endswith("\n  reproducer: test_found.py\n")
    assert "check_kernel" not in (tmp_path / "test_found.py").read_text()
