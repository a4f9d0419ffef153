"""Gathers an explanation: compares every case, and looks into those that regressed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from triage.analysis.cause import stages, workarounds
from triage.analysis.cause.judging import Judge, badness, binary_of
from triage.analysis.suites import newly_failing_test, unfinished_tests
from triage.commands.explain.records import ExplainRequest, Explanation
from triage.commands.explain.reproducers import check_reproducer
from triage.commands.explain.timing import comparisons_of
from triage.errors import BadInput, TriageError
from triage.measure import codegen
from triage.measure.crossing import cross
from triage.measure.environment import Environment
from triage.measure.method import choose_method
from triage.measure.recompile import SIDES, Trials, with_options
from triage.measure.replay import timings_by_case
from triage.measure.sides import record_sides, time_or_bundle
from triage.measure.stages import compare_case, source_of
from triage.model.components import Option
from triage.model.kernels import Binary, Gap, Launch, Recording, open_gaps
from triage.model.results import Result
from triage.model.studies import CompiledVariant, Neighbour, Side, StageDiff, Study
from triage.model.variants import Build, Prints, RecompiledCase
from triage.process import in_parallel
from triage.runs import Run
from triage.selection import check_selection, select
from triage.wording import counted

MAX_DEEP_CASES = 6
MAX_UNSUSPECTED_CASES = 3
MAX_NEIGHBOURS = 4


def gather(env: Environment, run: Run, builds: Mapping[Side, Build]) -> Explanation:
    request = run.request(ExplainRequest)
    trials = record_sides(env, run, request.spec, builds)
    explanation = _compare(trials, request)
    if choose_method(env, request.spec) == "replay":  # the timings then say which cases to look into
        time_or_bundle(env, run, request.spec, comparisons_of(explanation), None)
        explanation = _compare(trials, request)
    chosen = _choose(judges_of(run, explanation.studies, request.spec.threshold), named=bool(request.cases))
    deep = {study.case: study for study in _look_into(trials, chosen, request.spec.threshold)}
    studies = [deep.get(study.case, study) for study in explanation.studies]
    return explanation.model_copy(update={"studies": studies})


def judges_of(run: Run, studies: Sequence[Study], threshold: float) -> list[Judge]:
    """The worst first."""
    timings = timings_by_case(run)
    return sorted((Judge(study, timings.get(study.case, []), threshold) for study in studies), key=badness)


def _compare(trials: Trials, request: ExplainRequest) -> Explanation:
    good, bad = trials.recordings["good"], trials.recordings["bad"]
    trials.env.progress.status("Comparing the compiler's stages")
    old, new = ({launch.case: launch for launch in each.launches} for each in (good, bad))
    for case, stop in _api_stops(good, bad).items():
        if case in old and case not in new:
            new[case] = _stopped_before(old[case], stop)
    check_selection(list(old | new), request.cases)
    named, timings = select(list(old | new), request.cases), timings_by_case(trials.run)
    elsewhere = [_of_another_target(old[case]) for case in named if case in old and old[case].other_target]
    if len(elsewhere) == len(named):
        raise BadInput(f"{elsewhere[0].what}: {elsewhere[0].reason}.")
    named = [case for case in named if case not in old or not old[case].other_target]
    pairs = (Study(case=case, good=old[case], bad=new[case]) for case in named if case in old and case in new)
    judges = (Judge(pair, timings.get(pair.case, []), request.spec.threshold) for pair in pairs)
    studies = [compare_case(trials.run, j.study.good, j.study.bad, j.telling_config) for j in judges]
    stops = list(_stops(trials))
    if not studies:
        raise TriageError(
            f"Only one of the two revisions launches {named[0]!r}, and they share no other case. "
            + (" ".join(stops) or "Name a script that launches the same under both.")
        )
    has_stopped = good.result.passed and bad.result.failed
    return Explanation(
        studies=studies,
        tapes={side: str(recording.tape) for side, recording in trials.recordings.items()},
        ptxas={side: recording.ptxas for side, recording in trials.recordings.items() if recording.ptxas},
        checks={side: each.checks + each.script_checks for side, each in trials.recordings.items()},
        old_ptxas_file=str(trials.ptxas_file("good") or "") or None,
        notes=list(dict.fromkeys([*good.all_notes, *bad.all_notes, *stops])),
        gaps=[*[*open_gaps([good, bad]), *unfinished_tests(bad), *unfinished_tests(good)], *elsewhere],
        script_failure=bad.result.cause() if has_stopped else newly_failing_test(good, bad),
        warnings={side: each.result.warnings for side, each in trials.recordings.items()},
        unreached=[case for case in named if case not in new],
    )


def _api_stops(good: Recording, bad: Recording) -> dict[str, Result]:
    """By case of the good side: where its script, test or test file stops at an API under the bad one."""
    stops = {}
    if bad.result.api and not good.result.failed:
        stops = {launch.case: bad.result for launch in good.launches}
    for test, cases in good.cases_of_tests.items():
        result = bad.result.tests.get(test) or bad.result.tests.get(test.partition("::")[0])
        if result and result.api and not good.result.tests.get(test, Result()).failed:
            stops |= dict.fromkeys(cases, result)
    return stops


def _stopped_before(launch: Launch, stop: Result) -> Launch:
    """A launch as it is under a revision whose API ends the script before it."""
    binaries = [Binary(config=binary.config, result=stop, ends_tuning=True) for binary in launch.binaries]
    return replace(launch, binaries=binaries)


def _of_another_target(launch: Launch) -> Gap:
    """The ptxas, and the options that may help, depend on the target."""
    reason = f"one target is explained at a time. Add --target {launch.other_target}"
    return Gap(what=launch.case, reason=reason)


def _stops(trials: Trials) -> Iterator[str]:
    for side, recording in trials.recordings.items():
        if not recording.result.passed:
            reason = str(recording.result.signature).rstrip(".")
            yield f"The script stopped under {trials.builds[side].revision}: {reason}."


def _choose(judges: list[Judge], *, named: bool) -> list[Judge]:
    """Resources do not show every slowdown. With no suspect and no timing, the largest launches are tried."""
    differing = [
        judge
        for judge in judges
        if judge.good.result.passed and (judge.symptom or judge.good.fingerprint != judge.bad.fingerprint)
    ]
    chosen = differing
    if not named:
        regressed = [judge for judge in differing if judge.symptom]
        chosen = regressed or [judge for judge in differing if not judge.ratio][:MAX_UNSUSPECTED_CASES]
    # No option brings an API back, and its removal calls for no bug report.
    chosen = [judge for judge in chosen if not judge.api_fault]
    return chosen if named else chosen[:MAX_DEEP_CASES]


def _look_into(trials: Trials, chosen: list[Judge], threshold: float) -> list[Study]:
    env, target = trials.env, codegen.target_for(trials.env, trials.spec)
    env.progress.status(f"Mixing the two compilers for {counted(len(chosen), 'case')}")
    crossed = in_parallel(lambda judge: cross(trials, judge), chosen, env.jobs)
    crossings = {judge.study.case: each for judge, each in zip(chosen, crossed, strict=True)}
    env.progress.status(f"Compiling other options for {counted(len(chosen), 'case')}")
    studies = {judge.study.case: judge.study for judge in chosen}
    options = {
        j.study.case: workarounds.for_launch(j, target, crossings[j.study.case].option_names) for j in chosen
    }
    prints: dict[str, Prints] = {
        j.study.case: "outputs" if j.symptom == "outputs" else "time" for j in chosen
    }
    wanted = [
        with_options(study.bad, study.config, options[case], prints[case]) for case, study in studies.items()
    ]
    recompiled = trials.recompile("bad", wanted)
    swaps = trials.swap_ptxas(list(studies.values()))
    if not recompiled.result.passed:
        env.progress.note(f"Not every option was tried: {recompiled.result.signature}")

    def finish(study: Study) -> Study:
        found = recompiled.launch(study.case)
        binaries = zip(options[study.case], found.binaries if found else (), strict=False)
        variants = [
            *(CompiledVariant(options=each, binary=binary) for each, binary in binaries),
            *swaps[study.case],
            *workarounds.without_failing_configs(study.bad),
            *crossings[study.case].variants,
        ]
        update = {
            "deep": True,
            "variants": variants,
            "crossing": crossings[study.case].crossing,
            "stage_diff": _with_machine_code(trials, study),
        }
        if not trials.spec.is_ir:  # the files that IR names may be another machine's
            update["source"] = source_of(trials.run, binary_of(study.good, study.config))
        if found:
            update |= {"site": found.site, "reproducer": check_reproducer(trials, study, found)}
        return study.model_copy(update=update)

    return _add_neighbours(trials, in_parallel(finish, studies.values(), env.jobs), threshold)


def _with_machine_code(trials: Trials, study: Study) -> StageDiff | None:
    if not study.stage_diff:
        return None
    texts = (trials.disassemble(side, binary_of(getattr(study, side), study.config)) for side in SIDES)
    return stages.with_machine_code(study.stage_diff, *texts)


def _add_neighbours(trials: Trials, studies: list[Study], threshold: float) -> list[Study]:
    """One line launches a kernel at every size, so the likeliest workaround is compiled for them all."""
    planned: list[tuple[Study, Launch, dict[str, Option]]] = []
    wanted: dict[str, RecompiledCase] = {}
    for study in studies:
        workaround = _likeliest_workaround(Judge(study, [], threshold))
        if not workaround:
            continue
        for launch in _siblings(trials.recordings["bad"], study):
            planned.append((study, launch, workaround.options))
            wanted.setdefault(launch.case, with_options(launch, study.config, []))
            wanted[launch.case].options.append(workaround.options)
    recompiled = trials.recompile("bad", list(wanted.values()))
    neighbours: dict[str, list[Neighbour]] = {study.case: [] for study in studies}
    for study, launch, options in planned:
        found = recompiled.launch(launch.case)
        if found:
            binary = found.binaries[wanted[launch.case].options.index(options)]
            variant = CompiledVariant(options=options, binary=binary)
            neighbours[study.case].append(Neighbour(launch=launch, variant=variant))
    return [study.model_copy(update={"neighbours": neighbours[study.case]}) for study in studies]


def _likeliest_workaround(judge: Judge) -> CompiledVariant | None:
    """By the generated code alone, so that timings which arrive later call for no further compile."""
    for variant in judge.study.variants:
        if variant.options and not variant.swapped and judge.helps(variant):
            return variant
    return None


def _siblings(recording: Recording, study: Study) -> list[Launch]:
    """An autotuned kernel needs none: its tuner passes over a new config where that is slow."""
    same = [
        each for each in recording.launches if each.kernel == study.bad.kernel and each.case != study.case
    ]
    return [] if study.config else [launch for launch in same if launch.result.passed][-MAX_NEIGHBOURS:]
