"""The report of a scan: each case's launches under a row of revisions."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from packaging.version import Version

from triage.analysis.scan import Scan
from triage.analysis.standing import safe_revisions
from triage.analysis.table import Row
from triage.reports.heat import heat_map, left_of, named_cases
from triage.reports.summary import how_to_time, verdict_lines
from triage.reports.writer import Page, Report

# A GitHub issue holds 65,536 characters. Rows with a change come first, and the JSON has them all.
MAX_ROWS = 80
MAX_CHANGES = 60
_RELEASE = re.compile(r"\d+(\.\d+)+(\.post\d+)?")


@dataclass(frozen=True)
class TableRow:
    case: str
    cells: list[str]
    others: int = 0  # further cases with the same cells
    is_quiet: bool = False  # nothing was found or suspected of it, so it may be folded away


def scan_report(
    scan: Scan,
    command: str,
    bundle: Path | None,
    summaries: Sequence[object] = (),
    steps: Mapping[str, str] | None = None,
) -> Report:
    """`command` repeats the run. `summaries` and their next `steps` are for the template."""
    spec = scan.request.spec
    changed = dict.fromkeys(change.case for change in scan.verdict.changes)
    rank = {case: place for place, case in enumerate(changed)}
    launches = [row for row in scan.rows if row.where == "compiler"]
    launches.sort(key=lambda row: rank.get(row.case, len(rank)))
    lefts = left_of(scan.request.revisions)
    timed = [row for row in launches if row.is_timed]
    tables = {
        "time": _table(scan, timed, _time_cell),
        "code": _table(scan, [row for row in launches if _has_code(row)], partial(_code_cell, lefts)),
    }
    for where in ("test", "gpu", "interpreter"):
        rows = [row for row in scan.rows if row.where == where]
        rows.sort(key=lambda row: not row.has_failure)
        tables[where] = _merged(_table(scan, rows, _outcome_cell))
    pin, timing = how_to_pin(scan), how_to_time(bundle, spec.target)
    variables = {
        "spec": spec,
        "results": scan.results,
        "command": command,
        "tables": tables,
        "summaries": summaries,
        "reasons": _reasons(scan.rows),
        "max_rows": MAX_ROWS,
        "max_changes": MAX_CHANGES,
        "next_steps": {**pin, **(steps or {}), **timing},
    }
    return Report(
        verdict=scan.verdict,
        page=Page("bisect.md.j2", variables),
        json=scan.as_json(),
        lines=verdict_lines(scan.verdict),
        plot=heat_map(scan),
        bundle=bundle,
        rows=scan.rows,
        next_steps=pin | timing,
    )


def how_to_pin(scan: Scan) -> dict[str, str]:
    """The published release to use, as a next step."""
    spec = scan.request.spec
    safe = safe_revisions(scan.verdict, scan.rows, scan.request.revisions, spec.threshold)
    releases = [name for name in safe if _RELEASE.fullmatch(name)]
    if not releases:
        return {}
    is_sure = all(change.evidence != "codegen" for change in scan.verdict.changes)
    words = "has none of this" if is_sure else "shows no sign of this"
    command = ["pip", "install", f"{spec.environment.distribution}=={max(releases, key=Version)}"]
    return {f"Pin the newest tested release that {words}": shlex.join(command)}


def _table(scan: Scan, rows: list[Row], describe: Callable[[Row, str], str]) -> list[TableRow]:
    """A cell where a change ends is bold."""
    marked = {(change.case, change.after) for change in scan.verdict.changes}
    named = named_cases(scan.verdict)
    table = []
    for row in rows:
        cells = []
        for name in scan.request.revisions:
            text = describe(row, name) if name in row.cells else ""
            cells.append(f"**{text}**" if text and (row.case, name) in marked else text)
        is_quiet = row.case not in named and row.only_passes
        table.append(TableRow(row.case, cells, is_quiet=is_quiet and len(scan.request.revisions) > 1))
    return table


def _merged(table: list[TableRow]) -> list[TableRow]:
    """One row for all cases that pass, or are untestable, in the same places. A failure keeps its own."""
    alike: dict[tuple[str, ...], list[TableRow]] = {}
    for row in table:
        is_quiet = set(row.cells) <= {"pass", "compiled", "untestable", ""}
        alike.setdefault(tuple(row.cells) if is_quiet else (row.case,), []).append(row)
    return [TableRow(group[0].case, group[0].cells, others=len(group) - 1) for group in alike.values()]


def _outcome_cell(row: Row, revision: str) -> str:
    return row.cells[revision].result.word


def _time_cell(row: Row, revision: str) -> str:
    result = row.cells[revision].result
    if not result.passed:
        return result.outcome
    time = row.microseconds(revision)
    return "not timed" if time is None else f"{time:,.1f}"


def _has_code(row: Row) -> bool:
    """A launch that was only seen live has no fingerprint."""
    launches = [cell.launch for cell in row.cells.values() if cell.launch]
    return all(binary.fingerprint for launch in launches for binary in launch.usable)


def _code_cell(lefts: Mapping[str, str], row: Row, revision: str) -> str:
    launch = row.cells[revision].launch
    assert launch
    if not launch.result.passed:
        return launch.result.outcome
    if row.has_same_code(lefts.get(revision), revision):
        return "="
    binary = row.cells[revision].shown_binary
    return f"{binary.registers}/{binary.stack_bytes}/{binary.blocks_per_sm}"


def _reasons(rows: Sequence[Row]) -> list[tuple[str, str, list[str]]]:
    """Each distinct outcome and signature other than a pass, with the revisions that gave it."""
    grouped: dict[tuple[str, str], dict[str, None]] = {}
    for row in rows:
        for name, cell in row.cells.items():
            if not cell.result.passed:
                grouped.setdefault((cell.result.outcome, cell.result.signature or ""), {})[name] = None
    return [(outcome, signature, list(names)) for (outcome, signature), names in grouped.items()]
