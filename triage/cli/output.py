"""Printing: results on stdout, everything else on stderr."""

import contextlib
import json
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import TextIO, cast

from rich.console import Console
from rich.status import Status
from rich.text import Text

from triage.progress import Progress
from triage.redaction.documents import hide_keys_in
from triage.redaction.echoes import hide_in_output
from triage.reports.text import plain

SCHEMA = 1
FOUND_EXIT_STATUS = 3
LOG_SECONDS = 20  # between two statuses, where stderr is no terminal


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(text: str = "", style: str | None = None) -> None:
    """A line of the result. With `--json`, call `print_json` instead."""
    console().print(plain(text), style=style)


def tell(text: str, style: str | None = None) -> None:
    """A message beside the result."""
    console(stderr=True).print(plain(text), style=style)


def print_json(result: Mapping[str, object]) -> None:
    sys.stdout.write(json.dumps(hide_keys_in({"schema": SCHEMA, **result}), indent=2, default=str) + "\n")


class _WithoutSecrets:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(hide_in_output(text))
        return len(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def hide_secrets_on_stderr() -> None:
    """Usage errors, warnings and tracebacks quote values too, and do not pass `tell`."""
    sys.stderr = cast(TextIO, _WithoutSecrets(sys.stderr))


class _Terminal:
    def __init__(self, status: Status) -> None:
        self._status = status

    def note(self, message: str) -> None:
        self._status.console.print(plain(message))

    def status(self, message: str) -> None:
        self._status.update(Text(plain(hide_in_output(message))))  # before it is cut to the line's width


class _Log:
    """A log cannot replace a line, so it gets the latest status now and then."""

    def __init__(self) -> None:
        self._latest = self._printed = ""

    def note(self, message: str) -> None:
        self._latest = self._printed  # that is over
        tell(message)

    def status(self, message: str) -> None:
        self._latest = message

    def print_until(self, over: threading.Event) -> None:
        while not over.wait(LOG_SECONDS):
            if self._latest != self._printed:
                self._printed = self._latest
                tell(self._printed)


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    screen = console(stderr=True)
    if screen.is_interactive:
        with screen.status("Starting") as status:
            yield _Terminal(status)
        return
    log, over = _Log(), threading.Event()
    printer = threading.Thread(target=log.print_until, args=(over,), daemon=True)
    printer.start()
    try:
        yield log
    finally:
        over.set()
        printer.join()
