"""Where a search stands: what it has found, and what it needs next. It only reads the journal."""

from dataclasses import dataclass, field, replace
from typing import Literal

from triage.bisect.commits.cases import leads_of
from triage.bisect.commits.journal import Journal, merge_key, span_key
from triage.bisect.commits.leads import Lead
from triage.bisect.commits.records import Route, Span
from triage.search.brackets import Bracket, Ends, Reading
from triage.search.choice import is_exhausted


@dataclass(frozen=True)
class Stretch:
    """A part of a route that holds, or may hold, a lead's change."""

    span: Span
    lead: Lead
    route: Route
    bracket: Bracket
    unusable: frozenset[int] = frozenset()
    # What a look inside showed: the merged branch is fine alone, or the other branch's copy of a fix fails.
    remark: Literal["merge-itself", "twin-fails"] | None = None

    @property
    def ends(self) -> tuple[str, str]:
        return self.route.shas[self.bracket.low], self.route.shas[self.bracket.high]

    @property
    def suspects(self) -> list[str]:
        steps = self.route.steps[self.bracket.low : self.bracket.high]
        return list(dict.fromkeys(step.commit for step in steps))


@dataclass
class Survey:
    ends: list[tuple[Span, Lead, Ends]] = field(default_factory=list)
    found: list[Stretch] = field(default_factory=list)
    unproven: list[Stretch] = field(default_factory=list)  # as narrow as they get, with no clear step
    open: list[Stretch] = field(default_factory=list)
    untimed: list[Stretch] = field(default_factory=list)
    untested: dict[str, None] = field(default_factory=dict)
    inexact: dict[str, None] = field(default_factory=dict)  # to build from their own sources
    reruns: dict[str, int] = field(default_factory=dict)
    unrouted: list[tuple[str, str, bool]] = field(default_factory=list)  # parent, merge, forward
    bounds: set[str] = field(default_factory=set)  # the commits that some conclusion rests on

    @property
    def has_work(self) -> bool:
        """Other than timing."""
        return bool(self.open or self.untested or self.inexact or self.reruns or self.unrouted)

    def add(self, other: "Survey") -> None:
        for name, value in vars(other).items():
            own = getattr(self, name)
            own.extend(value) if isinstance(own, list) else own.update(value)


def survey(journal: Journal) -> Survey:
    whole = Survey()
    for span in journal.request.spans:
        whole.add(_survey_span(journal, span))
    return whole


def _survey_span(journal: Journal, span: Span) -> Survey:
    result = Survey(bounds={span.start, span.end})
    ends = span.start, span.end
    routes = journal.routes.get(span_key(span.start, span.end))
    if any(sha in journal.tested and not journal.tested[sha].origin for sha in ends):
        return result
    result.untested = dict.fromkeys(sha for sha in ends if sha not in journal.tested)
    if result.untested or not routes:
        return result
    readings = [(lead, lead.read(routes[0])) for lead in leads_of(journal, span)]
    if any(lead.evidence == "outcome" and reading.ends == "differ" for lead, reading in readings):
        # A failure is the news. Speed that nobody has measured is not worth builds beside it.
        readings = [(lead, reading) for lead, reading in readings if not _awaits_gpu(journal, reading)]
    for lead, reading in readings:
        result.ends.append((span, lead, reading.ends))
        result.add(_follow(journal, Stretch(span, lead, routes[0], Bracket(0, routes[0].last)), reading))
    if not any(ends in ("differ", "unmeasured") for *_, ends in result.ends):
        tested = (journal.tested[sha] for sha in ends)
        result.inexact |= dict.fromkeys(t.commit for t in tested if t.origin == "reused" and not t.confirming)
    return result


def _awaits_gpu(journal: Journal, reading: Reading) -> bool:
    question = journal.question
    is_asked_for = question.environment.gpu or "perf" in question.probes
    return reading.ends == "unmeasured" and bool(reading.to_time) and not is_asked_for


def _follow(journal: Journal, whole: Stretch, reading: Reading) -> Survey:
    route = whole.route
    whole = replace(whole, unusable=reading.unusable)
    result = Survey(
        untimed=[replace(whole, bracket=pair) for pair in reading.to_time],
        reruns={route.shas[at]: runs for at, runs in reading.to_repeat.items()},
    )
    for bracket in () if result.reruns else reading.brackets:
        stretch = replace(whole, bracket=bracket)
        result.bounds.update(stretch.ends)
        if any(bracket.holds(pair) for pair in reading.to_time):
            continue
        if bracket in reading.blurred or is_exhausted(bracket, reading.unusable):
            result.add(_conclude(journal, stretch))
        else:
            result.open.append(stretch)
    return result


def _conclude(journal: Journal, stretch: Stretch) -> Survey:
    """Look inside a merge, or past a cherry-pick. If the change is not there, confirm this stretch."""
    low, high = stretch.bracket
    step = stretch.route.steps[low]
    if high - low > 1:
        return _confirm(journal, stretch)
    if step.twin is not None and step.twin < stretch.route.last:
        inner = _look_along(journal, stretch, stretch.route.tail(step.twin))
        return inner or _confirm(journal, replace(stretch, remark="twin-fails"))
    if not step.is_merge:
        return _confirm(journal, stretch)
    parent = stretch.ends[0 if step.forward else 1]
    if (sides := journal.routes.get(merge_key(parent, step.commit, step.forward))) is None:
        return Survey(unrouted=[(parent, step.commit, step.forward)])
    for side in sides:
        if inner := _look_along(journal, stretch, side, merge=step.commit):
            return inner
    return _confirm(journal, replace(stretch, remark="merge-itself"))


def _look_along(journal: Journal, outer: Stretch, route: Route, merge: str | None = None) -> Survey | None:
    """None if `route` holds no change but what `outer` has found already."""
    # The branch's tip comes first: a fault that came and went on the branch is not what the merge brought.
    tip = route.shas[-2 if route.shas[-1] == merge else 1] if merge else route.shas[0]
    if untested := [sha for sha in (route.shas[0], route.shas[-1], tip) if sha not in journal.tested]:
        return Survey(untested=dict.fromkeys(untested))
    lead = outer.lead.within(outer.route)
    reading = lead.read(route)
    whole = Stretch(outer.span, lead, route, Bracket(0, route.last))
    # The steps onto the branch and off it are the merge's doing, and no commit's of that branch.
    own = tuple(b for b in reading.brackets if set(replace(whole, bracket=b).suspects) - {merge})
    inner = _follow(journal, whole, replace(reading, brackets=own))
    return inner if inner.has_work or inner.untimed or inner.found or inner.unproven else None


def _confirm(journal: Journal, stretch: Stretch) -> Survey:
    """Two builds that share a native library differ in just the suspects' files. Others must be exact."""
    sides = [journal.tested[sha] for sha in stretch.ends]
    are_alike = sides[0].native == sides[1].native or all(side.origin == "prebuilt" for side in sides)
    inexact = [side.commit for side in sides if side.origin != "source" and not side.confirming]
    if inexact and not are_alike:
        return Survey(inexact=dict.fromkeys(inexact))
    needed = stretch.lead.runs_to_confirm(stretch.route, stretch.bracket)
    if needed is None:
        return Survey(unproven=[stretch])
    if needed:
        return Survey(reruns={stretch.route.shas[at]: runs for at, runs in needed.items()})
    return Survey(found=[stretch])
