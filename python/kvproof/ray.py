"""Runs the shards of a campaign on a Ray cluster, and merges them.

Flags that are not listed go to each shard's `kvproof check`. A shard whose worker is lost starts
again on another. Every node needs kvproof, and whatever --subject imports.
"""

import argparse
import asyncio
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

__all__: list[str] = []

Files = dict[str, bytes]  # By their paths within a folder.
BAD_INPUT, UNDECIDED = 2, 3


@dataclass
class Returned:
    status: int
    notes: str
    files: Files


def read_files(folder: Path, pattern: str) -> Files:
    found = (file for file in folder.rglob(pattern) if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in found}


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


class Stop:
    """Tells shards to end early. One that Ray cancels would return no report."""

    def __init__(self) -> None:
        self.event = asyncio.Event()

    async def set(self) -> None:
        self.event.set()

    async def wait(self) -> None:
        await self.event.wait()


def run_shard(flags: list[str], corpus: Files | None, stop: Any) -> Returned:
    # Waiting with ray.wait would lend this shard's cores to another.
    stopped: Future[None] = stop.wait.remote().future()
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile() as log:
        folder = Path(name)
        # setpriv keeps the shard from outliving a worker that is killed.
        command = ["setpriv", "--pdeathsig", "KILL", sys.executable, "-m", "kvproof", "check"]
        command += [*flags, "--out", str(folder / "out")]
        if corpus is not None:
            write_files(folder / "corpus", corpus)
            command += ["--corpus", str(folder / "corpus")]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log) as shard:
            stopped.add_done_callback(lambda done: None if done.exception() else shard.terminate())
        files = read_files(folder, "*")
        for known in corpus or ():
            del files[f"corpus/{known}"]
        log.seek(max(log.seek(0, 2) - 2000, 0))
        return Returned(shard.returncode, log.read().decode(errors="replace"), files)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        "python -m kvproof.ray",
        description=__doc__,
        epilog="Example: python -m kvproof.ray --shards 16 --jobs 8 --time 1h --corpus corpus",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--shards", type=positive, required=True, metavar="N")
    add("--address", default="auto", help="of a running cluster (default: as Ray finds it)")
    add("--jobs", type=positive, default=1, metavar="N", help="cores for each shard (default: 1)")
    add("--num-gpus", type=float, default=0, metavar="N", help="for each shard (default: 0)")
    add("--seed", default=str(secrets.randbits(32)), metavar="N", help="(default: random)")
    add("--corpus", metavar="DIR", help="here; each shard gets a copy, and its news come back")
    add("--out", default="failures", metavar="DIR", help="as for `kvproof merge`")
    add("--junit", metavar="FILE", help="likewise")
    add("--known", metavar="FILE", help="likewise")
    add("--json", action="store_true", help="likewise")
    return parser.parse_known_args()


def note(text: str) -> None:
    print(f"kvproof: {text}", file=sys.stderr, flush=True)


def gather(arguments: argparse.Namespace, check_flags: list[str], folder: Path) -> bool:
    """Puts what each shard returns in the folder. If one has bad input, stops all and says so."""
    is_stopping = threading.Event()
    had_bad_input = False
    for kind in (signal.SIGINT, signal.SIGTERM):
        signal.signal(kind, lambda *_: is_stopping.set())
    stop = ray.remote(Stop).options(num_cpus=0, max_restarts=-1, max_task_retries=-1).remote()
    stored = read_files(Path(arguments.corpus), "*.jsonl") if arguments.corpus else None
    corpus = ray.put(stored)
    task = ray.remote(run_shard).options(num_cpus=arguments.jobs, num_gpus=arguments.num_gpus)
    flags = [*check_flags, "--seed", arguments.seed, "--jobs", str(arguments.jobs)]
    pending = {
        task.remote([*flags, "--shard", f"{number}/{arguments.shards}"], corpus, stop): number
        for number in range(arguments.shards)
    }
    while pending:
        if is_stopping.is_set():
            stop.set.remote()
        for done in ray.wait(list(pending), timeout=1)[0]:
            number = pending.pop(done)
            try:
                returned: Returned = ray.get(done)
            except ray.exceptions.RayError as error:
                note(f"shard {number} is lost: {error}")
                continue
            write_files(folder / str(number), returned.files)
            note(f"shard {number} ended with status {returned.status}")
            if returned.status not in (0, 1):
                print(returned.notes, end="", file=sys.stderr)
            if returned.status == BAD_INPUT:
                had_bad_input = True
                is_stopping.set()
    return had_bad_input


def has_good_outputs(arguments: argparse.Namespace) -> bool:
    """Better to learn now than after the night that `merge` would refuse its flags."""
    for flag, is_folder in (("corpus", True), ("out", True), ("junit", False)):
        path = getattr(arguments, flag)
        if path and Path(path).exists() and Path(path).is_dir() != is_folder:
            note(f"--{flag}: {path} is {'not ' * is_folder}a folder")
            return False
    if not arguments.known:
        return True
    trial = ["check", "--backend", "cpu", "--histories", "1", "--known", arguments.known]
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "kvproof", *trial, "--out", out]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == BAD_INPUT:
        print(done.stderr, end="", file=sys.stderr)
    return done.returncode != BAD_INPUT


def merge(arguments: argparse.Namespace, folder: Path) -> int:
    if not any(folder.glob("*/out/report*.json")):
        note("no shard has returned a report")
        return UNDECIDED
    command = [sys.executable, "-m", "kvproof", "merge", str(folder)]
    for flag in ("corpus", "out", "junit", "known"):
        if value := getattr(arguments, flag):
            command += [f"--{flag}", value]
    return subprocess.call([*command, *["--json"] * arguments.json])


def main() -> int:
    arguments, check_flags = parse_arguments()
    if not has_good_outputs(arguments):
        return BAD_INPUT
    sys.stdout = sys.stderr  # Ray prints its warnings there, and the report is a child's.
    try:
        ray.init(address=arguments.address, log_to_driver=False)
    except ConnectionError as error:
        note(f"no Ray cluster answers: {error}")
        return UNDECIDED
    note(f"checking in {arguments.shards} shards, seed {arguments.seed}")
    folder = Path(tempfile.mkdtemp(prefix="kvproof-shards-"))
    had_bad_input = gather(arguments, check_flags, folder)
    status = merge(arguments, folder)
    if status in (0, 1) or not any(folder.iterdir()):
        shutil.rmtree(folder)
    else:
        note(f"what the shards returned is kept in {folder}")
    return BAD_INPUT if had_bad_input else status


if __name__ == "__main__":
    sys.exit(main())
