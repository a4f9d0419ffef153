"""The one client of a worker: it starts the process, reads its messages, and restarts it after a crash."""

import contextlib
import functools
import json
import os
import pickle
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from triage import process
from triage.errors import Untestable
from triage.measure.endings import judge, with_dying_pass
from triage.measure.retries import next_try
from triage.measure.startup import Startup
from triage.model.jobs import Job, RecordJob, Start
from triage.model.messages import CompileEnded, Finished, GaveUp, Message, Request, Step
from triage.model.results import Result, TritonWarning, untestable
from triage.model.variants import Variant
from triage.redaction.echoes import match_pattern
from triage.runs import validated
from triage.worker import channel

if TYPE_CHECKING:
    from triage.measure.environment import Environment

MAX_CRASHES = 40
TIMEOUTS_OF_A_SUITE = 12  # --timeout is for each test, and so many times that for them all
NO_BUILD = Variant(name="")
"""For a job that needs no Triton."""

_PROGRAM = Path(channel.__file__).with_name("__main__.py")
_PICKLE_PROTOCOL = 4  # the worker's Python may be older than this one

Kind = TypeVar("Kind", bound=Message)


def run_job(
    env: "Environment",
    job: Job,
    variant: Variant = NO_BUILD,
    *,
    needs_gpu: bool = False,
    timeout: float | None = None,
    afresh: bool = False,
) -> "Worker":
    """Do a job that takes no requests, wherever the executor runs it. Raises `Untestable`.

    With `afresh` it gets a new Python. Forks of one server have the same hash seed and unset memory.
    """

    def work() -> Worker:
        with env.cache.scratch() as scratch:
            worker = Worker(env, job, variant, scratch)
            worker.run(needs_gpu=needs_gpu, timeout=timeout, afresh=afresh)
            worker.warnings = worker.read_warnings()
        return worker

    return env.executor.together(work)


class Worker:
    """One job under one variant. Either `run` it to its end, or `start` it and exchange messages."""

    def __init__(self, env: "Environment", job: Job, variant: Variant, scratch: Path) -> None:
        self.messages: list[Message] = []  # of all its processes
        self.result = Result()  # how its last process ended
        self.crashed: dict[str, Result] = {}  # the steps that ended its earlier processes
        self.warnings: list[TritonWarning] = []  # of a job that was run to its end
        self.is_running = False
        self._env = env.under(variant.python)
        self._job = job
        self._variant = variant
        self._scratch = scratch
        self._folder = scratch / "job"
        self._process = contextlib.ExitStack()
        self._cores = 1
        self._reading = threading.Lock()
        self._folder.mkdir(exist_ok=True)
        (self._folder / channel.MESSAGES).touch()
        self._bytes_read = 0

    @property
    def cwd(self) -> Path | None:
        """Where its latest process was started."""
        return self._command.cwd

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [message for message in self.messages if isinstance(message, kind)]

    def last(self, kind: type[Kind]) -> Kind | None:
        found = self.all(kind)
        return found[-1] if found else None

    def read_warnings(self) -> list[TritonWarning]:
        """Those that Triton has given so far."""
        return Startup(self._scratch).warnings()

    def run(self, *, needs_gpu: bool, timeout: float | None, afresh: bool) -> None:
        """A process that dies inside a step is started again, and told which steps to leave out."""
        with contextlib.ExitStack() as stack:
            if isinstance(self._job, RecordJob) and not self._env.servers.has_own(self._variant):
                look = functools.partial(self._look_in, process.sharing(self._env.jobs))
                look()
                stack.enter_context(self._env.meter.watching(self._variant.name, look))
            self._run(needs_gpu=needs_gpu, timeout=timeout, afresh=afresh)

    def _look_in(self, share: Callable[[], int]) -> list[CompileEnded]:
        """Tell a running worker its share of the cores, and return its compiles so far."""
        cores = share()
        if cores != self._cores:
            with contextlib.suppress(OSError):  # the worker will tell of a full disk
                (self._folder / channel.CORES).write_text(str(cores))
            self._cores = cores
        self._read_messages()
        return self.all(CompileEnded)

    def _run(self, *, needs_gpu: bool, timeout: float | None, afresh: bool) -> None:
        while True:
            with self._reading:
                self._prepare(interactive=False, needs_gpu=needs_gpu, timeout=timeout)
                earlier = len(self.messages)
            done = None
            if not afresh:
                done = self._env.servers.run(self._job, self._variant, self._command, self._folder)
            done = done or self._env.run(self._command)
            self._read_messages()
            self._end(done)
            sent = self.messages[earlier:]
            other = next_try(self._job, self.result, sent, self._command.timeout or 0)
            if other:
                self._job = other
                self._forget_since(earlier)
                continue
            if isinstance(self._job, RecordJob) and self._job.cut and self.result.outcome == "timeout":
                self.result = self._job.cut.result  # not even the kept compiles fit in the limit
                return
            if self._job.resumes and done.exceeded and sent:
                continue  # the steps before this one took some of its time or memory
            if not self._can_step_over():
                return
            self.crashed[str(self._step)] = self.result

    def _forget_since(self, index: int) -> None:
        """What a try that is given up has reported must not stand in if the next one dies."""
        with self._reading:
            self.messages[index:] = [each for each in self.messages[index:] if isinstance(each, CompileEnded)]

    def _can_step_over(self) -> bool:
        if self.result.passed or self._step is None or not self._job.restarts:
            return False
        if self.result.outcome == "timeout" and not (self._job.outlives_timeouts or self._ending):
            return False
        return self._step not in self.crashed and (self._job.resumes or len(self.crashed) < MAX_CRASHES)

    def start(self, *, limits_memory: bool = True) -> None:
        """Start its process on this machine, or start it again. If that fails, `receive` gives None."""
        if self._variant.unavailable:
            self.result = self._variant.unavailable
            return
        try:
            self._prepare(interactive=True, needs_gpu=False, timeout=None)
        except Untestable as reason:
            self.result = untestable(reason)
            return
        unlimited = replace(self._command, timeout=None)  # each request has the time limit instead
        if not limits_memory:
            unlimited = replace(unlimited, memory_bytes=None)
        self._guard, self._report = self._process.enter_context(process.start(unlimited, subprocess.PIPE))
        self._asked_at = time.monotonic()
        self._received = len(self.messages)
        self._done: process.Completed | None = None
        self.is_running = True

    def send(self, request: Request) -> None:
        if self.is_running and self._guard.stdin:
            self._asked_at = time.monotonic()
            with contextlib.suppress(BrokenPipeError):  # `receive` finds out why
                os.write(self._guard.stdin.fileno(), pickle.dumps(request, _PICKLE_PROTOCOL))

    def receive(self, kind: type[Kind]) -> Kind | None:
        """Wait for the next message of this kind. None if it ends first; `result` then says how."""
        for message in self._incoming():
            if isinstance(message, kind):
                return message
            if isinstance(message, Finished):
                self.result = message.result
                self.close()
        return None

    def ask(self, request: Request, kind: type[Kind]) -> Kind | None:
        self.send(request)
        return self.receive(kind)

    def dismiss(self) -> None:
        """Tell it to end, without waiting."""
        if self.is_running:
            self._guard.terminate()

    def close(self) -> None:
        self.is_running = False
        self._process.close()

    def _prepare(self, *, interactive: bool, needs_gpu: bool, timeout: float | None) -> None:
        test_seconds = None
        subject = getattr(self._job, "subject", None)
        if subject and subject.is_suite and not interactive:
            test_seconds = timeout or self._env.settings.timeout
            timeout = TIMEOUTS_OF_A_SUITE * test_seconds
        start = Start(
            job=self._job,
            interactive=interactive,
            crashed=self.crashed,
            sent=self.messages,
            match=match_pattern(),
            test_seconds=test_seconds,
        )
        (self._folder / channel.START).write_bytes(pickle.dumps(start, _PICKLE_PROTOCOL))
        for name in (channel.MESSAGES, channel.OUTPUT):
            (self._folder / name).write_bytes(b"")
        self._bytes_read = 0
        self._step: str | None = None
        self._ending: Result | None = None  # as the worker itself gave it
        words = [self._env.python.path, str(_PROGRAM), str(self._folder)]
        self._command = self._env.command(
            self._variant, words, self._scratch, needs_gpu=needs_gpu, timeout=timeout
        )

    def _read_messages(self) -> None:
        with self._reading, (self._folder / channel.MESSAGES).open("rb") as file:
            file.seek(self._bytes_read)
            for line in file:
                if not line.endswith(b"\n"):  # it is still being written, or the worker died in it
                    return
                self._bytes_read += len(line)
                self._add(_parse(line))

    def _add(self, message: Message) -> None:
        if isinstance(message, Step):
            self._step = message.name
        elif isinstance(message, GaveUp):
            self._step = message.step
            self._ending = message.result
        else:
            self.messages.append(message)
            if isinstance(message, Finished):
                self._ending = message.result

    def _end(self, done: process.Completed) -> None:
        is_in_step = self._step is not None
        output = channel.read_output(self._folder) if is_in_step or self.is_running else ""
        self.result = self._ending or judge(self._command, done, output)
        is_trial = self._env.servers.has_own(self._variant)  # of which only the signature counts
        if not self._ending and (not is_trial or self.result.category == "signal"):
            self.result = with_dying_pass(self._env, self._command, done, self.result, self._folder)
        if self.result.passed and is_in_step:
            self.result = Result(outcome="fail", signature="the process exited before it had finished")
        if self.result.passed and self._job.ends_with and not any(map(self.last, self._job.ends_with)):
            self.result = untestable("it ended its own process, as os._exit does. Let it return instead")
        if self.result.outcome == "timeout" and is_in_step:
            self.result = replace(self.result, detail=f"It was working on {self._step}.")

    def _incoming(self) -> Iterator[Message]:
        while self.is_running:
            if self._received < len(self.messages):
                self._received += 1
                yield self.messages[self._received - 1]
                continue
            if self._done:
                self._end(self._done)
                self.close()
            else:
                self._done = self._wait_for_bell()
                self._read_messages()

    def _wait_for_bell(self) -> process.Completed | None:
        """None if it rang, and otherwise how the process ended."""
        assert self._guard.stdout and self._guard.stderr and self._command.timeout
        left = self._asked_at + self._command.timeout - time.monotonic()
        if not process.wait_for_input(self._guard.stdout.fileno(), left):
            return process.Completed(-9, "", "", 0, "timeout")
        if os.read(self._guard.stdout.fileno(), 1 << 16):
            return None
        stderr = self._guard.stderr.read().decode(errors="replace")
        return process.ending(self._command, self._report, "", stderr)


def _parse(line: bytes) -> Message:
    name, _, content = line.partition(b" ")
    kinds = {kind.__name__: kind for kind in Message.__subclasses__()}
    return validated(kinds[name.decode()], json.loads(content))
