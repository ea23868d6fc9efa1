"""Replaces attributes of other libraries for a while."""

import contextlib
import os
from collections.abc import Iterator

ABSENT = object()


@contextlib.contextmanager
def patched(owner: object, **replacements: object) -> Iterator[None]:
    before = {name: vars(owner).get(name, ABSENT) for name in replacements}
    try:
        for name, value in replacements.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            if value is not ABSENT:
                setattr(owner, name, value)
            elif name in vars(owner):
                delattr(owner, name)


@contextlib.contextmanager
def environment(**values: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
