"""One submitted job, as its run sees it. It raises `Lost` rather than give a result that may be false."""

import os
import re
import time
from pathlib import Path
from typing import Any

from triage import process
from triage.errors import BadInput
from triage.executors.slurm import node
from triage.executors.slurm.claims import Claim
from triage.executors.slurm.queue import FORGOTTEN, Queue, Status, last_lines
from triage.progress import Progress

_LONG_WAIT_SECONDS = 30
_LATE_FILE_SECONDS = 60  # the longest that NFS, by default, trusts what it knows of a folder
# Slurm accepts some jobs that it will never start.
_HOPELESS = re.compile(
    r"Partition(Config|TimeLimit)|BadConstraints|Invalid\w+|\w+NotAllowed|\w*Max\w+Per(Job|Node)\w*|MaxMemPerLimit"
)


class Lost(Exception):
    def __init__(self, message: str, state: str = "", unfit_node: str | None = None) -> None:
        super().__init__(message)
        self.state, self.unfit_node = state, unfit_node


class Job:
    def __init__(self, own: Claim, id_: str, queue: Queue, poll: float, progress: Progress) -> None:
        self.id = id_
        self._claim, self._queue, self._poll, self._progress = own, queue, poll, progress
        self._submitted = time.monotonic()
        self._requests = 0
        self._node: str | None = None
        self._told_of_wait = False

    def start(self) -> node.Started:
        started: node.Started = self._receive(node.STARTED)
        self._node = started.node
        return started

    def run(self, command: process.Command) -> process.Completed:
        number = self._send(node.Request(command, _paths(command)))
        done: process.Completed = self._receive(f"result-{number}")
        # Slurm changes a job's state before it sends a signal, so this shows if the failure was its doing.
        if not done.ok and self._next_status().state not in ("RUNNING", "SUSPENDED"):
            raise self._loss(self._last_status())
        return done

    def finish(self, accepted: tuple[str, ...]) -> None:
        """Only now do the job's results count: Slurm tells of some faults only in the last state."""
        self._send(None)
        status = self._last_status()
        if status.state not in (*accepted, FORGOTTEN) or self._ending(status) != node.Ended():
            raise self._loss(status)

    def _send(self, request: node.Request | None) -> int:
        node.send(self._claim.folder / f"request-{self._requests}", request)
        self._requests += 1
        return self._requests - 1

    def _receive(self, name: str) -> Any:
        path, since = self._claim.folder / name, time.monotonic()
        while not node.has_arrived(path):
            status = self._queue.status(self._claim.name, max(self._submitted, time.monotonic() - self._poll))
            if (status and status.ended) or node.has_arrived(path.with_name(node.ENDED)):
                raise self._loss(self._last_status())
            if status and status.state == "PENDING":
                self._check_wait(status)
            process.pause(node.next_pause(since))
        return node.receive(path)

    def _check_wait(self, status: Status) -> None:
        if _HOPELESS.fullmatch(status.reason):
            raise BadInput(
                f"Slurm will never start job {self.id} ({status.reason}). "
                "Check the account, CPUs, memory and max_minutes under [slurm] in triage.toml."
            )
        if not self._told_of_wait and time.monotonic() - self._submitted > _LONG_WAIT_SECONDS:
            self._told_of_wait = True
            self._progress.note(f"Slurm job {self.id} is waiting in the queue ({status.reason})")

    def _next_status(self) -> Status:
        since = asked = time.monotonic()
        while not (status := self._queue.status(self._claim.name, asked)):
            process.pause(node.next_pause(since))
            asked = max(asked, time.monotonic() - node.LOOK_SECONDS)
        return status

    def _last_status(self) -> Status:
        since = time.monotonic()
        while not (status := self._next_status()).ended:
            process.pause(min(time.monotonic() - since, self._poll) / 2)
        self._claim.is_over = True
        return status

    def _ending(self, status: Status) -> node.Ended | None:
        path, since = self._claim.folder / node.ENDED, time.monotonic()
        while not node.has_arrived(path):
            if status.state != "COMPLETED" or not self._node or time.monotonic() - since > _LATE_FILE_SECONDS:
                return None
            process.pause(node.next_pause(since))
        ended: node.Ended = node.receive(path)
        return ended

    def _loss(self, status: Status) -> Lost:
        ended = self._ending(status)
        if status.state in ("COMPLETED", FORGOTTEN) and ended and ended.problem:
            unfit = self._node if ended.is_unfit else None
            return Lost(f"job {self.id} stopped because {ended.problem}", unfit_node=unfit)
        message = "left the queue unfinished" if status.state == FORGOTTEN else f"ended as {status.state}"
        if status.state in ("FAILED", "COMPLETED"):
            message += f" ({_last_words(self._claim.folder)})"
        return Lost(f"job {self.id} {message}", status.state)


def _last_words(folder: Path) -> str:
    log = next(folder.glob("*_log.out"), None)
    if log is None:
        return f"it wrote no log, so its node may not share {folder.parents[1]}"
    lines = log.read_text(errors="replace").splitlines()
    own = [line for line in lines if not line.startswith(("submitit ", "Traceback", " "))]
    return last_lines("\n".join(own)) or "it printed nothing"


def _paths(command: process.Command) -> list[str]:
    """On a node that lacks one of these, every revision would seem to fail."""
    folder = command.cwd or Path.cwd()
    named = ["", *command.arguments, *command.env.get("PYTHONPATH", "").split(os.pathsep)]
    paths = dict.fromkeys(str(folder / name) for name in named)
    return [path for path in paths if os.path.exists(path)]  # noqa: PTH110 (Path raises on a long argument)
