"""A run's claim on a job: a locked folder that has the job's name. It ends the job however the run ends.

| The run ends by | The job is ended by |
|---|---|
| an error or Ctrl-C | leaving `claim` |
| SIGKILL | a watchdog process, whose pipe from the run closes |
| the loss of its machine | itself, when the heartbeat stops; or, while it waits, by the next run |
"""

import contextlib
import fcntl
import itertools
import os
import re
import shutil
import socket
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from triage.cache import Cache, is_held
from triage.executors.slurm import node, queue
from triage.progress import Progress

_AREA = "slurm"
_NAME = re.compile(r"triage-(build|probe|gpu)-[0-9a-f]{16}")
_WATCHDOG = 'read -r word || exec scancel "$@"'
_END_SECONDS = 90  # Slurm gives a job KillWait, by default 30 s, before it kills it


@dataclass
class Claim:
    folder: Path
    is_over: bool = False  # Slurm has said so

    @property
    def name(self) -> str:
        return self.folder.name


@contextlib.contextmanager
def claim(cache: Cache, kind: str) -> Iterator[Claim]:
    own = Claim(cache.root / _AREA / f"triage-{kind}-{uuid.uuid4().hex[:16]}")
    with contextlib.ExitStack() as stack:
        stack.callback(_remove_if_over, own)
        with cache.lock(_AREA):  # no other run sees the folder before it is locked
            own.folder.mkdir(parents=True)
            owner = stack.enter_context((own.folder / node.OWNER).open("w"))
            fcntl.flock(owner, fcntl.LOCK_EX)
            owner.write(socket.gethostname())
            owner.flush()
        stack.enter_context(_watchdog(own))
        stack.enter_context(_heartbeat(own.folder / node.HEARTBEAT))
        yield own


def _remove_if_over(own: Claim) -> None:
    """Otherwise the folder stays, and tells the next run to cancel the job."""
    if own.is_over:
        shutil.rmtree(own.folder, ignore_errors=True)


@contextlib.contextmanager
def _watchdog(own: Claim) -> Iterator[None]:
    watchdog = subprocess.Popen(
        ["sh", "-c", _WATCHDOG, "sh", *queue.selection(own.name)],
        env=queue.environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        watchdog.communicate(b"over\n" if own.is_over else b"")
        own.is_over = own.is_over or _have_ended([own.name])


@contextlib.contextmanager
def _heartbeat(path: Path) -> Iterator[None]:
    def beat() -> None:
        for count in itertools.count():
            if stopped.wait(node.BEAT_SECONDS):
                return
            # In place: on NFS, a reader of a replaced file may get "stale file handle".
            with contextlib.suppress(OSError), path.open("r+") as file:
                file.write(str(count))

    stopped, thread = threading.Event(), threading.Thread(target=beat, daemon=True)
    path.write_text("-")
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        path.unlink(missing_ok=True)  # stops the job even if Slurm cannot be reached


def _have_ended(names: list[str]) -> bool:
    since = time.monotonic()
    with contextlib.suppress(queue.NoAnswer):
        while time.monotonic() - since < _END_SECONDS:
            if all(status.ended for status in queue.statuses(names).values()):
                return True
            time.sleep(0.2 + node.next_pause(since))
    return False


def cancel_orphans(cache: Cache, progress: Progress) -> None:
    """End this user's jobs whose run has died. Those of live runs and of other users are left alone."""
    if not (cache.root / _AREA).is_dir():
        return
    with cache.lock(_AREA):
        orphans = [folder for folder in (cache.root / _AREA).iterdir() if _is_orphan(folder)]
    if not orphans:
        return
    progress.status("Ending the Slurm jobs of a run that was killed")
    for folder in orphans:
        (folder / node.HEARTBEAT).unlink(missing_ok=True)
    try:
        for folder in orphans:
            queue.ask("scancel", *queue.selection(folder.name))
    except queue.NoAnswer:  # they stop by themselves, now that the heartbeat is gone
        time.sleep(2 * node.LOOK_SECONDS)
    else:
        _have_ended([folder.name for folder in orphans])
    for folder in orphans:
        shutil.rmtree(folder, ignore_errors=True)


def _is_orphan(folder: Path) -> bool:
    try:
        if not _NAME.fullmatch(folder.name) or folder.stat().st_uid != os.getuid():
            return False
    except FileNotFoundError:
        return False
    if is_held(folder / node.OWNER):
        return False
    try:  # where locks do not cross machines, only the heartbeat tells of a run on another
        is_local = (folder / node.OWNER).read_text() == socket.gethostname()
        return is_local or time.time() - (folder / node.HEARTBEAT).stat().st_mtime > node.SILENCE_SECONDS
    except FileNotFoundError:
        return True
