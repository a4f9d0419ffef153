"""One module for each job in `model.jobs`."""

import functools
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from triage import vendors
from triage.model import jobs
from triage.model.messages import FoundDevice
from triage.worker.channel import Channel, own_caches

# With these torch writes logs into the user's folder, and loads its compiler before the stand-in is there.
_DEBUGGING = ("TORCH_COMPILE_DEBUG", "TORCH_TRACE")


def do_and_exit(folder: Path) -> NoReturn:
    """Do the job in `folder`."""
    for name in _DEBUGGING:
        os.environ.pop(name, None)
    os.environ.update(own_caches(folder.parent))  # a wrapper may have named some that all revisions share
    channel = Channel(folder)
    gc.disable()  # importing torch makes no garbage, and looking for some takes a quarter of the time
    run = load(channel.job)
    gc.freeze()
    gc.enable()
    run(channel)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # tearing torch down takes longer than many jobs


def load(job: jobs.Job) -> Callable[[Channel], None]:
    """The function that does `job`. Only its module is imported: some jobs have no Triton, or no torch."""
    match job:
        case jobs.FindDevice():
            return _find_device
        case jobs.IrJob():
            from triage.worker.jobs import compile_ir

            return functools.partial(compile_ir.run, job)
        case jobs.RecordJob():
            from triage.worker.jobs import record

            return functools.partial(record.run, job)
        case jobs.ComponentJob():
            from triage.worker.jobs import components

            return functools.partial(components.run, job)
        case jobs.ServeJob():
            from triage.worker.jobs import serve

            return serve.prepare(job)
        case jobs.TypesJob():
            from triage.worker.reduction import types

            return functools.partial(types.run, job)
        case jobs.FailingPassJob():
            from triage.worker.reduction import dumps

            return functools.partial(dumps.run, job, load(job.record))
        case jobs.HazardsJob():
            from triage.worker.reduction import hazards

            return functools.partial(hazards.run, job)
        case jobs.CheckJob():
            from triage.worker.jobs import check

            return functools.partial(check.run, job)
        case jobs.ReplayJob():
            from triage.worker.jobs import replay

            return functools.partial(replay.run, job)
        case jobs.LiveJob():
            from triage.worker.jobs import live

            return functools.partial(live.run, job)
        case jobs.LiveTuneJob():
            from triage.worker.jobs import live_tune

            return functools.partial(live_tune.run, job)
        case jobs.ProviderJob():
            from triage.worker.jobs import provider

            return functools.partial(provider.run, job)
        case jobs.SweepBenchmarkJob():
            from triage.worker.jobs import sweep

            return functools.partial(sweep.run_benchmark, job)
        case jobs.SweepCasesJob():
            from triage.worker.jobs import sweep

            return functools.partial(sweep.run_cases, job)
        case jobs.SweepJaxJob():
            from triage.worker.jobs import sweep_jax

            return functools.partial(sweep_jax.run, job)
    raise TypeError(f"No module does {type(job).__name__}")


def _find_device(channel: Channel) -> None:
    device = vendors.find_device()
    if device:
        channel.send(FoundDevice(device=device))
