"""The one way to run a probe or a build: limited in time, memory and output, leaving no process behind."""

import contextlib
import math
import os
import re
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal, TypeVar

from triage.errors import TriageError

KEPT_OUTPUT_BYTES = 256 << 10
MAX_LOG_BYTES = 64 << 20
TOKEN_VARIABLES = (
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "TRIAGE_GITHUB_TOKEN",
)

_GUARD = Path(__file__).with_name("guard.py")
_LOOK_SECONDS = 0.1  # between two looks at whether the work is cancelled
_cancelled = threading.Event()
_thread = threading.local()

Item = TypeVar("Item")
Result = TypeVar("Result")


class Cancelled(TriageError):
    """The command was stopped from outside, so its ending says nothing about what it tested."""


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)  # added to the inherited variables
    cwd: Path | None = None
    timeout: float | None = None
    memory_bytes: int | None = None  # resident, over all its processes
    log: Path | None = None  # both streams are appended here
    needs_gpu: bool = False
    is_build: bool = False
    keep: str | None = None  # a pattern: its first match is kept, even from the middle of a long stream


@dataclass(frozen=True)
class Completed:
    returncode: int  # minus the signal's number after a signal
    stdout: str
    stderr: str
    seconds: float
    exceeded: Literal["timeout", "memory"] | None = None

    @property
    def ok(self) -> bool:
        return self.returncode == 0


class _Capture:
    """The start and the end of a stream of any length."""

    def __init__(self, keep: str | None) -> None:
        self._head, self._tail, self._cut = bytearray(), bytearray(), False
        self._keep, self._kept = keep, ""

    def add(self, chunk: bytes) -> None:
        room = KEPT_OUTPUT_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        if len(self._tail) > 2 * KEPT_OUTPUT_BYTES:
            self._drop()

    def _drop(self) -> None:
        if self._keep and not self._kept:
            text = (self._tail if self._cut else self._head + self._tail).decode("utf-8", "replace")
            if found := re.search(self._keep, text, re.MULTILINE):
                start = text.rfind("\n", 0, found.start()) + 1
                lines = text[start : found.end()] + text[found.end() :].partition("\n")[0]
                self._kept = f"{lines}\n[...]\n"
        del self._tail[:-KEPT_OUTPUT_BYTES]
        self._cut = True

    def text(self) -> str:
        if len(self._tail) > KEPT_OUTPUT_BYTES:
            self._drop()
        middle = f"\n[...]\n{self._kept}".encode() if self._cut else b""
        return (self._head + middle + self._tail).decode("utf-8", "replace")


def child_environment(extra: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in TOKEN_VARIABLES}
    return inherited | dict(extra)


@contextlib.contextmanager
def start(command: Command, stdin: int = subprocess.DEVNULL) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    """Start `command` under its guard. Yields the guard and its report pipe; leaving ends the command."""
    lifeline, held = os.pipe()
    report, reported = os.pipe()
    limits = [str(command.timeout or "inf"), str(command.memory_bytes or 0)]
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, report)
        try:
            guard = subprocess.Popen(
                [sys.executable, "-IS", _GUARD, str(lifeline), str(reported), *limits, *command.arguments],
                env=child_environment(command.env),
                cwd=command.cwd,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=(lifeline, reported),
                start_new_session=True,
            )
            stack.enter_context(guard)
        finally:
            stack.callback(os.close, held)
            os.close(lifeline)
            os.close(reported)
        yield guard, report


def run(command: Command) -> Completed:
    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(command.log.open("ab", buffering=0)) if command.log else None
        guard, report = stack.enter_context(start(command))
        assert guard.stdout and guard.stderr
        stdout, stderr = drain(guard.stdout.fileno(), guard.stderr.fileno(), command.keep, log)
        return ending(command, report, stdout, stderr, time.monotonic() - started)


def ending(command: Command, report: int, stdout: str, stderr: str, seconds: float = 0) -> Completed:
    """Read from the guard's `report` pipe how a command has ended."""
    reason, _, code = os.read(report, 64).decode().partition(" ")
    if reason in ("", "cancelled"):
        raise Cancelled(f"{command.arguments[0]} was stopped from outside. Run the same command to go on.")
    limits: dict[str, Literal["timeout", "memory"]] = {"timeout": "timeout", "memory": "memory"}
    return Completed(int(code), stdout, stderr, seconds, limits.get(reason))


def drain(
    out: int, errors: int, keep: str | None, log: IO[bytes] | None = None, stop: threading.Event = _cancelled
) -> tuple[str, str]:
    """Read a command's two streams to their ends. Raises `Cancelled` once `stop` is set."""
    stdout, stderr = _Capture(keep), _Capture(keep)
    with selectors.DefaultSelector() as selector:
        selector.register(out, selectors.EVENT_READ, stdout)
        selector.register(errors, selectors.EVENT_READ, stderr)
        while selector.get_map():
            if _cancelled.is_set() or stop.is_set():
                raise Cancelled("Stopped.")
            for key, _ in selector.select(_LOOK_SECONDS):
                chunk = os.read(key.fd, 1 << 16)
                if not chunk:
                    selector.unregister(key.fileobj)
                key.data.add(chunk)
                if log and log.tell() < MAX_LOG_BYTES:
                    log.write(chunk)
    return stdout.text(), stderr.text()


def pause(seconds: float) -> None:
    """Sleep, unless `in_parallel` is ending its work."""
    if _cancelled.wait(seconds):
        raise Cancelled("Stopped.")


def wait_for_input(pipe: int, seconds: float) -> bool:
    """Whether it can be read within that time. Raises `Cancelled` if `in_parallel` is ending its work."""
    deadline = time.monotonic() + seconds
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while not selector.select(min(deadline - time.monotonic(), _LOOK_SECONDS)):
            pause(0)
            if time.monotonic() >= deadline:
                return False
    return True


def most_of_memory() -> int:
    """Of the machine's, or of the container's if that has less."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with contextlib.suppress(OSError, ValueError):  # without a limit it holds "max"
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory * 3 // 4


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class _Pool:
    threads: int
    unfinished: int


def sharing(jobs: int) -> Callable[[], int]:
    """What gives this thread's part of `jobs`. It grows as the other work of `in_parallel` ends."""
    pools = _pools_around()
    return lambda: math.ceil(jobs / math.prod(max(min(each.threads, each.unfinished), 1) for each in pools))


def _pools_around() -> list[_Pool]:
    pools: list[_Pool] = getattr(_thread, "pools", [])
    return pools


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item], jobs: int) -> list[Result]:
    """`work` on each item, in threads; results in order. An error or Ctrl-C ends the running commands."""
    items = list(items)
    own = _Pool(max(jobs, 1), len(items))
    around = [*_pools_around(), own]
    pool = ThreadPoolExecutor(own.threads, initializer=setattr, initargs=(_thread, "pools", around))
    try:
        futures = [pool.submit(work, item) for item in items]
        for future in as_completed(futures):
            future.result()
            own.unfinished -= 1
        return [future.result() for future in futures]
    except BaseException:
        _cancelled.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        if threading.current_thread() is threading.main_thread():
            _cancelled.clear()
