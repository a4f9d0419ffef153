"""A signal is one thing to follow through the commits: a case's outcome, its speed, or its generated code."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol

from triage.analysis.changes import (
    Differences,
    Evidence,
    describe_outcomes,
    failure_kind,
    find_changes,
)
from triage.analysis.codegen import HINT_FACTOR, suspect_launch
from triage.analysis.commits.log import SearchLog
from triage.analysis.ratios import Ratio
from triage.analysis.search.brackets import Bracket, Reading, narrowest
from triage.analysis.search.speeds import MAX_UNDECIDED, Speeds, Timings
from triage.analysis.search.tallies import Tally, read_tallies, runs_to_confirm
from triage.analysis.table import Cell, Row, Where, matching
from triage.model.commits import Route
from triage.model.kernels import Launch
from triage.model.results import ApiFault, Result
from triage.model.spec import Metric
from triage.model.timings import Timing


class Figures(NamedTuple):
    summary: str
    ratio: Ratio | None = None
    signature: str | None = None
    api: ApiFault | None = None
    is_difference: bool = False  # of outputs, where nothing shows which side is wrong


class Signal(Protocol):
    @property
    def case(self) -> str: ...
    @property
    def rising(self) -> bool: ...
    @property
    def evidence(self) -> Evidence: ...

    def read(self, route: Route) -> Reading: ...

    def runs_to_confirm(self, route: Route, bracket: Bracket) -> dict[int, int] | None:
        """As `tallies.runs_to_confirm`."""

    def within(self, route: Route) -> "Signal":
        """The signal to follow inside one step of `route`."""

    def figures(self, before: str, after: str) -> Figures: ...


def positions(log: SearchLog, route: Route) -> dict[int, str]:
    return {at: sha for at, sha in enumerate(route.shas) if sha in log.tested}


@dataclass(frozen=True)
class Outcomes:
    log: SearchLog
    case: str
    rising: bool
    results: Mapping[str, Sequence[Result]]  # by commit
    bad_end: str
    where: Where = "script"
    awaited: Mapping[str, str] | None = None  # where a GPU gives the result: each commit's machine code
    evidence: Literal["outcome"] = "outcome"

    def judged(self, commit: str) -> list[Result]:
        """A failure that is not the one being followed is untestable."""
        request = self.log.request
        results = [matching(result, request.spec.match) for result in self.results.get(commit, ())]
        kinds = Counter(
            failure_kind(result) for result in self.results.get(self.bad_end, ()) if result.failed
        )
        if request.any_failure or request.spec.match or not kinds:
            return results
        wanted = kinds.most_common(1)[0][0]
        return [
            replace(r, outcome="untestable") if r.failed and failure_kind(r) != wanted else r for r in results
        ]

    def other_failures(self, commits: Sequence[str]) -> list[Result]:
        """Of those commits that fail only in ways that are not followed."""
        hidden = (sha for sha in commits if all(r.outcome == "untestable" for r in self.judged(sha)))
        return [result for sha in hidden for result in self.results.get(sha, ()) if result.failed]

    def fails_unlike(self, commit: str, others: Sequence[str]) -> bool:
        """Whether it has a failure that counts, and that none of `others` has."""

        def kinds(sha: str) -> set[tuple[str, str]]:
            return {failure_kind(result) for result in self.judged(sha) if result.failed}

        return bool(kinds(commit).difference(*map(kinds, others)))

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

    def within(self, route: Route) -> Signal:
        return self

    def figures(self, before: str, after: str) -> Figures:
        sides = [[r for r in self.judged(sha) if r.outcome != "untestable"] for sha in (before, after)]
        failures = [[result for result in side if result.failed] for side in sides]
        failure = max(failures, key=len)[0]
        if failure.category == "outputs-differ":
            return Figures(str(failure.detail), is_difference=True)
        if any(0 < len(failed) < len(side) for failed, side in zip(failures, sides, strict=True)):
            old, new = (f"{len(failed)} of {len(side)}" for failed, side in zip(failures, sides, strict=True))
            return Figures(f"{old} runs fail, then {new}: {failure.signature}", signature=failure.signature)
        return Figures(
            describe_outcomes(sides[0][0], sides[1][0], self.where),
            signature=failure.signature,
            api=failure.api,
        )

    @property
    def _is_repeatable(self) -> bool:
        return self.log.spec.subject is None

    def _tallies(self, route: Route) -> dict[int, Tally]:
        tallies = {}
        for at, sha in positions(self.log, route).items():
            results = self.judged(sha)
            passes, failures = sum(r.passed for r in results), sum(r.failed for r in results)
            tallies[at] = Tally(passes, failures, len(results) - passes - failures)
        return tallies


@dataclass(frozen=True)
class Times:
    log: SearchLog
    case: str
    rising: bool
    variants: Mapping[str, str]  # by commit, for those that can be timed
    timings: Timings
    threshold: float
    metric: Metric | None = None  # set where a script prints the numbers
    noise_floor: float = 0  # percent: a smaller step cannot be told from a difference between two processes
    guide: "Resources | None" = None  # the generated code, to follow while the GPU is elsewhere
    evidence: Literal["timing"] = "timing"

    def speeds(self, route: Route) -> Speeds:
        names = {at: self.variants.get(sha) for at, sha in positions(self.log, route).items()}
        lower_is_better = not self.metric or self.metric.better == "lower"
        rising = self.rising == lower_is_better
        threshold = max(self.threshold, self.noise_floor)
        return Speeds(names, self.timings, route.last, threshold, rising, self.noise_floor)

    def differences(self, before: str, after: str) -> Differences:
        """What two commits' timings show by the rule of every verdict. The search's own test is looser."""
        row = Row(self.case, "script", metric=self.metric)
        ids = self.variants[before], self.variants[after]
        samples: dict[str, list[float]] = {name: [] for name in ids}
        for session in self.timings.shared(*ids):
            for name in samples:
                samples[name] += session[name]
        for sha, name in zip((before, after), ids, strict=True):
            row.cells[sha] = Cell(Result(), variant_id=name, numbers=samples[name] if self.metric else ())
        if not self.metric and all(samples.values()):
            row.timings = [Timing(case=self.case, results={}, samples=samples, noise_floor=self.noise_floor)]
        return find_changes([row], [before, after], self.log.spec.threshold)

    def read(self, route: Route) -> Reading:
        return self.speeds(route).read()

    def runs_to_confirm(self, route: Route, bracket: Bracket) -> dict[int, int] | None:
        """A bracket rests on a timing of its own two ends. One that is not narrow shows no single step."""
        inside = (self.variants.get(sha) for sha in route.shas[bracket.low + 1 : bracket.high])
        return None if any(inside) else {}

    def within(self, route: Route) -> Signal:
        return replace(self, threshold=self.speeds(route).resolution() / 2)

    def figures(self, before: str, after: str) -> Figures:
        names = self.variants[before], self.variants[after]
        sessions = self.timings.shared(*names)
        if not sessions:
            return Figures("the generated code is the same" if names[0] == names[1] else "not timed")
        old, new = (statistics.median(value for each in sessions for value in each[name]) for name in names)
        shown = f"{old:.6g} to {new:.6g}" if self.metric else f"{old:,.1f} to {new:,.1f} µs"
        reason = self._in_the_code(before, after)
        return Figures(
            f"{shown}; {reason}" if reason else shown, self.timings.ratio(*names) if old and new else None
        )

    def _in_the_code(self, before: str, after: str) -> str | None:
        """What the generated code suggests of the difference, such as spills and registers."""
        for row in self.log.rows:
            if (row.case, row.where) == (self.case, "compiler"):
                old, new = row.cells[before].launch, row.cells[after].launch
                suspicion = suspect_launch(old, new) if old and new else None
                return suspicion.reason if suspicion else None
        return None


@dataclass(frozen=True)
class Resources:
    log: SearchLog
    case: str
    rising: bool
    launches: Mapping[str, Launch]  # by commit, for those that compile
    evidence: Literal["codegen"] = "codegen"

    def read(self, route: Route) -> Reading:
        tested = positions(self.log, route)
        usable = {at: self.launches[sha] for at, sha in tested.items() if sha in self.launches}
        unusable, wanted = frozenset(tested.keys() - usable.keys()), "regression" if self.rising else "fix"
        if 0 in unusable or route.last in unusable:
            return Reading("untestable", unusable=unusable)

        def kind(low: int, high: int) -> str | None:
            suspicion = suspect_launch(usable[low], usable[high])
            return suspicion.kind if suspicion and suspicion.is_likely else None

        def is_small_step(low: int, high: int) -> bool:
            suspicion = suspect_launch(usable[low], usable[high])
            return suspicion is not None and suspicion.kind == wanted and suspicion.factor >= HINT_FACTOR

        if kind(0, route.last) != wanted:
            return Reading("opposite" if kind(0, route.last) else "same", unusable=unusable)
        brackets = narrowest(usable, lambda low, high: kind(low, high) == wanted)
        if any(bracket.low < at < bracket.high for bracket in brackets for at in usable):
            brackets = narrowest(usable, is_small_step)  # it comes in steps, none of them likely by itself
        undecided = {each: [at for at in usable if each.low < at < each.high] for each in brackets}
        blurred = frozenset(each for each in brackets if len(undecided[each]) >= MAX_UNDECIDED)
        return Reading("differ", brackets, unusable.union(*undecided.values()), blurred)

    def runs_to_confirm(self, route: Route, bracket: Bracket) -> dict[int, int] | None:
        """A bracket that is not narrow shows no single step."""
        inside = route.shas[bracket.low + 1 : bracket.high]
        return None if any(sha in self.launches for sha in inside) else {}

    def within(self, route: Route) -> Signal:
        return self

    def figures(self, before: str, after: str) -> Figures:
        old, new = self.launches[before], self.launches[after]
        suspicion = suspect_launch(old, new)
        same = old.fingerprint == new.fingerprint
        return Figures(
            suspicion.reason if suspicion else f"the generated code {'is the same' if same else 'differs'}"
        )


@dataclass(frozen=True)
class MachineCode(Resources):
    """Any change of it, for better or worse. It tells where a GPU should look, and is never a finding."""

    def read(self, route: Route) -> Reading:
        tested = positions(self.log, route)
        code = {at: self.launches[sha].fingerprint for at, sha in tested.items() if sha in self.launches}
        unusable = frozenset(tested.keys() - code.keys())
        if 0 in unusable or route.last in unusable:
            return Reading("untestable", unusable=unusable)
        brackets = tuple(Bracket(low, high) for low, high in pairwise(code) if code[low] != code[high])
        return Reading("differ" if brackets else "same", brackets, unusable)
