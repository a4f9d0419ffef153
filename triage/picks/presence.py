"""Does this branch have this change? For any commits, on any branches or tags."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

from triage.cache import Cache
from triage.history.blobs import Blobs
from triage.history.changes import Change, History
from triage.history.commits import Commit, encode
from triage.history.repository import Repository
from triage.history.sandbox import Sandbox
from triage.picks import paths
from triage.picks.affected import Absence, BranchCode
from triage.picks.carried import Matcher
from triage.picks.catalog import Catalog
from triage.picks.patches import Patches
from triage.picks.records import Carried

Answer = Literal["has", "adapted", "reverted", "lacks", "not-affected"]


@dataclass(frozen=True)
class Presence:
    """What one branch has of one commit."""

    state: Answer
    reason: str  # a sentence
    by: Commit | None = None  # the branch's commit that brought it, or that reverted it
    share: float | None = None  # of its lines, if it is lacking although a commit resembles or names it
    is_in_doubt: bool = False  # the branch lacks it, and may not need it

    @property
    def is_present(self) -> bool:
        return self.state in ("has", "adapted")


def presence_of(found: Carried) -> Presence:
    """The answer that a match gives."""
    by = found.by
    if found.reverted_by:
        return Presence("reverted", f"{found.reverted_by.short} reverted it.", found.reverted_by)
    if found.evidence == ("ancestor",):
        return Presence("has", "It is in the branch's own history.", by)
    if found.state == "carried":
        return Presence("has", f"{by.short} carries it.", by)
    if found.state == "adapted":
        return Presence("adapted", f"{by.short} brought it, and {found.percent}% of its lines are there.", by)
    if found.state == "partial":
        return Presence(
            "lacks", f"{by.short} has {found.percent}% of its lines, and does not name it.", share=found.share
        )
    return Presence(
        "lacks", f"{by.short} names it, but has {found.percent}% of its lines.", share=found.share
    )


class Lookup:
    """It reads only the history of the files that the commits change."""

    def __init__(self, repository: Repository, patches: Patches, source: str) -> None:
        """`source` is the sha of the commits' own branch, which tells what a squash held besides them."""
        # Git runs in its own folder, and would take paths from there if that were inside the work tree.
        self._repository = repository.with_env(GIT_WORK_TREE=str(repository.git_dir))
        self._patches, self._source = patches, source

    def find(self, commits: Sequence[Commit], tip: str) -> dict[str, Presence]:
        """By sha, what the branch at `tip` has of each commit. Ask for all of them in one call."""
        if not commits:
            return {}
        absent = set(self._rev_list([*(commit.sha for commit in commits), f"^{tip}"]))
        found, by_fork_point = {}, defaultdict(list)
        for commit in commits:
            if commit.sha in absent:
                by_fork_point[self._repository.merge_base(commit.sha, tip)].append(commit)
            else:
                found[commit.sha] = presence_of(self.inherited(commit, tip))
        for group in by_fork_point.values():
            found |= self._picked(group, tip)
        return {commit.sha: found[commit.sha] for commit in commits}

    def inherited(self, commit: Commit, tip: str) -> Carried:
        """What became of an ancestor of `tip`: it may have been reverted, and then brought back."""
        source = History(self._repository, [commit])
        matcher = Matcher(source, Catalog(self._repository, source, commit.sha), self._patches)
        matcher.inherit(0)
        later = History(self._repository, [], source)
        if self._effects(source.changes[0], tip) - {"none"}:
            later = self._following([tip, f"^{commit.sha}"], _paths(source), source)
        return self.after_merges(matcher.read(later)[0], source.changes[0], tip)

    def after_merges(self, found: Carried, changes: Sequence[Change], tip: str) -> Carried:
        """A merge that keeps its other side's lines takes a commit back, and has no diff to show for it."""
        code = [change for change in changes if paths.is_product(change.path)]
        if not found.is_present or not self._is_undone(code, tip):
            return found
        merges = self._rev_list([tip, f"^{found.by.sha}"], "--merges", "--ancestry-path")
        for merge in self._repository.commits(merges, files=False):
            if not self._is_undone(code, merge.sha):
                continue
            if any(self._effects(code, parent) == {"none"} for parent in merge.parents):
                return replace(found, state="reverted", reverted_by=merge)
        return found

    def _is_undone(self, changes: Sequence[Change], tip: str) -> bool:
        return self._effects(changes, tip) == {"changes"}

    def _effects(self, changes: Sequence[Change], tip: str) -> set[str]:
        """What these changes would do to the files of `tip`."""
        blobs = self._patches.blobs
        return {self._patches.effect(each, blobs.at(tip, each.path)) for each in changes}

    def _picked(self, commits: Sequence[Commit], tip: str) -> dict[str, Presence]:
        """For commits that leave the history of `tip` at the same point."""
        shas = [commit.sha for commit in commits]
        files = _paths(History(self._repository, list(commits)))
        near = {each.sha for each in self._touching([self._source, *shas, f"^{tip}"], files)} | set(shas)
        order = [sha for sha in self._rev_list([self._source, *shas, f"^{tip}"]) if sha in near]
        source = History(self._repository, self._repository.commits(order, files=False))
        numbers = [source.number[sha] for sha in shas]
        for number in numbers:
            files |= {change.file for change in source.changes[number]}
        catalog = Catalog(self._repository, source, tip)
        branch = self._following([tip, *(f"^{sha}" for sha in shas)], files, source)
        carried = Matcher(source, catalog, self._patches).read(branch)
        present = {number for number, found in carried.items() if found.is_present}
        code = BranchCode(source, catalog, self._patches, self._patches.blobs.files(tip))
        answers = {}
        for sha, number in zip(shas, numbers, strict=True):
            if number in carried:
                answers[sha] = presence_of(self.after_merges(carried[number], source.changes[number], tip))
            else:
                answers[sha] = _not_carried(code.absence(number, present))
        return answers

    def _following(self, revisions: Sequence[str], files: Set[str], source: History) -> History:
        """The commits of a range that change one of the files, also under a name that it gets there."""
        while True:
            history = History(self._repository, self._touching(revisions, files), source)
            renamed: set[str] = set()
            for changes in history.changes:
                renamed.update(change.path for change in changes if change.old_path in files)
            if renamed <= files:
                return history
            files = renamed.union(files)

    def _touching(self, revisions: Sequence[str], files: Set[str]) -> list[Commit]:
        """Those in a range that change one of the files. Without files, there are none."""
        if not files:
            return []
        shas = self._rev_list([*revisions, "--", *sorted(files)], "--no-merges", "--full-history")
        return self._repository.commits(shas, files=False)

    def _rev_list(self, lines: Sequence[str], *options: str) -> list[str]:
        stdin = encode("".join(f"{line}\n" for line in lines if "\n" not in line))
        order = ("--topo-order", "--reverse")
        return self._repository.git("rev-list", *order, *options, "--stdin", stdin=stdin).split()


def _not_carried(absence: Absence | None) -> Presence:
    if absence is None:
        return Presence("lacks", "No commit of the branch has its change.")
    if absence.is_sure:
        return Presence("not-affected", absence.reason)
    return Presence("lacks", absence.reason, is_in_doubt=True)


def _paths(history: History) -> set[str]:
    found = set()
    for changes in history.changes:
        for change in changes:
            found |= {change.old_path, change.path}
    return found


@contextlib.contextmanager
def open_lookup(repository: Repository, source: str, cache: Cache) -> Iterator[Lookup]:
    """`source` is the sha of the branch that the commits are on."""
    repository.require_whole_history()
    with cache.scratch() as scratch:
        sandbox = Sandbox(repository, scratch, source)
        with contextlib.closing(Blobs(sandbox.git_dir)) as blobs:
            yield Lookup(sandbox.repository, Patches(blobs), source)
