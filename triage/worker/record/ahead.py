"""Compiles a subject's launches side by side, although it makes them one after another.

Once compiling outweighs the subject's own work, each new launch goes to a fork, and the subject goes on
without its binary. That recording is worth nothing, so the parent has it made again from the filled caches.
"""

import time
from typing import Any, NoReturn

from triage.model.jobs import RecordJob
from triage.model.kernels import Binary
from triage.model.messages import WentAhead
from triage.worker.channel import Channel
from triage.worker.compiler.compile_cache import CompileCache
from triage.worker.errors import Done
from triage.worker.record.compiling import Compiled, Order
from triage.worker.record.recorder import Call, Recorder
from triage.worker.record.tape import Tape

_LEAST_IDLE_SECONDS = 8  # that the spare cores have waited, for a second run to be worth its cost


class _NotYet:
    """In place of a kernel. A subject that looks at it must not go on with made-up values."""

    def __getattr__(self, name: str) -> NoReturn:
        raise Done

    def __getitem__(self, grid: Any) -> NoReturn:
        raise Done


class AheadRecorder(Recorder):
    def __init__(self, job: RecordJob, channel: Channel, tape: Tape, cache: CompileCache) -> None:
        super().__init__(job, channel, tape)
        self._cache = cache
        self._is_ahead = False
        self._configs = 0  # of the launch under way. Any other compile is asked for to be looked at.

    def finish(self) -> None:
        super().finish()
        self._compiler.wait_for_ends()

    def _compile_all(self, calls: list[Call]) -> list[Compiled]:
        self._configs = len(calls)
        try:
            return super()._compile_all(calls)
        finally:
            self._configs = 0

    def _begin(self, calls: list[Call]) -> bool:
        return self._is_ahead or super()._begin(calls)

    def _try_compile(self, call: Call, order: Order) -> Compiled:
        is_new_code = self._is_new_code(call)
        if not self._is_ahead and self._configs == 1 and is_new_code and self._is_worth_going_ahead():
            self._is_ahead = True
            self._channel.send(WentAhead())
        if not self._is_ahead or not self._configs:
            return super()._try_compile(call, order)
        if is_new_code:
            self._compiler.begin(order)
            self._compiler.wait_for_starts()
        return Compiled(_NotYet(), Binary(grid=order.grid))

    def _is_worth_going_ahead(self) -> bool:
        compiling = self._cache.spent_seconds
        other_work = time.process_time() - compiling  # without its forks, which have only compiled
        idle = compiling * (self._compiler.cores() - 1)
        return compiling > other_work and idle > _LEAST_IDLE_SECONDS and self._compiler.can_fork
