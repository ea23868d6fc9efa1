"""The other end of worker.py. Its standard input is the control socket."""

import builtins
import contextlib
import faulthandler
import importlib
import os
import pickle
import resource
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from kvproof import _core
from kvproof._subjects.pickling import unpickled
from kvproof._subjects.trouble import is_skip, trouble_of
from kvproof._subjects.worker import END_WITH_STACK, Skip


@contextlib.contextmanager
def imports_untimed(whereabouts: _core.Whereabouts) -> Iterator[None]:
    """A factory may import its engine, which takes long and is no hang."""
    plain_import = builtins.__import__

    def noted_import(*arguments: Any, **options: Any) -> Any:
        was_importing, whereabouts.is_importing = whereabouts.is_importing, True
        try:
            return plain_import(*arguments, **options)
        finally:
            whereabouts.is_importing = was_importing

    builtins.__import__ = noted_import
    try:
        yield
    finally:
        if builtins.__import__ is noted_import:
            builtins.__import__ = plain_import


def portable(error: BaseException) -> object:
    if is_skip(error):
        return Skip(str(error))
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(trouble_of(error).text)


def answer_one(connection: Connection, answer: Callable[[bytes], bytes]) -> None:
    request = connection.recv()
    try:
        result: object = answer(request)
    except BaseException as error:  # The subject cannot be checked, or else it would be a failure.
        result = portable(error)
    sys.stdout.flush()
    connection.send(result)


def work(connection: Connection, folder: Path, slow_imports: list[str]) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(os.open(folder / "log", os.O_WRONLY | os.O_APPEND), all_threads=False)
    whereabouts = _core.Whereabouts(os.fsencode(folder / "whereabouts"))
    whereabouts.claim()
    try:
        subject = unpickled(connection.recv())
        subject.folder = folder
        subject.resolve()
        domain = subject.domain()
    except BaseException as error:
        connection.send(portable(error) if is_skip(error) else trouble_of(error))
        return
    connection.send(None)
    # The first request is to load the subject.
    with imports_untimed(whereabouts):
        answer_one(connection, domain.answer)
    noted: list[str] = []
    while True:
        if (used := [name for name in slow_imports if name in sys.modules]) != noted:
            (folder / "imports").write_text(" ".join(noted := used))
        answer_one(connection, domain.answer)


def abort(worker: int) -> None:
    """Gives it a second to write its stack."""
    os.kill(worker, signal.SIGABRT)
    for _ in range(200):
        if os.waitid(os.P_PID, worker, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            return
        time.sleep(0.005)


def serve(folder: Path, slow_imports: list[str]) -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    (folder / "imports").touch()
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        for name in (folder / "imports").read_text().split():
            importlib.import_module(name)
        worker = os.fork()
        if worker == 0:
            control.close()
            with contextlib.suppress(EOFError, ConnectionError):
                work(Connection(descriptors[0]), folder, slow_imports)
            os._exit(0)
        os.close(descriptors[0])
        # Also returns when the checking process dies, so that no worker outlives it.
        asked = control.recv(1)
        if asked == END_WITH_STACK:
            abort(worker)
        os.kill(worker, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        if asked:
            control.send(b"%d" % status)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2:])
    # The checking process has died, or else it would have ended this one.
    shutil.rmtree(sys.argv[1], ignore_errors=True)
