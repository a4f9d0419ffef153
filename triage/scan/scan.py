"""Tests every revision in a range. It never halves the range: a bug may come and go between two that pass."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from packaging.version import Version

from triage.builds.build import Build
from triage.builds.releases import as_version
from triage.builds.revisions import Prebuilt
from triage.errors import BadInput
from triage.probes import perf
from triage.probes.bundles import write_bundle
from triage.probes.lab import Lab
from triage.process import in_parallel
from triage.runs import Run
from triage.scan import live
from triage.scan.changes import find_changes
from triage.scan.observe import Observed, confirm, contender_id, observe
from triage.scan.request import Question, ScanRequest
from triage.scan.table import build_rows, overall

KIND = "bisect"


def plan_scan(
    prebuilt: Prebuilt, question: Question, good: str | None, bad: str | None, *, fix: bool
) -> ScanRequest:
    good, bad = good and prebuilt.check(good), bad and prebuilt.check(bad)
    older, newer = (bad, good) if fix else (good, bad)
    revisions = _between(prebuilt, older, newer) if older else _default_range(prebuilt, newer)
    if len(set(revisions)) < 2:
        raise BadInput(
            f"The range holds only {', '.join(set(revisions))}. Give a --good and a --bad that differ."
        )
    passed_over = (
        []
        if older
        else [name for name in _between(prebuilt, revisions[0], revisions[-1]) if name not in revisions]
    )
    wheels = {name: prebuilt.content(name) for name in revisions if not as_version(name)}
    return ScanRequest(question=question, revisions=revisions, passed_over=passed_over, wheels=wheels)


def _default_range(prebuilt: Prebuilt, newest: str | None) -> list[str]:
    limit = prebuilt.version(newest) if newest else None
    lines = [str(version) for version in prebuilt.releases.newest_of_lines(limit)]
    return lines if not newest or newest in lines else [*lines, newest]


def _between(prebuilt: Prebuilt, first: str, last: str | None) -> list[str]:
    """The two ends, oldest first, and the releases between them."""
    last = last or str(prebuilt.releases.versions()[-1])
    low, high = prebuilt.version(first), prebuilt.version(last)
    if not low or not high:
        return [first, last]
    if low > high:
        first, last, low, high = last, first, high, low
    return [first, *(str(version) for version in prebuilt.releases.versions() if low < version < high), last]


def in_order(request: ScanRequest) -> list[str]:
    """The tested revisions, with those passed over in their places."""
    order = list(request.revisions)
    for name in request.passed_over:
        later = (
            at for at, other in enumerate(order) if (as_version(other) or Version(name)) >= Version(name)
        )
        order.insert(next(later, len(order)), name)
    return order


def scan(lab: Lab, run: Run, request: ScanRequest, bundle: Path | None) -> None:
    question = request.question

    def probe(revision: str) -> Observed:
        observed = observe(lab, run, question, revision, lab.prebuilt.get)
        result = overall(question, observed)
        lab.progress.note(
            f"{revision}: {result.outcome}{f' ({result.signature})' if result.signature else ''}"
        )
        return observed

    jobs = 1 if _shares_gpu(lab, question) else lab.settings.jobs
    seen = in_parallel(probe, request.revisions, jobs)
    if question.subject:
        time_scan(lab, run, question, seen, lab.prebuilt.get, bundle)
        return
    # The script may be flaky, or an interrupted run may have seen other data.
    changes = find_changes(question, build_rows(question, seen, []), request.revisions).changes
    sides = {name for change in changes for name in (change.before, change.after)}
    in_parallel(
        lambda observed: confirm(lab, run, question, observed, lab.prebuilt.get(observed.revision)),
        [observed for observed in seen if observed.revision in sides],
        jobs,
    )


def time_scan(
    lab: Lab,
    run: Run,
    question: Question,
    seen: list[Observed],
    get: Callable[[str], Build],
    bundle: Path | None,
) -> None:
    """Time what has not been timed: live, by replay, or elsewhere through a bundle."""
    cases = live.live_cases(lab, question, seen)
    if cases != []:
        live.time_revisions(lab, run, question, seen, get, cases)
    if cases is None:
        return
    job = timing_job(lab, question, seen)
    job = job.model_copy(update={"contests": [each for each in job.contests if each.case not in cases]})
    if not job.contests and not job.checks:
        return
    if not perf.can_time(lab, question.target):
        write_bundle(run, job, bundle)
        return
    if bundle:
        write_bundle(run, job, bundle)
    timed = [
        (timing.case, timing.results.keys())
        for results in perf.load_results(run)
        for timing in results.timings
    ]
    left = [
        contest
        for contest in job.contests
        if not any(
            case == contest.case and {each.id for each in contest.contenders} <= ids for case, ids in timed
        )
    ]
    if left:
        perf.time_here(lab, run, job.model_copy(update={"contests": left, "checks": []}))


def _shares_gpu(lab: Lab, question: Question) -> bool:
    """Scripts that fill the GPU's memory or time themselves would fail side by side."""
    return not question.subject and lab.gpu is not None and "jobs" not in lab.settings.model_fields_set


def timing_job(lab: Lab, question: Question, seen: list[Observed]) -> perf.Job:
    recordings = {observed.revision: observed.recording for observed in seen if observed.recording}
    by_case: dict[str, list[perf.Contender]] = {}
    for revision, recording in recordings.items():
        for launch in recording.launches:
            if contender := perf.contender(recording, launch, contender_id(question, revision, launch)):
                by_case.setdefault(launch.case, []).append(contender)
    contests = [
        perf.contest(case, contenders, pairwise(each.id for each in contenders))
        for case, contenders in by_case.items()
    ]
    # A plain script has no reference: its results are checked by comparing the contenders' outputs.
    compares = question.wants("correctness") and question.subject and not question.subject.has_cases
    checks = perf.planned_checks(recordings.values()) if question.wants("correctness") and by_case else []
    return perf.new_job(lab, question.target, contests if question.wants("perf") or compares else [], checks)
