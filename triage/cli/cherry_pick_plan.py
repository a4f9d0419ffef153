"""`triage cherry-pick-plan`: parse, plan, deliver, print."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from triage.cache import Cache
from triage.cli import options, output
from triage.cli.verify_options import Checking, split_command
from triage.config import load_settings
from triage.errors import TriageError
from triage.files import write_atomic
from triage.history.repository import Repository
from triage.picks import describe, picklist
from triage.picks.job import Job
from triage.picks.planner import make_plan
from triage.picks.records import Group, Plan
from triage.picks.settings import PickSettings
from triage.picks.sources import Listings
from triage.picks.workspace import open_workspace
from triage.reports.render import check_templates
from triage.reports.text import one_line

_SHOWN_ROWS = 4


def _github(flag: str, metavar: str, text: str) -> object:
    return Option(flag, metavar=metavar, help=text, rich_help_panel="GitHub")


def _verifying(flag: str, metavar: str | None, text: str) -> object:
    return Option(flag, metavar=metavar, help=text, rich_help_panel="Verifying")


def cherry_pick_plan(
    branch: Annotated[str, Argument(metavar="BRANCH", help="The release branch.")],
    picks: Annotated[
        list[str] | None,
        Argument(
            metavar="[PICK]...", help="PR numbers, PR or commit URLs, shas or ranges. Default: suggest some."
        ),
    ] = None,
    repo: options.Repo = None,
    source: Annotated[
        str | None, Option("--source", metavar="BRANCH", help="Where the picks come from. Default: main.")
    ] = None,
    picks_file: Annotated[
        Path | None, Option("--picks-file", metavar="FILE", help="A list of picks.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option("--exclude", metavar="PICK", help="Never plan this commit. Repeatable.")
    ] = None,
    max_prerequisites: Annotated[
        int | None,
        Option(
            "--max-prerequisites", metavar="N", help="Past this many, advise a backport by hand. Default: 10."
        ),
    ] = None,
    max_suggestions: Annotated[
        int | None, Option("--max-suggestions", metavar="N", help="Plan the best N suggestions. Default: 50.")
    ] = None,
    from_run: Annotated[
        str | None,
        Option("--from-run", metavar="RUN", help="Plan the fix that this bisect found, or else a revert."),
    ] = None,
    verify: Annotated[
        bool, _verifying("--verify", None, "Build and check the branch with and without each group.")
    ] = False,
    test: Annotated[
        str | None, _verifying("--test", "COMMAND", "A shell command to run in a checkout of each.")
    ] = None,
    kernel: Annotated[str | None, _verifying("--kernel", "NAME|FILE", "A kernel to probe and time.")] = None,
    script: Annotated[
        Path | None, _verifying("--script", "FILE", "A script, judged by its exit status.")
    ] = None,
    max_trials: Annotated[
        int | None, _verifying("--max-trials", "N", "Builds to spend on what one group lacks. Default: 20.")
    ] = None,
    bundle: options.Bundle = None,
    results: options.Results = None,
    python: options.Python = None,
    with_: options.With = None,
    env: options.Env = None,
    target: options.Target = None,
    threshold: options.Threshold = None,
    timeout: options.Timeout = None,
    executor: options.Executor = None,
    apply: Annotated[bool, Option("--apply", help="Make a local branch for each group.")] = False,
    open_prs: Annotated[
        bool, Option("--open-prs", help="Also push the branches and open or update draft PRs.")
    ] = False,
    label: Annotated[str | None, _github("--label", "NAME", "Pick the PRs with this label.")] = None,
    milestone: Annotated[
        str | None, _github("--milestone", "NAME", "Pick the PRs of this milestone.")
    ] = None,
    tracker: Annotated[
        str | None, _github("--tracker", "ISSUE", "Pick what this release tracker lists.")
    ] = None,
    split_pr: Annotated[str | None, _github("--split-pr", "PR", "Pick the commits of this batch PR.")] = None,
    github_repo: Annotated[
        str | None, _github("--github-repo", "OWNER/NAME", "Default: that of the remote upstream, or origin.")
    ] = None,
    github_url: Annotated[
        str | None, _github("--github-url", "URL", "The address of GitHub Enterprise.")
    ] = None,
    push_remote: Annotated[
        str | None,
        _github("--push-remote", "REMOTE", "Where branches go, such as your fork. Default: origin."),
    ] = None,
    json: options.Json = False,
    out: options.Out = None,
    templates: options.Templates = None,
    config: options.Config = None,
    offline: options.Offline = None,
    fail_on_findings: options.FailOnFindings = False,
) -> None:
    """Sort picks for a release branch into groups that are proven to apply, each with its pull request."""
    settings = load_settings(
        config,
        repo=repo,
        templates=templates,
        offline=offline,
        python=python,
        target=target,
        threshold=threshold,
        timeout=timeout,
        executor=executor,
    )
    table = settings.table(
        "picks",
        PickSettings,
        source=source,
        max_prerequisites=max_prerequisites,
        max_suggestions=max_suggestions,
        max_trials=max_trials,
        github_repo=github_repo,
        github_url=github_url,
        push_remote=push_remote,
    )
    check_templates(settings.templates)
    output.check_output_file(out, "--out")
    picks, words = split_command(picks or []) if verify else (picks, [])
    checking = Checking(
        verify, from_run, kernel, script, words, test, with_ or (), env or (), results or (), bundle
    )
    references = picklist.from_arguments(picks or ()) + (picklist.from_file(picks_file) if picks_file else [])
    excluded = picklist.from_arguments(exclude or (), "--exclude")
    cache = Cache(settings.cache_dir)
    with output.progress() as progress:
        progress.status("Reading the history")
        repository = Repository.open(settings.repo, cache, offline=settings.offline)
        with open_workspace(repository, branch, table.source, cache) as workspace:
            job = Job(workspace, table, settings.templates, progress, apply=apply, open_prs=open_prs)
            with checking.open(workspace, settings, table, cache, progress) as (remedies, verifier):
                listings = Listings(label, milestone, tracker, split_pr)
                request = job.request(references, excluded, listings)
                request = remedies.added_to(request, workspace) if remedies else request
                expected = remedies.expected if remedies else {}
                plan = (
                    verifier.plan(request, expected) if verifier else make_plan(workspace, request, progress)
                )
            job.deliver(plan)
            report = describe.report(plan, job.style)
    _show(plan, report, json, out)
    _finish(plan, fail_on_findings)


def _show(plan: Plan, report: str, json: bool, out: Path | None) -> None:
    if out:
        write_atomic(out, report)
    if json:
        output.print_json(describe.as_json(plan))
    elif out or sys.stdout.isatty():
        _summarize(plan)
        output.say(
            f"\nThe report is in {out}."
            if out
            else "\nFor the PR texts and the git commands, add --out FILE."
        )
    else:
        sys.stdout.buffer.write(report.encode())


def _summarize(plan: Plan) -> None:
    output.say(
        f"{plan.branch}: {plan.behind} commits behind {plan.source}, {len(plan.already_picked)} picked."
    )
    for number, group in enumerate(plan.groups, 1):
        _summarize_group(number, group)
    if not plan.groups:
        output.say("Nothing to pick.")
    if plan.warnings or plan.notes:
        output.say()
    for caution in plan.warnings:
        if caution.severity != "low":
            output.say(f"{caution.kind}: {one_line(caution.message)}", "yellow")
    if minor := sum(caution.severity == "low" for caution in plan.warnings):
        output.say(f"Minor warnings in the report: {minor}", "dim")
    for note in plan.notes:
        output.say(one_line(note))
    if plan.bundle:
        output.say(f"To time it, on a GPU: triage replay {shlex.quote(str(plan.bundle))}")
        output.say(f"Then here: this command, with --results {shlex.quote(plan.bundle.stem)}.results.json")


def _summarize_group(number: int, group: Group) -> None:
    output.say(
        f"\nGroup {number}{' (a revert)' * group.is_revert}: {group.verdict}",
        "bold green" if group.is_deliverable else "bold red",
    )
    for member in group.members:
        why = "; ".join(member.reasons) or ("prerequisite" if member.role == "prerequisite" else "")
        output.say(
            f"  {member.pick.label:<7} {one_line(member.pick.title)[:90]}" + (f"  ({why})" if why else "")
        )
    for row in group.verification.table[:_SHOWN_ROWS] if group.verification else ():
        output.say(f"  {one_line(row.case)}: {one_line(row.before)} -> {one_line(row.after)}")
    if group.blocked:
        output.say(f"  In {', '.join(group.blocked.paths[:5])}. {group.blocked.advice}")
    if group.applied:
        output.say(f"  {group.branch}: {group.applied}")
    if group.pull_request:
        output.say(f"  {group.pull_request}: {group.pull_request_action}")


def _finish(plan: Plan, fail_on_findings: bool) -> None:
    if problems := [group.problem for group in plan.groups if group.problem]:
        raise TriageError("\n".join(dict.fromkeys(problems)))
    is_troubled = any(group.status in ("conflicts", "failed") for group in plan.groups)
    if fail_on_findings and (is_troubled or any(caution.severity != "low" for caution in plan.warnings)):
        raise typer.Exit(output.FOUND_EXIT_STATUS)
