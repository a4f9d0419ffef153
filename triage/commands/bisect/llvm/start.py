"""Starts a search inside LLVM, or goes on with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from triage.analysis.cause.judging import Judge
from triage.builds.llvm import find_binaries
from triage.builds.resolve import Revisions
from triage.commands.bisect.llvm.search import LlvmSearcher
from triage.commands.bisect.llvm.sources import Binaries, Commits, find_pins, open_llvm_repository
from triage.commands.bisect.llvm.timing import comparisons_of
from triage.commands.bisect.options import DEFAULT_BUILD_AHEAD
from triage.errors import BadInput
from triage.measure.environment import Environment
from triage.measure.method import choose_method
from triage.measure.recompile import SIDES, Trials
from triage.measure.replay import timings_by_case
from triage.measure.runs import RunOptions, open_run
from triage.measure.sides import check_sides, record_sides, time_or_bundle
from triage.measure.stages import compare_case
from triage.model.kernels import Gap, open_gaps
from triage.model.llvm import KIND, Attempt, LlvmLog, LlvmRequest, LlvmRow, Trail
from triage.model.spec import ProbeSpec
from triage.model.studies import Side, Study
from triage.model.variants import Build
from triage.runs import Run
from triage.selection import check_selection, select


@dataclass(frozen=True)
class LlvmOptions:
    good: str
    bad: str
    cases: Sequence[str] = ()
    binaries: Sequence[str] = ()  # --llvm
    repo: str | None = None  # --llvm-repo
    commits: dict[Side, str | None] = field(
        default_factory=lambda: dict.fromkeys(SIDES)
    )  # in the pins' place
    build_ahead: int = DEFAULT_BUILD_AHEAD
    flags: Sequence[str] = ()  # that find and build the two Tritons

    def __post_init__(self) -> None:
        if bool(self.binaries) == bool(self.repo):
            raise BadInput(
                "Name either binaries with --llvm, once for each, or LLVM's commits with --llvm-repo."
            )
        if self.binaries and any(self.commits.values()):
            raise BadInput(
                "--llvm-good and --llvm-bad name commits of --llvm-repo. With --llvm, leave them out."
            )


def run_llvm_search(
    env: Environment, revisions: Revisions, spec: ProbeSpec, options: LlvmOptions, run_options: RunOptions
) -> Run:
    good, bad = check_sides(revisions, (options.good, options.bad))
    # What is wrong with LLVM's flags is said before a Triton is fetched or built.
    repository = open_llvm_repository(env, options.repo) if options.repo else None
    given = [] if repository else find_binaries(options.binaries, env.run)
    builds: dict[Side, Build] = {"good": revisions.require(good), "bad": revisions.require(bad)}
    request = LlvmRequest(
        spec=spec,
        good=good,
        bad=bad,
        builds=[build.key for build in builds.values()],
        cases=list(options.cases),
        binaries=[each.files["llc"] for each in given],
    )
    source: Binaries | Commits
    flags = [*options.flags, *(f"--llvm-{side}={name}" for side, name in options.commits.items() if name)]
    if repository:
        pins = find_pins(env, revisions, repository, builds, options.commits)
        source = Commits(env, repository, pins, spec.target, retry=run_options.fresh)
        revisions.count_builds_of(source.builder.source)
        location, recipe = repository.url or str(repository.path), source.builder.source.recipe.key
        request = request.model_copy(update={"llvm_repo": location, "pins": pins, "recipe": recipe})
    else:
        source = Binaries(env, given, builds)
    with open_run(env, KIND, request, run_options) as run:
        trials = record_sides(env, run, spec, builds)
        log = _begin(trials, request, source.row, flags)
        if choose_method(env, spec) == "replay":  # the timings then say which cases and configs to follow
            time_or_bundle(env, run, spec, comparisons_of(log), None)
            log = _begin(trials, request, source.row, flags)
        LlvmSearcher(trials, log, source, options.build_ahead).run(
            run_options.bundle, are_named=bool(options.cases)
        )
    return run


def _begin(trials: Trials, request: LlvmRequest, row: LlvmRow, flags: list[str]) -> LlvmLog:
    """With what earlier calls compiled, where that still holds."""
    recordings = trials.recordings
    old, new = ({launch.case: launch for launch in recordings[side].launches} for side in SIDES)
    check_selection(list(old | new), request.cases)
    earlier, timings = trials.run.load(KIND, "", LlvmLog), timings_by_case(trials.run)
    gaps, trails = list(open_gaps(list(recordings.values()))), []
    for case in select(list(old | new), request.cases):
        if case not in old or case not in new:
            gaps.append(Gap(what=case, reason="only one of the two revisions launches it"))
        elif old[case].other_target:
            gaps.append(
                Gap(what=case, reason=f"it is for another GPU. Add --target {old[case].other_target}")
            )
        else:
            pair = Study(case=case, good=old[case], bad=new[case])
            config = Judge(pair, timings.get(case, []), request.spec.threshold).telling_config
            study = compare_case(trials.run, pair.good, pair.bad, config).model_copy(
                update={"stage_diff": None}
            )
            trails.append(Trail(study=study, attempts=_still_true(earlier, study)))
    stop = recordings["bad"].result
    if stop.failed and not any(trail.study.bad.result.failed for trail in trails):
        gaps.insert(0, Gap(what=request.spec.name, reason=f"under BAD it stops: {stop.cause()}"))
    return LlvmLog(
        row=row,
        trails=trails,
        llvms=earlier.llvms if earlier and row.are_commits else {},
        tapes={side: str(each.tape) for side, each in recordings.items()},
        ptxas={side: each.ptxas for side, each in recordings.items() if each.ptxas},
        checks={side: each.checks + each.script_checks for side, each in recordings.items()},
        gaps=gaps,
        typed=flags,
    )


def _still_true(earlier: LlvmLog | None, study: Study) -> list[Attempt]:
    """A given binary may have changed, and what was untestable gets another try."""
    if not earlier or not earlier.row.are_commits:
        return []
    for trail in earlier.trails:
        if _code_of(trail.study) == _code_of(study):
            return [
                each
                for each in trail.attempts
                if each.variant.binary.result.outcome in ("pass", "fail", "crash")
            ]
    return []


def _code_of(study: Study) -> list[object]:
    binaries = [*study.good.binaries, *study.bad.binaries]
    return [
        study.case,
        study.config,
        *((each.fingerprint, each.stages, each.result.signature) for each in binaries),
    ]
