"""Work in forks of a worker, which need no imports of their own, and may crash without ending it."""

import contextlib
import gc
import os
import pickle
import selectors
import sys
import warnings
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


def fork() -> int:
    """As `os.fork`."""
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about threads: those of torch and MLIR are idle between their calls
        child = os.fork()
    if not child:
        gc.freeze()  # freeing an MLIR context would wait for threads that the fork lacks
    return child


class Fork(Generic[Value]):
    """One call of `work`, which starts at once."""

    def __init__(self, work: Callable[[], Value]) -> None:
        self.status = 0  # once it has ended: its exit status, or minus a signal's number
        self._pipe, writing = os.pipe()
        try:
            self._pid = fork()
        except OSError:
            os.close(self._pipe)
            os.close(writing)
            raise
        if self._pid:
            os.close(writing)
            return
        try:
            with os.fdopen(writing, "wb") as answer:
                pickle.dump(work(), answer)
            os._exit(0)
        finally:
            os._exit(1)

    def fileno(self) -> int:
        """It can be read once the work is done."""
        return self._pipe

    def result(self) -> Value | None:
        """Wait for it. None if the work raised, or ended the fork."""
        with os.fdopen(self._pipe, "rb") as answer:
            content = answer.read()
        with contextlib.suppress(ChildProcessError):  # a script may ignore SIGCHLD, or wait for any child
            self.status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        if self.status or not content:
            return None
        value: Value = pickle.loads(content)
        return value


class Forks(Generic[Value]):
    """Named pieces of work, at most `processes()` at a time. They start only during a call here."""

    def __init__(self, processes: Callable[[], int], on_done: Callable[[str], None]) -> None:
        self._processes = processes
        self._on_done = on_done
        self._waiting: dict[str, Callable[[], Value]] = {}
        self._running: dict[str, Fork[Value]] = {}
        self._results: dict[str, Value | None] = {}

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def unfinished(self) -> list[str]:
        return [*self._running, *self._waiting]

    def add(self, name: str, work: Callable[[], Value]) -> None:
        self._waiting[name] = work
        self._start_some()

    def take(self, name: str) -> Value | None:
        """Wait for that work. None if it was never added, or failed."""
        while name in self._running or name in self._waiting:
            self.collect()
        return self._results.pop(name, None)

    def _start_some(self) -> None:
        while self._waiting and len(self._running) < self._processes():
            name = next(iter(self._waiting))
            with contextlib.suppress(OSError):  # as at a limit on processes. The work counts as failed.
                self._running[name] = Fork(self._waiting.pop(name))

    def collect(self) -> None:
        """Wait until some work has ended, and start more."""
        with selectors.DefaultSelector() as selector:
            for name, each in self._running.items():
                selector.register(each, selectors.EVENT_READ, name)
            ended = [key.data for key, _ in selector.select()]
        for name in ended:
            self._results[name] = self._running.pop(name).result()
            self._on_done(name)
        self._start_some()
