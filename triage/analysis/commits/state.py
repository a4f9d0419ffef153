"""Where a search stands: what it has found, and what it needs next. It only reads the log."""

from dataclasses import dataclass, field, replace

from triage.analysis.commits.cases import signals_of
from triage.analysis.commits.log import SearchLog, merge_key, span_key
from triage.analysis.commits.signals import MachineCode, Outcomes, Signal, Times
from triage.analysis.commits.stand_ins import ends_to_build
from triage.analysis.search.brackets import Bracket, Ends, Reading
from triage.analysis.search.choice import is_exhausted
from triage.analysis.search.suspects import OWN_STEP, Answer, Tried, culprit_among, read_trial
from triage.model.commits import Route, Span, Step, Trial


@dataclass(frozen=True)
class Stretch:
    """A part of a route that holds, or may hold, a signal's change."""

    span: Span
    signal: Signal
    route: Route
    bracket: Bracket
    unusable: frozenset[int] = frozenset()
    is_merge_itself: bool = False  # the merged branch is fine alone
    tried: tuple[Tried, ...] = ()  # what the trials of its suspects show
    proof: tuple[Trial, ...] = ()  # the revert and the application that single out one suspect
    cures: tuple[Trial, ...] = ()  # once it is found: every revert that took the change away

    @property
    def ends(self) -> tuple[str, str]:
        return self.route.shas[self.bracket.low], self.route.shas[self.bracket.high]

    @property
    def steps(self) -> list[Step]:
        return self.route.steps[self.bracket.low : self.bracket.high]

    @property
    def suspects(self) -> list[str]:
        if self.proof:
            return [self.proof[0].commit]
        return list(dict.fromkeys(step.commit for step in self.steps))

    @property
    def twin(self) -> int | None:
        return self.steps[0].twin if len(self.steps) == 1 else None

    @property
    def merges(self) -> list[tuple[str, str, bool]]:
        """Each with the parent that the route passes, which need not be the first, and its direction."""
        return [
            (self.route.shas[at if step.forward else at + 1], step.commit, step.forward)
            for at, step in enumerate(self.steps, self.bracket.low)
            if step.is_merge
        ]


@dataclass
class SearchState:
    ends: list[tuple[Span, Signal, Ends]] = field(default_factory=list)
    found: list[Stretch] = field(default_factory=list)
    unproven: list[Stretch] = field(default_factory=list)  # as narrow as they get, with no clear step
    open: list[Stretch] = field(default_factory=list)
    untimed: list[Stretch] = field(default_factory=list)
    untested: dict[str, None] = field(default_factory=dict)
    inexact: dict[str, None] = field(default_factory=dict)  # to build from their own sources
    reruns: dict[str, int] = field(default_factory=dict)
    unrouted: list[tuple[str, str, bool]] = field(default_factory=list)  # parent, merge, forward
    bounds: set[str] = field(default_factory=set)  # the commits that some conclusion rests on
    guides: list["SearchState"] = field(default_factory=list)  # of the generated code, for what is untimed

    @property
    def has_work(self) -> bool:
        """Other than timing."""
        return bool(self.open or self.untested or self.inexact or self.reruns or self.unrouted)

    @property
    def guide(self) -> "SearchState":
        """Where the search stands by the generated code of the cases that wait for a first timing."""
        whole = SearchState(bounds=set(self.bounds))
        for each in self.guides:
            whole.add(each)
        return whole

    def add(self, other: "SearchState") -> None:
        for name, value in vars(other).items():
            own = getattr(self, name)
            if isinstance(own, list):
                own.extend(value)
            else:
                own.update(value)


def search_state(log: SearchLog) -> SearchState:
    whole = SearchState()
    for span in log.request.spans:
        whole.add(_read_span(log, span))
    for trial in log.trials:
        whole.bounds.update(filter(None, (trial.base, trial.made)))
    whole.found = [replace(stretch, cures=_cures(log, stretch)) for stretch in whole.found]
    return whole


def _cures(log: SearchLog, found: Stretch) -> tuple[Trial, ...]:
    reverts = [trial for trial in log.trials if trial.move == "revert" and _lies_around(log, trial, found)]
    return tuple(trial for trial in reverts if _answer(log, found, trial) == "confirms")


def _read_span(log: SearchLog, span: Span) -> SearchState:
    result = SearchState(bounds={span.start, span.end})
    ends = span.start, span.end
    routes = log.routes.get(span_key(span.start, span.end))
    if any(sha in log.tested and not log.tested[sha].origin for sha in ends):
        return result
    result.untested = dict.fromkeys(sha for sha in ends if sha not in log.tested)
    if result.untested or not routes:
        return result
    readings = [(signal, signal.read(routes[0])) for signal in signals_of(log, span)]
    if any(signal.evidence == "outcome" and reading.ends == "differ" for signal, reading in readings):
        # A failure is the news. Speed that nobody has measured is not worth builds beside it.
        readings = [(signal, reading) for signal, reading in readings if not _awaits_gpu(log, reading)]
    for signal, reading in readings:
        result.ends.append((span, signal, reading.ends))
        whole = Stretch(span, signal, routes[0], Bracket(0, routes[0].last))
        result.add(_with_trials_by_code(log, _follow(log, whole, reading), whole.route))
        result.add(_follow_guide(log, whole, reading))
    if to_build := _ends_to_build(log, routes[0], result):
        return SearchState(untested=dict.fromkeys(to_build), bounds=result.bounds)
    if not any(ends in ("differ", "unmeasured") for *_, ends in result.ends):
        tested = (log.tested[sha] for sha in ends)
        result.inexact |= dict.fromkeys(t.commit for t in tested if t.origin == "reused" and not t.confirming)
    return result


def _with_trials_by_code(log: SearchLog, state: SearchState, route: Route) -> SearchState:
    """A trial that has the machine code of one side needs no GPU, so it can narrow what awaits a timing."""
    result = replace(state, untimed=[])
    for gap in state.untimed:
        guide = gap.signal.guide if isinstance(gap.signal, Times) else None
        if guide and gap.route is route and log.trials:
            code = MachineCode(log, guide.case, guide.rising, guide.launches)
            read = _read_trials(log, replace(gap, signal=code))
            result.untested |= read.untested
            result.inexact |= read.inexact
            for known in (*read.found, *read.open):
                gap = replace(known, signal=gap.signal)
        result.untimed.append(gap)
    return result


def _follow_guide(log: SearchLog, whole: Stretch, timed: Reading) -> SearchState:
    """A likely slowdown is located by the generated code, so that the first trip to a GPU can settle it."""
    signal = whole.signal
    if not isinstance(signal, Times) or not signal.guide:
        return SearchState()
    reading = signal.guide.read(whole.route)
    guide = _follow(log, replace(whole, signal=signal.guide), reading)
    result = SearchState(bounds=guide.bounds)
    if timed.ends != "unmeasured" or reading.ends != "differ":
        return result
    result.guides.append(guide)
    for stretch in guide.found:
        for trial in stretch.proof:
            for pair in OWN_STEP.values():
                if all(trial.route.shas[at] in signal.variants for at in pair):
                    result.untimed.append(Stretch(whole.span, signal, trial.route, pair))
    return result


def _ends_to_build(log: SearchLog, route: Route, state: SearchState) -> list[str]:
    readings = {ends for *_, ends in state.ends}
    if state.guides:
        readings.add("differ")
    unsettled = [each.bracket for each in (*state.open, *state.guide.open) if each.route is route]
    untimed = {each.bracket for each in state.untimed if each.route is route}
    return ends_to_build(log, route, readings, unsettled, untimed)


def _awaits_gpu(log: SearchLog, reading: Reading) -> bool:
    spec = log.spec
    is_asked_for = spec.environment.gpu or "perf" in spec.probes
    return reading.ends == "unmeasured" and bool(reading.to_time) and not is_asked_for


def _follow(log: SearchLog, whole: Stretch, reading: Reading) -> SearchState:
    route = whole.route
    whole = replace(whole, unusable=reading.unusable)
    result = SearchState(
        untimed=[replace(whole, bracket=pair) for pair in reading.to_time],
        reruns={route.shas[at]: runs for at, runs in reading.to_repeat.items()},
    )
    for bracket in () if result.reruns else reading.brackets:
        stretch = replace(whole, bracket=bracket)
        result.bounds.update(stretch.ends)
        if any(bracket.holds(pair) for pair in reading.to_time):
            continue
        if bracket in reading.blurred or is_exhausted(bracket, reading.unusable):
            result.add(_conclude(log, stretch))
        else:
            result.add(_read_trials(log, stretch))
    return result


def _read_trials(log: SearchLog, stretch: Stretch) -> SearchState:
    """The stretch stays open unless its trials need more work, or confirm one suspect from both sides."""
    tried: dict[Tried, Trial] = {}
    for position, trial in _trials_within(log, stretch):
        answer = _answer(log, stretch, trial)
        if isinstance(answer, SearchState):
            return answer
        is_stale = answer == "conflicts" and trial.base not in stretch.ends
        if not is_stale:
            tried[Tried(position, trial.move, answer)] = trial
    culprit = culprit_among(tried)
    proof = [trial for each, trial in tried.items() if (each.position, each.answer) == (culprit, "confirms")]
    needs = SearchState()
    for trial in proof:
        needs.add(_confirm(log, _beside_base(stretch, trial)))
    stretch = replace(stretch, tried=tuple(tried))
    if needs.has_work:
        return SearchState(inexact=needs.inexact, reruns=needs.reruns)
    if not proof or needs.unproven:
        return SearchState(open=[stretch])
    proof.sort(key=lambda trial: trial.move != "revert")
    return SearchState(found=[replace(stretch, proof=tuple(proof))])


def _trials_within(log: SearchLog, stretch: Stretch) -> list[tuple[int, Trial]]:
    """Those of its suspects, each with the position that the suspect leads to."""
    steps = {step.commit: at for at, step in enumerate(stretch.steps, stretch.bracket.low + 1)}
    own = (trial for trial in log.trials if trial.commit in steps and _lies_around(log, trial, stretch))
    return [(steps[trial.commit], trial) for trial in own]


def _lies_around(log: SearchLog, trial: Trial, stretch: Stretch) -> bool:
    """Whether it was made between the stretch's ends, or between ends further out."""
    shas, (low, high) = stretch.route.shas, stretch.bracket
    are_tested = trial.low in log.tested and trial.high in log.tested
    return are_tested and trial.low in shas[: low + 1] and trial.high in shas[high:]


def _answer(log: SearchLog, stretch: Stretch, trial: Trial) -> Answer | SearchState:
    """What a trial shows of the stretch's signal, or what it needs first."""
    if not trial.made:
        return "conflicts"
    if trial.made not in log.tested:
        return SearchState(untested={trial.made: None})
    made, base = log.tested[trial.made], log.tested[trial.base]
    if not made.origin or made.patches != base.patches:  # a patch that no longer fits is a second change
        return "unknown"
    # A tree that nobody committed may fail only because it lacks what the suspect builds on.
    signal = stretch.signal
    if isinstance(signal, Outcomes) and signal.fails_unlike(trial.made, (trial.low, trial.high)):
        return "unknown"
    inner = _beside_base(stretch, trial)
    reading = inner.signal.read(inner.route)
    if reading.to_time or reading.to_repeat:
        return _follow(log, inner, replace(reading, brackets=()))
    return read_trial(trial.move, reading)


def _beside_base(outer: Stretch, trial: Trial) -> Stretch:
    """The step between a trial and the commit that it was made on."""
    return Stretch(outer.span, outer.signal.within(outer.route), trial.route, OWN_STEP[trial.move])


def _conclude(log: SearchLog, stretch: Stretch) -> SearchState:
    """Look past a revert or a cherry-pick, and inside merges. If the change is not there, confirm this."""
    route, twin, is_single = stretch.route, stretch.twin, len(stretch.steps) == 1
    if twin and twin < route.last and (inner := _look_along(log, stretch, route.tail(twin))):
        return inner
    for parent, merge, forward in stretch.merges:
        if (sides := log.routes.get(merge_key(parent, merge, forward))) is None:
            return SearchState(unrouted=[(parent, merge, forward)])
        for side in sides if is_single or forward else ():
            look = _look_along if is_single else _look_beside
            if inner := look(log, stretch, side, merge):
                return inner
    return _confirm(log, replace(stretch, is_merge_itself=is_single and bool(stretch.merges)))


def _look_beside(log: SearchLog, outer: Stretch, side: Route, merge: str) -> SearchState | None:
    """A merge or its parent is untestable, but the merged branch may show the change by itself."""
    start, end = outer.ends
    onto = [] if start == side.shas[0] else [Step(commit=merge, rebuild=1)]
    route = Route(shas=[*[start] * len(onto), *side.shas[:-1], end], steps=onto + side.steps)
    inner = _look_along(log, outer, route, merge)
    # A stretch that is not wholly on the branch would clear the other untestable commits without cause.
    return None if inner and any(merge in each.suspects for each in inner.found) else inner


def _look_along(log: SearchLog, outer: Stretch, route: Route, merge: str | None = None) -> SearchState | None:
    """None if `route` holds no change but what `outer` has found already."""
    # The branch's tip comes first: a bug that came and went on the branch is not what the merge brought.
    tip = route.shas[1 if route.shas[0] == merge else -2] if merge else route.shas[0]
    if untested := [sha for sha in (route.shas[0], route.shas[-1], tip) if sha not in log.tested]:
        return SearchState(untested=dict.fromkeys(untested))
    signal = outer.signal.within(outer.route)
    reading = signal.read(route)
    whole = Stretch(outer.span, signal, route, Bracket(0, route.last))
    # The steps onto the branch and off it are the merge's doing, and no commit's of that branch.
    own = tuple(b for b in reading.brackets if set(replace(whole, bracket=b).suspects) - {merge})
    inner = _follow(log, whole, replace(reading, brackets=own))
    return inner if inner.has_work or inner.untimed or inner.found or inner.unproven else None


def _confirm(log: SearchLog, stretch: Stretch) -> SearchState:
    """Each side must come from its own sources, and both in one way: built here, or prebuilt."""
    sides = [log.tested[sha] for sha in stretch.ends]
    are_alike = all(side.origin == "prebuilt" for side in sides)
    if log.trusts_shared_libraries and sides[0].native == sides[1].native:
        are_alike = True
    inexact = [side.commit for side in sides if side.origin != "source" and not side.confirming]
    if inexact and not are_alike:
        return SearchState(inexact=dict.fromkeys(inexact))
    needed = stretch.signal.runs_to_confirm(stretch.route, stretch.bracket)
    if needed is None:
        return SearchState(unproven=[stretch])
    if needed:
        return SearchState(reruns={stretch.route.shas[at]: runs for at, runs in needed.items()})
    return SearchState(found=[stretch])
