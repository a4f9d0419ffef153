"""Does other jobs in a process that has already made their imports, or in forks of it."""

import contextlib
import gc
import importlib
import os
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from triage import guard
from triage.model.jobs import ServeJob
from triage.model.messages import Ready, Serve
from triage.worker import jobs
from triage.worker.channel import LIFELINE, REPORT_AND_STREAMS, Channel
from triage.worker.forks import fork

_PATHS = ("PATH", "PYTHONPATH")  # `move_to` changes the probe's own entries


def prepare(job: ServeJob) -> Callable[[Channel], None]:
    """Make the imports, and return the function that serves."""
    for name in job.modules:
        with contextlib.suppress(ImportError):  # a job that needs it will say so
            importlib.import_module(name)

    def serve(channel: Channel) -> None:
        packages = sorted({name.partition(".")[0] for name in sys.modules})
        answer = Ready(packages=packages, has_threads=threading.active_count() > 1)
        while True:
            request = channel.ask(answer)
            assert isinstance(request, Serve)
            if job.forks:
                _reap()
                _start(request, channel)
            else:
                _do_in_turn(request)
            answer = Ready()

    return serve


def _do_in_turn(request: Serve) -> None:
    channel = Channel(Path(request.folder))
    jobs.load(channel.job)(channel)
    gc.collect()  # the job's tensors


def _reap() -> None:
    """The guards that have ended. They have reported by themselves."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _start(request: Serve, channel: Channel) -> None:
    """The first fork is the job's guard, and the second does the job."""
    lifeline = os.open(Path(request.folder, LIFELINE), os.O_RDONLY)
    report, stdout, stderr = (os.open(Path(request.folder, name), os.O_WRONLY) for name in REPORT_AND_STREAMS)
    pipes = (lifeline, report, stdout, stderr)
    if fork():
        for pipe in pipes:
            os.close(pipe)
        return
    try:
        channel.close()
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        wakeups = guard.begin()
        child = fork()
        if not child:
            guard.leave()
            for pipe in pipes:
                os.close(pipe)
            _work(request)
        os.environ.pop(guard.PROBE, None)  # it is the server's
        guard.supervise(child, wakeups, lifeline, report, request.seconds, request.memory_bytes)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)  # neither may go on as a server. A job that ends well has exited before.


def _work(request: Serve) -> NoReturn:
    """What a `--python` that is a wrapper has done to the folder and the paths holds for the job too."""
    if request.cwd:
        os.chdir(request.cwd)
    os.environ.update({name: value for name, value in request.variables.items() if name not in _PATHS})
    threads = request.variables.get("OMP_NUM_THREADS", "")
    if threads.isdecimal() and int(threads) and "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(int(threads))
    sys.modules["sitecustomize"].move_to(request.variables[guard.PROBE])
    jobs.do_and_exit(Path(request.folder))
