"""What the two ends of a span say, where they gave nothing to search for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from triage.analysis.commits.log import SearchLog, span_key
from triage.analysis.commits.signals import Outcomes, Resources, Signal
from triage.analysis.commits.state import SearchState
from triage.analysis.commits.wheels import shown_only_by_wheels
from triage.analysis.coverage import find_gaps, how_to_start
from triage.analysis.scan import unrecorded
from triage.analysis.search.brackets import Ends
from triage.analysis.table import build_rows
from triage.analysis.verdict import Unchecked
from triage.model.commits import Span
from triage.model.results import Result
from triage.model.subjects import NO_ARGUMENTS

_WEIGHTIEST_FIRST = ("untestable", "unclear", "opposite", "same")


@dataclass(frozen=True)
class NoChange:
    """The ends were compared, and lack the change that is searched for."""

    sentence: str


def read_ends(log: SearchLog, state: SearchState, span: Span) -> Unchecked | NoChange:
    """Whether the ends of a span without a change are an all-clear, and in which words."""
    names = dict(zip((span.start, span.end), span.names, strict=True))
    for sha, name in names.items():
        tested = log.tested.get(sha)
        if tested and not tested.origin:
            where = f" Its log is {tested.log}." if tested.log else ""
            error = str(tested.error).rstrip(".")
            return Unchecked(name, f"{name} {error}.{where} Fix the [build] settings, or name another end")
    both = f"{span.names[0]} and {span.names[1]}"
    weightiest = _weightiest(state, span)
    if not weightiest:
        return Unchecked(log.spec.name, f"{both} have no case in common")
    signal, ends = weightiest
    if ends == "untestable":
        return Unchecked(signal.case, _why_untestable(log, signal, names))
    results = _results(signal, span)
    seen = _seen(signal, span, results)
    if ends == "unclear":
        doubt = f"it is not clear whether {both} differ ({seen})"
        if signal.evidence == "outcome":
            return Unchecked(signal.case, f"{doubt}. Raise --repeat", "flaky")
        return Unchecked(signal.case, f"{doubt}. Raise --budget, or lower --threshold")
    if by_wheels := shown_only_by_wheels(log, span):
        return by_wheels
    if results and all(result.category == "not-started" for result in results):
        reason = f"it starts under neither of {both} ({seen}). {how_to_start(results[-1])}"
        return Unchecked(signal.case, reason)
    if _cannot_be_timed(log, signal, span):
        reason = f"the generated code of {both} differs, and cannot be replayed to time it"
        if log.spec.is_ir:
            reason = f"the generated code of {both} differs, and cannot be timed, as {NO_ARGUMENTS}"
        return Unchecked(signal.case, reason, "untimed")
    doubts = [gap for gap in gaps_at_ends(log, span) if gap.weight == "doubt" and not gap.awaits_gpu]
    if doubts and ends != "opposite":
        return doubts[0]
    if ends == "opposite":
        wanted, flags = "regression", "--find fix"
        if not signal.rising:
            wanted, flags = "fix", f"--find regression --good {span.names[0]} --bad {span.names[1]}"
        return NoChange(f"No {wanted}: {both} differ the other way ({seen}). `{flags}` follows that.")
    sentence = f"The ends do not differ: {both} ({seen})."
    if results and not any(result.failed for result in results):
        sentence += " If the failure comes only now and then, use --repeat."
    return NoChange(sentence)


def gaps_at_ends(log: SearchLog, span: Span) -> list[Unchecked]:
    """What was not compared between the two ends. There is nothing to say before both are tested."""
    names = dict(zip((span.start, span.end), span.names, strict=True))
    if not all(sha in log.tested and log.tested[sha].origin for sha in names):
        return []
    seen = [log.observed[sha] for sha in names]
    rows = []
    for row in build_rows(log.spec, seen, log.results):
        if span.cases is None or row.case in span.cases or row.where == "script":
            rows.append(replace(row, cells={names[sha]: cell for sha, cell in row.cells.items()}))
    gaps = find_gaps(rows, span.names, can_replay=log.spec.wants("perf"))
    return [
        *gaps,
        *unrecorded(log.spec, seen, log.results),
        *_overridden_pins(log, span),
        *_stand_in(log, span),
    ]


def _stand_in(log: SearchLog, span: Span) -> Iterator[Unchecked]:
    tested = log.tested[span.start]
    if tested.origin == "stand-in":
        reason = (
            f"it was not built, so only what is worse at {span.names[1]} than in the published "
            f"{tested.release} was followed. `reuse-native = false` in [build] builds it"
        )
        yield Unchecked(span.names[0], reason, weight="minor")


def _overridden_pins(log: SearchLog, span: Span) -> Iterator[Unchecked]:
    tools = given_tools(log)
    if tools and moves_a_pin(log, span):
        reason = (
            f"a change that comes with a pin cannot show, as every commit was built with the same {tools}"
        )
        yield Unchecked("the pins", reason)


def given_tools(log: SearchLog) -> str | None:
    """Those that the settings put in the place of the pinned ones, if any commit was built here."""
    tools = [f"{pin} ({variable})" for pin, variable in log.request.overridden_pins.items()]
    if not tools or not any(tested.origin in ("source", "reused") for tested in log.tested.values()):
        return None
    return " and ".join(filter(None, [", ".join(tools[:-1]), tools[-1]]))


def moves_a_pin(log: SearchLog, span: Span) -> bool:
    routes = log.routes.get(span_key(span.start, span.end), ())
    return any(step.moves_pin for route in routes for step in route.steps)


def _weightiest(state: SearchState, span: Span) -> tuple[Signal, Ends] | None:
    """Of the signals of a span that shows no change, the one that says most. A skipped case counts last."""
    own = [(signal, ends) for each, signal, ends in state.ends if each is span]
    whole_is_untestable = bool(own) and own[0][1] == "untestable"

    def rank(item: tuple[Signal, Ends]) -> tuple[int, bool]:
        signal, ends = item
        is_outcome = signal.evidence == "outcome"
        if ends == "untestable" and is_outcome and not whole_is_untestable:
            return len(_WEIGHTIEST_FIRST), is_outcome
        return _WEIGHTIEST_FIRST.index(ends), is_outcome

    return min((item for item in own if item[1] in _WEIGHTIEST_FIRST), key=rank, default=None)


def _results(signal: Signal, span: Span) -> list[Result]:
    """Of all runs at both ends, if the signal follows outcomes."""
    if not isinstance(signal, Outcomes):
        return []
    return [*signal.judged(span.start), *signal.judged(span.end)]


def _seen(signal: Signal, span: Span, results: list[Result]) -> str:
    failures = [result for result in results if result.failed]
    if results and not failures:
        return "both pass"
    if failures and not any(result.passed for result in results):
        return f"both fail: {failures[0].signature}"
    return signal.figures(span.start, span.end).summary


def _cannot_be_timed(log: SearchLog, signal: Signal, span: Span) -> bool:
    """Whether speed was asked for, and the ends' code differs but cannot be replayed."""
    if not isinstance(signal, Resources) or not log.spec.wants("perf"):
        return False
    return signal.launches[span.start].fingerprint != signal.launches[span.end].fingerprint


def _why_untestable(log: SearchLog, signal: Signal, names: Mapping[str, str]) -> str:
    for sha, name in reversed(list(names.items())):
        if isinstance(signal, Outcomes) and signal.results.get(sha):
            judged = signal.judged(sha)
            if any(result.outcome != "untestable" for result in judged):
                continue
            if signal.results[sha][0].failed:
                step = "Widen --match, or name" if log.spec.match else "Name"
                return f"{name} fails in another way ({judged[0].signature}). {step} another end"
            return f"{name} is untestable: {judged[0].signature}"
        for result in log.runs(sha):
            if not result.passed:
                return f"{name} is untestable: {result.signature}"
    return f"{signal.case} cannot be tested at both ends: {_why_not_run(log, signal.case)}"


def _why_not_run(log: SearchLog, case: str) -> str | None:
    timings = [timing for row in log.rows if row.case == case for timing in row.timings]
    for timing in timings:
        for result in timing.results.values():
            if not result.passed:
                return result.signature
    return "it did not run"
