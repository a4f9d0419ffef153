"""Notices a subject's child processes that use Triton. Their launches are not recorded."""

import os
import sys
from pathlib import Path

from triage.worker.startup.sitecustomize import IMPORTED
from triage.worker.subjects.gaps import leave_out


class Children:
    """Make it before the subject runs. A new Python notes its import by itself, and a fork its launch."""

    def __init__(self) -> None:
        self._pid = str(os.getpid())
        self._file = Path(str(sys.modules["sitecustomize"].__file__)).with_name(IMPORTED)
        self._earlier = len(self._noted())

    def note_launch(self) -> None:
        if str(os.getpid()) != self._pid:
            sys.modules["sitecustomize"].note(IMPORTED)

    def leave_out(self) -> None:
        if set(self._noted()[self._earlier :]) - {self._pid}:
            reason = (
                "it uses Triton, and only the main process is recorded. Do its work there, or use --script"
            )
            leave_out("a child process", reason)

    def _noted(self) -> list[str]:
        return self._file.read_text().split() if self._file.exists() else []
