"""The smallest set of earlier commits with which picks apply.

Each conflict names a file, and blame names the commits that wrote the lines in dispute. Adding them, the
newest first, finds a set; dropping what is needless and a bounded search then make it small.
"""

import heapq
import posixpath
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

from triage.history.changes import Change
from triage.history.trials import Conflict, Trials
from triage.picks.records import Cause
from triage.picks.workspace import Workspace

_SEARCH_STEPS = 150
_GUESSES = 6  # commits tried although blame does not point at them
_PRUNED_PICKS = 40  # in a larger set, picks that the user wants anyway are not tested for need

Commits = frozenset[int]


@dataclass(frozen=True)
class Unsolved:
    cause: Cause
    needed: int | None = None  # the number of prerequisites, where a set past the limit was found


class Solver:
    def __init__(self, workspace: Workspace, wanted: Set[int], excluded: Set[int], limit: int) -> None:
        """`wanted` are all the picks of the plan: as prerequisites of each other, they cost nothing."""
        self._workspace, self._history = workspace, workspace.history
        self._wanted, self._excluded, self._limit = frozenset(wanted), frozenset(excluded), limit
        self._unavailable = self._excluded | workspace.present
        self._solved: dict[int, Commits] = {}

    def solve(self, pick: int) -> Commits | Unsolved:
        """The pick with its prerequisites, by merges in memory. Pass the answer through `confirm`."""
        found, alone = self.estimate(pick), frozenset([pick])
        if not isinstance(found, Unsolved):
            return found
        if found.cause == "unresolved":  # git may see the files otherwise
            return self.confirm(alone, alone)
        if self._workspace.git.conflict([pick]):
            return found
        return alone

    def estimate(self, pick: int) -> Commits | Unsolved:
        """As `solve`, but git is not asked about a failure."""
        in_memory, alone = self._workspace.in_memory, frozenset([pick])
        found = self._complete(in_memory, alone)
        if isinstance(found, Unsolved):
            return found
        found = self._search(alone, self._prune(in_memory, found, alone))
        if self._count(found) > self._limit:
            return Unsolved("limit", self._count(found))
        self._solved[pick] = found
        return found

    def confirm(self, picks: Commits, start: Commits) -> Commits | Unsolved:
        """A set that git applies, and that git does not apply without any one of its prerequisites."""
        found = self._complete(self._workspace.in_memory, start)
        if not isinstance(found, Unsolved) and len(picks) > 1:
            start = self._prune(self._workspace.in_memory, found, picks)
        found = self._complete(self._workspace.git, start)
        if isinstance(found, Unsolved):
            return found
        found = self._prune(self._workspace.exact, found, picks)
        if self._count(found) > self._limit * len(picks):
            return Unsolved("limit", self._count(found))
        return found

    def _count(self, commits: Commits) -> int:
        return len(commits - self._wanted)

    def _cost(self, commits: Commits) -> tuple[int, int]:
        """A merge weighs as much as all that it brings."""
        brought = sum(len(self._history.merged_by(commit)) for commit in commits - self._wanted)
        return self._count(commits) + brought, len(commits)

    def _complete(self, trials: Trials, start: Commits) -> Commits | Unsolved:
        chosen, guesses = start, 0
        ceiling = self._count(start) + 2 * self._limit + 5  # pruning may yet bring it under the limit
        cause: Cause | None = None
        while conflict := trials.conflict(sorted(chosen)):
            suspects = self._suspects(conflict, chosen)
            if not suspects:
                guesses += 1
                cause = cause or self._obstacle(conflict)
                if guesses <= _GUESSES:
                    suspects = self._guesses(conflict, chosen)
            if not suspects or self._count(chosen) > ceiling:
                if not conflict.paths:
                    return Unsolved("unreadable")
                return Unsolved(cause or ("limit" if suspects else "unresolved"))
            chosen |= self._solved.get(suspects[0], {suspects[0]})
        return chosen

    def _prune(self, trials: Trials, chosen: Commits, picks: Commits) -> Commits:
        while True:
            optional = chosen - picks
            if len(chosen) > _PRUNED_PICKS:
                optional -= self._wanted
            before = chosen
            for commit in sorted(optional, key=lambda commit: (commit in self._wanted, -commit)):
                if not trials.conflict(sorted(chosen - {commit})):
                    chosen -= {commit}
            if chosen == before:
                return chosen

    def _search(self, picks: Commits, best: Commits) -> Commits:
        """Look for a cheaper set than `best`, the cheapest first."""
        if not self._count(best):
            return best
        bound = self._cost(best)
        queue, seen = [(self._cost(picks), sorted(picks))], {picks}
        for _ in range(_SEARCH_STEPS):
            if not queue:
                break
            commits = heapq.heappop(queue)[1]
            conflict = self._workspace.in_memory.conflict(commits)
            if not conflict:
                return frozenset(commits)
            for suspect in self._suspects(conflict, frozenset(commits)):
                larger = frozenset([*commits, suspect])
                if larger not in seen and self._cost(larger) < bound:
                    seen.add(larger)
                    heapq.heappush(queue, (self._cost(larger), sorted(larger)))
        return best

    def _suspects(self, conflict: Conflict, chosen: Commits) -> list[int]:
        """Every file must be resolved, so the one with the fewest suspects leaves the least to try."""
        by_file = [
            self._usable(self._blamed(change, chosen), conflict, chosen) for change in self._at(conflict)
        ]
        return min(by_file, key=len, default=[])

    def _at(self, conflict: Conflict) -> list[Change]:
        return self._history.changes_to(conflict.commit, conflict.paths)

    def _files(self, conflict: Conflict) -> set[str]:
        return set(map(self._history.file_at, conflict.paths))

    def _blamed(self, change: Change, chosen: Commits) -> set[int]:
        """Where an author is at hand, the lines that it stood next to may be the missing ones."""
        earlier = {c.commit: c for c in self._history.by_file[change.file] if c.commit < change.commit}
        if not self._workspace.blobs.hunks(change.old, change.new) or change.old is None:
            return set(sorted(earlier)[-1:])  # no lines to blame
        blamed = set(self._workspace.blame.origins(change).touched)
        if self._workspace.in_memory.on_base(change.file) is None:
            blamed.update(commit for commit, other in earlier.items() if other.old is None)
        unseen = blamed & earlier.keys()
        while unseen and not blamed - chosen - self._workspace.present:
            neighbours: set[int] = set()
            for commit in unseen:
                neighbours.update(self._workspace.blame.origins(earlier[commit]).touched)
            unseen = neighbours - blamed
            blamed |= unseen
        return blamed

    def _obstacle(self, conflict: Conflict) -> Cause | None:
        """Why blame may have nothing to offer."""
        files = self._files(conflict)
        for commit in self._excluded:
            if any(change.file in files for change in self._history.changes[commit]):
                return "excluded"
        if files & self._workspace.own_history.by_file.keys():
            return "diverged"
        return None

    def _guesses(self, conflict: Conflict, chosen: Commits) -> list[int]:
        for tier in self._guess_tiers(conflict):
            usable = self._usable([change.commit for change in tier], conflict, chosen)
            if usable:
                return usable
        return []

    def _guess_tiers(self, conflict: Conflict) -> Iterator[Iterable[Change]]:
        """Renames that git cannot follow, any change to the files, then files that come and go nearby."""
        changes: list[Change] = []
        for file in self._files(conflict):
            changes += self._history.by_file.get(file, ())
        yield filter(_is_rename, changes)
        yield (change for change in self._freed(conflict) if _is_at(change.old_path, conflict.paths))
        yield changes
        if not any(map(_is_edit, self._at(conflict))):
            yield self._freed_nearby(conflict)

    def _freed(self, conflict: Conflict) -> Iterator[Change]:
        """The earlier renames and deletions."""
        for changes in self._history.changes[: conflict.commit]:
            for change in changes:
                if _is_rename(change) or not change.new:
                    yield change

    def _freed_nearby(self, conflict: Conflict) -> Iterator[Change]:
        """Git moves along with a folder the files that the source had taken out of it before."""
        folders = set(map(posixpath.dirname, conflict.paths))
        for change in filter(_is_rename, self._history.changes[conflict.commit]):
            folders.add(posixpath.dirname(change.old_path))
        for change in self._freed(conflict):
            if folders & {posixpath.dirname(change.path), posixpath.dirname(change.old_path)}:
                yield change

    def _usable(self, commits: Iterable[int], conflict: Conflict, chosen: Commits) -> list[int]:
        """The newest first, and merges last."""
        usable = {c for c in commits if c < conflict.commit} - chosen - self._unavailable
        return sorted(usable, key=lambda commit: (self._history.is_merge(commit), -commit))


def _is_at(path: str, others: Iterable[str]) -> bool:
    """Also where one is a file and the other has a folder of that name."""
    return any(f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/") for other in others)


def _is_rename(change: Change) -> bool:
    return change.path != change.old_path


def _is_edit(change: Change) -> bool:
    return bool(change.old and change.new) and not _is_rename(change)
