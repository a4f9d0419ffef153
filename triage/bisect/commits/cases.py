"""The leads that a span offers: one for a script, and several for each case of a kernel."""

from collections.abc import Iterator
from dataclasses import replace

from triage.bisect.commits.journal import Journal
from triage.bisect.commits.leads import Lead, Outcomes, Resources, Times
from triage.bisect.commits.records import Span
from triage.probes.records import Launch, Result
from triage.scan.table import Row
from triage.search.speeds import Timings


def leads_of(journal: Journal, span: Span) -> Iterator[Lead]:
    for rising in span.rising:
        bad_end = span.end if rising else span.start
        if not journal.question.subject:
            yield _script_lead(journal, rising, bad_end)
        for row in journal.rows:
            if span.cases is None or row.case in span.cases:
                yield _row_outcomes(journal, row, rising, bad_end)
                yield from _speed_leads(journal, row, rising, span)
        if journal.question.wants("correctness") and not journal.question.environment.gpu:
            checks = _gpu_checks(journal, rising, bad_end)
            yield from (lead for lead in checks if span.cases is None or lead.case in span.cases)


def _script_lead(journal: Journal, rising: bool, bad_end: str) -> Lead:
    question, metric = journal.question, journal.request.metric
    if not metric:
        runs = {sha: tested.runs for sha, tested in journal.tested.items()}
        return Outcomes(journal, question.name, rising, runs, bad_end)
    contenders = {
        sha: tested.build for sha, tested in journal.tested.items() if tested.runs and tested.runs[-1].passed
    }
    timings = Timings([sampled.samples for sampled in journal.sampled])
    lower = metric.better == "lower"
    return Times(journal, question.name, rising, contenders, timings, question.threshold, "", lower)


def _row_outcomes(journal: Journal, row: Row, rising: bool, bad_end: str) -> Outcomes:
    """Where the bad end compiles, only its outputs can fail, and a commit must be replayed to pass."""
    question, bad = journal.question, row.cells.get(bad_end)
    results = {sha: [cell.result] for sha, cell in row.cells.items()}
    lead = Outcomes(journal, row.case, rising, results, bad_end, row.where)
    if row.where == "gpu" and not question.environment.gpu:
        return replace(lead, results={})  # `_gpu_checks` follows these
    if not (bad and bad.launch and bad.launch.result.passed) or bad.launch.live:
        return lead
    compares = question.subject and not question.subject.has_cases and question.wants("correctness")
    if not bad.result.failed and not compares:
        return lead
    awaited = {sha: str(cell.contender) for sha, cell in row.cells.items() if _is_playable(cell.launch)}
    ran = {name: result for timing in reversed(row.timings) for name, result in timing.results.items()}
    results = {sha: given for sha, given in results.items() if sha not in awaited}
    results |= {sha: [ran[name]] for sha, name in awaited.items() if name in ran}
    return replace(lead, results=results, awaited=awaited if question.target.startswith("cuda") else None)


def _gpu_checks(journal: Journal, rising: bool, bad_end: str) -> Iterator[Outcomes]:
    checked = {key: result for each in reversed(journal.results) for key, result in each.checks.items()}
    by_case: dict[str, dict[str, str]] = {}
    for sha in journal.tested if journal.question.target.startswith("cuda") else ():
        recording = journal.observed[sha].recording if sha in journal.observed else None
        for check in recording.checks if recording and recording.tape else ():
            assert recording
            by_case.setdefault(check.case, {})[sha] = recording.check_id(check)
    for case, awaited in by_case.items():
        results = {sha: [checked[key]] for sha, key in awaited.items() if key in checked}
        yield Outcomes(journal, case, rising, results, bad_end, "gpu", awaited)


def _speed_leads(journal: Journal, row: Row, rising: bool, span: Span) -> Iterator[Lead]:
    question = journal.question
    launches = {sha: cell.launch for sha, cell in row.cells.items() if cell.launch and cell.result.passed}
    if span.start not in launches or span.end not in launches:
        return
    timeable = {
        sha
        for sha, each in launches.items()
        if each.live or (question.target.startswith("cuda") and _is_playable(each))
    }
    can_time = timeable >= {span.start, span.end}
    if question.wants("perf") and can_time:
        ran = {name: result for timing in reversed(row.timings) for name, result in timing.results.items()}
        names = {sha: str(row.cells[sha].contender) for sha in launches if sha in timeable}
        contenders = {sha: name for sha, name in names.items() if ran.get(name, Result()).passed}
        timings = Timings([timing.samples for timing in row.timings])
        least = max((timing.least_change for timing in row.timings), default=0)
        yield Times(
            journal, row.case, rising, contenders, timings, max(question.threshold, least), least=least
        )
    elif question.wants("perf") or question.wants("codegen"):
        yield Resources(journal, row.case, rising, launches)


def _is_playable(launch: Launch | None) -> bool:
    return bool(launch and launch.result.passed and not launch.unplayable)
