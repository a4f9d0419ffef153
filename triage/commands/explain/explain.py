"""The whole of `triage explain`: from two revisions to a run that holds their explanation."""

from collections.abc import Sequence

from triage.builds.releases import as_version
from triage.builds.resolve import Revisions
from triage.builds.revisions import is_prebuilt
from triage.commands.explain.records import KIND, ExplainRequest, Explanation
from triage.commands.explain.study import gather, judges_of
from triage.commands.explain.timing import comparisons_of
from triage.measure.environment import Environment
from triage.measure.runs import RunOptions, open_run
from triage.measure.sides import check_sides, time_or_bundle
from triage.model.spec import ProbeSpec
from triage.model.studies import Side, are_one_ptxas
from triage.model.variants import Build
from triage.runs import Run


def run_explain(
    env: Environment,
    revisions: Revisions,
    spec: ProbeSpec,
    names: tuple[str, str],
    cases: Sequence[str],
    run_options: RunOptions,
) -> Run:
    good, bad = check_sides(revisions, names)
    has_repo = env.settings.repo is not None or not (is_prebuilt(good) and is_prebuilt(bad))
    repository = revisions.repository if has_repo else None
    builds: dict[Side, Build] = {"good": revisions.require(good), "bad": revisions.require(bad)}
    request = ExplainRequest(
        spec=spec,
        good=good,
        bad=bad,
        builds=[build.key for build in builds.values()],
        cases=list(cases),
        repo=(repository.url or str(repository.path)) if repository else None,
    )
    with open_run(env, KIND, request, run_options) as run:
        explanation = gather(env, run, builds)
        run.save(KIND, "", explanation)
        time_or_bundle(env, run, spec, comparisons_of(explanation), run_options.bundle)
        if repository:
            env.progress.status("Ranking the commits")
            run.save(KIND, "", _with_rankings(revisions, run, request, explanation))
    return run


def _with_rankings(
    revisions: Revisions, run: Run, request: ExplainRequest, explanation: Explanation
) -> Explanation:
    from triage.commands.explain.likely import rank
    from triage.history.ptxas import moving_ptxas
    from triage.history.ranges import range_between
    from triage.history.ranking import clue_of

    repository, ends = revisions.repository, []
    for name in (request.good, request.bad):
        tagged = (repository.find(f"v{name}") or repository.find(name)) if as_version(name) else None
        if not (sha := tagged if is_prebuilt(name) else name):
            note = f"No commits are ranked: {request.repo} has no tag for {name}. Fetch its tags."
            return explanation.model_copy(update={"notes": [*explanation.notes, note]})
        ends.append(sha)
    commits = [link.commit for link in range_between(repository, *ends).links if link.commit]
    if not commits:
        return explanation
    ptxas = explanation.ptxas
    movers = moving_ptxas(repository, commits, ptxas.get("good"), ptxas.get("bad"))
    rankings = []
    for judge in judges_of(run, explanation.studies, request.spec.threshold):
        clue = clue_of(judge, request.spec.target, same_ptxas=are_one_ptxas(ptxas))
        if judge.study.deep and (judge.study.stage_diff or clue.components):
            rankings.append(rank(judge.study.case, clue, commits, movers, repository))
    return explanation.model_copy(update={"rankings": rankings})
