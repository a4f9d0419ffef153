"""Turns what the user wrote into commits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from triage.errors import BadInput
from triage.history.commits import Commit
from triage.picks import messages
from triage.picks.picklist import MAX_PICKS, Reference
from triage.picks.pr_numbers import ambiguous
from triage.picks.workspace import Workspace


@dataclass
class Selection:
    picks: list[int] = field(default_factory=list)
    older: list[Commit] = field(default_factory=list)  # those that both branches have

    def extend(self, other: "Selection") -> None:
        self.picks = list(dict.fromkeys([*self.picks, *other.picks]))
        self.older = list(dict.fromkeys([*self.older, *other.older]))
        if len(self.picks) > MAX_PICKS:
            raise BadInput(f"That is over the limit of {MAX_PICKS} picks. Merge the branch, or plan a part.")


def select(workspace: Workspace, references: Iterable[Reference]) -> Selection:
    selection, resolver = Selection(), _Resolver(workspace)
    first_places = {(r.kind, r.value, r.project): r for r in reversed(list(references))}
    for reference in reversed(first_places.values()):
        try:
            selection.extend(resolver.resolve(reference))
        except BadInput as error:
            message = f"{reference.place}: {error}" if reference.place else str(error)
            raise BadInput(" ".join([message, *workspace.stale])) from error
    return selection


class _Resolver:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._catalog = workspace, workspace.catalog
        self._repository, self._history = workspace.repository, workspace.history

    def resolve(self, reference: Reference) -> Selection:
        if reference.kind == "range":
            return self._range(reference)
        if reference.is_pr:
            return self._pr(reference)
        if reference.kind == "heading":
            return self._heading(reference)
        found = [] if reference.kind == "name" else self._catalog.with_sha(reference.value)
        if reference.kind == "digits":
            found = sorted({*found, *self._catalog.by_pr.get(int(reference.value), ())})
        if found:
            return self._one(reference, found)
        return self._commit(self._repository.resolve(reference.value))

    def _heading(self, reference: Reference) -> Selection:
        sha = self._repository.find(reference.value)
        if not sha or sha in (self._workspace.base, self._workspace.source_sha):
            return Selection()
        return self._commit(sha)

    def _one(self, reference: Reference, found: Sequence[int]) -> Selection:
        if len(found) > 1:
            raise ambiguous(reference, [self._history.commits[number] for number in found])
        return Selection(list(found))

    def _pr(self, reference: Reference) -> Selection:
        found = self._catalog.meant_by(reference, self._repository)
        if found:
            return self._one(reference, found)
        pr = int(reference.value)
        older = self._catalog.older_named(messages.Mentions(numbers=frozenset([pr])))
        if older:
            return Selection(older=older)
        for commit in reversed(self._workspace.own_history.commits):
            if commit.pr == pr:
                return Selection(older=[commit])
        raise self._catalog.unknown(pr, self._workspace.source)

    def _commit(self, sha: str) -> Selection:
        if sha in self._history.number:
            return Selection([self._history.number[sha]])
        if not self._repository.is_ancestor(sha, self._workspace.base):
            self._not_on_source(sha)
        return Selection(older=self._repository.commits([sha], files=False))

    def _not_on_source(self, sha: str) -> NoReturn:
        commit = self._repository.commits([sha], files=False)[0]
        twins = self._catalog.with_title(commit.title)
        step = "Name its branch with --source."
        if twins:
            step = f"Did you mean {self._history.commits[twins[-1]].short}, which has its title?"
        raise BadInput(f"{commit.short} is not on {self._workspace.source}. {step}")

    def _range(self, reference: Reference) -> Selection:
        """As in git, `A..B` leaves A out. Merges are left out too: their commits are in the range."""
        start, end = map(self._end, reference.ends())
        shas = self._repository.git(
            "rev-list", "--no-merges", end, f"^{start}", f"^{self._workspace.base}"
        ).split()
        for sha in shas:
            if sha not in self._history.number:
                self._not_on_source(sha)
        if not shas and self._repository.is_ancestor(end, start):
            raise BadInput(f"The range {reference} is empty. Write the older end first.")
        return Selection(sorted(self._history.number[sha] for sha in shas))

    def _end(self, reference: Reference) -> str:
        if not reference.is_pr:
            return self._repository.resolve(reference.value)
        found = self._pr(reference)
        if found.picks:
            return self._history.commits[found.picks[0]].sha
        return found.older[0].sha
