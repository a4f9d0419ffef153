"""One compile, as a step that may kill the worker. It needs no torch."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from triage.files import digest
from triage.model.kernels import Binary, Json
from triage.model.messages import CompileEnded
from triage.model.results import Result, untestable
from triage.model.targets import Target
from triage.vendors import vendor_of
from triage.worker.channel import Channel
from triage.worker.compiler import autotuner, binaries, clock, llvm_state
from triage.worker.errors import result_of, stage_watcher
from triage.worker.forks import Forks


@dataclass(frozen=True)
class Order:
    """What `build` makes of `function`, for a launch with the `bound` arguments."""

    step: str
    build: Callable[[], Any]
    function: Any
    bound: Json
    grid: list[int]
    target: Target


@dataclass(frozen=True)
class Compiled:
    kernel: Any  # Triton's, or None if the compile failed
    binary: Binary
    error: Exception | None = None  # that the compile raised
    cpu_seconds: float = 0


class Compiler:
    """A compile may be begun in a fork, which leaves it in Triton's cache. One that fails is repeated."""

    def __init__(self, channel: Channel, blobs: Path, *, keeps_stages: bool, processes: int = 1) -> None:
        self.ended: set[str] = set()  # steps
        self.waiting = 0  # compiles that are known to come, and have not begun
        self._channel = channel
        self._blobs = blobs
        self._keeps_stages = keeps_stages
        self._processes = processes
        self._forks: Forks[Compiled] = Forks(self.cores, self._note_end)
        self.has_compiled = False

    @property
    def can_fork(self) -> bool:
        """A process's first compile loads the back end, and may change the later ones: see `llvm_state`."""
        return self.has_compiled and self.cores() > 1

    def begin(self, order: Order) -> None:
        """In a fork, as soon as one is free."""
        if order.step not in self._channel.crashed:
            self._forks.add(order.step, lambda: self._in_fork(order))

    def wait_for_starts(self) -> None:
        """Of all that were begun, so that they see this process as it is now."""
        while self._forks.has_waiting:
            with self._channel.step(self._forks.unfinished()[0]):
                self._forks.collect()

    def wait_for_ends(self) -> None:
        for step in self._forks.unfinished():
            with self._channel.step(step):
                self._forks.take(step)

    def compile(self, order: Order) -> Compiled:
        compiled = self._compile(order)
        self._note_end(order.step)
        if compiled.kernel:
            self.has_compiled = True
            if "ptx" in compiled.kernel.asm:  # also if it came from Triton's cache
                llvm_state.as_after_writing_ptx()
        return compiled

    def cores(self) -> int:
        return min(self._processes, self._channel.cores())

    def _compile(self, order: Order) -> Compiled:
        channel = self._channel
        ttir = channel.folder / f"{digest(order.step)}.last-ttir"  # it outlives a crash
        if order.step in channel.crashed:
            return Compiled(None, self._failed(channel.crashed[order.step], ttir))
        stage_watcher().ttir_file = ttir if self._keeps_stages else None
        try:
            with channel.step(order.step):
                forked = self._forks.take(order.step)
                started = clock.cpu_seconds()
                kernel = order.build()
        except Exception as error:
            missing = vendor_of(order.target.name).missing_tool(error)
            if missing:
                return Compiled(None, Binary(result=untestable(missing)))
            result = result_of(error, channel.output())
            failed = replace(self._failed(result, ttir), ends_tuning=not autotuner.steps_over(error))
            return Compiled(None, failed, error)
        finally:
            stage_watcher().ttir_file = None
        ttir.unlink(missing_ok=True)
        if forked:
            return replace(forked, kernel=kernel)
        return self._described(order, kernel, clock.cpu_seconds() - started)

    def _in_fork(self, order: Order) -> Compiled:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        sys.stdout = sys.stderr = os.fdopen(nowhere, "w")  # a thread that the fork lacks may hold their locks
        started = clock.cpu_seconds()
        kernel = order.build()
        return replace(self._described(order, kernel, clock.cpu_seconds() - started), kernel=None)

    def _described(self, order: Order, kernel: Any, cpu_seconds: float) -> Compiled:
        binary = binaries.describe(order.function, kernel, order.bound, order.grid, order.target, self._blobs)
        if self._keeps_stages:
            binary = replace(binary, stages=binaries.stages(kernel, self._blobs))
        return Compiled(kernel, binary, cpu_seconds=cpu_seconds)

    def _failed(self, result: Result, ttir: Path) -> Binary:
        """With its TTIR, if it came so far. The failure may need just that one."""
        if not ttir.exists():
            return Binary(result=result)
        return Binary(
            result=result, stages={"ttir": binaries.save_text(self._blobs, ttir.read_text("utf-8"))}
        )

    def _note_end(self, step: str) -> None:
        if step not in self.ended:
            self.ended.add(step)
            waiting = self.waiting + len(self._forks.unfinished())
            seconds = time.monotonic() - self._channel.started
            self._channel.send(CompileEnded(step=step, seconds=seconds, waiting=waiting))
