"""A lead is one thing to follow through the commits: a case's outcome, its speed, or its generated code."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol

from triage.bisect.changes import suspect_launch
from triage.bisect.commits.journal import Journal
from triage.bisect.commits.records import Route, Span
from triage.bisect.observe import matching
from triage.bisect.table import Row
from triage.probes.records import Launch, Result
from triage.search.brackets import Bracket, Reading, narrowest
from triage.search.ratios import Ratio
from triage.search.speeds import Speeds, Timings
from triage.search.tallies import Tally, read_tallies, runs_to_confirm

_NUMBER = re.compile(r"(?<!exit status )(?<![\w.])[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?(?![\w.])")
_PLACES = {"script": "", "compiler": "", "gpu": " on the GPU", "interpreter": " in the interpreter"}
MAX_FAILED_SAMPLES = 3


class Figures(NamedTuple):
    summary: str
    ratio: Ratio | None = None
    signature: str | None = None


class Lead(Protocol):
    @property
    def case(self) -> str: ...
    @property
    def rising(self) -> bool: ...
    @property
    def evidence(self) -> Literal["outcome", "codegen", "timing"]: ...

    def read(self, route: Route) -> Reading: ...

    def runs_to_confirm(self, route: Route, bracket: Bracket) -> dict[int, int] | None:
        """As `tallies.runs_to_confirm`."""

    def within(self, route: Route) -> "Lead":
        """The lead to follow inside one step of `route`."""

    def figures(self, before: str, after: str) -> Figures: ...


def positions(journal: Journal, route: Route) -> dict[int, str]:
    return {at: sha for at, sha in enumerate(route.shas) if sha in journal.tested}


def failure_kind(result: Result) -> tuple[str, str]:
    """One bug may give other wrong values from run to run, so numbers are left out."""
    return result.outcome, _NUMBER.sub("N", result.signature or "")


@dataclass(frozen=True)
class Outcomes:
    journal: Journal
    case: str
    rising: bool
    results: Mapping[str, Sequence[Result]]  # by commit
    bad_end: str
    where: str = "script"
    awaited: Mapping[str, str] | None = None  # where a GPU gives the result: each commit's machine code
    evidence: Literal["outcome"] = "outcome"

    def judged(self, commit: str) -> list[Result]:
        """A failure that is not the one being followed is untestable."""
        request = self.journal.request
        results = [matching(result, request.question.match) for result in self.results.get(commit, ())]
        kinds = Counter(
            failure_kind(result) for result in self.results.get(self.bad_end, ()) if result.failed
        )
        if request.any_failure or request.question.match or not kinds:
            return results
        wanted = kinds.most_common(1)[0][0]
        other = {"outcome": "untestable"}
        return [r.model_copy(update=other) if r.failed and failure_kind(r) != wanted else r for r in results]

    def read(self, route: Route) -> Reading:
        tallies = self._tallies(route)
        code = (
            {at: self.awaited[sha] for at, sha in enumerate(route.shas) if sha in self.awaited}
            if self.awaited
            else {}
        )
        waiting = {at for at in code if route.shas[at] not in self.results}
        pairs = [Bracket(low, high) for low, high in pairwise(code) if code[low] != code[high]]
        if waiting & {0, route.last} and code.keys() >= {0, route.last}:
            is_same = code[0] == code[route.last]
            return Reading("same") if is_same else Reading("unmeasured", to_time=tuple(pairs))
        known = {at: tally for at, tally in tallies.items() if at not in waiting}
        reading = read_tallies(known, route.last, rising=self.rising, repeatable=self._is_repeatable)
        inside = [pair for pair in pairs if any(bracket.holds(pair) for bracket in reading.brackets)]
        return replace(reading, to_time=tuple(pair for pair in inside if waiting.intersection(pair)))

    def runs_to_confirm(self, route: Route, bracket: Bracket) -> dict[int, int] | None:
        return runs_to_confirm(self._tallies(route), bracket) if self._is_repeatable else {}

    def within(self, route: Route) -> Lead:
        return self

    def figures(self, before: str, after: str) -> Figures:
        sides = [[r for r in self.judged(sha) if r.outcome != "untestable"] for sha in (before, after)]
        failures = [[result for result in side if result.failed] for side in sides]
        failure = max(failures, key=len)[0]
        if any(0 < len(failed) < len(side) for failed, side in zip(failures, sides, strict=True)):
            old, new = (f"{len(failed)} of {len(side)}" for failed, side in zip(failures, sides, strict=True))
            return Figures(f"{old} runs fail, then {new}: {failure.signature}", signature=failure.signature)
        summary = f"{sides[0][0].outcome} to {sides[1][0].outcome}{_PLACES[self.where]}: {failure.signature}"
        return Figures(summary, signature=failure.signature)

    @property
    def _is_repeatable(self) -> bool:
        return self.journal.question.subject is None

    def _tallies(self, route: Route) -> dict[int, Tally]:
        tallies = {}
        for at, sha in positions(self.journal, route).items():
            results = self.judged(sha)
            passes, failures = sum(r.passed for r in results), sum(r.failed for r in results)
            tallies[at] = Tally(passes, failures, len(results) - passes - failures)
        return tallies


@dataclass(frozen=True)
class Times:
    journal: Journal
    case: str
    rising: bool
    contenders: Mapping[str, str]  # by commit, for those that can be timed
    timings: Timings
    threshold: float
    unit: str = " µs"
    lower_is_better: bool = True
    evidence: Literal["timing"] = "timing"

    def speeds(self, route: Route) -> Speeds:
        names = {at: self.contenders.get(sha) for at, sha in positions(self.journal, route).items()}
        return Speeds(names, self.timings, route.last, self.threshold, self.rising == self.lower_is_better)

    def read(self, route: Route) -> Reading:
        return self.speeds(route).read()

    def runs_to_confirm(self, route: Route, bracket: Bracket) -> dict[int, int] | None:
        """A bracket rests on a timing of its own two ends. One that is not narrow shows no single step."""
        inside = (self.contenders.get(sha) for sha in route.shas[bracket.low + 1 : bracket.high])
        return None if any(inside) else {}

    def within(self, route: Route) -> Lead:
        return replace(self, threshold=self.speeds(route).resolution() / 2)

    def figures(self, before: str, after: str) -> Figures:
        names = self.contenders[before], self.contenders[after]
        sessions = self.timings.shared(*names)
        if not sessions:
            return Figures("the generated code is the same" if names[0] == names[1] else "not timed")
        old, new = (statistics.median(value for each in sessions for value in each[name]) for name in names)
        shown = f"{old:,.1f} to {new:,.1f}{self.unit}" if self.unit else f"{old:.6g} to {new:.6g}"
        return Figures(shown, self.timings.ratio(*names) if old and new else None)


@dataclass(frozen=True)
class Resources:
    journal: Journal
    case: str
    rising: bool
    launches: Mapping[str, Launch]  # by commit, for those that compile
    evidence: Literal["codegen"] = "codegen"

    def read(self, route: Route) -> Reading:
        tested = positions(self.journal, route)
        usable = {at: self.launches[sha] for at, sha in tested.items() if sha in self.launches}
        unusable, wanted = frozenset(tested.keys() - usable.keys()), "regression" if self.rising else "fix"
        if 0 in unusable or route.last in unusable:
            return Reading("untestable", unusable=unusable)

        def kind(low: int, high: int) -> str | None:
            suspicion = suspect_launch(usable[low], usable[high])
            return suspicion[0] if suspicion else None

        if kind(0, route.last) != wanted:
            return Reading("opposite" if kind(0, route.last) else "same", unusable=unusable)
        brackets = narrowest(usable, lambda low, high: kind(low, high) == wanted)
        undecided = [at for at in usable if any(b.low < at < b.high for b in brackets)]
        return Reading("differ", brackets, unusable.union(undecided))

    def runs_to_confirm(self, route: Route, bracket: Bracket) -> dict[int, int] | None:
        return {}

    def within(self, route: Route) -> Lead:
        return self

    def figures(self, before: str, after: str) -> Figures:
        old, new = self.launches[before], self.launches[after]
        suspicion = suspect_launch(old, new)
        same = old.fingerprint == new.fingerprint
        return Figures(
            suspicion[1] if suspicion else f"the generated code {'is the same' if same else 'differs'}"
        )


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
        sha: tested.build
        for sha, tested in journal.tested.items()
        if tested.runs and tested.runs[0].passed and len(tested.runs) <= MAX_FAILED_SAMPLES
    }
    timings = Timings([sampled.samples for sampled in journal.sampled])
    lower = metric.better == "lower"
    return Times(journal, question.name, rising, contenders, timings, question.threshold, "", lower)


def _row_outcomes(journal: Journal, row: Row, rising: bool, bad_end: str) -> Outcomes:
    """Where the bad end compiles, only its outputs on a GPU can fail, and a commit must be replayed to pass."""
    question, bad = journal.question, row.cells.get(bad_end)
    results = {sha: [cell.result] for sha, cell in row.cells.items()}
    lead = Outcomes(journal, row.case, rising, results, bad_end, row.where)
    if row.where == "gpu" and not question.environment.gpu:
        return replace(lead, results={})  # `_gpu_checks` follows these
    if not (bad and bad.launch and bad.launch.result.passed):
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
    can_time = question.target.startswith("cuda") and all(
        _is_playable(launches[s]) for s in (span.start, span.end)
    )
    if question.wants("perf") and can_time:
        ran = {name: result for timing in reversed(row.timings) for name, result in timing.results.items()}
        names = {sha: str(row.cells[sha].contender) for sha in launches if _is_playable(launches[sha])}
        contenders = {sha: name for sha, name in names.items() if ran.get(name, Result()).passed}
        timings = Timings([timing.samples for timing in row.timings])
        yield Times(journal, row.case, rising, contenders, timings, question.threshold)
    elif question.wants("perf") or question.wants("codegen"):
        yield Resources(journal, row.case, rising, launches)


def _is_playable(launch: Launch | None) -> bool:
    return bool(launch and launch.result.passed and not any(binary.unplayable for binary in launch.usable))
