"""A worker's end of a conversation with its parent, and its turns on a GPU that other workers share."""

import fcntl
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from triage.worker.channel import Channel, Json

LOG = "output.log"
MARK = "\x1etriage "  # tells a reply from whatever Python printed while it started


class Link:
    """Takes over stdin and stdout, so that the user's code can neither read requests nor spoil replies."""

    def __init__(self, channel: Channel) -> None:
        sys.stdout.flush()
        self._requests, self._replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
        self._log = channel.folder / LOG
        with Path(os.devnull).open() as nothing, self._log.open("a") as log:
            os.dup2(nothing.fileno(), 0)
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)

    def tell(self, reply: Json) -> None:
        self._replies.write(f"\n{MARK}{json.dumps(reply)}\n")
        self._replies.flush()

    def ask(self, reply: Json) -> Json:
        """Give the answer to the last request, and wait for the next."""
        self.tell(reply)
        line = self._requests.readline()
        if not line:
            os._exit(0)
        os.ftruncate(2, 0)  # a crash is then explained by its own output alone
        return dict(json.loads(line))

    def log(self) -> str:
        """What was printed since the last request."""
        sys.stderr.flush()
        with self._log.open(errors="replace") as log:
            return log.read(1 << 20)


class Turns:
    """Workers compile side by side, but an autotuner that shared the GPU would choose by noise."""

    def __init__(self, path: str, synchronize: Callable[[], object]) -> None:
        self._file, self._synchronize = os.open(path, os.O_CREAT | os.O_RDWR, 0o600), synchronize
        self._held = False
        self.waited = 0.0  # seconds, so that compile times can leave them out

    @contextmanager
    def alone(self) -> Iterator[None]:
        if self._held:
            yield
            return
        started = time.monotonic()
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._held, self.waited = True, self.waited + time.monotonic() - started
        try:
            yield
            self._synchronize()
        finally:
            self._held = False
            fcntl.flock(self._file, fcntl.LOCK_UN)
