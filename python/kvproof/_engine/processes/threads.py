"""Makes the threads that an engine starts into tasks, and its locks into what those wait on."""

import _threading_local
import queue
import selectors
import threading
import time
from typing import Any

import greenlet

from kvproof._engine.processes.tasks import Task, here, wait_until


class Lock:
    """All else in `threading` and `queue` waits on one of these."""

    def __init__(self) -> None:
        self._is_held = False

    def acquire(self, blocking: bool = True, timeout: float | None = -1) -> bool:
        if self._is_held:
            seconds = None if timeout is None or timeout < 0 else timeout
            if not blocking or not wait_until(lambda: not self._is_held, seconds):
                return False
        self._is_held = True
        return True

    def release(self, *_: object) -> None:
        if not self._is_held:
            raise RuntimeError("release unlocked lock")
        self._is_held = False

    def locked(self) -> bool:
        return self._is_held

    def _at_fork_reinit(self) -> None:
        self._is_held = False

    __enter__, __exit__ = acquire, release


def _start(thread: Any) -> None:
    thread._task = Task(thread.run, here.process, is_helper=True)
    thread._task.thread, thread._ident = thread, id(thread._task)
    thread._started.set()


def _is_alive(thread: Any) -> bool:
    return hasattr(thread, "_task") and not thread._task.dead


def _current_thread() -> Any:
    task = greenlet.getcurrent()
    if not isinstance(task, Task):
        return threading.main_thread()
    if not hasattr(task, "thread"):
        task.thread = threading.Thread(name="MainThread", daemon=False)
    return task.thread


def _wait_in_selectors() -> None:
    """That is where an event loop waits."""
    kind: Any = selectors.DefaultSelector
    look = kind.select

    def select(selector: Any, timeout: float | None = None) -> Any:
        if not isinstance(greenlet.getcurrent(), Task):
            return look(selector, timeout)
        wait_until(lambda: look(selector, 0), timeout)
        return look(selector, 0)

    kind.select = select


def install() -> None:
    """Before the engine is imported."""
    main_ident = threading.get_ident()

    def get_ident() -> int:
        task = greenlet.getcurrent()
        return id(task) if isinstance(task, Task) else main_ident

    vars(threading).update(
        Lock=Lock,
        _allocate_lock=Lock,
        _CRLock=None,
        get_ident=get_ident,
        current_thread=_current_thread,
        local=_threading_local.local,
    )
    vars(_threading_local)["current_thread"] = _current_thread
    vars(queue)["SimpleQueue"] = vars(queue)["_PySimpleQueue"]
    thread: Any = threading.Thread
    thread.start, thread.is_alive = _start, _is_alive
    thread.join = lambda own, timeout=None: wait_until(lambda: not own.is_alive(), timeout)
    vars(time)["sleep"] = lambda seconds: wait_until(lambda: False, max(seconds, 1e-6))
    _wait_in_selectors()
