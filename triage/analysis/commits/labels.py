"""What to call a commit that does not fail. "pass" would say that it is as fast as the good end."""

from typing import NamedTuple

from triage.analysis.changes import find_changes
from triage.analysis.commits.log import SearchLog, span_key
from triage.analysis.table import Row
from triage.model.commits import Span


class Label(NamedTuple):
    word: str
    reason: str | None = None

    @property
    def shown(self) -> str:
        return f"{self.word} ({self.reason})" if self.reason else self.word


def label_of(log: SearchLog, commit: str) -> Label | None:
    """How its kernels compare with those of the good end. None if nothing speaks against them."""
    span = _span_with(log, commit)
    good, bad = _good_and_bad(span)
    changes = find_changes(log.rows, [good, commit], log.spec.threshold).changes
    regressions = [each for each in changes if each.kind == "regression"]
    for evidence, word in (("timing", "slower"), ("codegen", "likely slower")):
        for change in regressions:
            if change.evidence == evidence:
                return Label(word, change.summary)
    if all(row.ratio(good, commit) for row in _with_other_code(log, good, commit)):
        return None
    is_like_bad = commit != bad and bad in log.tested and not _with_other_code(log, bad, commit)
    return Label("code differs", "like the bad end's" if is_like_bad else "from the good end's")


def progress_label(log: SearchLog, commit: str) -> str:
    """As `label_of`, for a commit that has only just been probed."""
    good, _ = _good_and_bad(_span_with(log, commit))
    if log.request.metric:
        return "runs; its number is compared next"
    if log.spec.subject and good not in log.tested:
        return "compiles"
    label = label_of(log, commit)
    return label.shown if label else "pass"


def _span_with(log: SearchLog, commit: str) -> Span:
    """A trial goes by its base, and a commit of a merged branch by the first span."""
    bases = {trial.made: trial.base for trial in log.trials}
    commit = bases.get(commit, commit)
    for span in log.request.spans:
        routes = log.routes.get(span_key(span.start, span.end), ())
        if any(commit in route.shas for route in routes):
            return span
    return log.request.spans[0]


def _good_and_bad(span: Span) -> tuple[str, str]:
    return (span.start, span.end) if span.rising[0] else (span.end, span.start)


def _with_other_code(log: SearchLog, one: str, other: str) -> list[Row]:
    """The cases whose machine code differs between the two."""
    rows = []
    for row in log.rows:
        old, new = (row.cells[sha].launch if sha in row.cells else None for sha in (one, other))
        if old and new and old.fingerprint != new.fingerprint:
            rows.append(row)
    return rows
