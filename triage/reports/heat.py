"""A scan as a heat map: a row for each case, and a column for each revision."""

from collections.abc import Sequence
from itertools import pairwise

from triage.analysis.changes import Change
from triage.analysis.codegen import LIKELY_FACTOR
from triage.analysis.scan import Scan
from triage.analysis.standing import Standing, standings
from triage.analysis.table import Row
from triage.analysis.verdict import Verdict
from triage.reports.plots import HeatMap, Tile
from triage.wording import counted

MAX_ROWS = 30
MIN_ROWS = 8  # cases with nothing to show fill the map up to this
_TIMED = "Time against each case's first revision."
_UNTIMED = "From generated code, not timed. = is the same code as on its left."
_COLOURS = "Red is slower than at first, blue is faster, black fails, and bold is where it changes."


def named_cases(verdict: Verdict) -> list[str]:
    """Those of which something was found or suspected, the weightiest first."""
    listed = (verdict.changes, verdict.unclear, verdict.hints, verdict.bit_changes)
    return list(dict.fromkeys(each.case for members in listed for each in members))


def left_of(revisions: Sequence[str]) -> dict[str, str]:
    """The column before each."""
    return {after: before for before, after in pairwise(revisions)}


def heat_map(scan: Scan) -> HeatMap | None:
    """None where there is nothing to compare, or only one command's outcome."""
    revisions = scan.request.revisions
    telling, quiet = _rows(scan)
    if len(revisions) < 2 or all(row.where == "script" for row in [*telling, *quiet]):
        return None
    rows = [*telling[:MAX_ROWS], *quiet[: max(MIN_ROWS - len(telling), 0)]]
    by_case = standings(scan.verdict.changes, revisions)
    drawn = [(row.case, _tiles(scan, row, by_case.get(row.case))) for row in rows]
    timed = {row.is_timed for row in rows if row.where == "compiler"}
    caption = [text for is_timed, text in ((True, _TIMED), (False, _UNTIMED)) if is_timed in timed]
    caption.append(_COLOURS)
    left_out = len(telling) + len(quiet) - len(rows)
    if left_out:
        which = "" if len(telling) > MAX_ROWS else " with no change found"
        caption.append(f"Not drawn: {counted(left_out, 'more case')}{which}.")
    return HeatMap(revisions, drawn, "\n".join(caption))


def _rows(scan: Scan) -> tuple[list[Row], list[Row]]:
    """Those with a change, then with a failure, then with a doubt; and the other launches."""
    rank = {case: place for place, case in enumerate(named_cases(scan.verdict))}
    changed = {change.case for change in scan.verdict.changes}
    telling: list[Row] = []
    quiet: list[Row] = []
    for row in scan.rows:
        if row.where == "compiler":
            is_quiet = row.case not in rank and row.only_passes
            (quiet if is_quiet else telling).append(row)
        elif row.has_failure and (row.where != "script" or row.case in changed):
            telling.append(row)

    def order(row: Row) -> tuple[int, int]:
        if row.case in changed:
            return 0, rank[row.case]
        return 1 if row.has_failure else 2, rank.get(row.case, len(rank))

    return sorted(telling, key=order), quiet


def _tiles(scan: Scan, row: Row, along: Sequence[Standing] | None) -> list[Tile]:
    verdict, revisions = scan.verdict, scan.request.revisions
    changes = {change.after: change for change in verdict.changes if change.case == row.case}
    hints = {hint.after: hint for hint in verdict.hints if hint.case == row.case}
    lefts = left_of(revisions)
    tiles = []
    for name, standing in zip(revisions, along or [Standing()] * len(revisions), strict=True):
        change = changes.get(name)
        tile = _outcome_tile(verdict, row, name, change)
        if not tile and row.is_timed:
            tile = _timed_tile(row, name, standing, change, scan.request.spec.threshold)
        if not tile:
            tile = _code_tile(standing, change, hints.get(name), row.has_same_code(lefts.get(name), name))
        tiles.append(tile)
    return tiles


def _outcome_tile(verdict: Verdict, row: Row, revision: str, change: Change | None) -> Tile | None:
    """None for a launch that has nothing wrong with it."""
    cell, is_change = row.cells.get(revision), change is not None
    result = cell.result if cell else verdict.outcomes.get(revision)
    if result and result.outcome == "untestable":
        return Tile("untestable", mark="unknown")
    if not cell:
        return Tile("not run", mark="unknown")
    if cell.result.failed:
        return Tile(cell.result.outcome, mark="failed", is_change=is_change)
    if change and change.kind == "difference":
        return Tile("outputs differ", mark="failed", is_change=True)
    return None if cell.launch else Tile(cell.result.word, is_change=is_change)


def _timed_tile(row: Row, revision: str, standing: Standing, change: Change | None, threshold: float) -> Tile:
    """A ratio gets a colour only where a change was found."""
    time = row.microseconds(revision)
    if time is None:
        return Tile("not timed", mark="unknown")
    first = next(name for name in row.cells if row.microseconds(name) and row.cells[name].result.passed)
    ratio = row.ratio(first, revision)
    if not ratio:  # they were not timed side by side
        return Tile(f"{time:,.1f} µs", is_change=change is not None)
    factor = 1 if standing.factor == 1 else _unless_small(ratio.value, 1 + threshold / 100)
    return Tile(f"{ratio.value:.2f}x", factor, is_change=change is not None)


def _code_tile(standing: Standing, change: Change | None, hint: Change | None, is_same: bool | None) -> Tile:
    factor = _unless_small(standing.factor, LIKELY_FACTOR)
    if change and change.evidence == "codegen":
        return Tile(change.label, factor, is_change=True)
    if factor != 1:
        return Tile("still slower" if factor > 1 else "still faster", factor)
    if hint:
        return Tile("perhaps slower" if hint.kind == "regression" else "perhaps faster")
    return Tile({None: "compiles", True: "=", False: "other code"}[is_same], is_change=change is not None)


def _unless_small(factor: float, least: float) -> float:
    return 1 if 1 / least < factor < least else factor
