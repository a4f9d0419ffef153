"""The perf probe: what to time, and timing it on this machine's GPU."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from triage.errors import BadInput, TriageError
from triage.measure.environment import Environment
from triage.measure.inputs import current_call, current_inputs, still_valid
from triage.measure.worker import run_job
from triage.model.devices import Device
from triage.model.jobs import ReplayJob
from triage.model.kernels import Launch, Recording
from triage.model.messages import CaseChecked, Hello, Refused, Timed
from triage.model.observations import Results
from triage.model.timings import Assembly, Comparison, PlannedCheck, ReplayPlan, Timing, VariantLaunch
from triage.runs import Run
from triage.wording import counted

_KIND = "timings"


def variant_launch(recording: Recording, launch: Launch, name: str | None = None) -> VariantLaunch | None:
    """None if the launch did not compile, or cannot be replayed without Triton."""
    if not recording.tape or not launch.result.passed or launch.unplayable:
        return None
    binaries = [replace(binary, stages={}) for binary in launch.usable]
    usable = replace(launch, binaries=binaries)
    checks = [each for each in recording.checks + recording.script_checks if launch.case in each.launches]
    ptx = launch.usable[0].stages.get("ptx")
    assembly = None
    if ptx and recording.ptxas and recording.ptxas.file:
        assembly = Assembly(ptx=ptx, ptxas=recording.ptxas.file)
    return VariantLaunch(
        id=name or launch.fingerprint, tape=recording.tape, launch=usable, checks=checks, assembly=assembly
    )


def comparison_of(
    case: str, variants: Sequence[VariantLaunch], pairs: Iterable[tuple[str, str]]
) -> Comparison:
    """Of variants with equal ids, the first is timed."""
    distinct: dict[str, VariantLaunch] = {}
    for each in variants:
        distinct.setdefault(each.id, each)
    differing = [(before, after) for before, after in pairs if before != after]
    twins = {
        (each.id, each.tape): replace(each, assembly=None)
        for each in variants
        if each.checks and each.tape != distinct[each.id].tape
    }
    return Comparison(
        case=case, variants=list(distinct.values()), pairs=differing, twins=list(twins.values())
    )


def planned_checks(recordings: Iterable[Recording]) -> list[PlannedCheck]:
    """A check against the reference for each case and distinct machine code."""
    planned = {
        recording.check_id(check): PlannedCheck(
            **vars(check), id=recording.check_id(check), tape=recording.tape
        )
        for recording in recordings
        for check in recording.checks
        if recording.tape
    }
    return list(planned.values())


def new_plan(
    env: Environment, target: str, comparisons: list[Comparison], checks: Sequence[PlannedCheck] = ()
) -> ReplayPlan:
    settings = env.settings
    return ReplayPlan(
        target=target,
        threshold=settings.threshold,
        budget=settings.budget,
        flush_bytes=settings.flush,
        exact=settings.exact,
        comparisons=comparisons,
        checks=list(checks),
    )


def time_here(env: Environment, run: Run, plan: ReplayPlan) -> Results:
    """Replay `plan` on this machine's GPU, and save the results in `run`."""
    device = _fitting_gpu(env, plan.target)
    env.progress.status(f"Timing {counted(len(plan.comparisons), 'case')} on {device.name}")
    job = ReplayJob(plan=plan, device=device, blobs=str(run.blobs))
    timeout = env.settings.timeout + plan.budget * len(plan.comparisons)
    with env.hold_gpu():  # two timings at once would spoil each other
        worker = run_job(env, job, needs_gpu=True, timeout=timeout)
    refused, hello = worker.last(Refused), worker.last(Hello)
    timings = [message.timing for message in worker.all(Timed)]
    if refused:
        raise TriageError(
            f"{refused.reason} This machine has {device.name} and a driver for {device.driver}."
        )
    if not hello or (not worker.result.passed and not timings):
        raise TriageError(f"Timing failed: {worker.result.signature}. Run `triage doctor` on this machine.")
    if not worker.result.passed:
        env.progress.note(f"Timing stopped early: {worker.result.signature}")
    checks = {message.name: message.result for message in worker.all(CaseChecked)}
    results = new_results(run, device, hello, timings).model_copy(update={"checks": checks})
    results = results.model_copy(update={"inputs": plan.inputs or results.inputs})
    save_results(run, results)
    return results


def new_results(
    run: Run, device: Device, hello: Hello, timings: list[Timing], live: Mapping[str, Recording] | None = None
) -> Results:
    return Results(
        run=run.id,
        made=datetime.datetime.now(datetime.timezone.utc).isoformat(),
        device=device,
        torch=hello.torch,
        flush_bytes=hello.flush_bytes,
        timings=timings,
        checks={},
        live=dict(live or {}),
        inputs=current_inputs(run),
        call=current_call(run),
    )


def _fitting_gpu(env: Environment, target: str) -> Device:
    device = env.gpu or env.find_gpu()
    if not device:
        raise TriageError(f"There is no GPU here. Run this on a machine with a {target} GPU.")
    if device.target != target:
        raise BadInput(
            f"The binaries are for {target}, and this GPU is {device.name} ({device.target}). "
            f"Use a {target} GPU, or make them again with --target {device.target}."
        )
    return device


def save_results(run: Run, results: Results) -> None:
    run.save(_KIND, results.made, results)


def load_results(run: Run) -> list[Results]:
    """Those that still hold, the newest first."""
    valid = still_valid(run, run.load_all(_KIND, Results))
    return sorted(valid, key=lambda results: results.made, reverse=True)


def timings_by_case(run: Run) -> dict[str, list[Timing]]:
    found: dict[str, list[Timing]] = {}
    for results in load_results(run):
        for timing in results.timings:
            found.setdefault(timing.case, []).append(timing)
    return found
