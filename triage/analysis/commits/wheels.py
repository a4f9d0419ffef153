"""Holds the ends' source builds against the wheels that others built of the same commits.

Users run those wheels. If they show a change and the source builds do not, the builds are no all-clear.
"""

from triage.analysis.commits.cases import signals_of
from triage.analysis.commits.log import SearchLog, span_key
from triage.analysis.commits.signals import Resources, Times
from triage.analysis.verdict import Unchecked
from triage.model.commits import Span, Tested


def wheel_of(commit: str) -> str:
    """The variant that a commit's published or prebuilt wheel is observed as, beside its source build."""
    return f"{commit}-wheel"


def shown_only_by_wheels(log: SearchLog, span: Span) -> Unchecked | None:
    """For a span whose ends, as they were built, do not differ."""
    ends = span.start, span.end
    names = [name for sha, name in zip(ends, span.names, strict=True) if wheel_of(sha) in log.observed]
    if not names:
        return None
    by_wheels = SearchLog(log.request, log.routes, results=log.results, sampled=log.sampled)
    for sha in ends:
        observed = log.observed.get(wheel_of(sha)) or log.observed[sha]
        by_wheels.observed[sha] = observed.model_copy(update={"variant": sha})
        by_wheels.tested[sha] = Tested(commit=sha, origin="prebuilt", build=observed.build or "")
    route = log.routes[span_key(*ends)][0]
    for signal in signals_of(by_wheels, span):
        if isinstance(signal, Times) and signal.read(route).ends == "unmeasured":
            signal = _by_code(by_wheels, signal) or signal
        if signal.read(route).ends == "differ":
            reason = (
                f"the ends differ with the ready-made wheel of {' and '.join(names)} "
                f"({signal.figures(*ends).summary}), and not as they are built here. "
                "Look at what sets the [build] settings apart, such as LLVM, ptxas or optimisation"
            )
            return Unchecked(signal.case, reason)
    return None


def _by_code(log: SearchLog, untimed: Times) -> Resources | None:
    for row in log.rows:
        if (row.case, row.where) == (untimed.case, "compiler"):
            launches = {sha: cell.launch for sha, cell in row.cells.items() if cell.launch}
            return Resources(log, untimed.case, untimed.rising, launches)
    return None
