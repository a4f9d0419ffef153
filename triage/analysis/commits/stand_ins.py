"""A published release can take the place of a span's end. This says when the end must be built after all.

A release only shows which way to search. No culprit and no all-clear rests on it.
"""

from collections.abc import Collection, Iterable

from triage.analysis.commits.log import SearchLog
from triage.analysis.search.brackets import Bracket, Ends
from triage.model.commits import Route

# So many builds on its far side suggest that the change lies between the release and the end.
_PATIENCE = 3


def ends_to_build(
    log: SearchLog,
    route: Route,
    readings: Collection[Ends],
    unsettled: Iterable[Bracket],
    untimed: Collection[Bracket],
) -> list[str]:
    """`readings` are what each signal says of the two ends, and changes are sought in `unsettled`.

    The machine code differs across each of `untimed`, which may only be the difference of wheel and build.
    """
    inside = (log.tested[sha] for sha in route.shas[1:-1] if sha in log.tested)
    is_overdue = sum(tested.origin == "source" for tested in inside) >= _PATIENCE
    bounds = {position for bracket in unsettled for position in bracket}
    reached: set[int] = set()
    if not _can_measure(log):
        gaps = [gap for gap in untimed if gap != (0, route.last)]
        if len(gaps) == 1:
            bounds.update(gaps[0])
        reached = {position for gap in untimed if gap.high - gap.low == 1 for position in gap}
    to_build = []
    for position in (0, route.last):
        tested = log.tested[route.shas[position]]
        if not tested.release:
            continue
        is_telling = "differ" in readings or "unmeasured" in readings
        if tested.origin == "stand-in":
            is_telling = _shows_a_change(log, readings) and _passes_everything(log, route)
        if not is_telling or position in reached or (is_overdue and position in bounds):
            to_build.append(tested.commit)
    return to_build


def _shows_a_change(log: SearchLog, readings: Collection[Ends]) -> bool:
    """A trip to a GPU costs more than a build, so none is made to learn whether a stand-in will do."""
    if "unclear" in readings:
        return False
    return "differ" in readings or ("unmeasured" in readings and _can_measure(log))


def _can_measure(log: SearchLog) -> bool:
    return bool(log.spec.environment.gpu) or not log.spec.subject


def _passes_everything(log: SearchLog, route: Route) -> bool:
    """What fails under the stand-in too may pass at the good end, and its regression would be missed."""
    good, bad = route.shas[0], route.shas[-1]
    if not log.spec.subject:
        bad_tests = {name for run in log.runs(bad) for name, test in run.tests.items() if test.failed}
        passed = {name for run in log.runs(good) for name, test in run.tests.items() if test.passed}
        return all(run.passed for run in log.runs(good)) and bad_tests <= passed
    for row in log.rows:
        if bad not in row.cells:
            continue
        if good not in row.cells or row.cells[good].result.failed:
            return False
        if row.cells[bad].result.outcome != "untestable" and not row.cells[good].result.passed:
            return False
    return True
