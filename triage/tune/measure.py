"""Compiles a kernel's configs without a GPU, then checks and times those that fit."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from triage.builds.build import Build
from triage.errors import BadInput
from triage.probes import codegen, live_peer, perf
from triage.probes.bundles import write_bundle
from triage.probes.lab import Lab
from triage.probes.measuring import Handling, measuring
from triage.probes.records import Binary, Launch, Recording
from triage.runs import Run, run_folders
from triage.selection import check_selection
from triage.targets import find_target
from triage.tune import live
from triage.tune.request import CAP_COSTS, KIND, RECORDING, CapCosts, TuneRequest, check_id
from triage.tune.verdict import load_verdict
from triage.worker.channel import save_blob

ROUNDS = 64  # half of them choose a proposal, and the other half judge it


def run_tune(lab: Lab, build: Build, request: TuneRequest, handling: Handling) -> Run:
    with measuring(lab, KIND, request, handling, again=True) as run:
        recording, earlier = _compile(lab, run, request, build), run.load(RECORDING, RECORDING, Recording)
        if not earlier or _code_of(earlier) == _code_of(recording):
            _tune(lab, run, request, recording, build, handling.bundle)
            return run
    # A module that the file imports has changed. Timings go by a config's name, so they need another run.
    return run_tune(lab, build, request, replace(handling, fresh=True))


def _code_of(recording: Recording) -> list[tuple[str, str]]:
    return [(launch.case, launch.fingerprint) for launch in recording.launches]


def _tune(
    lab: Lab, run: Run, request: TuneRequest, recording: Recording, build: Build, bundle: Path | None
) -> None:
    check_selection([launch.case for launch in recording.launches], request.cases)
    run.save(RECORDING, RECORDING, recording)
    launches = request.launches(recording)
    if request.question.autotune:
        run.save(CAP_COSTS, CAP_COSTS, _cap_costs(lab, request, request.question.autotune))
    if perf.load_results(run):
        return
    job = _job(lab, run, request, recording, launches)
    here = perf.can_time(lab, request.question.target)
    device = None if lab.gpu and not here else live_peer.find_device(lab)
    unplayable = any(launch.unplayable for launch in launches)
    if job.contests and (bundle or not device):
        write_bundle(run, job, bundle)
    if device and (
        request.question.live or not here or unplayable or recording.result.outcome == "untestable"
    ):
        live.try_configs(lab, run, request, build, launches, device, ROUNDS)
    elif device and job.contests:
        perf.time_here(lab, run, job)


def _cap_costs(lab: Lab, request: TuneRequest, cap: int) -> CapCosts:
    """Only the full set shows the cost, and the cap is there to avoid that. A saved run may have it."""

    def tuned(each: TuneRequest) -> tuple[object, ...]:
        return each.question.subject, each.question.target, each.question.environment.gpu, each.build

    ratios = {}
    for folder in (each for each in run_folders(lab.cache) if each.name.startswith(f"{KIND}-")):
        with contextlib.suppress(BadInput, FileNotFoundError):  # damaged, newer, or just removed
            earlier = Run(folder).request(TuneRequest)
            if tuned(earlier) == tuned(request) and not earlier.question.autotune:
                for case in load_verdict(Run(folder)).cases:
                    if len(case.caps) >= cap and (ratio := case.caps[cap - 1].ratio):
                        ratios[case.name] = ratio
    return CapCosts(ratios=ratios)


def _compile(lab: Lab, run: Run, request: TuneRequest, build: Build) -> Recording:
    subject, target = request.question.subject, codegen.choose_target(lab)
    assert subject
    target = target if target.name == request.question.target else find_target(request.question.target)
    lab.progress.status(f"Compiling the configs of {subject.name} for {target.name}")
    options: dict[str, Any] = {
        "jobs": lab.settings.jobs,
        "proposing": request.proposing,
        "cases": request.cases,
    }
    return codegen.record(lab, run, build, subject, target, worker="tune", stages=False, **options)


def _job(lab: Lab, run: Run, request: TuneRequest, recording: Recording, launches: list[Launch]) -> perf.Job:
    contests, checks = [], list[perf.PlannedCheck]()
    for launch in launches:
        singles = {each.config: launch.model_copy(update={"binaries": [each]}) for each in launch.usable}
        contenders = [each for name, one in singles.items() if (each := perf.contender(recording, one, name))]
        if contenders:
            contests.append(perf.contest(launch.case, contenders, []))
            checks += _checks(run, recording, launch, [each.launch.binaries[0] for each in contenders])
    job = perf.new_job(lab, request.question.target, contests, checks)
    return job.model_copy(update={"min_rounds": ROUNDS})


def _checks(
    run: Run, recording: Recording, launch: Launch, binaries: list[Binary]
) -> Iterator[perf.PlannedCheck]:
    """Each config against the case's reference: the same tape, with that config's binary in its place."""
    check = next((each for each in recording.checks if launch.case in each.launches), None)
    if not check or not recording.tape:
        return
    steps = json.loads((run.blobs / recording.tape).read_bytes())[: check.step]
    for binary in binaries:
        steps[launch.step]["binary"] = binary.model_dump(exclude={"tuning"})
        tape = save_blob(run.blobs, json.dumps(steps).encode())
        yield perf.PlannedCheck(**dict(check), id=check_id(launch.case, binary.config), tape=tape)
