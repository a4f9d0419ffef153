"""Finds the case to reduce, and cuts the reproducer that a reduction starts from."""

from collections.abc import Mapping
from dataclasses import dataclass

from triage.analysis.cause.judging import Judge, badness
from triage.analysis.cause.stages import pair_of
from triage.analysis.reduction.symptoms import Seen, seen_by
from triage.commands.reduce.records import ReduceRequest
from triage.commands.reduce.tester import replayed
from triage.errors import BadInput, TriageError
from triage.measure.environment import Environment
from triage.measure.method import choose_method
from triage.measure.recompile import SIDES, Trials, with_options
from triage.measure.sides import record_sides
from triage.model.studies import Side, Study
from triage.model.variants import Build
from triage.runs import Run
from triage.selection import check_selection, select


@dataclass(frozen=True)
class Start:
    case: str
    seen: Seen
    reproducer: str


def find_start(env: Environment, run: Run, builds: Mapping[Side, Build]) -> Start:
    """Of the cases that regressed, the worst. Raises `TriageError` if there is none."""
    request = run.request(ReduceRequest)
    trials = record_sides(env, run, request.spec, builds)
    judges = _judges(trials, _studies(trials, request))
    judge = min(judges, key=badness)
    seen = seen_by(judge)
    if not seen:
        raise TriageError(_why_nothing(trials, judges))
    study = judge.study
    config = pair_of(study.good, study.bad, judge.telling_config)[1].config
    cut = trials.recompile("bad", [with_options(study.bad, config, [], "time")])
    found = cut.launch(study.case)
    if not found or not found.reproducer:
        reason = found.unwritable if found else cut.result.signature
        raise TriageError(
            f"{study.case} cannot be put in a file of its own: {reason}. Give a script without that."
        )
    return Start(study.case, seen, found.reproducer)


def _studies(trials: Trials, request: ReduceRequest) -> list[Study]:
    if not trials.recordings["bad"].launches:
        raise TriageError(
            f"{request.spec.name} uses an API that {request.bad} lacks, so there is no launch to reduce. "
            "`triage explain` names it."
        )
    old, new = ({launch.case: launch for launch in trials.recordings[side].launches} for side in SIDES)
    check_selection(list(old | new), request.cases)
    named = [case for case in select(list(old | new), request.cases) if case in old and case in new]
    if not named:
        raise TriageError("The two revisions share no such case. Name one that both launch.")
    return [Study(case=case, good=old[case], bad=new[case]) for case in named]


def _judges(trials: Trials, studies: list[Study]) -> list[Judge]:
    """With timings, unless a compile fails or there is no GPU."""
    env, spec = trials.env, trials.spec
    judges = [Judge(study, [], spec.threshold) for study in studies]
    if (
        spec.is_ir
        or any(judge.symptom == "fails" for judge in judges)
        or choose_method(env, spec) != "replay"
    ):
        return judges
    if env.settings.executor != "local":
        raise BadInput(
            "Each trial needs the GPU, and cannot wait in a queue. "
            "Run this inside an allocation, with --executor local."
        )
    timings = replayed(env, trials.run, spec, trials.recordings, studies)
    return [Judge(study, timings.get(study.case, []), spec.threshold) for study in studies]


def _why_nothing(trials: Trials, judges: list[Judge]) -> str:
    good, bad = (trials.builds[side].revision for side in SIDES)
    for judge in judges:
        result = judge.row.cells["good"].result
        if not result.passed:
            return f"{judge.study.case} is not good under {good}: {result.signature}. GOOD comes first."
    stopped = trials.recordings["bad"].result
    if not stopped.passed:
        return f"No launch regresses before the script stops under {bad}: {stopped.signature}"
    if not any(judge.differences.untimed for judge in judges):
        return f"No case regresses from {good} to {bad}, so there is nothing to keep. Check the revisions."
    if trials.spec.is_ir:
        return f"No case fails or spills more under {bad}, and IR cannot be run. Give the kernel's script."
    if choose_method(trials.env, trials.spec) == "replay":
        return "The code differs, but could not be run without Triton. `triage explain` says why."
    return (
        f"No case fails to compile under {bad}, and the generated code shows no slowdown. Wrong outputs and "
        f"other slowdowns are reduced on a GPU: run this on a machine with a {trials.spec.target} GPU."
    )
