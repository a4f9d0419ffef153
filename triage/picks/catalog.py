"""Finds the source's commits by sha, PR number and title."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from triage.history.changes import History
from triage.history.commits import Commit
from triage.history.repository import Repository
from triage.picks import messages, remotes
from triage.picks.pr_numbers import PrNumbers
from triage.picks.records import Pick

OLDER_COMMITS = 10_000  # how far into the shared history a PR number is looked up


class Catalog(PrNumbers):
    def __init__(self, repository: Repository, history: History, fork_point: str) -> None:
        super().__init__(history.commits)
        self._repository, self._history, self._fork_point = repository, history, fork_point
        self._shas = sorted(history.number)
        self._by_title: dict[str, list[int]] = defaultdict(list)
        for number, commit in enumerate(history.commits):
            self._by_title[messages.bare_title(commit.title)].append(number)
        self._prs = {number: pr for pr, numbers in self.by_pr.items() for number in numbers}
        for number, pr in sorted(self._prs.items()):
            for inner in history.merged_by(number):
                self._prs.setdefault(inner, pr)

    def pick(self, number: int) -> Pick:
        return Pick(self._history.commits[number], self._prs.get(number), number in self.upstream)

    def with_sha(self, start: str) -> list[int]:
        first, end = bisect.bisect_left(self._shas, start), bisect.bisect_left(self._shas, start + "g")
        return [self._history.number[sha] for sha in self._shas[first:end]]

    def with_title(self, title: str) -> list[int]:
        bare = messages.bare_title(title)
        if not bare:
            return []
        return self._by_title.get(bare, [])

    def named(self, mentions: messages.Mentions) -> set[int]:
        """The commits that have one of these shas or PR numbers."""
        found = set()
        for sha in mentions.shas:
            found.update(self.with_sha(sha))
        for pr in mentions.numbers:
            found.update(self.by_pr.get(pr, []))
        return found

    def mentions(self, commit: Commit) -> messages.Mentions:
        """What it speaks of in this project."""
        return messages.mentions(commit, self._is_ours)

    def named_by(self, number: int) -> set[int]:
        """The commits that one of them speaks of. Upstream knows nothing of a fork's numbers."""
        mentions = self.mentions(self._history.commits[number])
        found = self.named(messages.Mentions(mentions.shas))
        for pr in mentions.numbers:
            found.update(self.with_pr(pr, is_upstream=number in self.upstream))
        return found & self.upstream if number in self.upstream else found

    def _is_ours(self, project: str) -> bool:
        return project.lower().endswith("triton") or project.lower() in self._project_names

    @cached_property
    def _project_names(self) -> set[str]:
        names = {project.name for project in remotes.projects(self._repository).values()}
        return {name.lower() for name in (*names, self._repository.path.name.removesuffix(".git"))}

    def reverted_by(self, number: int) -> list[int]:
        """The commits of the source that this one says it reverts."""
        if not messages.is_revert(self._history.commits[number]):
            return []
        named, title = messages.revert_targets(self._history.commits[number])
        by_sha = messages.Mentions(named.shas)
        found = self.named(by_sha)
        if not found and not self.older_named(by_sha):
            found = self.named(named) or set(self.with_title(title or ""))
        return sorted(target for target in found if target < number)

    def older_named(self, mentions: messages.Mentions) -> list[Commit]:
        """Those of the named commits that both branches have."""
        return [self._older[key] for key in _keys(mentions) if key in self._older]

    @cached_property
    def _older(self) -> dict[str | int, Commit]:
        return _by_name(self._repository.log(self._fork_point, files=False, limit=OLDER_COMMITS))


def reverted_ancestors(
    repository: Repository, fork_point: str, own: Sequence[Commit], source: Sequence[Commit]
) -> list[Commit]:
    """The commits from before the cut that the branch's `own` commits say they revert, parents first."""
    reverts = list(filter(messages.is_revert, own))
    since = _by_name([*source, *own]) if reverts else {}
    keys: set[str | int] = set()
    for commit in reverts:
        named, _ = messages.revert_targets(commit)
        keys.update(set(_keys(named)) - since.keys())
    if not keys:
        return []
    older = repository.log(fork_point, files=False, limit=OLDER_COMMITS)
    by_name = _by_name(older)
    shas = {by_name[key].sha for key in keys & by_name.keys()}
    return [commit for commit in older if commit.sha in shas and len(commit.parents) == 1]


def _keys(mentions: messages.Mentions) -> list[str | int]:
    return [*sorted(sha[:7] for sha in mentions.shas), *sorted(mentions.numbers)]


def _by_name(commits: Sequence[Commit]) -> dict[str | int, Commit]:
    found: dict[str | int, Commit] = {}
    for commit in commits:
        found[commit.sha[:7]] = commit
        pr = messages.pr_number(commit)
        if pr:
            found[pr] = commit
    return found
