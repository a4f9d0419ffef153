"""Workers that stay alive to do other jobs, so that many jobs share one import of torch.

A job that needs torch and no GPU runs in a fork of a server that has no Triton, and so serves every revision.
A command with many small jobs also starts servers for its own variants, which import Triton too.
All of them run on this machine.
"""

import contextlib
import math
import os
import re
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from triage import process
from triage.errors import TriageError
from triage.files import digest
from triage.measure.startup import revision_packages
from triage.measure.worker import Worker
from triage.model.jobs import Job, ServeJob
from triage.model.messages import Ready, Serve
from triage.model.variants import Variant
from triage.worker import channel

if TYPE_CHECKING:
    from triage.measure.environment import Environment

# Torch and NumPy import the later ones when they first need them, which would be in every job.
TORCH_MODULES = ["torch", "torch.fx.experimental.symbolic_shapes", "numpy.random", "numpy.testing"]

_SHARED_MODULES = [*TORCH_MODULES, "triage.worker.errors", "triage.worker.record.without_dynamo"]
# Triton's variables, and two that a fork can still act on. Torch may read any other as it is imported.
_LATE_VARIABLE = re.compile(
    "TRITON_|MLIR_|LLVM_|PTXAS_|DISABLE_(LLVM|PTXAS)_OPT$|CUDA_VISIBLE_DEVICES$|OMP_NUM_THREADS$"
)
_TIMED_OUT = process.Completed(-signal.SIGKILL, "", "", 0, "timeout")


class Servers:
    """Those of one environment."""

    def __init__(self, env: "Environment") -> None:
        self._env = env
        self._own: dict[str, _Server] = {}
        self._shared: dict[str, _Server] = {}
        self._stack = contextlib.ExitStack()
        self._starting = threading.Lock()
        self._stopped = threading.Event()

    def start(self, variant: Variant, modules: Sequence[str], *, forks: bool = True) -> None:
        """One for all the jobs of this variant. It makes its imports while the caller goes on."""
        if not self.has_own(variant):
            self._own[_key(variant)] = self._new(variant, modules, forks=forks)

    def prepare(self, variant: Variant) -> None:
        """Begin the import that jobs of variants like this one will share."""
        if self._env.settings.executor == "local":
            self._shared_server(variant)

    def has_own(self, variant: Variant) -> bool:
        return _key(variant) in self._own

    def run(
        self, job: Job, variant: Variant, command: process.Command, folder: Path
    ) -> process.Completed | None:
        """Do the job in `folder` as `command` would. None if no server can, so that it needs a process."""
        if self.has_own(variant):
            return self._own[_key(variant)].run(command, folder)
        if not job.imports_torch or command.needs_gpu or self._env.settings.executor != "local":
            return None
        server = self._shared_server(variant)
        if not server.can_fork(revision_packages(self._env.python, variant)[1]) or not _holds_pipes(folder):
            return None
        return server.run(command, folder)

    def stop(self) -> None:
        """The jobs under way, and all until `resume`, raise `Cancelled`."""
        self._stopped.set()

    def resume(self) -> None:
        self._stopped.clear()

    def close(self) -> None:
        self._own.clear()
        self._shared.clear()
        self._stack.close()

    def _shared_server(self, variant: Variant) -> "_Server":
        # NumPy would start a thread a core, and forks use the cores.
        variables = {"OPENBLAS_NUM_THREADS": "1"}
        variables |= {
            name: value for name, value in variant.variables.items() if not _LATE_VARIABLE.match(name)
        }
        plain = Variant(name="", variables=variables, requirements=variant.requirements)
        key = digest(_key(plain), dict(os.environ))
        with self._starting:
            if key not in self._shared:
                self._shared[key] = self._new(plain, _SHARED_MODULES, forks=True)
            return self._shared[key]

    def _new(self, variant: Variant, modules: Sequence[str], *, forks: bool) -> "_Server":
        scratch = self._stack.enter_context(self._env.cache.scratch())
        worker = Worker(self._env, ServeJob(modules=list(modules), forks=forks), variant, scratch)
        self._stack.callback(worker.close)
        return _Server(worker, self._stopped, forks=forks)


def _key(variant: Variant) -> str:
    """Equal for variants whose workers start alike."""
    return digest(variant.build and variant.build.key, dict(variant.variables), list(variant.requirements))


class _Server:
    def __init__(self, worker: Worker, stopped: threading.Event, *, forks: bool) -> None:
        self._worker = worker
        self._stopped = stopped
        self._forks = forks
        self._lock = threading.Lock()
        self._ready: Ready | None = None
        worker.start(limits_memory=not forks)  # each fork has the limit for itself

    def can_fork(self, packages: Sequence[str]) -> bool:
        """Whether a fork is as good as a new process, for a job that must import `packages` by itself."""
        with self._lock:
            self._ready = self._ready or self._worker.receive(Ready)
            if not self._ready or not self._worker.is_running or self._ready.has_threads:
                return False
            return set(packages).isdisjoint(self._ready.packages)

    def run(self, command: process.Command, folder: Path) -> process.Completed:
        if self._forks:
            return self._run_in_a_fork(command, folder)
        return self._run_in_turn(command, folder)

    def _run_in_turn(self, command: process.Command, folder: Path) -> process.Completed:
        """A job that ends the server is blamed for that, and the next one starts it again."""
        if self._ask(command, folder):
            return process.Completed(0, "", "", 0)
        ended = self._worker.result
        if ended.outcome == "timeout":
            return _TIMED_OUT
        return process.Completed(1, "", ended.signature or "", 0)

    def _run_in_a_fork(self, command: process.Command, folder: Path) -> process.Completed:
        started = time.monotonic()
        with _pipes(folder) as (report, stdout, stderr):
            if not self._ask(command, folder):
                raise self._lost()
            output = process.drain(stdout, stderr, command.keep, stop=self._stopped)
            return process.ending(command, report, *output, time.monotonic() - started)

    def _ask(self, command: process.Command, folder: Path) -> Ready | None:
        with self._lock:
            if self._stopped.is_set():
                raise process.Cancelled("Stopped.")
            if not self._worker.is_running:
                self._worker.start(limits_memory=not self._forks)
                self._ready = None
            self._ready = self._ready or self._worker.receive(Ready)
            if not self._ready:
                raise self._lost()
            request = Serve(
                folder=str(folder),
                variables=dict(command.env),
                cwd=None if command.cwd == self._worker.cwd else str(command.cwd),
                seconds=command.timeout or math.inf,
                memory_bytes=command.memory_bytes or 0,
            )
            return self._worker.ask(request, Ready)

    def _lost(self) -> TriageError:
        reason = self._worker.result.signature or "it was killed, or went over --memory-limit"
        return TriageError(f"A worker has ended: {reason}. Run the same command to go on, with fewer --jobs.")


def _holds_pipes(folder: Path) -> bool:
    """Some file systems, such as Windows shares, have no named pipes."""
    try:
        os.close(_open_pipe(folder / channel.LIFELINE, os.O_RDWR))
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _pipes(folder: Path) -> Iterator[list[int]]:
    """The pipes of `process.start`, by name. Leaving ends the job, and waits until its guard has done so."""
    with contextlib.ExitStack() as stack:
        reading = []
        for name in channel.REPORT_AND_STREAMS:
            reading.append(_open_pipe(folder / name, os.O_RDONLY | os.O_NONBLOCK))
            stack.callback(os.close, reading[-1])
        stack.callback(_wait_for_writers, reading[0])
        stack.callback(os.close, _open_pipe(folder / channel.LIFELINE, os.O_RDWR))
        yield reading


def _open_pipe(path: Path, flags: int) -> int:
    path.unlink(missing_ok=True)
    os.mkfifo(path, 0o600)
    pipe = os.open(path, flags)
    os.set_blocking(pipe, True)
    return pipe


def _wait_for_writers(pipe: int) -> None:
    while os.read(pipe, 64):
        pass
