"""The reports of a timed comparison and of a merge, with their CSV, plot, results file and PR description."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from triage.compare.merge import OUTLIER_FACTOR, Merged
from triage.compare.plan import title
from triage.compare.plots import plot_bars
from triage.compare.records import EAGER, Comparison, Row
from triage.compare.verdict import Verdict, measurements, ratio
from triage.files import write_atomic
from triage.reports.outputs import Written, beside, csv_text
from triage.reports.render import render
from triage.runs import Run
from triage.search.ratios import Ratio

MAX_ROWS = 90  # a GitHub issue holds 65,536 characters; the CSV file has every row


@dataclass(frozen=True)
class Line:
    name: str
    cells: list[str]


def write_report(run: Run, verdict: Verdict, out: Path | None, templates: Path | None) -> Written:
    comparison, path = verdict.comparison, out or run.folder / "report.md"
    written = {
        "report": path,
        "csv": beside(path, run, ".csv"),
        "results": beside(path, run, ".results.json"),
    }
    write_atomic(written["results"], comparison.model_dump_json(exclude_none=True))
    write_atomic(written["csv"], csv_text(measurements(comparison)))
    plot = beside(path, run, ".png")
    _plot(comparison, plot)
    tables = {
        "device": _table(comparison, _device_cell),
        "end_to_end": _table(comparison, lambda row, name: f"{row.cells[name].end_to_end_microseconds:,.1f}"),
        "bandwidth": _table(comparison, _bandwidth_cell),
        "memory": _table(comparison, _memory_cell),
        "compile": _table(comparison, lambda row, name: f"{row.cells[name].compile_seconds:.1f}"),
    }
    titles = {each.name: title(each) for each in comparison.providers}
    context = {
        "run": run.header,
        "verdict": verdict,
        "comparison": comparison,
        "titles": titles,
        "max_rows": MAX_ROWS,
    }
    text = render(
        "compare/report.md.j2",
        templates,
        tables=tables,
        failures=_failures(comparison),
        plot=quote(plot.name),
        **context,
    )
    write_atomic(path, text)
    if len(verdict.tritons) == 2:
        written["pull_request"] = beside(path, run, ".pr.md")
        before, after = (each.name for each in verdict.tritons)
        lines = [Line(row.name, _before_after(row, before, after)) for row in comparison.rows]
        text = render(
            "compare/pull_request.md.j2", templates, lines=lines, before=before, after=after, **context
        )
        write_atomic(written["pull_request"], text)
    return written


def _before_after(row: Row, before: str, after: str) -> list[str]:
    cells = row.cells[before], row.cells[after]
    times = (f"{cell.microseconds:,.1f}" if cell.device else cell.result.outcome for cell in cells)
    return [*times, interval(ratio(row, before, after))]


def interval(timed: Ratio | None) -> str:
    return f"{timed.value:.2f}x ({timed.low:.2f} to {timed.high:.2f})" if timed else ""


def _table(comparison: Comparison, text: Callable[[Row, str], str]) -> list[Line]:
    names = [each.name for each in comparison.providers]
    return [
        Line(
            row.name,
            [text(row, name) if row.cells[name].device else row.cells[name].result.outcome for name in names],
        )
        for row in comparison.rows
    ]


def _device_cell(row: Row, name: str) -> str:
    time, to_eager = row.cells[name].microseconds, ratio(row, EAGER, name)
    is_best = time == min(filter(None, (cell.microseconds for cell in row.cells.values())))
    text = f"**{time:,.1f}**" if is_best and len(row.cells) > 1 else f"{time:,.1f}"
    return f"{text} ({to_eager.value:.2f}x)" if to_eager and name != EAGER else text


def _bandwidth_cell(row: Row, name: str) -> str:
    share = row.share_of_copy(name)
    return f"{row.gigabytes_per_second(name) or 0:,.0f}" + (f" ({share:.0%})" if share else "")


def _memory_cell(row: Row, name: str) -> str:
    return f"{(row.cells[name].peak_bytes or 0) / 2**20:,.1f}"


def _failures(comparison: Comparison) -> list[tuple[str, str, str, list[str]]]:
    """Each provider's distinct errors, with the rows that have them."""
    grouped: dict[tuple[str, str, str], list[str]] = {}
    for row in comparison.rows:
        for name, cell in row.cells.items():
            if not cell.result.passed:
                grouped.setdefault((name, cell.result.outcome, cell.result.signature or ""), []).append(
                    row.name
                )
    return [(*key, rows) for key, rows in grouped.items()]


def _plot(comparison: Comparison, path: Path) -> None:
    rows, names = comparison.rows, [each.name for each in comparison.providers]
    base = next((each for each in comparison.providers if each.name == EAGER), comparison.providers[0])
    ratios = {name: [ratio(row, base.name, name) for row in rows] for name in names}
    if all(ratios[base.name]):
        label, bars = (
            f"device time, of {title(base)}'s",
            {n: [r and r.value for r in ratios[n]] for n in names},
        )
    else:
        label, bars = (
            "device time, µs",
            {name: [row.cells[name].microseconds for row in rows] for name in names},
        )
    titled = {title(each): bars[each.name] for each in comparison.providers}
    plot_bars(path, [row.name for row in rows], titled, label, 1 if all(ratios[base.name]) else None)  # type: ignore[arg-type]


def write_merged(run: Run, merged: Merged, out: Path | None, templates: Path | None) -> Written:
    path = out or run.folder / "report.md"
    plot, written = beside(path, run, ".png"), {"report": path, "csv": beside(path, run, ".csv")}
    others = {name: text for name, text in merged.providers.items() if name != EAGER}
    bars = {
        f"{text}, {machine}": [merged.to_eager(row, name, machine) for row in merged.rows]
        for name, text in others.items()
        for machine in merged.machines
    }
    plot_bars(plot, merged.rows, bars, "device time, of eager's on the same GPU", 1)
    write_atomic(written["csv"], csv_text(merged.as_json()["measurements"]))
    marked = {(each.row, each.provider, each.machine) for each in merged.outliers}
    lines = [
        Line(row, [_merged_cell(merged, row, name, machine, marked) for name in (EAGER, *others)])
        for row in merged.rows
        for machine in merged.machines
    ]
    context = {
        "run": run.header,
        "merged": merged,
        "others": others,
        "lines": lines,
        "plot": quote(plot.name),
    }
    context["notes"] = {machine: _remarks(comparison) for machine, comparison in merged.machines.items()}
    write_atomic(
        path, render("compare/merged.md.j2", templates, factor=OUTLIER_FACTOR, max_rows=MAX_ROWS, **context)
    )
    return written


def _remarks(comparison: Comparison) -> list[str]:
    failures = (
        f"{name}, {outcome} on {rows[0]}: {error}" for name, outcome, error, rows in _failures(comparison)
    )
    return [*failures, *Verdict(comparison).notes]


def _merged_cell(
    merged: Merged, name: str, provider: str, machine: str, marked: set[tuple[str, str, str]]
) -> str:
    row, value = merged.row(name, machine), merged.to_eager(name, provider, machine)
    if not row or provider not in row.cells:
        return ""
    cell = row.cells[provider]
    if not cell.device:
        return cell.result.outcome
    if provider == EAGER or not value:
        return f"{cell.microseconds:,.1f} µs"
    return f"**{value:.2f}x**" if (name, provider, machine) in marked else f"{value:.2f}x"
