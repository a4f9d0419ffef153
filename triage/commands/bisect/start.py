"""Starts a bisect or goes on with it: over releases, over commits, or from the one into the other."""

from collections.abc import Sequence
from dataclasses import replace

from triage.builds.resolve import Revisions
from triage.builds.revisions import suggesting_prebuilt
from triage.commands.bisect import releases
from triage.commands.bisect.commits.spans import span_between, spans_of_releases
from triage.commands.bisect.crossing import run_crossing
from triage.commands.bisect.options import BisectOptions
from triage.commands.bisect.summaries import deepen_summaries
from triage.errors import BadInput
from triage.measure.bundles import read_results
from triage.measure.environment import Environment
from triage.measure.runs import RunOptions, open_run
from triage.measure.saved import load_scan
from triage.model.commits import KIND, CommitRequest, Span
from triage.model.spec import ProbeSpec
from triage.runs import Run


def run_bisect(env: Environment, revisions: Revisions, spec: ProbeSpec, options: BisectOptions) -> Run:
    if options.llvm_repo:
        _check_llvm_repo(env, spec, options, options.llvm_repo)
    if options.good_python:
        return run_crossing(env, spec, options)
    options = _unpinned(env, options)
    has_repo = env.settings.repo is not None
    if options.metric and not options.names_a_commit and not has_repo:
        raise BadInput("--metric searches commits. Name the repository with --repo.")
    if options.names_a_commit or options.metric:
        with suggesting_prebuilt(options.good, options.bad):
            span = span_between(revisions.repository, options.good, options.bad, fix=options.fix)
        return _search_commits(env, revisions, spec, [span], options)
    repository = revisions.repository if has_repo else None  # a wrong --repo is refused before the scan
    request = releases.plan_scan(env.prebuilt, spec, options.good, options.bad, fix=options.fix)
    later = [path for path in options.results if repository and read_results(path).run.startswith(KIND)]
    own = [path for path in options.results if path not in later]
    with open_run(env, releases.KIND, request, RunOptions(options.fresh, own), spec) as run:
        releases.scan(env, run, request, options.search_options.bundle)
        if spec.wants("perf"):  # --probe codegen asks for the quickest answer
            deepen_summaries(env, run, spec, load_scan(run).verdict.changes, env.prebuilt.get)
        shown = run
        if repository:
            shown = _follow_changes(env, revisions, spec, run, replace(options, results=later))
        if later and shown is run:
            raise BadInput(
                f"{later[0]} holds timings of commits, but the releases now show no change to follow. "
                "Leave it out to see what they show."
            )
    return shown


def _follow_changes(
    env: Environment, revisions: Revisions, spec: ProbeSpec, scan: Run, options: BisectOptions
) -> Run:
    """The search among the commits behind a scan's changes. Where there is none to make, the scan."""
    changes = load_scan(scan).verdict.changes
    if not changes:
        return scan
    spans, notes = spans_of_releases(revisions.repository, changes, fix=options.fix)
    if spans:
        return _search_commits(env, revisions, spec, spans, options, scan, notes)
    for note in notes:
        env.progress.note(note)
    return scan


def _check_llvm_repo(env: Environment, spec: ProbeSpec, options: BisectOptions, location: str) -> None:
    """Before any build, since LLVM's turn comes only after them all."""
    from triage.commands.bisect.llvm.sources import open_llvm_repository

    if not spec.subject:
        raise BadInput("--llvm-repo searches with a kernel's LLVM IR. Name the script with --kernel.")
    if options.good_python or not (options.names_a_commit or env.settings.repo):
        raise BadInput(
            "--llvm-repo goes on from a search of Triton's commits. Add --repo, "
            "or for two releases use `triage bisect-llvm GOOD BAD`."
        )
    open_llvm_repository(env, location)


def _unpinned(env: Environment, options: BisectOptions) -> BisectOptions:
    good, bad = (name and env.prebuilt.unpinned(name) for name in (options.good, options.bad))
    if good == bad and (good, bad) != (options.good, options.bad):
        raise BadInput(
            f"{options.good} and {options.bad} both mean Triton {good}, so Triton did not change. "
            "To compare two torches, name their Pythons with --good-python and --bad-python."
        )
    return replace(options, good=good, bad=bad)


def _search_commits(
    env: Environment,
    revisions: Revisions,
    spec: ProbeSpec,
    spans: list[Span],
    options: BisectOptions,
    scan: Run | None = None,
    notes: Sequence[str] = (),
) -> Run:
    from triage.commands.bisect.commits.search import CommitSearch
    from triage.commands.bisect.llvm.bumps import follow_bumps

    repository, builder = revisions.repository, revisions.builder
    request = CommitRequest(
        spec=spec,
        repo=repository.url or str(repository.path),
        spans=spans,
        typed=options.typed,
        any_failure=options.any_failure,
        metric=options.metric,
        recipe=builder.recipe.key,
        overridden_pins=builder.recipe.overridden_pins(),
        scan=scan.id if scan else None,
        notes=list(notes),
    )
    with open_run(env, KIND, request, RunOptions(options.fresh, options.results), spec) as run:
        CommitSearch(env, run, repository, builder, options.search_options).run()
        follow_bumps(env, revisions, run, options)
    return run
