"""What a build from source says when it cannot start."""

import shutil
import subprocess

import pytest
from test_docs import ROOT


@pytest.mark.skipif(shutil.which("cmake") is None, reason="cmake is not on the PATH")
def test_missing_libraries_get_one_line_that_says_what_to_run(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("CLI11", "rapidcheck")]
    done = subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path, *hidden], capture_output=True)
    assert done.returncode != 0
    assert b"Run: sudo apt-get install libcli11-dev librapidcheck-dev\n" in done.stderr
