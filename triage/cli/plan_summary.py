"""Shows a cherry-pick plan: as JSON, as its report in a pipe, or as a summary on a terminal."""

import shlex
import sys
import textwrap
from collections.abc import Sequence

from triage.analysis.verdict import Verdict
from triage.cli.output import print_json, say
from triage.cli.presenting import View, say_lines
from triage.errors import TriageError
from triage.picks import describe
from triage.picks.as_json import as_json
from triage.picks.describe import Style
from triage.picks.records import Adaptation, Group, Plan, labels, verdict_of
from triage.reports.summary import unchecked_lines
from triage.reports.text import one_line
from triage.wording import counted, listed

_SHOWN_ROWS = 4


def present(plans: Sequence[Plan], styles: Sequence[Style], view: View) -> int:
    """The first plan is that of BRANCH, and the others are those of `--also`."""
    is_piped = not (view.json or view.out or sys.stdout.isatty())
    report = _report(plans, styles, view) if is_piped or view.out or view.html else ""
    view.write_text(report)
    verdict = verdict_of(plans)
    if view.json:
        first, *others = map(as_json, plans)
        print_json(first | verdict.as_json() | {"notes": first["notes"], "also": others})
    elif is_piped:
        sys.stdout.buffer.write(report.encode())
    else:
        for plan in plans:
            _summarize(plan, is_one_of_many=len(plans) > 1)
            say()
        say(f"The report is in {view.out}." if view.out else "For the PR texts and commands, add --out FILE.")
    if view.lacks_bundle:
        view.tell_no_bundle("no group has a launch that a replay could time or compare")
    groups = [group for plan in plans for group in plan.groups]
    problems = [group.problem for group in groups if group.problem]
    if problems:
        raise TriageError("\n".join(dict.fromkeys(problems)))
    is_withheld = any(group.is_withheld for group in groups)
    return view.exit_status(answered=verdict.answered and not is_withheld, findings=verdict.has_findings)


def _report(plans: Sequence[Plan], styles: Sequence[Style], view: View) -> str:
    reports = list(map(describe.report, plans, styles))
    if len(plans) > 1:
        reports.insert(0, describe.overview(plans, view.templates))
    return "\n".join(reports)


def _summarize(plan: Plan, is_one_of_many: bool) -> None:
    say(f"{plan.branch}: {plan.headline}" if is_one_of_many else plan.headline, "bold")
    picked = len(plan.already_picked)
    say(f"{plan.branch} is {counted(plan.behind, 'commit')} behind {plan.source}, and has picked {picked}.")
    if plan.news:
        gained = counted(plan.news.commits, "commit")
        suggested = counted(len(plan.news.suggestions), "suggestion")
        say(f"New since {plan.news.since.short}: {gained}, with {suggested}.", "bold")
        if plan.news.undecided:
            say(f"Earlier suggestions without a decision, listed in the report: {len(plan.news.undecided)}")
    for number, group in enumerate(plan.groups, 1):
        _summarize_group(number, group)
    parts = [gap for gap in plan.verdict.gaps if gap.weight == "minor"]  # each group has said the rest
    say_lines(unchecked_lines(Verdict(unchecked=parts)))
    if plan.warnings or plan.notes:
        say()
    minor = 0
    for warning in plan.warnings:
        if warning.severity == "low":
            minor += 1
        else:
            say(f"{warning.kind}: {one_line(warning.message)}", "yellow")
    if minor:
        say(f"Minor warnings in the report: {minor}", "dim")
    for note in plan.notes:
        say(one_line(note))
    for folder in plan.work_trees:
        say(f"\nThe work tree is {folder}.", "bold")
        say("There: resolve any conflict, `git add` the files, and `git commit`. Then plan again.")
    if plan.bundle:
        say(f"To time it, on a GPU: triage replay {shlex.quote(str(plan.bundle))}")
        say(f"Then here: this command, with --results {shlex.quote(plan.bundle.stem)}.results.json")


def _summarize_group(number: int, group: Group) -> None:
    style = "bold green" if group.is_deliverable else "bold red"
    say(f"\nGroup {number}{' (a revert)' * group.is_revert}: {group.verdict}", style)
    for member in group.members:
        title = textwrap.shorten(one_line(member.pick.title), 90, placeholder="…")
        line = f"  {member.pick.label:<7} {title}"
        if member.reasons:
            line += f"  ({'; '.join(member.reasons)})"
        elif member.role == "prerequisite":
            line += "  (prerequisite)"
        say(line)
        if member.adaptation:
            _summarize_adaptation(member.adaptation)
    if group.verification:
        for row in group.verification.table[:_SHOWN_ROWS]:
            say(f"  {one_line(row.case)}: {one_line(row.before)} -> {one_line(row.after)}")
        if group.verification.search:
            say(f"  {group.verification.search}")
    if group.unaffected:
        say(f"  {one_line(group.unaffected)}")
    if group.blocked:
        say(f"  {_where(group.blocked.paths)}{group.blocked.advice}")
        if group.blocked.own:
            say(f"  In its way on the branch: {labels(group.blocked.own)}")
        if group.blocked.lacking:
            say(f"  It builds on: {labels(group.blocked.lacking)}")
    for offer in group.offers:
        needs = "alone"
        if offer.prerequisites:
            needs = f"after {labels(offer.prerequisites)}"
        say(f"  {offer.pick.label} applies {needs} without {_listed(offer.left_out)}.", "yellow")
        if offer.code:
            say(f"  Read the change to {_listed(offer.code)} first: it is the code of a tool.", "yellow")
        say(f"  To take that, add --partial {offer.pick.argument}", "yellow")
    if group.applied:
        say(f"  {group.branch}: {group.applied}")
    if group.pull_request:
        say(f"  {group.pull_request}: {group.pull_request_action}")


def _summarize_adaptation(adaptation: Adaptation) -> None:
    if adaptation.resolved_on:
        say(f"    Resolved by hand, on {adaptation.resolved_on}")
    if adaptation.differences:
        say(f"    Differs from the original in {_listed([each.path for each in adaptation.differences])}")
    if adaptation.left_out:
        say(f"    Leaves out {_listed(adaptation.left_out)}")


def _where(paths: Sequence[str]) -> str:
    return f"In {_listed(paths)}. " if paths else ""


def _listed(names: Sequence[str]) -> str:
    return one_line(listed(names))
