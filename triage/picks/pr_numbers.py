"""Which commits a PR number means. A fork and its upstream use the same numbers."""

from collections.abc import Sequence

from triage.errors import BadInput, did_you_mean
from triage.history.commits import Commit
from triage.history.repository import Repository
from triage.picks import forks, messages
from triage.picks.picklist import Reference
from triage.picks.remotes import projects

_SHOWN_CHOICES = 5


class PrNumbers:
    """A commit is known by its place in `commits`, where parents come first."""

    def __init__(self, commits: Sequence[Commit]) -> None:
        self.own = forks.own_commits(commits)
        self.by_pr: dict[int, list[int]] = {}
        self.upstream: set[int] = set()  # merged with PR numbers of their own
        for number, commit in enumerate(commits):
            pr = messages.pr_number(commit)
            if not pr:
                continue
            self.by_pr.setdefault(pr, []).append(number)
            if number not in self.own and len(commit.parents) < 2:
                self.upstream.add(number)

    def with_pr(self, pr: int, is_upstream: bool = False) -> list[int]:
        """Where a fork and its upstream both have the number, only those of one of them."""
        found = self.by_pr.get(pr, [])
        return [number for number in found if (number in self.upstream) == is_upstream] or found

    def meant_by(self, reference: Reference, repository: Repository) -> list[int]:
        """A bare number is the fork's own first. Raises `BadInput` for a PR of another project."""
        pr = int(reference.value)
        upstream = self.upstream.intersection(self.by_pr.get(pr, ()))
        if upstream and (reference.project or "").lower() == forks.UPSTREAM:
            return sorted(upstream)
        _check_project(repository, reference)
        return self.with_pr(pr)

    def unknown(self, pr: int, source: str) -> BadInput:
        """The error for a number that no commit of `source` has."""
        hint = did_you_mean(f"#{pr}", (f"#{known}" for known in self.by_pr))
        return BadInput(
            f"No commit of {source} is from PR #{pr}.{hint} If it was merged lately, fetch; or give its sha."
        )


def ambiguous(reference: Reference, commits: Sequence[Commit]) -> BadInput:
    """The error for a number that several commits have."""
    choices = " or ".join(f'{commit.short} "{commit.title}"' for commit in commits[:_SHOWN_CHOICES])
    return BadInput(f"{reference} is ambiguous: it could be {choices}. Give the sha.")


def _check_project(repository: Repository, reference: Reference) -> None:
    """Numbers mean nothing across projects. Owners are not compared: forks and moves change them."""
    if not reference.project:
        return
    known = {project.name.lower() for project in projects(repository).values()}
    if known and reference.project.partition("/")[2].lower() not in known:
        raise BadInput(f"{reference} is a PR of {reference.project}, not of this repository. Give its sha.")
