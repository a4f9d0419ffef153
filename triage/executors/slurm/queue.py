"""What Slurm's commands say. `sacct` is never asked, because it needs accounting."""

import contextlib
import math
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from triage.errors import TriageError
from triage.process import TOKEN_VARIABLES

PATIENCE_SECONDS = 900  # for a controller that does not answer: it may be restarting
FORGOTTEN = "FORGOTTEN"  # Slurm lists a job for only a few minutes after its end

_ENDED = {FORGOTTEN, "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"}
_ENDED |= {"OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "SPECIAL_EXIT", "TIMEOUT"}
_OWN_VARIABLES = ("SLURM_", "SLURMD_", "SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_", "SUBMITIT_")
_KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_LEAST_GAP_SECONDS = 0.25


class NoAnswer(TriageError):
    pass


@dataclass(frozen=True)
class Status:
    state: str
    reason: str = ""

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


def hidden_variables() -> list[str]:
    """The token, and those that would override an option or pass for the job's own."""
    return [
        name
        for name in os.environ
        if name in TOKEN_VARIABLES or (name.startswith(_OWN_VARIABLES) and name not in _KEPT_VARIABLES)
    ]


def environment() -> dict[str, str]:
    hidden = hidden_variables()
    return {name: value for name, value in os.environ.items() if name not in hidden}


def ask(*arguments: str) -> list[list[str]]:
    """The fields of each line. Not through `process.run`, which refuses to work once a run is cancelled."""
    try:
        done = subprocess.run(
            arguments, env=environment(), capture_output=True, errors="replace", timeout=120, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoAnswer(f"{arguments[0]} did not answer ({error}).") from error
    if done.returncode:
        raise NoAnswer(f"{arguments[0]} failed: {last_lines(done.stderr)}.")
    return [line.split("|") for line in done.stdout.splitlines() if "|" in line]


def last_lines(text: str) -> str:
    return "; ".join(line.strip(" .") for line in text.strip().splitlines()[-3:])


def selection(name: str) -> list[str]:
    """By name, which is known before a job is submitted and, unlike an id, is never used again."""
    return [f"--user={os.getuid()}", f"--name={name}"]


def statuses(names: list[str]) -> dict[str, Status]:
    chosen = selection(",".join(names))
    lines = ask("squeue", "--noheader", "--all", "--states=all", *chosen, "--format=%j|%T|%r")
    listed = {line[0]: Status(line[1], line[-1]) for line in lines}
    return {name: listed.get(name, Status(FORGOTTEN)) for name in names}


class Queue:
    """One `squeue` serves all the jobs of a run, to spare the controller."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._known: dict[str, Status] = {}
        self._asked = -math.inf
        self._silent_since: float | None = None
        self._lock = threading.Lock()

    @property
    def is_empty(self) -> bool:
        return not self._names

    @contextlib.contextmanager
    def watching(self, name: str) -> Iterator[None]:
        with self._lock:
            self._names.add(name)
        try:
            yield
        finally:
            with self._lock:
                self._names.remove(name)

    def status(self, name: str, since: float) -> Status | None:
        """The status at some time after `since`. None if Slurm cannot tell yet; that is no loss."""
        with self._lock:
            now = time.monotonic()
            if self._asked < since and now - self._asked >= _LEAST_GAP_SECONDS:
                self._refresh(now)
            return self._known.get(name) if self._asked >= since else None

    def _refresh(self, now: float) -> None:
        self._asked, self._known = now, {}
        try:
            self._known, self._silent_since = statuses(sorted(self._names)), None
        except NoAnswer as error:
            self._silent_since = self._silent_since or now
            if now - self._silent_since > PATIENCE_SECONDS:
                raise TriageError(f"{error} When Slurm is back, run the same command to go on.") from error
