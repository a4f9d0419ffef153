"""The perf probe: what to time, and timing it on this machine's GPU."""

import datetime
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from triage.errors import BadInput, TriageError
from triage.probes.lab import Lab, Worked
from triage.probes.records import Blob, Check, Device, Launch, Recording, Result
from triage.runs import Record, Run, Versioned
from triage.search.ratios import FIRST_LOOK, Ratio, paired_ratio

_KIND = "timings"


class Contender(Record):
    id: str  # the launch's fingerprint, so that a timing serves every revision with that code
    tape: Blob
    launch: Launch


class Contest(Record):
    """Contenders to interleave. Sampling goes on until the ratio of each of `pairs` is clear."""

    case: str
    contenders: list[Contender]
    pairs: list[tuple[str, str]]


class PlannedCheck(Check):
    id: str
    tape: Blob


class Job(Record):
    target: str
    threshold: float
    budget: float
    flush_bytes: int | None = None
    min_rounds: int = FIRST_LOOK
    contests: list[Contest]
    checks: list[PlannedCheck] = Field(default_factory=list)


class Timing(Record):
    case: str
    results: dict[str, Result]  # by contender: whether it ran, and gave the first one's outputs
    samples: dict[str, Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=1)]]  # microseconds
    configs: dict[str, dict[str, float]]  # by contender: each autotune config's median
    seconds: float  # spent on the GPU, with making inputs and comparing outputs
    least_change: float = 0  # percent: this way of timing cannot vouch for a smaller one

    def ratio(self, before: str, after: str) -> Ratio | None:
        both = before in self.samples and after in self.samples
        return paired_ratio(self.samples[before], self.samples[after]) if both else None


class Results(Versioned):
    run: str
    made: str
    device: Device
    torch: str
    flush_bytes: int
    timings: list[Timing]
    checks: dict[str, Result]
    live: dict[str, Recording] = Field(default_factory=dict)  # by revision: what ran, if it was timed live


def contender(recording: Recording, launch: Launch, name: str | None = None) -> Contender | None:
    """None if the launch did not compile, or cannot be replayed without Triton."""
    if not recording.tape or not launch.result.passed or launch.unplayable:
        return None
    binaries = [binary.model_copy(update={"stages": {}}) for binary in launch.usable]
    usable = launch.model_copy(update={"binaries": binaries})
    return Contender(id=name or launch.fingerprint, tape=recording.tape, launch=usable)


def contest(case: str, contenders: Sequence[Contender], pairs: Iterable[tuple[str, str]]) -> Contest:
    """Contenders with equal ids are timed once."""
    distinct = {each.id: each for each in contenders}
    return Contest(case=case, contenders=list(distinct.values()), pairs=[(a, b) for a, b in pairs if a != b])


def planned_checks(recordings: Iterable[Recording]) -> list[PlannedCheck]:
    """A check against the reference for each case and distinct machine code."""
    planned = {
        recording.check_id(check): PlannedCheck(
            **dict(check), id=recording.check_id(check), tape=recording.tape
        )
        for recording in recordings
        for check in recording.checks
        if recording.tape
    }
    return list(planned.values())


def new_job(lab: Lab, target: str, contests: list[Contest], checks: Sequence[PlannedCheck] = ()) -> Job:
    settings = lab.settings
    return Job(
        target=target,
        threshold=settings.threshold,
        budget=settings.budget,
        flush_bytes=settings.flush,
        contests=contests,
        checks=list(checks),
    )


def can_time(lab: Lab, target: str) -> bool:
    return lab.gpu is not None and lab.gpu.target == target


def time_here(lab: Lab, run: Run, job: Job, blobs: Path | None = None) -> Results:
    """Run `job` on this machine's GPU, and save the results in `run`."""
    device = _fitting_gpu(lab, job.target)

    def arguments(so_far: Worked) -> dict[str, object]:
        done = [timing["case"] for timing in so_far.values("timing")] + [
            key for key, _ in so_far.values("check")
        ]
        return {"job": job.model_dump(), "blobs": str(blobs or run.blobs), "done": done}

    lab.progress.status(f"Timing {len(job.contests)} cases on {device.name}")
    timeout = lab.settings.timeout + job.budget * len(job.contests)
    with lab.executor.hold_gpu():  # two timings at once would spoil each other
        worked = lab.work(None, "replay", arguments, survive_crashes=True, needs_gpu=True, timeout=timeout)
    if refusal := worked.last("refused"):
        raise TriageError(f"{refusal} This machine has {device.name} and a driver for {device.driver}.")
    if not worked.result.passed and not worked.values("timing"):
        raise TriageError(f"Timing failed: {worked.result.signature}. Run `triage doctor` on this machine.")
    if not worked.result.passed:
        lab.progress.note(f"Timing stopped early: {worked.result.signature}")
    results = Results(
        run=run.id,
        made=datetime.datetime.now(datetime.timezone.utc).isoformat(),
        device=device,
        timings=worked.values("timing"),
        checks=dict(worked.values("check")),
        **worked.last("setup"),
    )
    save_results(run, results)
    return results


def _fitting_gpu(lab: Lab, target: str) -> Device:
    device = lab.gpu or lab.find_gpu()
    if not device:
        raise TriageError(f"There is no NVIDIA GPU here. Run this on a machine with a {target} GPU.")
    if device.target != target:
        raise BadInput(
            f"The binaries are for {target}, and this GPU is {device.name} ({device.target}). "
            f"Use a {target} GPU, or make them again with --target {device.target}."
        )
    return device


def save_results(run: Run, results: Results) -> None:
    run.save(_KIND, results.made, results)


def load_results(run: Run) -> list[Results]:
    """The newest first."""
    return sorted(run.load_all(_KIND, Results), key=lambda results: results.made, reverse=True)
