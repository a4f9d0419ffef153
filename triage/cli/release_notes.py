"""`triage release-notes`: what is new in a release."""

from typing import Annotated

import typer
from typer import Argument

from triage.cli import options
from triage.cli.groups import Output
from triage.cli.output import progress, tell
from triage.cli.plan_options import text
from triage.cli.release_output import Source, open_repository
from triage.errors import BadInput
from triage.picks.releases import notes, refs
from triage.picks.releases.as_json import notes_json
from triage.picks.workspace import open_workspace


def release_notes(
    branch: Annotated[str, Argument(metavar="BRANCH", help="The release's branch or tag.")],
    since: Annotated[
        str | None, text("--since", "REV", "The last release. Default: found among the tags and branches.")
    ] = None,
    repo: options.Repo = None,
    source: Source = None,
    *,
    output: Output,
) -> None:
    """Write the notes of a release: breaking changes first, then each area."""
    with progress() as shown:
        shown.status("Reading the history")
        opened = open_repository(output, repo, source)
        repository, cache = opened.repository, opened.cache
        last = since or refs.preceding(repository, branch)
        if not last:
            raise BadInput(f"No tag or branch is named like the release before {branch}. Give it as --since.")
        if repository.is_ancestor(repository.resolve(branch), repository.resolve(last)):
            raise BadInput(f"{last} has all of {branch}. Give an earlier release as --since.")
        with (
            open_workspace(repository, last, branch, cache, restores=False) as news,
            open_workspace(repository, branch, opened.source, cache, restores=False) as workspace,
        ):
            found = notes.release_notes(news, workspace)
    for note in found.notes:
        tell(note, "yellow")
    raise typer.Exit(opened.present("release_notes", found, notes_json(found), None))
