"""The adapter protocol: what a type checker makes of it, and which misspellings are refused."""

import functools
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from test_docs import ROOT
from test_manager import SOURCE, Adapter, Schedules

import kvproof
from kvproof import managers
from kvproof.managers import Declaration, Group

check = functools.partial(kvproof.check_manager, out=None, operations=300)


def members_of(*classes):
    return {name: one for cls in classes for name, one in vars(cls).items() if name != "__dict__"}


def renamed(right, wrong, classes=(Adapter,)):
    members = members_of(*classes)
    members[wrong] = members.pop(right)
    return type("Mine", (), members)


def refusal(typed, meant):
    return pytest.raises(TypeError, match=f'"{typed}".*did you mean "{meant}"')


@pytest.mark.parametrize(
    ("meant", "typed"),
    [
        ("commit", "comit"),
        ("commit", "comitt"),
        ("commit", "Commit"),
        ("copies", "copeis"),
        ("events", "event"),
        ("fork", "frok"),
        ("free_blocks", "free_block"),
        ("declaration", "declaraton"),
    ],
)
def test_a_misspelt_member_is_refused(meant, typed):
    with refusal(typed, meant):
        check(renamed(meant, typed))


@pytest.mark.parametrize(
    ("meant", "typed", "member"),
    [
        ("begin_step", "beginStep", lambda self: None),
        ("end_step", "end_setp", lambda self: None),
        ("drop", "dorp", lambda self, request: None),
        ("free_list", "freelist", lambda self, pool: []),
        ("schedule", "shedule", Schedules.schedule),
        ("commit", "comit", lambda self, request: super().comit(request)),
        ("admit", "admitt", Adapter.admit),
        ("declaration", "decleration", Declaration([Group("full", 4)])),
    ],
)
def test_a_misspelt_addition_or_override_is_refused(meant, typed, member):
    with refusal(typed, meant):
        check(type("Mine", (Adapter,), {typed: member}))


def test_a_misspelt_attribute_of_an_instance_is_refused():
    def factory(limits):
        adapter = Adapter(limits)
        names = [name for name in vars(Adapter) if not name.startswith("_")]
        return SimpleNamespace(**{n.replace("mm", "m"): getattr(adapter, n) for n in names})

    with refusal("comit", "commit"):
        check(factory)


def test_a_misspelt_field_gets_a_suggestion():
    with refusal("fork", "forks"):
        Declaration([], fork=True)
    with refusal("window_token", "window_tokens"):
        Group("window", 4, window_token=8)
    with refusal("page_token", "page_tokens"):
        kvproof.Conventions(page_token=8)


class HasHelpers(Adapter):
    commits = 0

    @property
    def drops(self):
        raise AssertionError("a property must not be read")

    def extend(self, request, end):
        assert all(self.table(request) is not None for _ in range(1))
        return super().extend(request, end)

    def table(self, request):
        return self.tables(request)[0]

    def free_block(self, block): ...
    def stats(self, request, group, end): ...
    def crop(self, request): ...
    def copy(self): ...
    def comment(self, text): ...
    def free_slot(self, slot): ...
    def _end_step(self): ...


def test_helpers_are_not_taken_for_misspellings():
    assert check(HasHelpers).reached == check(Adapter).reached
    both = type("Both", (Adapter,), {"commit": Adapter.commit, "commits": Adapter.commit})
    assert check(both).reached == check(Adapter).reached


def test_what_is_inherited_from_the_protocol_counts_as_absent():
    bases = (managers.OptionalCalls, managers.ManagerAdapter)
    members = members_of(Adapter)
    del members["__weakref__"]
    assert check(type("Mine", bases, members)).reached == check(Adapter).reached
    del members["free"], members["fork"]
    with pytest.raises(TypeError, match=r"lacks free\(\), fork\(\)"):
        check(type("Mine", bases, members))


def test_the_protocol_may_not_hide_a_method():
    with pytest.raises(TypeError, match="must inherit from Adapter before"):
        check(type("Mine", (managers.OptionalCalls, Adapter), {}))


TYPED = """
import numpy as np
from numpy.typing import NDArray
from kvproof.managers import Limits, ManagerAdapter, OptionalCalls, Request

class Base:
    declaration = Adapter.declaration
    def __init__(self, limits: Limits) -> None: ...
    def tables(self, r: Request) -> list[NDArray[np.int32]]: return []
    def free_blocks(self) -> tuple[int, int]: return 0, 0
    def free(self, r: Request, how: str) -> None: ...

class Manages(Base, OptionalCalls, ManagerAdapter):
    def admit(self, r: Request) -> np.int64 | None: return None
    def extend(self, r: Request, end: int) -> np.bool_: return np.True_
    def commit(self, r: Request) -> None: ...

class Schedules(Base):
    def add(self, r: Request) -> None: ...
    def schedule(self) -> tuple[list[tuple[int, int, int]], set[int]]: return [], set()

class ReturnsNothing(Base):
    def admit(self, r: Request) -> int: return 0
    def extend(self, r: Request, end: int) -> None: ...

class CommitsWrongly(Manages):
    def commit(self, r: Request, end: int) -> None: ...  # wrong

kvproof.check_manager(Manages)
kvproof.check_manager(Schedules)
kvproof.check_manager(Base)  # wrong
kvproof.check_manager(ReturnsNothing)  # wrong
"""


def test_mypy_accepts_the_manuals_adapter_and_refuses_wrong_ones(tmp_path, monkeypatch):
    pytest.importorskip("mypy")
    lines = (SOURCE + TYPED).splitlines()
    (tmp_path / "mine.py").write_text("\n".join(lines))
    monkeypatch.setenv("MYPYPATH", f"{ROOT / 'python'}:{ROOT / 'examples'}")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "mine.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    refused = {int(line) for line in re.findall(r"^mine.py:(\d+): error", output, re.MULTILINE)}
    assert refused == {at for at, line in enumerate(lines, 1) if line.endswith("# wrong")}, output
