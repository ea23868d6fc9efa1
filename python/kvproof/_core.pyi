from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from kvproof._kernel.check import Kernel
from kvproof._kernel.harness import Case
from kvproof._manager.check import Manager
from kvproof._subjects.checking import Budget
from kvproof._subjects.worker import Worker
from kvproof._wiring.check import Wiring
from kvproof._wiring.harness import Plan

def run_command(arguments: list[bytes], /) -> int: ...
def headline(rule: str, /) -> str: ...
def inspect(
    arrays: Mapping[str, tuple[Sequence[int], Sequence[int]]], /
) -> tuple[str, list[tuple[str, str, int | None, int | None, int, str]]]: ...

class Domain:
    def answer(self, request: bytes, /) -> bytes: ...

class Conclusion:
    rule: str
    text: bytes
    file: bytes
    trouble: str
    is_undecided: bool
    reached: dict[str, int]

class Whereabouts:
    beats: int
    call: str
    is_importing: bool
    def __init__(self, file: bytes, /) -> None: ...
    def claim(self) -> None: ...
    def reset(self) -> None: ...

def kernel_domain(subject: Kernel, /) -> Domain: ...
def manager_domain(subject: Manager, /) -> Domain: ...
def wiring_domain(subject: Wiring, /) -> Domain: ...
def conclude(domain: Domain, worker: Worker | None, budget: Budget, /) -> Conclusion: ...
def saved_settings(file: bytes, /) -> dict[str, str]: ...
def failing_case(subject: Kernel, conclusion: Conclusion, /) -> Case: ...
def failing_plan(subject: Wiring, conclusion: Conclusion, /) -> Plan: ...

class Config:
    @staticmethod
    def of_preset(name: str, /) -> Config: ...
    @staticmethod
    def of_file(file: str, /) -> Config: ...
    @staticmethod
    def of_json(text: str, /) -> Config: ...

class Cache:
    def __init__(self, config: Config, is_model: bool, /) -> None: ...
    def apply(self, name: str, json: str, /) -> tuple[str, int, str]: ...
    def groups(self) -> list[str]: ...
    def ranks(self) -> int: ...
    def events(self) -> list[tuple[bool, int, bool, str]]: ...
    def free_blocks(self, on_host: bool, /) -> list[int]: ...
    def blocks(self, request: int, group: int, /) -> list[int]: ...
    def table_row(self, request: int, group: int, /) -> list[int]: ...
    def slots(
        self, request: int, group: int, rank: int, positions: Sequence[int], /
    ) -> list[int]: ...

class Fact:
    def __init__(self, truth: bool, /) -> None: ...
    def __invert__(self) -> Fact: ...
    def __and__(self, other: Fact, /) -> Fact: ...
    def __or__(self, other: Fact, /) -> Fact: ...

class Term:
    def __init__(self, number: int, /) -> None: ...
    def __add__(self, other: Term, /) -> Term: ...
    def __sub__(self, other: Term, /) -> Term: ...
    def __mul__(self, other: Term, /) -> Term: ...
    def __floordiv__(self, other: Term, /) -> Term: ...
    def __mod__(self, other: Term, /) -> Term: ...
    def __lt__(self, other: Term, /) -> Fact: ...
    def __le__(self, other: Term, /) -> Fact: ...
    def equals(self, other: Term, /) -> Fact: ...

class DeadEnd(BaseException): ...

def prove(
    obligation: Callable[[], None], timeout: float, /
) -> tuple[str, int, str, list[tuple[str, int]]]: ...
def any_value(name: str, least: Term, most: Term, /) -> Term: ...
def assume(fact: Fact, /) -> None: ...
def branch(fact: Fact, /) -> bool: ...
def require(fact: Fact, failure: str, terms: Sequence[Term], /) -> None: ...
def claim(fact: Fact, failure: str, terms: Sequence[Term], /) -> None: ...

class Unsupported(Exception): ...

class TritonKernel:
    def __init__(self, generic_ir: str, /) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def has_raw_pointers(self) -> bool: ...

class TritonLaunch:
    def __init__(
        self,
        kernel: TritonKernel,
        grid: tuple[int, int, int],
        # Name, view or -1, integer, real. One for each of the kernel's parameters.
        arguments: Sequence[tuple[str, int, int, float]],
        # Name, torch's name of the dtype, storage, offset in bytes, shape, strides.
        views: Sequence[tuple[str, str, int, int, Sequence[int], Sequence[int]]],
        # Address, bytes, and whether the data is at that address, or else where a copy of it is.
        # The caller keeps it there.
        storages: Sequence[tuple[int, int, bool | int]],
        /,
    ) -> None: ...

class TooManyAccesses(Exception): ...

class TritonFinding:
    rule: str
    detail: str
    file: str
    line: int
    is_in_storage: bool

class TritonRunner:
    def __init__(self, most_accesses: int | None) -> None: ...
    # It goes on past the tolerated rules, but not past an access outside every storage, or
    # an overflow.
    def run(self, launch: TritonLaunch, tolerated: set[str], /) -> TritonFinding | None: ...
    # The file, line and program of the last write there.
    def writer_at(self, address: int, /) -> tuple[str, int, Sequence[int]] | None: ...

class TritonRun:
    # Empty if nothing was found. The place of an overflow is its own, and not that of the access.
    rule: str
    detail: str
    file: str
    line: int
    programs: int
    accesses: int
    is_whole: bool

# Raises Unsupported before it has changed any memory.
def run_launch(
    launch: TritonLaunch, /, finds_races: bool = True, survives_stray_loads: bool = False
) -> TritonRun: ...

class TritonRefutation:
    rule: str
    detail: str
    file: str
    line: int
    tensor: str
    cells: list[tuple[str, int]]
    # Rows, bytes, the axis, and how many rows it has.
    safe: tuple[int, int, int, int] | None

class TritonProof:
    refutations: list[TritonRefutation]
    doubts: list[tuple[str, str]]  # The kind, and the words.
    facts: list[tuple[str, bool]]  # The words, and whether they are guessed.
    shapes: list[str]
    notes: list[str]
    unreachable: list[str]
    grid: Sequence[int]
    accesses: int
    queries: int
    has_padding: bool
    has_reserved_rows: bool

# The facts are Facts of _triton/facts.py.
def prove_launch(
    launch: TritonLaunch, facts: Sequence[object], timeout: timedelta, has_final_sizes: bool, /
) -> TritonProof: ...
def relation_axis(number: int, /) -> Term: ...
def relation_read(number: int, /) -> Term: ...

# The judge of engines. properties/engine/serving/ says what each of these means.

VOCABULARY_SIZE: int
STOP_TOKEN: int
MOST_IMAGE_TOKENS: int

_Numbers = NDArray[np.int64]

class EngineGrid:
    pages: int
    rows: int
    page_stride_bytes: int
    cell_bytes: int
    def __init__(
        self,
        address: int,
        pages: int,
        page_stride_bytes: int,
        rows: int,
        row_stride_bytes: int,
        runs: Sequence[tuple[int, int]],
        element_bytes: int,
        /,
    ) -> None: ...

class EngineLayer:
    name: str
    kind: str
    grid: EngineGrid
    recent_tokens: int
    window_tokens: int
    chunk_tokens: int
    entry_tokens: int
    ring_tokens: int
    is_state: bool
    is_drafters: bool
    loads_whole_pages: bool
    reads_layer: int | None
    def __init__(
        self, name: str, kind: str, grid: EngineGrid, /, recent_tokens: int = 0
    ) -> None: ...

class EngineJudge:
    def note_running(self, requests: _Numbers, /) -> None: ...
    def begin(
        self,
        requests: _Numbers,
        starts: _Numbers,
        symbols: _Numbers,
        positions: _Numbers,
        has_every_position: bool,
        /,
    ) -> None: ...
    def begin_drafting(self, tickets: _Numbers, starts: _Numbers, tokens: _Numbers, /) -> None: ...
    def write(self, layer: int, slots: _Numbers, /) -> None: ...
    def read(
        self, layer: int, firsts: _Numbers, ends: _Numbers, lengths: _Numbers, table: _Numbers, /
    ) -> None: ...
    def recur(self, layer: int, rows: Sequence[tuple[object, ...]], /) -> None: ...
    # The next token and the ticket of each token.
    def end(self, layers: _Numbers, /) -> tuple[_Numbers, _Numbers]: ...

class EngineArrival:
    request: int
    prompt: list[int]
    max_tokens: int
    salt: int | None
    adapter: int | None
    images: list[tuple[int, int, int]]
    priority: int
    is_random: bool
    streams: bool

class EngineVerdict:
    rule: str  # Empty if nothing failed.
    detail: str
    def fail_after(self, operations: int, rule: str, trouble: object, /) -> None: ...
    def note_unchecked_kernel(self, kernel: str, /) -> None: ...
    def packed(self) -> bytes: ...

def clean_json(file: bytes, /) -> bytes: ...
def image_symbol(image: int, offset: int, /) -> int: ...
def operation_noted() -> int: ...
def engine_domain(deployment: object, /) -> Domain: ...

# `on_error` turns what the engine raises into a rule, which may be empty, and a Trouble.
def serve_engine(
    started: object,
    history: bytes,
    declaration: str,
    fails_on_drafts: bool,
    on_error: Callable[[BaseException], tuple[str, object]],
    /,
) -> EngineVerdict: ...
