"""Starts a bisect or goes on with it: over releases, over commits, or from the one into the other."""

from collections.abc import Sequence
from dataclasses import replace

from triage.bisect.commits.records import KIND, CommitRequest, Span
from triage.bisect.commits.spans import span_between, spans_of_releases
from triage.bisect.wishes import Wishes
from triage.builds.resolve import Revisions
from triage.builds.revisions import is_prebuilt, suggesting_prebuilt
from triage.errors import BadInput
from triage.explain.briefs import deepen_briefs
from triage.probes.bundles import add_results, read_results
from triage.probes.lab import Lab
from triage.runs import Run, start_run
from triage.scan import scan
from triage.scan.request import Question
from triage.scan.verdict import load_verdict


def run_bisect(lab: Lab, revisions: Revisions, question: Question, wishes: Wishes) -> Run:
    has_repo = "repo" in lab.settings.model_fields_set
    names_a_commit = any(name and not is_prebuilt(name) for name in (wishes.good, wishes.bad))
    if wishes.metric and not names_a_commit and not has_repo:
        raise BadInput("--metric searches commits. Name the repository with --repo.")
    if names_a_commit or wishes.metric:
        with suggesting_prebuilt(wishes.good, wishes.bad):
            span = span_between(revisions.repository, wishes.good, wishes.bad, fix=wishes.fix)
        return _search_commits(lab, revisions, question, [span], wishes)
    repository = revisions.repository if has_repo else None  # a wrong --repo is refused before the scan
    request = scan.plan_scan(lab.prebuilt, question, wishes.good, wishes.bad, fix=wishes.fix)
    later = [path for path in wishes.results if repository and read_results(path).run.startswith(KIND)]
    with start_run(
        lab.cache, scan.KIND, request, fresh=wishes.fresh, reuse_finished=bool(question.subject)
    ) as run:
        for path in wishes.results:
            if path not in later:
                add_results(run, path)
        scan.scan(lab, run, request, wishes.tactics.bundle)
        if question.wants("perf"):  # --probe codegen asks for the quickest answer
            deepen_briefs(lab, run, question, load_verdict(run).changes, lab.prebuilt.get)
        shown = run
        if repository and (changes := load_verdict(run).changes):
            spans, notes = spans_of_releases(repository, changes, fix=wishes.fix)
            if spans:
                shown = _search_commits(
                    lab, revisions, question, spans, replace(wishes, results=later), run, notes
                )
            for note in () if spans else notes:
                lab.progress.note(note)
        run.finish()  # only now, so that a search that is cut short goes on from this same scan
    return shown


def _search_commits(
    lab: Lab,
    revisions: Revisions,
    question: Question,
    spans: list[Span],
    wishes: Wishes,
    scan: Run | None = None,
    notes: Sequence[str] = (),
) -> Run:
    from triage.bisect.commits.prior import RankingPrior
    from triage.bisect.commits.search import CommitSearch  # a scan of releases starts faster without it

    repository, builder = revisions.repository, revisions.builder
    request = CommitRequest(
        question=question,
        repo=repository.url or str(repository.path),
        spans=spans,
        typed=wishes.typed,
        any_failure=wishes.any_failure,
        metric=wishes.metric,
        recipe=builder.recipe.key,
        overridden_pins=builder.recipe.overridden_pins(),
        scan=scan.id if scan else None,
        notes=list(notes),
    )
    is_kernel = question.subject is not None
    with start_run(lab.cache, KIND, request, fresh=wishes.fresh, reuse_finished=is_kernel) as run:
        for path in wishes.results:
            add_results(run, path)
        tactics = replace(wishes.tactics, prior=RankingPrior(lab, revisions))
        CommitSearch(lab, run, repository, builder, tactics).run()
    return run
