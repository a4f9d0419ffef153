"""Printing: results on stdout, everything else on stderr."""

import contextlib
import json
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from rich.console import Console
from rich.status import Status
from rich.text import Text

from triage.errors import BadInput
from triage.files import is_stream
from triage.progress import Progress
from triage.reports.text import plain

SCHEMA = 1
FOUND_EXIT_STATUS = 3
_INPUT_SUFFIXES = (".py", ".sh", ".toml", ".whl", ".j2")


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(text: str = "", style: str | None = None) -> None:
    """A line of the result. With `--json`, call `print_json` instead."""
    console().print(plain(text), style=style)


def say_more(total: int, shown: int) -> None:
    """Ends a list that was cut short."""
    if total > shown:
        say(f"  and {total - shown} more in the report")


def say_how_to_time(bundle: Path, target: str) -> None:
    say(f"To time it, on a {target} GPU: triage replay {shlex.quote(str(bundle))}")


def tell(text: str, style: str | None = None) -> None:
    """A message beside the result."""
    console(stderr=True).print(plain(text), style=style)


def print_json(result: Mapping[str, object]) -> None:
    sys.stdout.write(json.dumps({"schema": SCHEMA, **result}, indent=2, default=str) + "\n")


def check_output_file(path: Path | None, flag: str) -> None:
    """Refuse a path that cannot be written, before the work and not after it."""
    if path is None:
        return
    if path.is_dir():
        raise BadInput(f"{flag} {path} is a folder. Name a file.")
    if path.is_file() and path.suffix in _INPUT_SUFFIXES:
        raise BadInput(f"{flag} would replace {path}, which looks like an input. Name another path.")
    if is_stream(path):
        return
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not nearest.is_dir():
        raise BadInput(f"{flag} {path} cannot be written: {nearest} is a file. Name another path.")
    if not os.access(nearest, os.W_OK):
        raise BadInput(f"{flag} {path} cannot be written: {nearest} is read-only. Name another path.")


class _Terminal:
    def __init__(self, status: Status) -> None:
        self._status = status

    def note(self, message: str) -> None:
        self._status.console.print(plain(message))

    def status(self, message: str) -> None:
        self._status.update(Text(plain(message)))


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    with console(stderr=True).status("Starting") as status:
        yield _Terminal(status)
