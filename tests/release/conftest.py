"""What release 0.1.0 offered. Later releases may add to it, and must keep all of it working.

surface.yaml lists what it offered, and stored/ has files that it wrote or read. Neither is ever
brought up to date.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _among_the_stored_files(tmp_path, monkeypatch):
    here = Path(__file__).parent
    shutil.copytree(here / "stored", tmp_path, dirs_exist_ok=True)
    shutil.copy(here / "release_subjects.py", tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    monkeypatch.chdir(tmp_path)
