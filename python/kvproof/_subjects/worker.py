"""Runs a subject in another process, and starts it again when it crashes or hangs.

A server forks a worker for each start. Before a restart, it imports the slow libraries that the
last worker needed. It never touches the GPU itself, as a process that has cannot fork.
"""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from kvproof import _core
from kvproof._outcomes import Undecided
from kvproof._subjects.pickling import pickled
from kvproof._subjects.running import excerpt, printable
from kvproof._subjects.subject import Subject
from kvproof._subjects.trouble import Frame, Trouble, first_named

# Importing a subject may compile it.
MOST_IMPORT_SECONDS = 900
TURN_SECONDS = 0.05
MOST_SHOWN_FRAMES = 6

# What the server is asked to do with its worker.
START, END, END_WITH_STACK = b"+", b"-", b"!"


class Skip(NamedTuple):
    """Stands for pytest's exception, which cannot be pickled."""

    reason: str


def frames_in(log: str) -> list[Frame]:
    """Of what `faulthandler` wrote, the innermost first."""
    found = re.findall(r'^ *File "(.*)", line (\d+) in (.*)$', log, re.MULTILINE)
    return [Frame(file, int(line), function) for file, line, function in found]


def is_telling(line: str) -> bool:
    is_filler = line in ("", "COMPUTE-SANITIZER") or line.startswith("Extension modules:")
    return not is_filler and all(frame.is_the_subjects for frame in frames_in(line))


def log_excerpt(log: str) -> str:
    return excerpt("\n".join(filter(is_telling, (line.lstrip("= ") for line in log.splitlines()))))


def hang_of(timeout: float, call: str, log: str) -> Trouble:
    theirs = [frame for frame in frames_in(log) if frame.is_the_subjects]
    text = f"{call}it did not return within {timeout:g} s"
    text += "".join(
        map(str, theirs[: MOST_SHOWN_FRAMES - 1] + theirs[MOST_SHOWN_FRAMES - 1 :][-1:])
    )
    # A loop is caught on another of its lines each time.
    return Trouble(text, "hang", place=theirs[-1].short_name if theirs else "")


def crash_of(status: int, call: str, log: str) -> Trouble:
    how = f"exited with status {status}" if status >= 0 else str(signal.strsignal(-status))
    frames = frames_in(log)
    places = [f"{PurePath(one.file).name}:{one.line}" for one in frames if one.is_the_subjects]
    text = f"{call}its process ended: {how}\n  {log_excerpt(log)}".rstrip()
    return Trouble(text, how, first_named(frames), printable(places[0]) if places else "")


class Worker:
    """The other end is worker_server.py. search/worker.h says what the methods do."""

    def __init__(self, subject: Subject) -> None:
        try:
            self.payload = pickled(subject, subject.target)
        except Exception as error:
            raise TypeError(f"{subject.name} cannot be sent to a worker: {error}") from error
        self.folder = tempfile.TemporaryDirectory()
        self.log = Path(self.folder.name, "log")
        self.log.touch()
        self.log_start = 0
        self.whereabouts = _core.Whereabouts(os.fsencode(self.log.with_name("whereabouts")))
        self.crashes: set[str] = set()
        self.connection: Connection | None = None
        slow_imports: list[str] = [
            name for name in ("pytest", "torch", "triton") if name in sys.modules
        ]
        slow_imports.append("ml_dtypes")
        module = "kvproof._subjects.worker_server"
        command = [sys.executable, "-m", module, self.folder.name, *slow_imports]
        environment = subject.environment() | {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))
        }
        if subject.under_sanitizer:
            command = [*sanitizer_launcher(), f"--log-file={self.log}", *command]
        self.control, theirs = socket.socketpair()
        with theirs:
            self.server = subprocess.Popen(
                command, stdin=theirs.fileno(), env=environment, start_new_session=True
            )

    def call(self, request: bytes, timeout: float) -> Any:
        return self.exchange(self.connection or self.start(), request, timeout)

    def restart(self) -> str:
        self.stop(END)
        return log_excerpt(self.new_log())

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.server.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.server.wait()
        self.control.close()
        if self.connection is not None:
            self.connection.close()
        self.folder.cleanup()

    def start(self) -> Connection:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self.control, [START], [theirs.fileno()])
        self.connection = connection = Connection(ours.detach())
        problem = self.exchange(connection, self.payload, MOST_IMPORT_SECONDS)
        if problem is not None:
            raise RuntimeError(f"a worker cannot load the subject: {problem.text}")
        return connection

    def stop(self, how: bytes) -> int:
        """Returns the worker's exit status, or the negative of its signal."""
        with contextlib.suppress(ConnectionError), contextlib.ExitStack() as afterwards:
            if self.connection is not None:
                afterwards.callback(self.connection.close)
                self.connection = None
            self.control.send(how)
            if status := self.control.recv(16):
                return int(status)
        raise RuntimeError(f"the worker's server ended with status {self.server.wait()}")

    def new_log(self) -> str:
        with self.log.open("rb") as log:
            log.seek(self.log_start)
            text, self.log_start = log.read().decode(errors="replace"), log.tell()
        return text

    def is_answered(self, connection: Connection, timeout: float) -> bool:
        """It counts its own turns rather than the clock, so that a suspended machine is no hang."""
        beats, waited, imported = self.whereabouts.beats, 0.0, 0.0
        while not connection.poll(TURN_SECONDS):
            if self.whereabouts.is_importing:
                imported += TURN_SECONDS
            else:
                earlier, beats = beats, self.whereabouts.beats
                waited = waited + TURN_SECONDS if beats == earlier else 0
            if waited >= timeout or imported >= MOST_IMPORT_SECONDS:
                return False
        return True

    def call_words(self) -> str:
        return f"{self.whereabouts.call}(): " if self.whereabouts.call else ""

    def exchange(self, connection: Connection, message: bytes, timeout: float) -> Any:
        self.whereabouts.reset()
        try:
            connection.send(message)
            if not self.is_answered(connection, timeout):
                self.stop(END_WITH_STACK)
                return hang_of(timeout, self.call_words(), self.new_log())
            result = connection.recv()
        except (EOFError, ConnectionError):
            crash = crash_of(self.stop(END), self.call_words(), self.new_log())
            self.crashes.add(crash.words)
            return crash
        if isinstance(result, BaseException):
            raise result
        if isinstance(result, Skip):
            if "pytest" in sys.modules:
                sys.modules["pytest"].skip(result.reason)
            raise Undecided(f"it called pytest.skip: {result.reason}")
        return result


def sanitizer_launcher() -> list[str]:
    folders = [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    program = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if program is None:
        raise FileNotFoundError("compute-sanitizer is not on the PATH or under CUDA_HOME")
    flags = "--target-processes=all --padding=4096 --show-backtrace=device --report-api-errors=no"
    # Otherwise torch carves arrays out of large allocations, within which all is allowed.
    return [
        "env",
        "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
        program,
        *flags.split(),
        "--error-exitcode=1",
    ]
