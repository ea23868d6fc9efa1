import os

import pytest

import kvproof

OPERATIONS = int(os.environ.get("KVPROOF_OPERATIONS", 100_000))


def passes(factory, *situations):
    report = kvproof.check_manager(factory, operations=OPERATIONS, out=None)
    assert {"a block is given a new use", "a request is preempted", *situations} <= set(
        report.reached
    )


def caught(factory, monkeypatch, folder, most_operations):
    """Returns the failure, whose saved history passes once the patch is undone."""
    with pytest.raises(kvproof.Failure) as found:
        kvproof.check_manager(factory, out=folder)
    failure = found.value
    with open(failure.file) as file:
        assert len(file.readlines()) - 1 <= most_operations, failure
    with pytest.raises(kvproof.Failure, match=failure.invariant):
        kvproof.check_manager(factory, replay=failure.file)
    monkeypatch.undo()
    kvproof.check_manager(factory, replay=failure.file)
    print(failure)
    return failure
