import json
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

SURFACE = yaml.safe_load(Path(__file__).with_name("surface.yaml").read_text())


def run(line, status=0):
    command = [sys.executable, "-m", "kvproof", *shlex.split(line)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def json_of(line, status=0):
    return json.loads(run(f"{line} --json", status))


def causes(report):
    """A plain replay gives only the invariant."""
    return {failure.get("cause", failure["invariant"]) for failure in report["failures"]}


def typed_keys(value, path=""):
    """Such as `failures[].file:str`. What is below `reached` and `values` is data."""
    kind = "number" if type(value) in (int, float) else type(value).__name__
    keys = {f"{path}:{kind}"} if path and value is not None else set()
    if isinstance(value, list):
        keys = keys.union(*(typed_keys(one, f"{path}[]") for one in value))
    elif isinstance(value, dict) and not path.endswith(("reached", "values")):
        prefix = f"{path}." if path else ""
        keys = keys.union(*(typed_keys(one, prefix + key) for key, one in value.items()))
    return keys
