"""What ten times the history, and ten times the trace, cost."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

# The longer run is stopped at so many times the shorter, which is twice the target.
MOST_TIMES = 30
SHORT_RUNS = 3
PROMPT_TOKENS, BLOCK_TOKENS, OPERATIONS_OF_A_REQUEST = 64, 16, 6
TRACE_BLOCKS = 32_000

Lines = Iterator[dict[str, Any]]


def growing_tree(operations: int, pool_operations: int) -> Lines:
    """Requests that share nothing, in a pool where `pool_operations` evict none of them."""
    blocks = 2 * pool_operations // OPERATIONS_OF_A_REQUEST * PROMPT_TOKENS // BLOCK_TOKENS
    config = {
        "block_tokens": BLOCK_TOKENS,
        "max_model_len": 4096,
        "max_requests": 4,
        "pools": [{"num_blocks": blocks, "stride_bytes": 256}],
        "groups": [{"name": "a", "kind": "full", "latent_bytes": 16}],
    }
    yield {"version": 1, "config": config}
    for request in range(operations // OPERATIONS_OF_A_REQUEST):
        tokens = [{"from": 100 * request, "count": PROMPT_TOKENS}]
        yield {"op": "create", "request": request, "prompt": tokens}
        yield {"op": "resume", "request": request}
        yield {"op": "resize", "request": request, "capacity_tokens": PROMPT_TOKENS}
        yield {"op": "step", "rows": [{"request": request, "tokens": tokens}]}
        yield {"op": "commit", "request": request, "length_tokens": PROMPT_TOKENS}
        yield {"op": "close", "request": request}


def repeated(trace: Path, times: int) -> Lines:
    """Each copy has ids of its own."""
    for copy in range(times):
        with trace.open() as lines:
            for request in map(json.loads, lines):
                yield request | {"hash_ids": [one + copy * 10**7 for one in request["hash_ids"]]}


def seconds_of(command: list[str], limit: float | None = None) -> float | None:
    """None if it was stopped at the limit."""
    print("running", *command, file=sys.stderr)
    start = time.perf_counter()
    # In a group of its own, since a replay has a worker. Waiting on a pipe needs no polling.
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as run:
        try:
            run.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if run.returncode is None:
                os.killpg(run.pid, signal.SIGKILL)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, command)
    return time.perf_counter() - start


def tenfold(command: list[str], lines: Callable[[int], Lines]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        once, ten_times = Path(folder, "once.jsonl"), Path(folder, "ten-times.jsonl")
        for times, file in ((1, once), (10, ten_times)):
            with file.open("w") as out:
                out.writelines(json.dumps(line) + "\n" for line in lines(times))
        short = statistics.median(seconds_of([*command, str(once)]) or 0 for _ in range(SHORT_RUNS))
        long = seconds_of([*command, str(ten_times)], MOST_TIMES * short)
    return {"seconds": short, "tenfold_seconds": long or MOST_TIMES * short, "stopped": not long}


def of_history(build: Path, operations: int) -> dict[str, Any]:
    """The shorter history is the first tenth of the longer."""
    command = [str(build / "kvproof"), "replay", "--backend", "cpu"]
    return tenfold(command, lambda times: growing_tree(times * operations, 10 * operations))


def of_trace(build: Path, trace: Path) -> dict[str, Any]:
    command = [str(build / "kvproof"), "trace", "--num-blocks", str(TRACE_BLOCKS)]
    return tenfold(command, lambda times: repeated(trace, times))
