"""Processes that begin as a copy of this one, and end with it."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

T = TypeVar("T")

PR_SET_PDEATHSIG = 1


class Ended(Exception):
    """Its argument is the process's exit status, or the negative of its signal."""


class Fork:
    """Runs `serve`, whose argument leads back here."""

    def __init__(
        self, serve: Callable[[Connection], None], last_signal: int = signal.SIGKILL
    ) -> None:
        self.connection, theirs = Pipe()
        sys.stdout.flush()
        sys.stderr.flush()
        self.process = os.fork()
        if self.process == 0:
            try:
                ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, last_signal)
                self.connection.close()
                serve(theirs)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            finally:
                os._exit(0)
        theirs.close()

    def receive(self) -> Any:
        """Raises what `send_result` caught, or Ended."""
        try:
            result = self.connection.recv()
        except (EOFError, ConnectionError):
            raise Ended(self.end()) from None
        if isinstance(result, BaseException):
            raise result
        return result

    def end(self) -> int:
        self.connection.close()
        if self.process == 0:
            return 0
        process, self.process = self.process, 0
        os.kill(process, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


def never_collect() -> None:
    """A collection would copy every page that it looks at, and a fork does not live long."""
    gc.disable()
    vars(gc).update(collect=lambda *_: 0, enable=lambda: None)


def send_result(connection: Connection, work: Callable[[], object]) -> None:
    try:
        result = work()
    except Exception as error:
        try:
            result = pickle.loads(pickle.dumps(error))
        except Exception:
            result = RuntimeError(f"{type(error).__name__}: {error}")
    sys.stdout.flush()
    connection.send(result)


def in_a_fork(work: Callable[[], T]) -> T:
    """So it changes nothing here."""
    # If it hangs, and this process is ended for that, it leaves its stack in the log.
    fork = Fork(lambda connection: send_result(connection, work), signal.SIGABRT)
    try:
        result: T = fork.receive()
    finally:
        fork.end()
    return result
