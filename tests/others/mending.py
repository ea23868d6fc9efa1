"""A project is checked with its known causes patched out, and with each of them left in."""

import contextlib
import os

import pytest

import kvproof

OPERATIONS = int(os.environ.get("KVPROOF_OPERATIONS", 100_000))


def passes(factory, mends, patch):
    for mend in mends:
        mend(patch)
    report = kvproof.check_manager(factory, operations=OPERATIONS, out=None)
    assert {"a block is given a new use", "a request is preempted"} <= set(report.reached)
    print(report.text)


def fails_for_want_of(mend, mends, factory, patch, folder):
    """Returns the failure of a check that `passes` with that one mend more."""
    for other in mends:
        if other is not mend:
            other(patch)
    with pytest.raises(kvproof.Failure) as found:
        kvproof.check_manager(factory, operations=100_000, out=folder)
    print(found.value)
    mend(patch)
    # A history that ends before any step is committed is undecided, but it fails no more.
    with contextlib.suppress(kvproof.Undecided):
        kvproof.check_manager(factory, replay=found.value.file)
    return found.value
