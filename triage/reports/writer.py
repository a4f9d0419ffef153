"""The one way to write a report. A command describes it as a `Report`, and `write` makes the files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from triage.analysis.table import Row
from triage.analysis.verdict import Verdict
from triage.files import is_stream, write_atomic
from triage.reports.outputs import Written, beside
from triage.reports.plots import Plot, draw, stamp
from triage.reports.render import render
from triage.reports.summary import Line
from triage.runs import Run

if TYPE_CHECKING:
    from triage.reports.listings import CaseView

# These cut a Markdown report to the size of a GitHub issue. A page that filters needs every row.
_ROW_LIMITS = ("max_rows", "max_changes", "max_cases", "max_configs", "max_tested")
_MAX_HTML_ROWS = 5000


@dataclass(frozen=True)
class Destination:
    """Where a run's report goes."""

    run: Run
    out: Path | None = None  # --out
    bundle_copy: Path | None = None  # --bundle
    html: Path | None = None  # --html

    @property
    def report(self) -> Path:
        return self.out or self.run.folder / "report.md"

    def beside(self, suffix: str) -> Path:
        """The path of a side file."""
        return beside(self.report, self.run, suffix)

    def bundle(self, saved: Path | None) -> Path | None:
        """How to name the run's bundle, if it has one: by the copy that the user asked for."""
        return saved and (self.bundle_copy or saved)


@dataclass(frozen=True)
class Page:
    """A template and its variables. It also gets `run`, `verdict`, `bundle`, `plot` and `next_steps`."""

    template: str
    variables: Mapping[str, object]


@dataclass(frozen=True)
class SideFile:
    path: Path
    content: str | Page
    key: str | None = None  # names it in the JSON and at the end of the summary


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    page: Page
    json: Mapping[str, Any]  # the command's own keys
    lines: Sequence[Line]  # the summary, between the headline and the notes
    path: Path | None = None  # where it goes without --out, if not into the run's folder
    plot: Plot | None = None
    files: Sequence[SideFile] = ()
    bundle: Path | None = None  # what a GPU has yet to time
    rows: Sequence[Row] = ()  # for --junit
    stages: "Callable[[], Sequence[CaseView]]" = list  # for --html, which alone pays for them
    next_steps: Mapping[str, str] = field(default_factory=dict)  # commands, each after a few words


def write(report: Report, to: Destination, templates: Path | None = None) -> Written:
    """Write the report, its plot and its side files. A template with an error leaves all unwritten."""
    to = replace(to, out=to.out or report.path)
    contents: dict[Path, str | bytes] = {}
    shared: dict[str, object] = {
        "run": to.run.header,
        "verdict": report.verdict,
        "bundle": report.bundle,
        "plot": None,
        "next_steps": report.next_steps,
    }
    plot = report.plot if report.plot and not report.plot.is_blank else None
    picture = _picture(plot, to.run) if plot and (to.html or not is_stream(to.report)) else None
    if picture and not is_stream(to.report):
        path = to.beside(".png")
        contents[path] = picture
        shared["plot"] = quote(path.name)
    files = [SideFile(to.report, report.page, "report"), *report.files]
    for file in files:
        if isinstance(file.content, Page):
            contents[file.path] = render(
                file.content.template, templates, **{**shared, **file.content.variables}
            )
        else:
            contents[file.path] = file.content
    written = {file.key: file.path for file in files if file.key}
    if to.html:
        from triage.reports.page import html_page  # other commands start faster without its libraries

        own = dict.fromkeys(_ROW_LIMITS, _MAX_HTML_ROWS) | {"plot": "plot.png" if picture else None}
        whole = render(report.page.template, templates, **{**shared, **report.page.variables, **own})
        contents[to.html] = html_page(whole, templates, picture, report.stages())
        written["html"] = to.html
    for path, content in contents.items():
        write_atomic(path, content)
    return written


def _picture(plot: Plot, run: Run) -> bytes:
    """The run keeps it, since drawing takes longer than a repeated command."""
    kept = run.folder / "report.png"
    content = kept.read_bytes() if kept.is_file() else b""
    if stamp(plot).encode() not in content:
        content = draw(plot)
        write_atomic(kept, content)
    return content
