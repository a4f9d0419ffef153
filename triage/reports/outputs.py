"""The files that accompany a report."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from triage.files import is_stream
from triage.reports.text import csv_cell
from triage.runs import Run

Written = dict[str, Path]
"""A command's files, by the JSON key that names each."""


def beside(report: Path, run: Run, suffix: str) -> Path:
    """Beside the report, or in the run's folder if the report is no plain file, such as /dev/stdout."""
    path = run.folder / f"report{suffix}" if is_stream(report) else report.with_name(report.stem + suffix)
    return path if path != report else report.with_name(report.name + suffix)


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: csv_cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()
