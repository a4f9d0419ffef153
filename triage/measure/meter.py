"""Counts the compiles of the recordings under way, and shows how many are left and how long they may take."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from triage.model.messages import CompileEnded
from triage.progress import Progress
from triage.wording import duration

_SECONDS = 0.2  # between two looks


@dataclass
class Count:
    """Of one recording."""

    ended: int = 0
    known: int = 0  # with those that are waiting
    is_whole: bool = False


class Meter:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._lock = threading.Lock()
        self._counts: dict[str, Count] = {}  # by variant
        self._expected = 0
        self._started = 0.0

    @contextlib.contextmanager
    def expecting(self, variants: int) -> Iterator[None]:
        """One subject is about to be recorded under so many. It will compile about as much under each."""
        self._expected = variants
        try:
            yield
        finally:
            self._expected = 0
            self._counts.clear()

    @contextlib.contextmanager
    def watching(self, variant: str, read: Callable[[], Sequence[CompileEnded]]) -> Iterator[None]:
        """Call `read` now and then, from another thread, for what the recording has reported so far."""
        count = Count()
        with self._lock:
            if not self._expected and all(each.is_whole for each in self._counts.values()):
                self._counts.clear()
            if not self._counts:
                self._started = time.monotonic()
            self._counts[variant] = count
        over = threading.Event()

        def watch() -> None:
            while not over.wait(_SECONDS):
                if _update(count, read()):
                    self._show()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
            _update(count, read())
            count.is_whole = True

    def _show(self) -> None:
        with self._lock:
            counts = list(self._counts.values())
        self._progress.status(describe(counts, self._expected, time.monotonic() - self._started))


def _update(count: Count, messages: Sequence[CompileEnded]) -> bool:
    """Whether it has grown."""
    before = count.ended
    count.ended = len({message.step for message in messages})
    count.known = count.ended + (messages[-1].waiting if messages else 0)
    return count.ended > before


def describe(counts: Sequence[Count], variants: int, seconds: float) -> str:
    """What a subject launches is known only when one recording has come to its end."""
    ended = sum(count.ended for count in counts)
    most = max(count.known for count in counts)
    left = most * max(variants - len(counts), 0)
    left += sum(most - count.ended for count in counts if not count.is_whole)
    if not left:
        return f"Compiling: {ended} done"
    bound = "about" if any(count.is_whole for count in counts) else "at least"
    return f"Compiling: {ended} of {bound} {ended + left}, {bound} {duration(seconds / ended * left)} left"
