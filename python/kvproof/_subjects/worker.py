"""Runs a subject in another process, and starts it again when it crashes or hangs.

A server imports the slow libraries once and forks a worker for each start. It never touches the GPU
itself, as a process that has cannot fork.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from kvproof._subjects.pickling import pickled
from kvproof._subjects.running import Trouble, excerpt, name_of, seconds

In = TypeVar("In")
Out = TypeVar("Out")

# Loading a subject may compile it.
MOST_LOAD_SECONDS = 900


class Worker:
    def __init__(self, payload: bytes, timeout: float, under_sanitizer: bool, log: Path) -> None:
        self.payload = payload
        self.timeout = timeout
        self.log = log
        self.log_start = 0
        self.connection: Connection | None = None
        log.touch()
        slow_imports = [name for name in ("torch", "triton") if name in sys.modules]
        command = [sys.executable, "-m", "kvproof._subjects.worker_server", str(log), *slow_imports]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        if under_sanitizer:
            command = [*sanitizer_command(log), *command]
            # Otherwise torch carves arrays out of large allocations, within which all is allowed.
            environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
        self.control, theirs = socket.socketpair()
        with theirs:
            self.server = subprocess.Popen(
                command, stdin=theirs.fileno(), env=environment, start_new_session=True
            )

    def start(self) -> Connection:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self.control, [b"+"], [theirs.fileno()])
        self.connection = connection = Connection(ours.detach())
        problem = self.exchange(connection, self.payload, MOST_LOAD_SECONDS)
        if problem is not None:
            raise RuntimeError(f"a worker cannot load the subject: {problem.text}")
        return connection

    def stop(self) -> int:
        """Returns the worker's exit status, or the negative of its signal."""
        if self.connection is not None:
            self.connection.close()
            self.connection = None
        with contextlib.suppress(ConnectionError):
            self.control.send(b"-")
            if status := self.control.recv(16):
                return int(status)
        raise RuntimeError(f"the worker's server ended with status {self.server.wait()}")

    def new_log(self) -> str:
        with self.log.open("rb") as log:
            log.seek(self.log_start)
            text, self.log_start = log.read().decode(errors="replace"), log.tell()
        lines = [line.lstrip("= ") for line in text.splitlines()]
        return excerpt("\n".join(line for line in lines if line not in ("", "COMPUTE-SANITIZER")))

    def exchange(self, connection: Connection, message: object, timeout: float) -> Any:
        try:
            connection.send(message)
            if not connection.poll(timeout):
                self.stop()
                return Trouble(f"it did not return within {timeout:g} s")
            return connection.recv()
        except (EOFError, ConnectionError):
            status = self.stop()
        how = f"exited with status {status}" if status >= 0 else signal.strsignal(-status)
        return Trouble(f"its process ended: {how}", is_fatal=True)

    def run(self, argument: object) -> Any:
        result = self.exchange(self.connection or self.start(), argument, self.timeout)
        if isinstance(result, BaseException):
            raise result
        if not (isinstance(result, Trouble) and result.is_fatal):
            return result
        if self.connection is not None:
            self.stop()
        return Trouble(f"{result.text}\n    {self.new_log()}".rstrip())

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.server.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.server.wait()
        self.control.close()
        if self.connection is not None:
            self.connection.close()


def sanitizer_command(log: Path) -> list[str]:
    folders = [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    program = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if program is None:
        raise FileNotFoundError("compute-sanitizer is not on the PATH or under CUDA_HOME")
    flags = "--target-processes=all --padding=4096 --show-backtrace=device --report-api-errors=no"
    return [program, *flags.split(), f"--log-file={log}"]


@contextlib.contextmanager
def runner(
    function: Callable[[In], Out],
    subject: object,
    timeout: float | None,
    under_sanitizer: bool = False,
) -> Iterator[Callable[[In], Out | Trouble]]:
    """The function itself without a time-out, and otherwise one that runs it in a worker."""
    if timeout is None:
        yield function
        return
    timeout = seconds("timeout", timeout)
    try:
        payload = pickled(function, subject)
    except Exception as error:
        raise TypeError(f"{name_of(subject)} cannot be sent to a worker: {error}") from error
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(
            Worker(payload, timeout, under_sanitizer, Path(folder, "log"))
        ) as worker,
    ):
        yield worker.run
