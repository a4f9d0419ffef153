"""Later commits of the source that fix or revert a pick, whether they name it or not."""

from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from triage.picks import messages
from triage.picks.patches import share
from triage.picks.records import SEVERITIES, Severity
from triage.picks.workspace import Workspace

_UNNAMED_SHOWN = 3  # for one pick
_SMALL_CHANGE = 40  # replaced lines
_WIDE_CHANGE = 30  # files: a commit this wide is a refactoring, whatever its title says


@dataclass(frozen=True)
class FollowUp:
    later: int
    relation: Literal["fix", "revert", "rewrite"]
    severity: Severity
    phrase: str  # completes "It ...", with {earlier} for the commit that it follows up
    focus: float = 1  # the share of the later commit's edits that fall on the pick's lines
    is_named: bool = False

    def how(self, earlier: str) -> str:
        """Completes "It ...", given what to call the commit that it follows up."""
        return self.phrase.format(earlier=earlier)


class FollowUps:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._history = workspace, workspace.history
        self._counted = workspace.counted_changes

    def of(self, pick: int, settled: Set[int] = frozenset()) -> list[FollowUp]:
        """The gravest first, without the `settled` commits."""
        own = {pick, *self._history.merged_by(pick)}
        named: dict[int, FollowUp] = {}
        for target in own:
            for later in self._naming(target):
                if later > pick and (found := self._named(target, later)):
                    named[later] = found
        unnamed = []
        for later, lines in self._rewriters(pick, own).items():
            if later in named or later in settled:
                continue
            found = self._unnamed(pick, later, lines)
            if found:
                unnamed.append(found)
        unnamed.sort(key=lambda found: (SEVERITIES.index(found.severity), -found.focus, found.later))
        found_all = [*named.values(), *unnamed[:_UNNAMED_SHOWN]]
        kept = [f for f in found_all if f.later not in settled and not self.is_undone(f.later)]
        return sorted(kept, key=lambda found: SEVERITIES.index(found.severity))

    def is_undone(self, commit: int) -> bool:
        """Whether the source has reverted it, and not reverted that revert."""
        return any(not self.is_undone(later) for later in self._reverts.get(commit, ()))

    @cached_property
    def _reverts(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for later in range(len(self._history)):
            for target in self._workspace.catalog.reverted_by(later):
                found[target].append(later)
        return found

    def _naming(self, target: int) -> list[int]:
        """The later commits that name or revert it. Only messages with its digits in them are parsed."""
        commits, catalog = self._history.commits, self._workspace.catalog
        sha, pr = commits[target].sha[:7], str(catalog.pick(target).pr or commits[target].sha)
        found = set(self._reverts.get(target, ()))
        for later, commit in enumerate(commits[target + 1 :], target + 1):
            has_digits = pr in commit.title or pr in commit.body or sha in commit.title or sha in commit.body
            if has_digits and target in catalog.named_by(later):
                found.add(later)
        return sorted(found)

    def _named(self, pick: int, later: int) -> FollowUp | None:
        commit = self._history.commits[later]
        if pick in self._workspace.catalog.reverted_by(later):
            return FollowUp(later, "revert", "high", "says so", is_named=True)
        if self._workspace.changes_product(pick) and not self._workspace.changes_product(later):
            return None  # a better test repairs nothing
        if messages.fix_strength(commit) and not messages.has_revert_title(commit):
            files = {change.file for change in self._history.changes[pick]}
            is_near = any(change.file in files for change in self._history.changes[later])
            return FollowUp(later, "fix", "high" if is_near else "medium", "names {earlier}", is_named=True)
        return None

    def _rewriters(self, pick: int, own: Set[int]) -> Counter[int]:
        """Later commits, with the number of their edits that fall on the pick's lines."""
        found: Counter[int] = Counter()
        for file in {change.file for change in self._counted(pick)}:
            for change in self._history.by_file[file]:
                if change.commit > pick and not self._history.is_merge(change.commit):
                    origins = self._workspace.blame.origins(change)
                    found[change.commit] += sum(origins.replaced[c] + origins.split[c] for c in own)
        return +found

    def _unnamed(self, pick: int, later: int, lines: int) -> FollowUp | None:
        commit, changes, blobs = self._history.commits[later], self._counted(later), self._workspace.blobs
        if len(changes) > max(_WIDE_CHANGE, 2 * len(self._counted(pick))):
            return None
        edits = 0
        for change in changes:
            for hunk in blobs.hunks(change.old, change.new):
                edits += max(hunk.old_end - hunk.old_start, 1)
        focus, strength = min(lines / edits, 1), messages.fix_strength(commit)
        if focus >= 0.3 and self._undoes(later, pick):
            return FollowUp(later, "revert", "high", "undoes {earlier}'s changes", focus)
        how = f"edits {lines} line{'s' * (lines > 1)} that {{earlier}} added"
        if strength == 2 and (focus >= 0.1 or edits <= _SMALL_CHANGE):
            return FollowUp(later, "fix", "high" if focus >= 0.5 else "medium", how, focus)
        if strength == 1 and focus >= 0.3 and not messages.is_feature(commit):
            return FollowUp(later, "fix", "medium", how, focus)
        if focus >= 0.5 and edits <= _SMALL_CHANGE and not messages.is_chore(commit):
            return FollowUp(later, "rewrite", "low", how, focus)
        return None

    def _undoes(self, later: int, pick: int) -> bool:
        patches, done, undoing = self._workspace.patches, self._counted(pick), self._counted(later)
        undone = patches.undone(done, undoing)
        return share(patches.edits(done), undone) >= 0.8 and 2 * len(undone) >= len(patches.edits(undoing))
