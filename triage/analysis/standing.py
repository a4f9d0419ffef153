"""Where each case stands under each revision, once its changes are added up, and which are safe to pin."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from triage.analysis.changes import Change
from triage.analysis.table import Row
from triage.analysis.verdict import Verdict


@dataclass(frozen=True)
class Standing:
    """Against the first revision."""

    factor: float = 1  # of its time, by timings or else by estimates
    is_wrong: bool = False  # it fails, or its outputs differ
    lost: float = 1  # the factor of its slowdowns that no later fix has undone


def standings(changes: Sequence[Change], revisions: Sequence[str]) -> dict[str, list[Standing]]:
    """By case, in the order of `revisions`. A regression counts from its first suspect."""
    by_case: dict[str, list[Change]] = defaultdict(list)
    for change in sorted(changes, key=lambda change: revisions.index(change.after)):
        by_case[change.case].append(change)
    return {case: _added_up(own, revisions) for case, own in by_case.items()}


def _added_up(changes: Sequence[Change], revisions: Sequence[str]) -> list[Standing]:
    row = [Standing()] * len(revisions)
    for change in changes:
        before, after = revisions.index(change.before), revisions.index(change.after)
        for place in range(after if change.kind == "fix" else before + 1, len(row)):
            row[place] = _with(change, row[place])
        if change.kind == "fix" and change.evidence == "outcome":
            is_known = row[before].is_wrong  # otherwise it was wrong from the start
            for place in range(before if is_known else 0, after):
                row[place] = replace(row[place], is_wrong=True)
    return row


def _with(change: Change, standing: Standing) -> Standing:
    is_fix = change.kind == "fix"
    if change.evidence == "outcome":
        return replace(standing, is_wrong=not is_fix)
    size = max(change.ratio.value, 1 / change.ratio.value) if change.ratio else change.growth
    if is_fix:
        return replace(standing, factor=standing.factor / size, lost=max(standing.lost / size, 1))
    return replace(standing, factor=standing.factor * size, lost=standing.lost * size)


def safe_revisions(
    verdict: Verdict, rows: Sequence[Row], revisions: Sequence[str], threshold: float
) -> list[str]:
    """Those that pass, and that are shown to have none of the changes found. None if nothing got worse."""
    findings = [change for change in verdict.changes if change.is_finding]
    if not findings:
        return []
    by_case = standings(verdict.changes, revisions)
    safe = []
    for place, revision in enumerate(revisions):
        if revision not in verdict.outcomes or not verdict.outcomes[revision].passed:
            continue
        if any(_is_unchecked(row, revision) for row in rows):
            continue
        if any(_is_touched(along[place], threshold) for along in by_case.values()):
            continue
        if all(_is_cleared(change, rows, revision, threshold) for change in findings):
            safe.append(revision)
    return safe


def _is_unchecked(row: Row, revision: str) -> bool:
    """Another revision passes it. With `--match`, this one may even fail in another way."""
    cell = row.cells.get(revision)
    if not cell or cell.result.passed or row.where == "interpreter":
        return False
    return any(each.result.passed for each in row.cells.values())


def _is_touched(standing: Standing, threshold: float) -> bool:
    return standing.is_wrong or standing.lost > 1 + threshold / 100


def _is_cleared(change: Change, rows: Sequence[Row], revision: str, threshold: float) -> bool:
    """Whether the revision was put to the test that found the change. Compiling clears no timed one."""
    for row in rows:
        if row.case != change.case or not _shows(row, change):
            continue
        cell = row.cells.get(revision)
        if not cell or not cell.result.passed:
            return False
        if change.evidence == "timing" and not _is_as_fast(row, change.before, revision, threshold):
            return False
        if change.kind == "difference":
            outputs = row.outputs(change.before, revision)
            if not outputs or outputs.is_finding:
                return False
        elif change.evidence == "outcome" and _has_run(row, change.after) and not _has_run(row, revision):
            return False
    return True


def _shows(row: Row, change: Change) -> bool:
    """One name may have several rows, such as a check in the interpreter and on a GPU."""
    cells = [row.cells.get(name) for name in (change.before, change.after)]
    return all(cell and cell.result.outcome != "untestable" for cell in cells)


def _is_as_fast(row: Row, good: str, revision: str, threshold: float) -> bool:
    """An earlier one may be slower for a reason of its own, so it need only have been timed."""
    names = list(row.cells)
    if names.index(revision) <= names.index(good):
        return row.microseconds(revision) is not None
    ratio = row.ratio(good, revision)
    return ratio is not None and ratio.direction(threshold, row.noise_floor) in ("same", "faster")


def _has_run(row: Row, revision: str) -> bool:
    """Whether its launch was tried on a GPU."""
    cell = row.cells[revision]
    for timing in row.timings:
        for name in (cell.variant_id, cell.replay_id):
            if name in timing.results and timing.results[name].outcome != "untestable":
                return True
    return False
