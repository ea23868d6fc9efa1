"""The other end of _worker.py. Its standard input is the control socket."""

import contextlib
import faulthandler
import importlib
import os
import resource
import signal
import socket
import sys
from multiprocessing.connection import Connection

from kvproof._subjects.pickling import unpickled
from kvproof._subjects.running import trouble_of


def work(connection: Connection, log: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(os.open(log, os.O_WRONLY | os.O_APPEND), all_threads=False)
    try:
        function = unpickled(connection.recv())
    except BaseException as error:
        connection.send(trouble_of(error))
        return
    connection.send(None)
    while True:
        argument = connection.recv()
        try:
            result = function(argument)
        except Exception as error:  # Ours, since the subject's become a Trouble.
            result = error
        sys.stdout.flush()
        connection.send(result)


def serve(log: str, slow_imports: list[str]) -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for name in slow_imports:
        importlib.import_module(name)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        worker = os.fork()
        if worker == 0:
            control.close()
            with contextlib.suppress(EOFError, ConnectionError):
                work(Connection(descriptors[0]), log)
            os._exit(0)
        os.close(descriptors[0])
        # Also returns when the checking process dies, so that no worker outlives it.
        is_asked = control.recv(1)
        os.kill(worker, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        if is_asked:
            control.send(b"%d" % status)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2:])
