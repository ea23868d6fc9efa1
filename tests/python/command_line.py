"""Runs the `kvproof` command as a user does."""

import json
import shlex
import subprocess
import sys

KVPROOF = [sys.executable, "-m", "kvproof"]


def kvproof(line, status=0, **options):
    done = subprocess.run([*KVPROOF, *shlex.split(line)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def report_of(line, status=0, **options):
    command, dashes, engine = line.partition(" -- ")
    return json.loads(kvproof(f"{command} --json{dashes}{engine}", status, **options).stdout)
