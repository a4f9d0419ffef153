"""`triage release-only`: what a branch has that its source lacks."""

import functools
import shlex
import textwrap
from typing import Annotated

import typer
from typer import Argument

from triage.cli import options
from triage.cli.groups import Output
from triage.cli.output import progress, say
from triage.cli.plan_options import text
from triage.cli.release_output import Source, open_repository
from triage.picks.releases import own_changes, refs
from triage.picks.releases.as_json import release_only_json
from triage.picks.releases.own_changes import ReleaseOnly
from triage.picks.workspace import open_workspace
from triage.reports.text import one_line


def release_only(
    branch: Annotated[str, Argument(metavar="BRANCH", help="A release branch, or a fork's branch.")],
    next_branch: Annotated[
        str | None, text("--next", "BRANCH", "The one that follows it. Default: that of the next version.")
    ] = None,
    repo: options.Repo = None,
    source: Source = None,
    *,
    output: Output,
) -> None:
    """List what a branch has that its source lacks, and what of that the next branch needs again."""
    with progress() as shown:
        shown.status("Reading the history")
        opened = open_repository(output, repo, source)
        following = next_branch or refs.following(opened.repository, branch)
        if following:
            opened.repository.resolve(following)
        with open_workspace(
            opened.repository, branch, opened.source, opened.cache, restores=False
        ) as workspace:
            found = own_changes.release_only(workspace, following)
    summarize = functools.partial(_summarize, found)
    raise typer.Exit(opened.present("release_only", found, release_only_json(found), summarize))


def _summarize(found: ReleaseOnly) -> None:
    say(found.headline, "bold")
    for change in found.changes:
        title = textwrap.shorten(one_line(change.pick.commit.title), 100, placeholder="…")
        say(f"\n  {change.pick.commit.short} {title}", None if change.may_recur else "dim")
        say(f"    {change.kind}. {one_line(change.remark)}".rstrip(), "dim")
        if change.is_needed:
            say(f"    {found.next} lacks it.", "yellow")
        elif change.on_next and change.on_next.state != "lacks":
            say(f"    On {found.next}: {one_line(change.on_next.reason)}", "green")
    if found.commands:
        say("\nTo plan what is missing:")
    for command in found.commands:
        say(f"  {shlex.join(command)}")
    for note in found.notes:
        say(one_line(note))
