"""The report of a search inside LLVM, and beside it the LLVM IR of each case."""

import zlib
from pathlib import Path

from triage.analysis.llvm.findings import Followed, LlvmSearch, read_llvm_search
from triage.commands.bisect.llvm.timing import comparisons_of
from triage.errors import TriageError
from triage.measure.llvm import tool_line
from triage.measure.method import untimed
from triage.measure.replay import load_results, timings_by_case
from triage.measure.saved import saved_bundle
from triage.model.llvm import KIND, Attempt, LlvmLog, LlvmRequest
from triage.reports.summary import INDENT, Line, figures, how_to_time, kind_line, more
from triage.reports.writer import Destination, Page, Report, SideFile
from triage.runs import Run

MAX_SECTIONS = 8
MAX_ROWS = 60
_LISTED_CASES = 6
_LISTED_LLVMS = 16


def load_llvm_search(run: Run) -> LlvmSearch:
    log = run.load(KIND, "", LlvmLog)
    if not log:
        raise TriageError(f"The run {run.id} was interrupted. Run its `triage bisect-llvm` command again.")
    return read_llvm_search(run.request(LlvmRequest), log, timings_by_case(run))


def llvm_report(run: Run, to: Destination) -> Report:
    """The report of a saved search inside LLVM."""
    search = load_llvm_search(run)
    bundle = to.bundle(saved_bundle(run)) if untimed(run, comparisons_of(search.log)) else None
    files, lines = [], {}
    for number, followed in enumerate(search.detailed[:MAX_SECTIONS], 1):
        attempt = _telling_attempt(followed)
        blob = run.blobs / str(attempt.ir) if attempt else None
        if attempt and blob and blob.is_file():  # a machine that has only the bundle has none
            files.append(SideFile(to.beside(f"-{number}.ll"), zlib.decompress(blob.read_bytes()).decode()))
            path, first = files[-1].path, attempt.setup.components[0]
            lines[followed.case] = path, tool_line(first, attempt.calls, path.name)
    json = search.as_json()
    for entry in json["cases"]:
        entry["ir"], entry["line"] = lines.get(entry["case"], (None, None))
    variables = {
        "spec": search.request.spec,
        "results": load_results(run),
        "search": search,
        "lines": lines,
        "command": command_of(search),
        "max_sections": MAX_SECTIONS,
        "max_rows": MAX_ROWS,
    }
    return Report(
        verdict=search.verdict,
        page=Page("llvm/report.md.j2", variables),
        json=json,
        lines=search_lines(search),
        files=files,
        bundle=bundle,
        next_steps=next_steps(search, bundle),
    )


def _telling_attempt(followed: Followed) -> Attempt | None:
    """The first that shows the symptom, or else the newest whose tools ran."""
    ran = [each for each in followed.tried if each.attempt.calls]
    showing = [each for each in ran if each.likeness == "bad"] or ran[-1:]
    return showing[0].attempt if showing else None


def command_of(search: LlvmSearch, *first: str) -> str:
    request = search.request
    flags = [*first, *(f"--case={case}" for case in request.cases)]
    flags += [f"--llvm={file}" for file in request.binaries]
    if request.llvm_repo:
        flags.append(f"--llvm-repo={request.llvm_repo}")
    words = [request.good, request.bad, *flags, *search.log.typed]
    return request.spec.for_two_revisions().command_line(*words, command="bisect-llvm")


def next_steps(search: LlvmSearch, bundle: Path | None) -> dict[str, str]:
    steps = {"To go on": command_of(search)} if search.is_unfinished else {}
    target = search.request.spec.target
    return steps | how_to_time(bundle, target, lambda file: command_of(search, f"--results={file}"))


def search_lines(search: LlvmSearch) -> list[Line]:
    lines = []
    for followed in search.detailed[:_LISTED_CASES]:
        lines += [Line(), Line(f"{followed.case}: {followed.finding.summary}"), *_case_lines(followed)]
    return lines + more(len(search.detailed), _LISTED_CASES)


def _case_lines(followed: Followed) -> list[Line]:
    lines = [Line(f"  {'tools':<13}  {followed.setup_text}")] if followed.setup_text else []
    if not followed.row.are_commits or followed.state.stage != "searching":
        lines += [Line(f"  {each.name:<13}  {each.text}") for each in followed.tried[:_LISTED_LLVMS]]
        lines += more(len(followed.tried), _LISTED_LLVMS)
    for change in followed.changes:
        span = f"{followed.short(change.before)} -> {followed.short(change.after)}"
        lines += [kind_line(change, span), Line(INDENT + figures(change))]
    for bracket in (*followed.state.open, *followed.state.untimed):
        text = f"{followed.ends_text(bracket, '..')}  {bracket.high - bracket.low} commits"
        lines.append(Line(f"  {'candidate':<13}  {text}"))
    return lines
