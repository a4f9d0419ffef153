"""An explanation's report, and beside it each case's reproducer and bug report."""

import functools
import re
from pathlib import Path
from typing import TYPE_CHECKING

from triage.analysis.cause.findings import Finding
from triage.builds.releases import as_version
from triage.commands.explain.cases import Explained, read_explanation
from triage.commands.explain.drafts import draft
from triage.commands.explain.records import KIND, ExplainRequest, Explanation
from triage.commands.explain.timing import comparisons_of
from triage.errors import TriageError
from triage.measure.method import untimed
from triage.measure.replay import load_results
from triage.measure.saved import saved_bundle
from triage.measure.stages import stage_texts
from triage.reports.summary import Line, how_to_time, more
from triage.reports.writer import Destination, Page, Report, SideFile
from triage.runs import Run

if TYPE_CHECKING:
    from triage.reports.listings import CaseView

# A GitHub issue holds 65,536 characters. The JSON has every case.
MAX_SECTIONS = 8
MAX_ROWS = 60
_LISTED_CASES = 6


def explain_report(run: Run, to: Destination) -> Report:
    """The report of a saved explanation."""
    request, explanation = run.request(ExplainRequest), run.load(KIND, "", Explanation)
    if not explanation:
        raise TriageError(f"The run {run.id} was interrupted. Run its `triage explain` command again.")
    awaits_gpu = bool(untimed(run, comparisons_of(explanation)))
    explained = read_explanation(request, explanation, load_results(run), awaits_gpu=awaits_gpu)
    shared = {
        "spec": request.spec,
        "results": explained.results,
        "explained": explained,
        "sides": explained.sides,
    }

    reproducers: dict[str, Path] = {}
    issues: dict[str, Path] = {}
    files = []
    for finding in explained.detailed:
        case, reproducer = finding.study.case, finding.study.reproducer
        if reproducer and reproducer.text:
            reproducers[case] = _beside(to, finding, reproducer.suffix)
            files.append(SideFile(reproducers[case], reproducer.text))
        if finding.judge.symptom and finding.study.deep:
            drafted = draft(run, finding, functools.partial(_beside, to, finding), shared)
            issues[case] = drafted[0].path
            files += drafted

    json = explained.as_json()
    for entry in json["cases"]:
        entry |= {"reproducer": reproducers.get(entry["case"]), "issue": issues.get(entry["case"])}
    lines = []
    for finding in explained.detailed[:_LISTED_CASES]:
        case = finding.study.case
        lines += _case_lines(explained, finding, reproducers.get(case), issues.get(case))
    bundle = to.bundle(saved_bundle(run)) if awaits_gpu else None
    timing = how_to_time(bundle, request.spec.target)
    variables = {
        **shared,
        "next_steps": timing | _to_go_on(explained),
        "command": _command(request),
        "reproducers": reproducers,
        "issues": issues,
        "max_sections": MAX_SECTIONS,
        "max_rows": MAX_ROWS,
    }
    return Report(
        verdict=explained.verdict,
        page=Page("explain/report.md.j2", variables),
        json=json,
        lines=lines + more(len(explained.detailed), _LISTED_CASES),
        files=files,
        bundle=bundle,
        stages=functools.partial(_stage_views, run, explained),
        next_steps=timing,
    )


def _stage_views(run: Run, explained: Explained) -> "list[CaseView]":
    from triage.reports.listings import case_view

    views = []
    for number, finding in enumerate(explained.detailed[:_LISTED_CASES]):
        sides = {
            f"GOOD: {explained.sides.short('good')}": stage_texts(run.blobs, finding.judge.good),
            f"BAD: {explained.sides.short('bad')}": stage_texts(run.blobs, finding.judge.bad),
        }
        if any(sides.values()):
            views.append(case_view(finding.study, sides, f"case{number}"))
    return views


def _command(request: ExplainRequest) -> str:
    flags = [f"--case={case}" for case in request.cases]
    if request.repo:
        flags.append(f"--repo={request.repo}")
    return request.spec.explain_command(request.good, request.bad, *flags)


def _to_go_on(explained: Explained) -> dict[str, str]:
    """The command that takes the worst case further."""
    request = explained.request
    finding = next((each for each in explained.detailed if each.judge.symptom), None)
    if not finding:
        return {}
    if finding.review_command:
        return {"List each use of the API that is gone": finding.review_command}
    in_llvm = _llvm_command(request, finding)
    if in_llvm:
        return {"Find the commit, with a clone of llvm-project": in_llvm}
    if finding.project != "Triton" or not (as_version(request.good) and as_version(request.bad)):
        return {}
    flags = [f"--good={request.good}", f"--bad={request.bad}", f"--repo={request.repo or 'triton'}"]
    if explained.sides.is_fixed:
        flags.append("--find=fix")
    return {"Find the commit, with a clone of Triton": request.spec.command_line(*flags)}


def _llvm_command(request: ExplainRequest, finding: Finding) -> str | None:
    if finding.project != "LLVM":
        return None
    words = [request.good, request.bad, f"--case={finding.study.case}", "--llvm-repo=llvm-project"]
    if request.repo:
        words.append(f"--repo={request.repo}")
    return request.spec.command_line(*words, command="bisect-llvm")


def _case_lines(
    explained: Explained, finding: Finding, reproducer: Path | None, issue: Path | None
) -> list[Line]:
    study, ranking = finding.study, explained.ranking(finding)
    likeliest = ranking.likeliest if ranking else None
    texts = {
        "made from": finding.made_from,
        "stages": finding.stage_text,
        "cause": finding.cause_text,
        "workaround": _workarounds(finding),
        "which LLVM": _llvm_command(explained.request, finding),
        "every use": finding.review_command,
        "likeliest": likeliest and f"{likeliest.sha[:10]} {likeliest.title}",
        "reproducer": reproducer or (study.reproducer and study.reproducer.checked),
        "bug report": issue and f"{issue} (for {finding.project})",
    }
    heading = Line(f"{study.case}: {finding.summary}", "bad" if finding.judge.symptom else "plain")
    return [Line(), heading, *(Line(f"  {label:<11} {text}") for label, text in texts.items() if text)]


def _workarounds(finding: Finding) -> str | None:
    texts = []
    for tried in finding.workarounds:
        time = f"{tried.microseconds:,.1f} µs" if tried.microseconds else "not timed"
        texts.append(f"{tried.change} ({time})")
    if texts:
        return ", ".join(texts)
    if finding.last_resort:
        return finding.last_resort
    return "none found" if finding.judge.symptom and finding.options else None


def _beside(to: Destination, finding: Finding, suffix: str) -> Path:
    return to.beside(f"-{_slug(finding)}{suffix}")


def _slug(finding: Finding) -> str:
    """Cases that differ only in punctuation, or far along their names, still get a file each."""
    words = re.sub(r"[^A-Za-z0-9_]+", "-", finding.study.case).strip("-_")
    is_plain = re.fullmatch(r"[\w ]{1,80}", finding.study.case, re.ASCII)
    return words if is_plain else f"{words[:80]}-{finding.study.bad.step}"
