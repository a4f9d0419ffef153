"""`triage contains`: which branches and tags have a commit, or a bug."""

import functools
import textwrap
from collections.abc import Mapping
from typing import Annotated

import typer
from typer import Argument

from triage.cli import options
from triage.cli.groups import Output
from triage.cli.output import progress, say
from triage.cli.plan_options import text
from triage.cli.release_output import Source, open_repository
from triage.errors import BadInput
from triage.picks import picklist
from triage.picks.releases.as_json import containment_json
from triage.picks.releases.contains import Bug, Containment, find_commits, look_up
from triage.reports.text import one_line

_STYLES = {"has": "green", "fixed": "green", "not-affected": "dim", "lacks": "red", "affected": "red"}


def contains(
    picks: Annotated[
        list[str] | None, Argument(metavar="PICK...", help="PR numbers, PR or commit URLs, shas or ranges.")
    ] = None,
    branch: Annotated[
        list[str] | None,
        text("--branch", "BRANCH", "A branch, a tag or a pattern. May be repeated. Default: the releases."),
    ] = None,
    repo: options.Repo = None,
    source: Source = None,
    from_run: Annotated[
        str | None, text("--from-run", "RUN", "Show which have the bug of this bisect, and lack its fix.")
    ] = None,
    *,
    output: Output,
) -> None:
    """Show which branches and tags have, lack or reverted a commit, and which are not affected."""
    references = picklist.from_arguments(picks or ())
    if not references and from_run is None:
        raise BadInput("Name a pick, or a bisect with --from-run.")
    with progress() as shown:
        opened = open_repository(output, repo, source)
        repository, cache = opened.repository, opened.cache
        commits = find_commits(repository, opened.source, references)
        bugs: list[Bug] = []
        notes: list[str] = []
        if from_run is not None:
            from triage.commands.verify.bugs import find_bugs  # the rest starts faster without the bisect

            bugs, notes = find_bugs(repository, opened.source, cache, from_run)
        found = look_up(repository, opened.source, commits, bugs, branch or (), cache, shown)
        found.notes.extend(notes)
    summarize = functools.partial(_summarize, found)
    raise typer.Exit(opened.present("contains", found, containment_json(found), summarize))


def _summarize(found: Containment) -> None:
    say(found.headline, "bold")
    for each in found.bugs:
        say(f"\n{one_line(each.bug.summary)}: {each.bug.history}", "bold")
        _say_states({name: (exposure, "") for name, exposure in each.branches.items()})
    for row in found.rows:
        say(f"\n{row.pick.label} {textwrap.shorten(one_line(row.pick.title), 90, placeholder='…')}", "bold")
        _say_states({name: (answer.state, row.remark(name)) for name, answer in row.branches.items()})
    for note in found.notes:
        say(f"\n{note}", "dim")


def _say_states(states: Mapping[str, tuple[str, str]]) -> None:
    width = max(map(len, states))
    for name, (state, remark) in states.items():
        say(f"  {name:<{width}}  {state:<12}  {one_line(remark)}".rstrip(), _STYLES.get(state, "yellow"))
