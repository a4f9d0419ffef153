"""The reports of a bisect: over releases, and over commits."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from triage.analysis.commits.findings import Finding, Search, by_suspects
from triage.analysis.table import build_rows
from triage.commands.bisect.summaries import Summary, load_summaries
from triage.measure.saved import load_scan, saved_bundle
from triage.model.commits import CommitRequest
from triage.reports.scan import how_to_pin, scan_report
from triage.reports.summary import (
    INDENT,
    MAX_LISTED,
    Line,
    change_lines,
    figures,
    how_to_time,
    kind_line,
    place_and_weight,
)
from triage.reports.writer import Destination, Page, Report
from triage.runs import Run

# A GitHub issue holds 65,536 characters, and the JSON has everything.
MAX_CULPRITS = 10
MAX_ROWS = 30
MAX_TESTED = 100
_LISTED_SUSPECTS = 40


def release_report(run: Run, to: Destination) -> Report:
    """The report of a scan over releases."""
    scan = load_scan(run)
    spec, revisions = scan.request.spec, scan.request.revisions
    summaries = load_summaries(run, spec, scan.verdict.changes)
    command = spec.command_line(f"--good={revisions[0]}", f"--bad={revisions[-1]}")
    bundle = to.bundle(saved_bundle(run)) if scan.awaits_bundle else None
    report = scan_report(scan, command, bundle, summaries, _to_explain(summaries))
    own = {"explanations": [summary.as_json() for summary in summaries], "bundle": to.bundle_copy or bundle}
    return replace(report, json={**report.json, **own}, lines=[*report.lines, *_cause_lines(summaries)])


def commit_report(run: Run, to: Destination) -> Report:
    """The report of a search over commits."""
    from triage.commands.bisect.llvm.bumps import load_going_on, with_bumps  # a scan starts faster without

    search = load_going_on(run)
    log, request = search.log, search.log.request
    flags = [f"--repo={request.repo}", *(flag for flag in request.typed if flag.startswith("--config="))]
    summaries = load_summaries(run, request.spec, search.verdict.changes, flags)
    bundle = to.bundle(saved_bundle(run)) if search.awaits_bundle else None
    pin = how_to_pin(search.scan) if search.scan else {}
    steps = pin | _next_steps(search, bundle, run.id)
    made = {trial.made for trial in log.trials}
    tested = [log.observed[sha] for sha, each in log.tested.items() if each.origin and sha not in made]
    variables = {
        "spec": request.spec,
        "results": log.results,
        "command": _command(request),
        "search": search,
        "summaries": summaries,
        "commit_info": log.commit_info,
        "groups": [*search.groups, *by_suspects(search.likely)],
        "heading_follows": not (search.verdict.notes or search.verdict.gaps or search.verdict.warnings),
        "max_culprits": MAX_CULPRITS,
        "max_rows": MAX_ROWS,
        "max_tested": MAX_TESTED,
    }
    report = Report(
        verdict=search.verdict,
        page=Page("commits/report.md.j2", variables),
        json=search.as_json() | {"explanations": [summary.as_json() for summary in summaries]},
        lines=[*_search_lines(search), *_cause_lines(summaries)],
        bundle=bundle,
        rows=[*(search.scan.rows if search.scan else ()), *build_rows(request.spec, tested, log.results)],
        next_steps=steps,
    )
    return with_bumps(report, run, search)


def _command(request: CommitRequest, *first: str) -> str:
    flags = [*first, f"--repo={request.repo}", *request.typed]
    if request.any_failure:
        flags.append("--any-failure")
    if request.metric:
        flags += [f"--metric={request.metric.better}", f"--threshold={request.spec.threshold:g}"]
        if request.metric.pattern:
            flags.append(f"--metric-pattern={request.metric.pattern}")
    return request.spec.command_line(*flags)


def _next_steps(search: Search, bundle: Path | None, run: str) -> dict[str, str]:
    request = search.log.request
    if bundle:
        return how_to_time(bundle, request.spec.target, lambda file: _command(request, f"--results={file}"))
    if search.is_unfinished:
        return {"To go on": _command(request)}
    blamed = [(each.change.kind, each.culprit.sha[:10]) for each in search.findings if each.culprit]
    if not blamed:
        return {}
    fixes = [sha for kind, sha in blamed if kind == "fix"]
    words = f"Pick {fixes[0]}" if fixes else f"Plan the fix or the revert of {blamed[0][1]}"
    flags = [f"--repo={request.repo}", f"--from-run={run}", "--verify"]
    return {f"{words} for a branch": shlex.join(["triage", "cherry-pick-plan", "BRANCH", *flags])}


def _search_lines(search: Search) -> list[Line]:
    lines = []
    for group in [*search.groups, *by_suspects(search.likely)][:MAX_LISTED]:
        lines += _group_lines(group)
    lines += change_lines(search.release_changes)
    for stretch in search.candidates[:MAX_LISTED]:
        info = search.log.commit_info.get(stretch.suspects[0])
        if info and len(stretch.suspects) == 1:
            text = f"{info.sha[:10]}  {info.title}"
        else:
            ends = "..".join(sha[:10] for sha in stretch.ends)
            text = f"{ends}  {len(stretch.suspects)} commits"
        lines.append(Line(f"  candidate   {text}"))
    return lines


def _group_lines(group: list[Finding]) -> list[Line]:
    first, culprit = group[0].change, group[0].culprit
    texts = []
    for finding in group[:MAX_LISTED]:
        texts.append(f"{finding.change.case}: {figures(finding.change)}")
        if place_and_weight(finding.change):
            texts.append(f"  {place_and_weight(finding.change)}")
    if len(group) > MAX_LISTED:
        texts.append(f"and {len(group) - MAX_LISTED} more cases in the report")
    texts += filter(None, [group[0].proof_text, *group[0].remarks])
    if culprit:
        texts += [f"{pin.name}: {pin.old} to {pin.new}" for pin in culprit.pins]
        if culprit.releases:
            texts.append(f"in {', '.join(culprit.releases)}, by the tags of {culprit.tags_of}")
        texts += [f"later {each.relation}: {each.sha[:10]} {each.title}" for each in culprit.follow_ups]
    else:
        texts.append(f"suspects: {' '.join(sha[:10] for sha in first.suspects[:_LISTED_SUSPECTS])}")
    heading = kind_line(first, f"{first.before[:10]} -> {first.after[:10]}")
    return [heading, *(Line(INDENT + text) for text in texts)]


def _to_explain(summaries: Sequence[Summary]) -> dict[str, str]:
    if not summaries:
        return {}
    listing = summaries[0].finding.review_command
    if listing:
        return {"List each use of the API that is gone": listing}
    return {"Find the cause, and a workaround": summaries[0].command}


def _cause_lines(summaries: Sequence[Summary]) -> list[Line]:
    if not summaries:
        return []
    finding = summaries[0].finding
    why = f"Why {finding.study.case}: {finding.stage_text} {finding.cause_text or ''}"
    return [Line(), Line(why.rstrip()), Line(f"In full: {summaries[0].command}")]
