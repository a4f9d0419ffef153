"""How a job reports: events that are on disk when they happen, so that a crash loses only the last step."""

import contextlib
import hashlib
import json
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from triage.signatures import signature

EVENTS = "events.jsonl"
STEP_LOG = "step.log"
DETAIL_CHARACTERS = 4000

Json = dict[str, Any]


class CannotProbe(BaseException):
    """The probe cannot go on, through no fault of the revision. A script's `except Exception` lets it by."""


def untestable(reason: str) -> Json:
    return {"outcome": "untestable", "signature": reason}


def failed(error: BaseException, stderr: str = "") -> Json:
    text = stderr + "".join(traceback.format_exception(error))
    return {"outcome": "fail", "signature": signature(text), "detail": text[-DETAIL_CHARACTERS:]}


def save_blob(folder: Path, content: bytes) -> str:
    name = hashlib.sha256(content).hexdigest()[:32]
    if not (folder / name).exists() or (folder / name).stat().st_size != len(content):
        (folder / name).write_bytes(content)
    return name


class Channel:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def emit(self, event: str, value: object) -> None:
        with (self.folder / EVENTS).open("a") as file:
            file.write(json.dumps({"event": event, "value": value}) + "\n")

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Work that may kill the process. The parent then learns `name` and what native code printed."""
        self.emit("step", name)
        sys.stderr.flush()
        saved = os.dup(2)
        with (self.folder / STEP_LOG).open("wb") as log:
            os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(saved, 2)
            os.close(saved)
            self.emit("step", None)

    def give_up(self, step: str, result: Json) -> NoReturn:
        """End a process that a step has left unusable, such as by a GPU fault. The parent starts another."""
        self.emit("gave_up", [step, result])
        os._exit(1)

    def step_log(self) -> str:
        return read_step_log(self.folder)


def read_step_log(folder: Path) -> str:
    """What the last step wrote to stderr. The cause stands before the compiler's long dumps."""
    with (folder / STEP_LOG).open(errors="replace") as log:
        return log.read(1 << 20)
