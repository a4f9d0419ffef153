"""Compiles a kernel's configs without a GPU, then checks and times those that fit."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from triage.analysis.table import overall
from triage.blobs import save_blob
from triage.commands.tune import live
from triage.commands.tune.cases import load_tuning
from triage.commands.tune.request import CAP_COSTS, KIND, CapCosts, TuneRequest, check_id
from triage.errors import BadInput, TriageError
from triage.measure import observe
from triage.measure.bundles import write_bundle
from triage.measure.environment import Environment
from triage.measure.method import choose_method, replay_or_bundle
from triage.measure.replay import comparison_of, load_results, new_plan, variant_launch
from triage.measure.runs import RunOptions, open_run
from triage.model.kernels import Binary, Check, Launch, Recording
from triage.model.timings import PlannedCheck, ReplayPlan, VariantLaunch
from triage.model.variants import Build, Tune, Variant
from triage.runs import Run, run_folders
from triage.selection import check_selection

ROUNDS = 64  # half of them choose a proposal, and the other half judge it


def run_tune(env: Environment, build: Build, request: TuneRequest, options: RunOptions) -> Run:
    compiling = Tune(cases=request.cases, proposing=request.proposing)
    variant = Variant(name=request.revision, build=build, compiling=compiling)
    with open_run(env, KIND, request, options, request.spec, timings_by_name=True) as run:
        observed = observe.probe(env, run, request.spec, variant)
        if not observed.recording:
            raise TriageError(
                f"{request.revision} is untestable: {overall(request.spec, observed).signature}."
            )
        check_selection([launch.case for launch in observed.recording.launches], request.cases)
        observe.save(run, observed)
        _tune(env, run, request, variant, observed.recording, options.bundle)
    return run


def _tune(
    env: Environment,
    run: Run,
    request: TuneRequest,
    variant: Variant,
    recording: Recording,
    bundle: Path | None,
) -> None:
    if request.spec.autotune:
        run.save(CAP_COSTS, CAP_COSTS, _cap_costs(env, request, request.spec.autotune))
    if load_results(run):
        return
    launches = request.launches(recording)
    plan = _plan(env, run, request, recording, launches)
    method = choose_method(env, request.spec, [recording])
    if method == "replay" and any(launch.unplayable for launch in launches):
        method = "live"
    if method != "live":
        replay_or_bundle(env, run, request.spec, plan, bundle)
        return
    if bundle and plan.comparisons:
        write_bundle(run, plan, bundle)
    live.try_configs(env, run, request, variant, launches, ROUNDS)


def _cap_costs(env: Environment, request: TuneRequest, cap: int) -> CapCosts:
    """Only the full set shows the cost, and the cap is there to avoid that. A saved run may have it."""

    def tuned(each: TuneRequest) -> tuple[object, ...]:
        return each.spec.subject, each.spec.target, each.spec.environment.gpu, each.build

    ratios = {}
    for folder in run_folders(env.cache, KIND):
        with contextlib.suppress(BadInput, FileNotFoundError):  # damaged, newer, or just removed
            earlier = Run(folder).request(TuneRequest)
            if tuned(earlier) != tuned(request) or earlier.spec.autotune:
                continue
            for case in load_tuning(Run(folder)).cases:
                ratio = case.caps[cap - 1].ratio if len(case.caps) >= cap else None
                if ratio:
                    ratios[case.name] = ratio
    return CapCosts(ratios=ratios)


def _plan(
    env: Environment, run: Run, request: TuneRequest, recording: Recording, launches: list[Launch]
) -> ReplayPlan:
    comparisons = []
    checks: list[PlannedCheck] = []
    for launch in launches:
        variants = {}
        for binary in launch.usable:
            playable = variant_launch(recording, launch.with_only(binary), binary.config)
            if playable:
                variants[playable.id] = replace(playable, checks=_script_checks(playable))
        if variants:
            comparisons.append(comparison_of(launch.case, list(variants.values()), []))
            checks += _checks(run, recording, launch, [each.launch.binaries[0] for each in variants.values()])
    return replace(new_plan(env, request.spec.target, comparisons, checks), min_rounds=ROUNDS)


def _script_checks(variant: VariantLaunch) -> list[Check]:
    """A kernel file's references are planned by `_checks`."""
    return [check for check in variant.checks if check.closeness]


def _checks(run: Run, recording: Recording, launch: Launch, binaries: list[Binary]) -> Iterator[PlannedCheck]:
    """Each config against the case's reference: the same tape, with that config's binary in its place."""
    check = next((each for each in recording.checks if launch.case in each.launches), None)
    if not check or not recording.tape:
        return
    steps = json.loads((run.blobs / recording.tape).read_bytes())[: check.step]
    for binary in binaries:
        steps[launch.step]["binary"] = binary.for_tape()
        tape = save_blob(run.blobs, json.dumps(steps).encode())
        yield PlannedCheck(**vars(check), id=check_id(launch.case, binary.config), tape=tape)
