"""The model of a device does what a card does."""

import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("where", ["model", "card"])
def test_small_programs_wait_and_race_as_cuda_says(where):
    if where == "card" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    programs = Path(__file__).with_name("device_programs.py")
    done = subprocess.run([sys.executable, programs, where], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(" agree\n")
