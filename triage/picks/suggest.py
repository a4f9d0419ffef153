"""Ranks the unpicked commits by how likely a release manager is to pick them."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from triage.history.changes import Change
from triage.picks import forks, messages
from triage.picks.followups import FollowUp, FollowUps
from triage.picks.records import Pick
from triage.picks.workspace import Workspace

# Log odds, fitted to the real picks of 17 release branches by `scripts/bench_suggestions.py rank`.
WEIGHTS = {"late": -1.16, "own": 2.58, "fix": 0.02, "on_branch": 0.39, "large": -0.28, "names_branch": 1.05}
# No branch has picks at its cut, so this is not fitted.
_REPAIR_POINTS = {"high": 3, "medium": 2, "low": 0}
_WIDE_CHANGE = 30  # files, past which lines are not read
_WIDE_SIZE = 2000  # the lines that such a change is taken to have
_SMALL_CHANGE = 100


@dataclass(frozen=True)
class Candidate:
    """What is known of a commit that the branch may want."""

    number: int
    position: int  # commits since the cut
    is_own: bool  # it is on the source's first-parent line
    size: int  # changed lines, of the product if it changes that
    on_branch: float  # the share of the lines that it edits which the branch has
    claims_a_fix: bool  # by its title, or by a bug that it cites
    repairs: FollowUp | None  # how it follows up on a pick of the branch
    names_branch: bool  # it reverts or fixes a commit from before the cut, by name
    reasons: tuple[str, ...]

    @property
    def is_repair(self) -> bool:
        return self.repairs is not None and self.repairs.relation != "rewrite"

    @property
    def signals(self) -> dict[str, float]:
        """What `WEIGHTS` weigh. The repair of a pick is never late."""
        return {
            "late": 0 if self.is_repair else math.log1p(self.position / 20),
            "own": self.is_own,
            "fix": self.claims_a_fix,
            "on_branch": self.on_branch,
            "large": math.log1p(self.size / 30),
            "names_branch": self.names_branch,
        }

    @property
    def score(self) -> float:
        points = sum(WEIGHTS[name] * value for name, value in self.signals.items())
        if self.repairs:
            points += _REPAIR_POINTS[self.repairs.severity]
        return round(points, 2)


def candidates(workspace: Workspace, follow_ups: FollowUps) -> list[Candidate]:
    """The best first."""
    reader = _Reader(workspace, follow_ups)
    found = filter(None, map(reader.read, range(len(workspace.history))))
    return sorted(found, key=lambda candidate: (-candidate.score, candidate.number))


def size(workspace: Workspace, commit: int) -> int:
    """The lines that it adds and removes."""
    changes = workspace.counted_changes(commit)
    if len(changes) > _WIDE_CHANGE:
        return _WIDE_SIZE
    lines = 0
    for change in changes:
        for hunk in workspace.blobs.hunks(change.old, change.new):
            lines += hunk.old_end - hunk.old_start + hunk.new_end - hunk.new_start
    return lines


class _Reader:
    def __init__(self, workspace: Workspace, follow_ups: FollowUps) -> None:
        self._workspace, self._history, self._catalog = workspace, workspace.history, workspace.catalog
        self._follow_ups = follow_ups
        self._unshipped = forks.unshipped_backends(self._history, self._catalog.upstream)
        self._repairs: dict[int, list[tuple[FollowUp, int]]] = defaultdict(list)
        for pick in sorted(workspace.present):
            for found in follow_ups.of(pick, workspace.present):
                self._repairs[found.later].append((found, pick))

    def read(self, commit: int) -> Candidate | None:
        """None for a commit that is not suggested."""
        if not self._is_open(commit):
            return None
        record, reasons = self._history.commits[commit], []
        repairs = None
        if commit in self._repairs:
            repairs, pick = max(self._repairs[commit], key=lambda pair: _REPAIR_POINTS[pair[0].severity])
            verb = {"fix": "fixes", "revert": "reverts", "rewrite": "rewrites"}[repairs.relation]
            reasons.append(f"{verb} {self._catalog.pick(pick).label}, which the branch has picked")
        elif self._catalog.reverted_by(commit) or self._is_unshipped(commit):
            return None
        older = self._names_older(commit)
        reasons += older
        bugs = messages.cited_bugs(record)
        if bugs:
            reasons.append("cites bug " + ", ".join(bugs[:3]))
        claims_a_fix = messages.claims_a_fix(record)
        if messages.is_chore(record) and not claims_a_fix and not reasons:
            return None
        lines = size(self._workspace, commit)
        on_branch = self._share_on_branch(self._workspace.counted_changes(commit))
        return Candidate(
            number=commit,
            position=max(commit - self._workspace.inherited, 0),
            is_own=commit in self._catalog.own,
            size=lines,
            on_branch=on_branch,
            claims_a_fix=claims_a_fix,
            repairs=repairs,
            names_branch=bool(older),
            reasons=(*reasons, _described(claims_a_fix, lines, on_branch)),
        )

    def _is_open(self, commit: int) -> bool:
        """Neither the branch nor the source has decided on it."""
        carried = self._workspace.carried.get(commit)
        if carried and (carried.is_present or carried.state == "reverted"):
            return False
        if self._history.is_merge(commit) or not self._history.changes[commit]:
            return False
        return not self._follow_ups.is_undone(commit)

    def _is_unshipped(self, commit: int) -> bool:
        touched = forks.backends(change.path for change in self._history.changes[commit])
        return bool(touched) and touched <= self._unshipped

    def _names_older(self, commit: int) -> list[str]:
        record = self._history.commits[commit]
        changes_product = self._workspace.changes_product(commit)
        if messages.is_revert(record):
            named, verb = messages.revert_targets(record)[0], "reverts"
        elif changes_product and messages.fix_strength(record) and commit not in self._catalog.upstream:
            named, verb = self._catalog.mentions(record), "follows up on"
        else:
            return []
        if self._catalog.named(named):
            return []
        older = self._catalog.older_named(named)[:1]
        return [f"{verb} {Pick(each, each.pr).label}, which the branch has" for each in older]

    def _share_on_branch(self, changes: Sequence[Change]) -> float:
        """Of the lines that it replaces or goes between. With none, it only adds files."""
        if len(changes) > _WIDE_CHANGE:
            return 0
        authors: Counter[bool] = Counter()
        for change in changes:
            if change.old and self._workspace.in_memory.on_base(change.file) is None:
                authors[False] += len(self._workspace.blobs.hunks(change.old, change.new))
            elif change.old:
                origins = self._workspace.blame.origins(change)
                for author, count in (origins.replaced + origins.split).items():
                    authors[self._workspace.has(author)] += count
                if not origins.replaced and not origins.split:
                    authors[all(map(self._workspace.has, origins.touched))] += 1
        return authors[True] / authors.total() if authors.total() else 0


def _described(claims_a_fix: bool, lines: int, on_branch: float) -> str:
    where = "lines that the branch has" if on_branch >= 0.5 else "code that is mostly newer than the branch"
    if claims_a_fix:
        return f"fixes {where}"
    if lines <= _SMALL_CHANGE:
        return f"is a small change to {where}"
    return f"is a large change to {where}"
