"""Arranges observations as a table: a row for each case, a cell for each revision."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from triage.probes.perf import Results, Timing
from triage.probes.records import Launch, Result, untestable
from triage.scan.live import with_live
from triage.scan.observe import Observed, contender_id, matching
from triage.scan.request import Question
from triage.search.ratios import Ratio

Where = Literal["script", "compiler", "gpu", "interpreter"]
_WORST_FIRST = ("crash", "timeout", "fail")


@dataclass(frozen=True)
class Cell:
    result: Result
    launch: Launch | None = None
    contender: str | None = None


@dataclass
class Row:
    case: str
    where: Where  # what gave its outcomes
    cells: dict[str, Cell] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)  # the newest first

    def microseconds(self, revision: str) -> float | None:
        contender = self.cells[revision].contender if revision in self.cells else None
        samples = (timing.samples[contender] for timing in self.timings if contender in timing.samples)
        return next(map(statistics.median, samples), None)

    def ratio(self, before: str, after: str) -> Ratio | None:
        """Only from one interleaved timing: times from two replays differ by more than their code."""
        ratios = (
            t.ratio(self.cells[before].contender or "", self.cells[after].contender or "")
            for t in self.timings
        )
        return next(filter(None, ratios), None)

    def config_times(self, revision: str) -> dict[str, float]:
        contender = self.cells[revision].contender
        return next((timing.configs[contender] for timing in self.timings if contender in timing.configs), {})


def build_rows(question: Question, seen: Iterable[Observed], results: Sequence[Results]) -> list[Row]:
    timings: dict[str, list[Timing]] = {}
    for timing in (timing for each in results for timing in each.timings):
        timings.setdefault(timing.case, []).append(timing)
    checks = {key: result for each in reversed(results) for key, result in each.checks.items()}
    rows: dict[tuple[str, Where], Row] = {}
    for observed in (with_live(question, each, results) for each in seen):
        for case, where, cell in _cells(question, observed, timings, checks):
            row = rows.setdefault(
                (case, where), Row(case, where, timings=timings.get(case, []) if cell.launch else [])
            )
            row.cells[observed.revision] = Cell(
                matching(cell.result, question.match), cell.launch, cell.contender
            )
    return list(rows.values())


def _cells(
    question: Question, observed: Observed, timings: dict[str, list[Timing]], checks: dict[str, Result]
) -> Iterator[tuple[str, Where, Cell]]:
    recording, checked = observed.recording, observed.checked
    whole = observed.unavailable or observed.script or (recording.result if recording else Result())
    yield question.name, "script", Cell(whole)
    for launch in recording.launches if recording else ():
        name = contender_id(question, observed.revision, launch)
        ran = next((t.results[name] for t in timings.get(launch.case, ()) if name in t.results), Result())
        yield launch.case, "compiler", Cell(ran if ran.failed else launch.result, launch, name)
    on_gpu = checked.cases if checked and checked.where == "gpu" else {}
    for check in recording.checks if recording else ():
        assert recording
        if check.case not in on_gpu and recording.check_id(check) in checks:
            yield check.case, "gpu", Cell(checks[recording.check_id(check)])
    if checked:
        for case, result in checked.cases.items():
            yield case, checked.where, Cell(result)
        if not checked.result.passed and whole.passed:
            yield question.name, checked.where, Cell(checked.result)


def result_of(question: Question, rows: Sequence[Row], revision: str) -> Result:
    """A revision's outcome over all cases: its worst failure, else whether anything could be tested."""
    cells = [(row.where, row.cells[revision].result) for row in rows if revision in row.cells]
    for outcome in _WORST_FIRST:
        if failure := next((result for _, result in cells if result.outcome == outcome), None):
            return failure
    checks = [result for where, result in cells if where in ("gpu", "interpreter")]
    if question.probes == ["correctness"] and checks:
        return next((result for result in checks if result.passed), checks[0])
    compiled = [result for where, result in cells if where == "compiler"]
    if compiled and not any(result.passed for result in compiled):
        return compiled[0]
    return cells[0][1] if cells else untestable("it was not probed: the run was interrupted")


def overall(question: Question, observed: Observed) -> Result:
    return result_of(question, build_rows(question, [observed], []), observed.revision)
