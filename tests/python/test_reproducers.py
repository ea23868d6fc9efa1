"""A failure of a kernel or of wiring, written as a pytest that needs no kvproof."""

import os
import subprocess
import sys

import numpy as np
import numpy_kernels
import pytest
from test_subjects import failure_of, first_page_only
from test_wiring import failure_of as wiring_failure_of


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
