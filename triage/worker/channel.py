"""The worker's end of its line to the parent.

A message is on disk when it is sent, so a crash loses only the last step. An interactive worker also rings
its parent by a byte on stdout, and reads requests from stdin.
"""

import contextlib
import json
import os
import pickle
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NoReturn, TypeVar

from triage.model.jobs import Start
from triage.model.messages import GaveUp, Message, Request, Step
from triage.model.results import Result
from triage.redaction.echoes import learn_match
from triage.worker.startup import triage_passes

START = "start.pickle"
MESSAGES = "messages.jsonl"
OUTPUT = "output.log"
CORES = "cores"  # the parent rewrites it as its other workers end
# Named pipes, between the parent and the guard of a job in a server's fork:
LIFELINE = "lifeline"
REPORT_AND_STREAMS = ("report", "stdout", "stderr")

Sent = TypeVar("Sent", bound=Message)


class Channel:
    def __init__(self, folder: Path) -> None:
        start: Start = pickle.loads((folder / START).read_bytes())
        if start.match:
            learn_match(start.match)
        sys.modules.setdefault("triage_passes", triage_passes).keep_notes_in(folder)
        self.started = time.monotonic()
        self.folder = folder
        self.job = start.job
        self.crashed = start.crashed
        self.test_seconds = start.test_seconds
        self._sent_earlier = start.sent
        self._messages = (folder / MESSAGES).open("a")
        self._requests: BinaryIO | None = None
        self._bell: int | None = None
        self._step: str | None = None
        if start.interactive:
            self._take_over_streams()

    def _take_over_streams(self) -> None:
        """The user's code must neither read a request nor fill a pipe that nobody drains."""
        sys.stdout.flush()
        self._requests = os.fdopen(os.dup(0), "rb")
        self._bell = os.dup(1)
        with Path(os.devnull).open() as nothing, (self.folder / OUTPUT).open("a") as output:
            os.dup2(nothing.fileno(), 0)
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)

    def close(self) -> None:
        """In a fork, which must not speak for this worker."""
        self._messages.close()
        if self._requests and self._bell is not None:
            self._requests.close()
            os.close(self._bell)

    def send(self, message: Message) -> None:
        self._messages.write(f"{type(message).__name__} {json.dumps(message, default=vars)}\n")
        self._messages.flush()
        if self._bell is not None:
            os.write(self._bell, b".")

    def ask(self, message: Message) -> Request:
        """Answer the last request, and wait for the next."""
        assert self._requests, "only an interactive worker gets requests"
        self.send(message)
        try:
            request: Request = pickle.load(self._requests)
        except EOFError:
            os._exit(0)
        os.ftruncate(2, 0)  # a crash is then explained by its own output alone
        return request

    def cores(self) -> int:
        """How many this worker may keep busy now."""
        try:
            share = int((self.folder / CORES).read_text())
        except (FileNotFoundError, ValueError):  # it gets no share, or that is being rewritten
            return 1
        return min(share, len(os.sched_getaffinity(0)))

    def sent_earlier(self, kind: type[Sent]) -> list[Sent]:
        """What this job reported before it was restarted, and need not do again."""
        return [message for message in self._sent_earlier if isinstance(message, kind)]

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Work that may kill the process. The parent then restarts the job, with `name` in `crashed`."""
        outer, self._step = self._step, name
        self.send(Step(name=name))
        sys.stderr.flush()
        saved = os.dup(2)
        with (self.folder / OUTPUT).open("ab") as output:
            output.truncate(0)
            os.dup2(output.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(saved, 2)
            os.close(saved)
            self._step = outer
            self.send(Step(name=outer))

    def give_up(self, step: str, result: Result) -> NoReturn:
        """End a process that a step has left unusable, as a GPU fault does. It counts as a crash."""
        self.send(GaveUp(step=step, result=result))
        os._exit(1)

    def output(self) -> str:
        """What the last step wrote to stderr, or what was printed since the last request."""
        sys.stderr.flush()
        return read_output(self.folder)


def own_caches(scratch: Path) -> dict[str, str]:
    """The variables that keep Triton's and Inductor's files in a probe's scratch folder."""
    return {
        "TRITON_HOME": str(scratch),
        "TRITON_CACHE_DIR": str(scratch / "triton-cache"),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor-cache"),
    }


def read_output(folder: Path) -> str:
    """Only the start of it: the cause stands before the compiler's long dumps."""
    with (folder / OUTPUT).open(errors="replace") as output:
        return output.read(1 << 20)
